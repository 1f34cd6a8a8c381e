#include "lacuna/distributed/process_group.h"

#include <algorithm>
#include <array>
#include <bit>

#include "distributed/channel.h"
#include "distributed/packed_sparse.h"
#include "lacuna/autograd/grad_mode.h"
#include "lacuna/core/runtime.h"
#include "support/check.h"
#include "support/duplicates.h"

namespace lacuna::distributed {
namespace {

/// Checks an argument, and returns it outside the graph.
Tensor admit(const char* op, const Tensor& tensor) {
  LACUNA_REQUIRE(tensor.defined(), "{}: a tensor is undefined. Give it a value first.", op);
  LACUNA_REQUIRE(
      !is_recorded(tensor) && !is_dual(tensor),
      "{}: a tensor requires grad or is a dual, but this call has no derivative. Pass its "
      "detach().",
      op);
  Channel::instance().check_device(op, tensor.device());
  return tensor.detach();
}

/// As `admit`, for a tensor that the call overwrites.
Tensor admit_target(const char* op, const Tensor& tensor) {
  Tensor admitted = admit(op, tensor);
  LACUNA_REQUIRE(!is_dense(tensor) || !tensor.impl().geometry().repeats_elements(),
                 "{}: elements of the tensor share memory, as after expand. Pass a clone().", op);
  return admitted;
}

/// Writes new stored elements to `tensor`, of which `admitted` was made. `elements` may be its own.
void write_stored(const Tensor& tensor, const Tensor& admitted, const Tensor& elements) {
  const NoGradGuard no_grad;
  if (elements.impl().storage() == tensor.impl().storage()) {
    tensor.impl().version_counter().bump();
  } else if (admitted.impl().pattern() == tensor.impl().pattern()) {
    stored(tensor).copy_(elements);
  } else {
    distribute_to_duplicates(tensor, elements);
  }
}

/// The metadata of a tensor that is sent whole.
enum Fact : uint8_t { kRows, kHash, kEntries, kIsCoalesced, kFactCount };

void append_metadata(std::vector<int64_t>& metadata, const Tensor& tensor) {
  const auto [hash, entries] = fingerprint(tensor);
  metadata.insert(metadata.end(),
                  {tensor.dim() > 0 ? tensor.size(0) : 1, hash, entries, !is_uncoalesced(tensor)});
}

/// Sends `outgoing[r]` to rank r. The metadata of what each rank sends here start at its `first`.
/// With `one_pattern`, all ranks know that all the tensors have the same.
std::vector<Tensor> deliver(Transport& transport, const std::vector<Tensor>& outgoing,
                            const RankMetadata& metadata, size_t first, bool one_pattern) {
  const Tensor& like = outgoing[0];
  const std::vector<int64_t> rows = metadata.column(first + kRows);
  // One tensor that goes to all is prepared once.
  const auto each = [&](const auto& prepare) {
    std::vector<decltype(prepare(like))> prepared;
    prepared.reserve(outgoing.size());
    for (size_t i = 0; i < outgoing.size(); ++i)
      prepared.push_back(i > 0 && outgoing[i].is_same(like) ? prepared[0] : prepare(outgoing[i]));
    return prepared;
  };
  if (is_dense(like) && like.dim() > 0)
    return transport.all_to_all_v(each([](const Tensor& t) { return t.contiguous(); }), rows)
        .split(rows);

  std::vector<Tensor> results;
  if (one_pattern) {
    const auto as_row = [](const Tensor& t) { return stored(t).contiguous().unsqueeze(0); };
    results = transport.all_to_all_v(each(as_row), std::vector<int64_t>(rows.size(), 1)).unbind();
    if (!is_dense(like)) {
      for (Tensor& result : results) result = like.with_values(result);
    }
    return results;
  }
  const std::vector<int64_t> counts = metadata.column(first + kEntries);
  const std::vector<PackedSparse> entries = each(PackedSparse::of);
  const auto traded = [&](Tensor PackedSparse::*part) {
    std::vector<Tensor> parts(entries.size());
    std::ranges::transform(entries, parts.begin(), part);
    return transport.all_to_all_v(parts, counts).split(counts);
  };
  const std::vector<Tensor> indices = traded(&PackedSparse::indices);
  const std::vector<Tensor> values = traded(&PackedSparse::values);
  for (size_t i = 0; i < rows.size(); ++i) {
    results.push_back(PackedSparse{indices[i], values[i]}.to_layout_of(
        like, rows[i], metadata.by_rank[i][first + kIsCoalesced] != 0));
  }
  return results;
}

/// Whether all the tensors that the metadata tell of have one `size(0)` and pattern.
bool has_one_pattern(const RankMetadata& metadata) {
  const std::vector<int64_t>& first = metadata.by_rank[0];
  return std::ranges::all_of(metadata.by_rank, [&](const std::vector<int64_t>& numbers) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      if (numbers[i] != first[i % kFactCount]) return false;
    }
    return true;
  });
}

