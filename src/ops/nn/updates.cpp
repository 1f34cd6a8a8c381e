#include "lacuna/ops/updates.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "autograd/in_place.h"
#include "autograd/meta.h"
#include "kernels/update.h"
#include "runtime/graph.h"
#include "sparse/pattern/coalesced_view.h"
#include "support/duplicates.h"
#include "support/transaction.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using Numbers = decltype(kernels::Update::rule);

struct Rule {
  Numbers numbers;
  /// See `kernels::Update::replayed_rule`.
  const void* replayed;
};

const void* pass_to(runtime::Graph* graph, const Numbers& numbers) {
  if (graph == nullptr) return nullptr;
  return std::visit([graph](const auto& rule) -> const void* { return graph->pass(rule); },
                    numbers);
}

constexpr size_t kRounded = 1 + kernels::Update::kMaxState;
/// The parameter and then its state, with null for what the rule does not use. If it has a master,
/// that stands first, and the parameter at `kRounded`.
using Written = std::array<const Tensor*, kRounded + 1>;

const Tensor* used_if(bool used, const Tensor& tensor) { return used ? &tensor : nullptr; }

/// The rows of a sparse gradient, and the tensor that keeps their list alive.
struct Listed {
  Listed(Tensor list, int64_t width, bool skips_others)
      : owner(std::move(list)),
        rows{owner.numel(), width, raw::data<int64_t>(owner), skips_others} {}

  Tensor owner;
  kernels::ListedRows rows;
};

/// Room for a copy that lives only while the kernel runs.
Tensor stand_in(size_t slot, const Geometry& block, ScalarType dtype, Device device) {
  Transaction::Workspace* const workspace = Transaction::workspace();
  if (workspace == nullptr) return raw::allocate(block, dtype, device);
  std::vector<Tensor>& sharers = (*workspace)[slot];
  if (!sharers.empty() && sharers[0].device() != device) sharers.clear();
  if (!sharers.empty()) {
    const Storage room = sharers[0].impl().storage();
    if (room->nbytes() >= block.numel() * elementSize(dtype))
      return sharers.emplace_back(IntrusivePtr<TensorImpl>::make(room, dtype, block));
  }
  const Tensor larger = raw::allocate(block, dtype, device);
  for (const Tensor& sharer : sharers) sharer.impl().set_storage(larger.impl().storage());
  return sharers.emplace_back(larger);
}

/// Runs the kernel. Tensors that lie in memory as `block`, in the compute type, are used in place,
/// and others by way of a copy.
void run(const Rule& rule, const Written& written, const Geometry& block, const Tensor& grad,
         std::optional<Listed> listed = {}) {
  constexpr size_t kGrad = std::tuple_size_v<Written>;
  const ScalarType dtype = kernels::compute_type(written[0]->dtype());
  std::array<Tensor, kGrad + 1> given;
  std::array<Tensor, kGrad + 1> used;
  given[kGrad] = listed ? raw::packed(grad, dtype) : grad;
  for (size_t i = 0; i <= kGrad; ++i) {
    if (i < kGrad && written[i] != nullptr) given[i] = *written[i];
    if (!given[i].defined()) continue;
    const ScalarType wanted = i == kRounded ? given[i].dtype() : dtype;
    const bool fits = (i == kGrad && listed) ||
                      (given[i].dtype() == wanted && given[i].strides() == block.strides);
    used[i] = fits ? given[i] : stand_in(i, block, wanted, grad.device());
  }
  Transaction::write([rule, dtype, count = block.numel(), given = std::move(given),
                      used = std::move(used), listed = std::move(listed)] {
    const auto is_copy = [&](size_t i) { return given[i].defined() && !given[i].is_same(used[i]); };
    const auto data = [&](size_t i) { return used[i].defined() ? raw::data(used[i]) : nullptr; };
    for (size_t i = 0; i <= kGrad; ++i) {
      if (is_copy(i)) raw::copy(used[i], given[i]);
    }
    Backend(used[kGrad].device())
        ->update({rule.numbers,
                  dtype,
                  count,
                  data(0),
                  data(kGrad),
                  {data(1), data(2), data(3)},
                  listed ? &listed->rows : nullptr,
                  rule.replayed,
                  data(kRounded),
                  used[kRounded].defined() ? used[kRounded].dtype() : dtype});
    for (size_t i = 0; i < kGrad; ++i) {
      if (is_copy(i)) raw::copy(given[i], used[i]);
    }
  });
}

