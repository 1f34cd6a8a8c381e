// Sparse times sparse. With C the gradient of the product, the sum of A[i, k] B[k, j] C[i, j] is
// linear in each of the three, and the product and both gradients are its three derivatives. So one
// op serves every order, and each costs one pass over the pairs of entries that meet.

#include "sparse/ops/spgemm.h"

#include <array>
#include <utility>
#include <vector>

#include "autograd/op.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/backend.h"
#include "tensor/ranges.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

constexpr size_t kLeft = 0;
constexpr size_t kRight = 1;
constexpr size_t kProduct = 2;
using Patterns = std::array<PatternPtr, 3>;

Tensor contract(const Patterns& patterns, size_t output, const Tensor& first, const Tensor& second);

/// The values on one of the patterns, from those on the other two in their order.
struct Contract {
  static constexpr const char* name = "sparse::mm";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;
  Patterns patterns;
  size_t output;

  Tensor forward(const Tensor& first, const Tensor& second) const {
    const int64_t nnz = patterns[output]->nnz();
    if (patterns[kProduct]->nnz() == 0) return raw::full(nnz, 0, first.dtype(), first.device());
    // The right operand's gradient is the left one's in the transposed product.
    const int64_t dim = output == kRight ? 1 : 0;
    const PatternImpl::CsrView& left = patterns[dim]->compressed(dim);
    const PatternImpl::CsrView& right = patterns[1 - dim]->compressed(dim);
    const PatternImpl::CsrView& product = patterns[kProduct]->compressed(dim);
    const bool to_left = output != kProduct;
    const Tensor given = to_left ? in_line_order(product, second) : in_line_order(left, first);
    const Tensor factors = in_line_order(right, to_left ? first : second);
    const Tensor result = raw::empty(nnz, first.dtype(), first.device());
    const IntArrayRef sizes = patterns[kProduct]->sizes();
    Backend(first.device())
        ->spgemm({.dtype = first.dtype(),
                  .to_left = to_left,
                  .rows = sizes[dim],
                  .columns = sizes[1 - dim],
                  .left = for_kernel(left),
                  .right = for_kernel(right),
                  .product = for_kernel(product),
                  .given = raw::data(given),
                  .right_values = raw::data(factors),
                  .output = raw::data(result)});
    return left.order.defined() ? raw::scatter(result, left.order, nnz) : result;
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t input) const {
    const size_t wanted = input + (input >= output ? 1 : 0);
    const size_t other = kLeft + kRight + kProduct - wanted - output;
    const Tensor& values = saved.input(1 - input);
    return output < other ? contract(patterns, wanted, grad, values)
                          : contract(patterns, wanted, values, grad);
  }
};

Tensor contract(const Patterns& patterns, size_t output, const Tensor& first,
                const Tensor& second) {
  return autograd::apply(Contract{patterns, output}, for_kernel(first), for_kernel(second))
      .to(first.dtype());
}

/// The composed form of `spgemm_pattern`. It lists the pairs of entries that meet and merges them,
/// a few rows at a time, because pairs may outnumber the entries of the product by far.
PatternPtr merge_pairs(const char* op, const PatternImpl& left, const PatternImpl& right) {
  // Each part makes the host wait for an asynchronous device several times.
  const int64_t pairs_at_once = table_of(left.device()).asynchronous ? 1 << 25 : 1 << 20;
  const DimVector sizes = {left.sizes()[0], right.sizes()[1]};

  const Tensor& offsets = right.compressed(0).offsets;
  const Tensor starts = raw::gather(offsets, left.coordinates(1));
  const Tensor counts = raw::gather(run_lengths(offsets), left.coordinates(1));
  const Tensor pairs_before = constant_pad_nd(counts.cumsum(0), {1, 0}).cpu();
  const Tensor rows = left.coordinates(0).cpu();
  const int64_t* before = pairs_before.data_ptr<int64_t>();
  const int32_t* row_of = rows.data_ptr<int32_t>();

  std::array<std::vector<Tensor>, 2> parts;
  int64_t nnz = 0;
  for (int64_t begin = 0, end = 0; begin < left.nnz(); begin = end) {
    const int64_t last =
        std::upper_bound(before + begin, before + left.nnz(), before[begin] + pairs_at_once) -
        before - 1;
    end = std::upper_bound(row_of + last, row_of + left.nnz(), row_of[last]) - row_of;
    const Ranges pairs(op, starts.slice(0, begin, end), counts.slice(0, begin, end));
    // Counted from the part's first row, so that there are fewer bits to sort.
    const PatternImpl part(
        {row_of[end - 1] - row_of[begin] + 1, sizes[1]}, pairs.ids.numel(),
        {raw::gather(left.coordinates(0).slice(0, begin, end) - row_of[begin], pairs.ids),
         raw::gather(right.coordinates(1), pairs.positions)},
        left.device(), false);
    const PatternImpl& merged = *part.coalescing().pattern;
    parts[0].push_back(merged.coordinates(0) + row_of[begin]);
    parts[1].push_back(merged.coordinates(1));
    nnz += merged.nnz();
    PatternImpl::check_entry_count(nnz);
  }
  return std::make_shared<PatternImpl>(sizes, nnz, std::vector{cat(parts[0]), cat(parts[1])},
                                       left.device(), true);
}