/// An exchange of one admitted tensor, with its metadata.
Exchange exchange_of(const char* op, const std::string& terms, const Tensor& tensor) {
  Exchange exchange = {op, terms, {}, tensor.device()};
  append_metadata(exchange.metadata, tensor);
  return exchange;
}

const char* name_of(ReduceOp op) {
  return std::array{"SUM", "AVG", "PRODUCT", "MIN", "MAX"}.at(static_cast<size_t>(op));
}

Tensor reduce(const std::vector<Tensor>& terms, ReduceOp op) {
  const auto wide = [](const Tensor& term) {
    return term.is_floating_point() ? upcast_entries(term) : term;
  };
  Tensor result = wide(terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) {
    const Tensor term = wide(terms[i]);
    result = op == ReduceOp::MIN   ? minimum(result, term)
             : op == ReduceOp::MAX ? maximum(result, term)
                                   : result * term;
  }
  return result;
}

}  // namespace

ProcessGroup::ProcessGroup() : channel_(&Channel::instance()) {}

int ProcessGroup::rank() const { return channel_->place().rank; }
int ProcessGroup::size() const { return channel_->place().size; }
int ProcessGroup::local_rank() const { return channel_->place().local_rank; }
int64_t ProcessGroup::bytes_received() const { return received_bytes; }

Device ProcessGroup::local_device(Device device) const {
  if (device.is_cpu() || device.has_index() || !cuda::is_available()) return device;
  return {kCUDA, local_rank() % static_cast<int>(cuda::device_count())};
}

void ProcessGroup::set_timeout(std::chrono::duration<double> timeout) const {
  LACUNA_REQUIRE(timeout.count() > 0, "set_timeout: timeout is {} s, but must be above 0.",
                 timeout.count());
  channel_->set_timeout(timeout);
}

void ProcessGroup::barrier() const { channel_->run({"barrier"}); }

void ProcessGroup::together(const std::string& name, const std::function<void()>& work) const {
  channel_->reporting(name.c_str(), [&] {
    work();
    channel_->run({name.c_str()});
  });
}

void ProcessGroup::broadcast(const Tensor& tensor, int src) const {
  constexpr const char* kOp = "broadcast";
  Tensor own;
  Exchange exchange = channel_->reporting(kOp, [&] {
    own = admit_target(kOp, tensor);
    LACUNA_REQUIRE(src >= 0 && src < size(), "{}: src is {}, but the ranks are 0 to {}.", kOp, src,
                   size() - 1);
    return exchange_of(kOp, message("from rank {} of {}", src, describe(own)), own);
  });
  PackedSparse entries;
  exchange.move = [&](const RankMetadata& told, Transport& transport) {
    if (has_one_pattern(told)) {
      entries.values = stored(own).contiguous();
    } else {
      entries = PackedSparse::of(own);
      for (Tensor* part : {&entries.indices, &entries.values}) {
        std::vector<int64_t> sizes = part->sizes().vec();
        sizes[0] = told.by_rank[src][kEntries];
        *part = rank() == src ? part->contiguous() : part->new_empty(sizes);
      }
      transport.broadcast(entries.indices, src);
    }
    transport.broadcast(entries.values, src);
  };
  const RankMetadata metadata = channel_->run(exchange);
  // It counts as a write on all ranks, so that none finds it unwritten where another does not.
  tensor.impl().version_counter().bump();
  if (rank() == src) return;
  if (!entries.indices.defined()) return write_stored(tensor, own, entries.values);
  const NoGradGuard no_grad;
  tensor.set_data(entries.to_layout_of(own, own.size(0), metadata.by_rank[src][kIsCoalesced] != 0));
}