/// Steps copies of some rows of contiguous tensors, so that a narrow dtype is widened only there.
void run_on_copies(const Rule& rule, const Written& written, const Tensor& rows,
                   const Tensor& grad) {
  const int64_t width = grad.size(1);
  const auto by_rows = [&](const Tensor& tensor) {
    return raw::reshaped(tensor, {tensor.numel() / width, width});
  };
  std::array<Tensor, std::tuple_size_v<Written>> copies;
  Written parts{};
  for (size_t i = 0; i < written.size(); ++i) {
    if (written[i] == nullptr) continue;
    parts[i] = &(copies[i] = raw::empty(grad.sizes(), written[i]->dtype(), grad.device()));
    // The rows are read in their turn, since an earlier parameter may share their storage.
    Transaction::write([whole = by_rows(*written[i]), part = copies[i], rows, width] {
      const auto row_bytes = width * static_cast<int64_t>(elementSize(part.dtype()));
      Backend(part.device())
          ->gather({1, rows.numel(), whole.size(0), row_bytes, rows.dtype(), raw::data(rows),
                    raw::data(whole), raw::data(part)});
    });
  }
  run(rule, parts, copies[0].impl().geometry(), grad);
  for (size_t i = 0; i < written.size(); ++i) {
    if (written[i] == nullptr) continue;
    Transaction::write([whole = by_rows(*written[i]), part = copies[i], rows] {
      raw::scatter_into(whole, part, rows, 0);
    });
  }
}

/// Replaces with -1 each of `rows` that occurs more than once, and returns their positions. Rows
/// share the bits that mark them, so that a vast `range` costs nothing, and a few others go along.
Tensor take_repeats(const Tensor& rows, int64_t range) {
  constexpr int64_t kWordBits = 64;
  constexpr int64_t kBitsPerRow = 128;
  const std::span list(raw::data<int64_t>(rows), rows.numel());
  const uint64_t words = std::bit_ceil(static_cast<uint64_t>(
      kernels::ceil_div(std::min(range, kBitsPerRow * rows.numel()), kWordBits)));
  const Tensor marks = raw::full(2 * static_cast<int64_t>(words), 0, kInt64, kCPU);
  auto* seen = raw::data<uint64_t>(marks);
  uint64_t* again = seen + words;
  const auto word = [words](uint64_t row) { return row / kWordBits & (words - 1); };
  const auto bit = [](uint64_t row) { return uint64_t{1} << row % kWordBits; };
  for (const int64_t row : list) {
    if ((seen[word(row)] & bit(row)) != 0) again[word(row)] |= bit(row);
    seen[word(row)] |= bit(row);
  }
  const Tensor repeats = raw::empty(rows.sizes(), kBool, kCPU);
  bool* flag = raw::data<bool>(repeats);
  for (int64_t& row : list) {
    *flag = (again[word(row)] & bit(row)) != 0;
    if (*flag++) row = -1;
  }
  return raw::find_flags(repeats, kInt32);
}

