#include "sparse/pattern/coalesced_view.h"

#include <utility>

#include "sparse/ops/index_ops.h"
#include "tensor/raw.h"

namespace lacuna::sparse {

Form::Form(const char* op, const char* name, const Tensor& tensor) {
  check_sparse(op, name, tensor);
  stored = coalesced_pattern(tensor);
  pattern = sorted(stored);
  format = format_of(tensor);
}

Tensor Form::with(const Tensor& values) const {
  return from_values(stored, format.layout,
                     stored == pattern ? values : gather(values, stored->coalescing().map));
}

Tensor Form::with(const PatternPtr& other, const Tensor& values) const {
  if (other == pattern) return with(values);
  if (format.layout == kSparse || !is_compressible(other->sizes()))
    return from_values(other, kSparse, values);
  return present(other, values, {is_by_columns(format.layout) ? kSparseCsc : kSparseCsr});
}

Entries::Entries(const char* op, const char* name, const Tensor& tensor)
    : Form(op, name, tensor), values(values_of(tensor)) {
  const Pattern& own = *tensor.impl().pattern();
  if (!own.is_coalesced()) values = sum_by_target(values, own.coalescing().map);
}

std::vector<Tensor> Form::coordinates_at(const IndexMap& picks) const {
  std::vector<Tensor> coordinates = pattern->coordinates();
  for (Tensor& along : coordinates) along = picks.gather(along, 0);
  return coordinates;
}

Tensor Entries::rebuilt(IntArrayRef sparse_sizes, std::vector<Tensor> coordinates,
                        const Tensor& other_values, bool in_order) const {
  for (size_t dim = 0; dim < coordinates.size(); ++dim)
    coordinates[dim] = raw::packed(coordinates[dim], raw::index_type(sparse_sizes[dim]));
  const auto result = std::make_shared<const Pattern>(
      sparse_sizes, other_values.size(0), std::move(coordinates), pattern->device(), in_order);
  if (!result->is_coalesced())
    return with(sorted(result), sum_by_target(other_values, result->coalescing().map));
  return with(result, other_values.impl().storage() == values.impl().storage()
                          ? other_values.clone()
                          : other_values);
}

Tensor Entries::where(const Tensor& flags) const {
  const IndexMapPtr picks = picks_where(flags);
  return rebuilt(pattern->sizes(), coordinates_at(*picks), gather(values, picks), true);
}

IndexMapPtr picks_where(const Tensor& flags) {
  return std::make_shared<IndexMap>(raw::find_flags(flags, kInt32), flags.numel(), true);
}

}  // namespace lacuna::sparse