void ProcessGroup::all_reduce(const Tensor& tensor, ReduceOp op) const {
  constexpr const char* kOp = "all_reduce";
  Tensor own;
  Exchange exchange = channel_->reporting(kOp, [&] {
    own = admit_target(kOp, tensor);
    LACUNA_REQUIRE_TYPE(op != ReduceOp::AVG || own.is_floating_point(),
                        "{}: AVG needs a floating tensor, but it is {}. Convert it with to(dtype).",
                        kOp, own.dtype());
    if (is_uncoalesced(own)) own = own.coalesce();
    return exchange_of(kOp, message("{} of {}", name_of(op), describe(own)), own);
  });
  const ScalarType wide = sum_type(own.dtype());
  const bool sums = op == ReduceOp::SUM || op == ReduceOp::AVG;
  // Terms of a mean shrink by a power of two, which is exact, so that their sum cannot overflow.
  const double shrinkage = 1.0 / std::bit_ceil(static_cast<unsigned>(size()));
  const auto as_term = [&](const Tensor& values) {
    return op == ReduceOp::AVG ? values.to(wide) * shrinkage : values.to(wide);
  };
  std::vector<Tensor> terms;
  PackedSparse sum;
  exchange.move = [&](const RankMetadata& metadata, Transport& transport) {
    if (!sums) {
      // MPI leaves open what its own minimum and maximum make of NaN.
      terms = deliver(transport, std::vector(size(), own), metadata, 0, has_one_pattern(metadata));
    } else if (has_one_pattern(metadata)) {
      sum.values = as_term(stored(own)).contiguous();
      transport.sum(sum.values);
    } else {
      const auto [indices, values] = PackedSparse::of(own);
      const std::vector<int64_t> counts = metadata.column(kEntries);
      sum = {transport.gather(indices, counts), as_term(transport.gather(values, counts))};
    }
  };
  channel_->run(exchange);

  const NoGradGuard no_grad;
  if (sums && !sum.indices.defined()) {
    if (op == ReduceOp::AVG) sum.values.div_(size() * shrinkage);
    return write_stored(tensor, own, sum.values);
  }
  const Tensor result = sums ? sum.to_coo(own.sizes()) : reduce(terms, op);
  tensor.copy_(op == ReduceOp::AVG ? result / (size() * shrinkage) : result);
}

std::vector<Tensor> ProcessGroup::all_gather(const Tensor& tensor) const {
  constexpr const char* kOp = "all_gather";
  Tensor own;
  Exchange exchange = channel_->reporting(kOp, [&] {
    own = admit(kOp, tensor);
    return exchange_of(kOp, "of " + describe_rows(own), own);
  });
  std::vector<Tensor> results;
  exchange.move = [&](const RankMetadata& metadata, Transport& transport) {
    results = deliver(transport, std::vector(size(), own), metadata, 0, has_one_pattern(metadata));
  };
  channel_->run(exchange);
  return results;
}

std::vector<Tensor> ProcessGroup::all_to_all(TensorList tensors) const {
  constexpr const char* kOp = "all_to_all";
  std::vector<Tensor> outgoing;
  Exchange exchange = {kOp};
  channel_->reporting(kOp, [&] {
    LACUNA_REQUIRE(std::ssize(tensors) == size(),
                   "{}: there are {} tensors for {} ranks. Pass one for each, which may be empty.",
                   kOp, tensors.size(), size());
    for (const Tensor& tensor : tensors) {
      append_metadata(exchange.metadata, outgoing.emplace_back(admit(kOp, tensor)));
      LACUNA_REQUIRE(
          describe_rows(tensor) == describe_rows(tensors[0]) &&
              tensor.device() == tensors[0].device(),
          "{}: one tensor is {} and another {}, but they may differ only in size(0) and pattern.",
          kOp, describe(tensors[0]), describe(tensor));
    }
    exchange.terms = "of " + describe_rows(tensors[0]);
    exchange.device = tensors[0].device();
  });
  std::vector<Tensor> results;
  exchange.move = [&](const RankMetadata& metadata, Transport& transport) {
    results =
        deliver(transport, outgoing, metadata, rank() * kFactCount, has_one_pattern(metadata));
  };
  channel_->run(exchange);
  return results;
}

}  // namespace lacuna::distributed