/// If few rows of a gradient repeat, steps the others where they lie, and returns the rest of it.
/// That saves a sorted copy, and each thread finds in its cache the values that it has computed.
Tensor run_unrepeated(const char* op, const Rule& rule, const Written& written,
                      const Tensor& grad) {
  const PatternImpl& pattern = *grad.impl().pattern();
  if (!grad.is_cpu() || pattern.is_coalesced() || pattern.dim() != 1 ||
      written[0]->dtype() < kFloat32)
    return grad;
  const Tensor rows = raw::copy_of(pattern.coordinates(0), kInt64, kCPU);
  const Tensor rest = take_repeats(rows, pattern.sizes()[0]);
  if (rest.numel() > pattern.nnz() / 4) return grad;

  const Tensor values = raw::elements(grad);
  run(rule, written, Geometry::packed(op, grad.sizes()), values,
      Listed(rows, product(values.sizes().slice(1)), true));

  return raw::sparse(
      std::make_shared<PatternImpl>(pattern.sizes(), rest.numel(),
                                    std::vector{raw::gather(pattern.coordinates(0), rest)},
                                    grad.device(), false),
      kSparse, raw::gather(values, rest));
}

/// For a GPU, whose host would have to wait for the number of distinct rows: it sums repeated rows
/// into as many places as there are entries, and lists no row for the places that are left over.
void run_padded(const char* op, const Rule& rule, const Written& written, const Tensor& grad,
                bool skips_others) {
  const PatternImpl& pattern = *grad.impl().pattern();
  const int64_t count = pattern.nnz();
  const auto [keys, order] = raw::sort(pattern.coordinates(0), pattern.sizes()[0] - 1);
  const Tensor ranks =
      constant_pad_nd((keys.slice(0, 1) != keys.slice(0, 0, -1)).cumsum(0), {1, 0});
  const Tensor offsets = raw::compress_ids(ranks.to(kInt32), count);
  const Tensor values = raw::gather(raw::elements(grad), order);
  const Tensor sums = raw::reduce(kernels::ReduceKind::Sum, values,
                                  raw::SegmentedRows::between(offsets, values.sizes()),
                                  values.sizes(), raw::reduce_type(values.dtype()));
  const Tensor none = raw::full(1, skips_others ? -1 : pattern.sizes()[0], kInt64, grad.device());
  const Tensor rows = raw::gather(cat({keys.to(kInt64), none}), raw::subrange(offsets, 0, count));
  run(rule, written, Geometry::packed(op, grad.sizes()), sums,
      Listed(rows, product(values.sizes().slice(1)), skips_others));
}

void run_sparse(const char* op, const Rule& rule, const Written& written, const Tensor& grad,
                bool skips_others) {
  const PatternImpl& pattern = *grad.impl().pattern();
  if (grad.is_cuda() && !pattern.is_coalesced() && pattern.dim() == 1 &&
      written[0]->dtype() >= kFloat32)
    return run_padded(op, rule, written, grad, skips_others);
  const sparse::CoalescedView entries(
      op, "grad", skips_others ? run_unrepeated(op, rule, written, grad) : grad);
  const int64_t count = entries.pattern->nnz();
  if (count == 0 && skips_others) return;
  const int64_t width = product(entries.values.sizes().slice(1));
  const Tensor rows = raw::packed(entries.pattern->positions()->targets(), kInt64);
  const auto is_packed = [](const Tensor* tensor) { return !tensor || tensor->is_contiguous(); };
  if (skips_others && written[0]->dtype() < kFloat32 && std::ranges::all_of(written, is_packed))
    return run_on_copies(rule, written, rows, entries.values.reshape({count, width}));
  run(rule, written, Geometry::packed(op, grad.sizes()), entries.values,
      Listed(rows, width, skips_others));
}