/// Null if the device has no kernel for it, or that declines.
PatternPtr pattern_from_kernel(const PatternImpl& left, const PatternImpl& right) {
  const Device device = left.device();
  if (table_of(device).spgemm_pattern == nullptr) return nullptr;
  const DimVector sizes = {left.sizes()[0], right.sizes()[1]};
  const Tensor offsets = raw::empty(sizes[0] + 1, kInt32, device);
  Tensor columns;
  const auto allocate_indices = [&](int64_t entries) {
    PatternImpl::check_entry_count(entries);
    columns = raw::empty(entries, kInt32, device);
    return raw::data<int32_t>(columns);
  };
  if (!Backend(device)->spgemm_pattern({.rows = sizes[0],
                                        .columns = sizes[1],
                                        .left = for_kernel(left.compressed(0)),
                                        .right = for_kernel(right.compressed(0)),
                                        .offsets = raw::data<int32_t>(offsets),
                                        .allocate_indices = allocate_indices}))
    return nullptr;
  const int64_t nnz = columns.numel();
  return std::make_shared<PatternImpl>(
      sizes, nnz, std::vector{raw::expand_offsets(offsets, nnz), columns}, device, true);
}

/// Each row of a product is at least as long as the longest that it adds up. That refuses most
/// products that are too large without counting their entries.
void check_longest_rows(const char* op, const PatternImpl& left, const PatternImpl& right) {
  const Tensor lengths = raw::gather(run_lengths(right.compressed(0).offsets), left.coordinates(1));
  if (lengths.sum().item<int64_t>() <= PatternImpl::kMaxEntries) return;
  const Tensor longest =
      left.grouped_by(only_dim(0)).map->segment_reduce(kernels::ReduceKind::Max, lengths, 0);
  const auto least = longest.sum().item<int64_t>();
  LACUNA_REQUIRE(
      least <= PatternImpl::kMaxEntries,
      "{}: the result needs {} entries or more, but the limit is 2^31 - 1. Work in parts.", op,
      least);
}

PatternPtr find_product_pattern(const char* op, const PatternImpl& left, const PatternImpl& right) {
  const int64_t columns = right.sizes()[1];
  if (left.nnz() == 0 || right.nnz() == 0)
    return PatternImpl::without_entries({left.sizes()[0], columns}, left.device());
  if (left.sizes()[0] * std::min(columns, right.nnz()) > PatternImpl::kMaxEntries)
    check_longest_rows(op, left, right);
  if (PatternPtr found = pattern_from_kernel(left, right)) return found;
  return merge_pairs(op, left, right);
}

/// The last product that a pattern was the left operand of.
struct LastProduct {
  std::weak_ptr<const PatternImpl> right;
  PatternPtr product;
};

PatternPtr product_pattern(const char* op, const PatternImpl& left, const PatternPtr& right) {
  const auto find = [&] { return LastProduct{right, find_product_pattern(op, left, *right)}; };
  const auto fits = [&](const LastProduct& last) { return last.right.lock() == right; };
  const auto last = left.derived_evictable({"last product", {}}, find, fits);
  // A tensor on the product keeps the whole entry, so that `empty_cache` spares it.
  return {last, last->product.get()};
}

}  // namespace

Tensor spgemm(const char* op, const Tensor& input, const Tensor& other) {
  const CoalescedView left(op, "input", input);
  const CoalescedView right(op, "other", other);
  const bool batched = input.dim() > 2;
  Patterns patterns = {batched ? left.pattern->unbatched(false) : left.pattern,
                       batched ? right.pattern->unbatched(false) : right.pattern};
  patterns[kProduct] = product_pattern(op, *patterns[kLeft], patterns[kRight]);
  const Tensor values = contract(patterns, kProduct, left.values, right.values);
  if (!batched) return left.with(patterns[kProduct], values);

  const IntArrayRef rows = input.sizes().slice(0, input.dim() - 1);
  std::vector<Tensor> coordinates =
      PatternImpl::at_positions(rows, patterns[kProduct]->coordinates(0))->coordinates();
  coordinates.push_back(patterns[kProduct]->coordinates(1) % std::max<int64_t>(other.size(-1), 1));
  return left.rebuilt(joined(rows, other.size(-1)), std::move(coordinates), values, true);
}

}  // namespace lacuna::sparse
