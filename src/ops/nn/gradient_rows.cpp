#include "ops/nn/gradient_rows.h"

#include <algorithm>
#include <bit>
#include <span>

#include "sparse/pattern/coalesced_view.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// Replaces with -1 each of `rows` that occurs more than once, and returns their positions. Rows
/// are hashed into a bitmap, so that a vast `range` costs nothing, and a collision counts as a
/// repeat.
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

/// For a GPU, whose host would have to wait for the number of distinct rows: it sums repeated rows
/// into as many places as there are entries, and lists no row for the places that are left over.
GradientRows padded_rows(const Tensor& grad, bool lazy) {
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
  const Tensor none = raw::full(1, lazy ? -1 : pattern.sizes()[0], kInt64, grad.device());
  const Tensor rows = raw::gather(cat({keys.to(kInt64), none}), raw::subrange(offsets, 0, count));
  return {rows, sums};
}

}  // namespace

GradientRows coalesced_rows(const char* op, const Tensor& grad) {
  const sparse::CoalescedView entries(op, "grad", grad);
  return {raw::contiguous(entries.pattern->positions()->targets(), kInt64), entries.values};
}

std::vector<GradientRows> gradient_rows(const char* op, const Tensor& grad, bool lazy) {
  const PatternImpl& pattern = *grad.impl().pattern();
  if (pattern.is_coalesced() || pattern.dim() != 1) return {coalesced_rows(op, grad)};
  if (grad.is_cuda()) return {padded_rows(grad, lazy)};
  if (!lazy) return {coalesced_rows(op, grad)};

  // If few rows repeat, only those are coalesced. That saves a sorted copy of the others, and each
  // thread finds in its cache the values that it has computed.
  const Tensor rows = raw::copy_of(pattern.coordinates(0), kInt64, kCPU);
  const Tensor repeats = take_repeats(rows, pattern.sizes()[0]);
  if (repeats.numel() > pattern.nnz() / 4) return {coalesced_rows(op, grad)};
  const Tensor values = raw::elements(grad);
  const Tensor repeated = raw::sparse(
      std::make_shared<PatternImpl>(pattern.sizes(), repeats.numel(),
                                    std::vector{raw::gather(pattern.coordinates(0), repeats)},
                                    grad.device(), false),
      kSparse, raw::gather(values, repeats));
  return {{rows, values}, coalesced_rows(op, repeated)};
}

}  // namespace lacuna