/// With `skips_others`, only the entries of a sparse gradient are stepped.
void update(const char* op, const Numbers& numbers, Written written, const Tensor& master,
            const Tensor& grad, bool skips_others) {
  const autograd::ModeGuard untracked({});
  const Tensor& parameter = *written[0];
  check_defined(op, "parameter", parameter);
  if (master.defined() && parameter.dtype() < kFloat32) {
    LACUNA_REQUIRE(master.dtype() == kFloat32, "{}: master is {}, but must be float32. Convert it.",
                   op, master.dtype());
    written[kRounded] = std::exchange(written[0], &master);
  }
  const auto check = [&](const char* name, const Tensor& tensor) {
    check_floating(op, name, tensor);
    check_same_device(op, "parameter", parameter, name, tensor);
    LACUNA_REQUIRE(tensor.sizes() == parameter.sizes(),
                   "{}: parameter has sizes {}, but {} has {}. Give them the same.", op,
                   parameter.sizes(), name, tensor.sizes());
  };
  for (const Tensor* tensor : written) {
    if (tensor == nullptr) continue;
    const char* name = tensor == &parameter ? "parameter" : "the state";
    check_dense(op, name, *tensor);
    check(name, *tensor);
    autograd::check_writable(op, *tensor);
  }
  check("grad", grad);
  if (parameter.numel() == 0) return;

  const Rule rule = {numbers, pass_to(runtime::Graph::capturing(), numbers)};
  if (runtime::Graph* graph = runtime::Graph::preparing()) {
    pass_to(graph, numbers);
  } else if (is_dense(grad)) {
    run(rule, written, parameter.impl().geometry().for_copy(op, MemoryFormat::Preserve), grad);
  } else {
    run_sparse(op, rule, written, is_uncoalesced(grad) ? widened_entries(grad) : grad,
               skips_others);
  }
  for (const Tensor* tensor : written) {
    if (tensor != nullptr)
      Transaction::write([changed = *tensor] { changed.impl().version_counter().bump(); });
  }
}

}  // namespace

void sgd_update_(const Tensor& parameter, const Tensor& grad, const Tensor& velocity,
                 const SgdStep& step, const Tensor& master) {
  const kernels::SgdRule rule = {step.lr, step.momentum, step.dampening, step.weight_decay,
                                 step.nesterov};
  update("sgd_update_", rule, {&parameter, used_if(step.momentum != 0, velocity)}, master, grad,
         step.momentum == 0 && step.weight_decay == 0);
}

void adam_update_(const Tensor& parameter, const Tensor& grad, const Tensor& exp_avg,
                  const Tensor& exp_avg_sq, const AdamStep& step, const Tensor& max_exp_avg_sq,
                  const Tensor& master) {
  LACUNA_REQUIRE(step.number >= 1, "adam_update_: the step's number is {}, but counts from 1.",
                 step.number);
  const auto seen = [&](double beta) {
    return 1 - std::pow(beta, static_cast<double>(step.number));
  };
  const kernels::AdamRule rule = {.step_size = step.lr / seen(step.beta1),
                                  .beta1 = step.beta1,
                                  .beta2 = step.beta2,
                                  .spread_correction = 1 / std::sqrt(seen(step.beta2)),
                                  .eps = step.eps,
                                  .weight_decay = step.decoupled ? 0 : step.weight_decay,
                                  .shrinkage = step.decoupled ? 1 - step.lr * step.weight_decay : 1,
                                  .amsgrad = max_exp_avg_sq.defined()};
  update("adam_update_", rule,
         {&parameter, &exp_avg, &exp_avg_sq, used_if(rule.amsgrad, max_exp_avg_sq)}, master, grad,
         step.lazy);
}

void adagrad_update_(const Tensor& parameter, const Tensor& grad, const Tensor& sum_of_squares,
                     const AdagradStep& step, const Tensor& master) {
  const kernels::RmsRule rule = {step.lr, 1, 1, step.eps, step.weight_decay, 0, false};
  update("adagrad_update_", rule, {&parameter, &sum_of_squares}, master, grad,
         step.weight_decay == 0);
}

void rmsprop_update_(const Tensor& parameter, const Tensor& grad, const Tensor& square_avg,
                     const Tensor& velocity, const RmspropStep& step, const Tensor& grad_avg,
                     const Tensor& master) {
  const kernels::RmsRule rule = {step.lr,           step.alpha,    1 - step.alpha,    step.eps,
                                 step.weight_decay, step.momentum, grad_avg.defined()};
  update("rmsprop_update_", rule,
         {&parameter, &square_avg, used_if(step.momentum != 0, velocity),
          used_if(rule.centered, grad_avg)},
         master, grad, false);
}

}  // namespace lacuna
