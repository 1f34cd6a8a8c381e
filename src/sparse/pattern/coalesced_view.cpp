#include "sparse/pattern/coalesced_view.h"

#include <utility>

#include "sparse/ops/index_ops.h"
#include "tensor/raw.h"

namespace lacuna::sparse {

CoalescedPattern::CoalescedPattern(const char* op, const char* name, const Tensor& tensor) {
  check_sparse(op, name, tensor);
  stored = coalesced_pattern(tensor);
  pattern = sorted(stored);
  format = format_of(tensor);
}

Tensor CoalescedPattern::with(const Tensor& values) const {
  return from_values(stored, format.layout,
                     stored == pattern ? values : gather(values, stored->coalescing().map));
}

Tensor CoalescedPattern::with(const PatternPtr& other, const Tensor& values) const {
  if (other == pattern) return with(values);
  if (format.layout == kSparse || !is_compressible(other->sizes()))
    return from_values(other, kSparse, values);
  return to_format(other, values, {is_by_columns(format.layout) ? kSparseCsc : kSparseCsr});
}

CoalescedView::CoalescedView(const char* op, const char* name, const Tensor& tensor)
    : CoalescedPattern(op, name, tensor), values(values_of(tensor)) {
  const PatternImpl& own = *tensor.impl().pattern();
  if (!own.is_coalesced()) values = segment_sum(values, own.coalescing().map);
}

std::vector<Tensor> CoalescedPattern::coordinates_at(const IndexMap& picks) const {
  std::vector<Tensor> coordinates = pattern->coordinates();
  for (Tensor& along : coordinates) along = picks.gather(along, 0);
  return coordinates;
}

Tensor CoalescedView::rebuilt(IntArrayRef sparse_sizes, std::vector<Tensor> coordinates,
                              const Tensor& other_values, bool in_order) const {
  for (size_t dim = 0; dim < coordinates.size(); ++dim)
    coordinates[dim] = raw::contiguous(coordinates[dim], raw::index_type(sparse_sizes[dim]));
  const auto result = std::make_shared<const PatternImpl>(
      sparse_sizes, other_values.size(0), std::move(coordinates), pattern->device(), in_order);
  if (!result->is_coalesced())
    return with(sorted(result), segment_sum(other_values, result->coalescing().map));
  return with(result, other_values.impl().storage() == values.impl().storage()
                          ? other_values.clone()
                          : other_values);
}

Tensor CoalescedView::where(const Tensor& flags) const {
  const IndexMapPtr picks = picks_where(flags);
  return rebuilt(pattern->sizes(), coordinates_at(*picks), gather(values, picks), true);
}

IndexMapPtr picks_where(const Tensor& flags) {
  return std::make_shared<IndexMap>(raw::find_flags(flags, kInt32), flags.numel(), true);
}

}  // namespace lacuna::sparse
