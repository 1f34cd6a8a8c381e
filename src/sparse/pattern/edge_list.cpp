#include "sparse/pattern/edge_list.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "autograd/meta.h"
#include "lacuna/parallel.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "support/function_ref.h"
#include "tensor/memo.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// Of two contiguous CPU vectors of one length.
bool same_bytes(const Tensor& a, const Tensor& b) {
  constexpr int64_t kBytesPerTask = 1 << 18;
  if (a.dtype() != b.dtype()) return false;
  const int64_t bytes = a.numel() * a.element_size();
  std::atomic<bool> same = true;
  parallel_for(0, bytes, kBytesPerTask, [&](int64_t first, int64_t last) {
    if (same &&
        std::memcmp(raw::data<char>(a) + first, raw::data<char>(b) + first, last - first) != 0)
      same = false;
  });
  return same;
}

/// `rearrange()`, or its last result if `values` are as they were then. Comparing them is several
/// times faster than a gather, and unlike a version it sees writes through a pointer.
Tensor rearranged(const PatternImpl& pattern, std::string_view name, const Tensor& values,
                  FunctionRef<Tensor()> rearrange) {
  constexpr int64_t kWorthKeeping = 1 << 10;
  if (!values.is_cpu() || values.dim() != 1 || values.numel() < kWorthKeeping ||
      !values.is_contiguous() || autograd::tracking_of({values}))
    return rearrange();
  struct Kept {
    Tensor given;
    Tensor result;
  };
  const auto& memo = pattern.derived({name, {}}, [] { return std::make_shared<Memo<Kept>>(); });
  return memo
      ->get([&](const Kept& kept) { return same_bytes(kept.given, values); },
            [&] {
              return Kept{raw::copy_of(values, values.dtype(), kCPU), rearrange()};
            })
      ->result;
}

bool is_in_order(const PatternImpl& pattern) {
  return pattern.is_coalesced() || !pattern.coalescing().map->groups().order.defined();
}

}  // namespace

const PatternPtr& sorted_with_repeats(const PatternPtr& pattern) {
  if (!pattern->has_repeats()) return sorted(pattern);
  return pattern->derived({"sorted with repeats", {}}, [&] {
    std::vector<Tensor> coordinates = pattern->coordinates();
    for (Tensor& along : coordinates) along = sort_by_segment(along, pattern->coalescing().map);
    return PatternImpl::of_edges(pattern->sizes(), std::move(coordinates));
  });
}

Tensor sorted_values(const PatternImpl& pattern, const Tensor& values) {
  if (is_in_order(pattern)) return values;
  return rearranged(pattern, "sorted values", values,
                    [&] { return sort_by_segment(values, pattern.coalescing().map); });
}

Tensor coalesced_for_reading(const Tensor& tensor) {
  if (tensor.is_coalesced()) return tensor;
  const PatternPtr& pattern = tensor.impl().pattern();
  const Tensor values = values_of(tensor);
  const auto sums = [&] { return segment_sum(values, pattern->coalescing().map); };
  return from_values(sorted(pattern), kSparse,
                     pattern->has_repeats() ? rearranged(*pattern, "summed values", values, sums)
                                            : sorted_values(*pattern, values));
}

}  // namespace lacuna::sparse
