#include "autograd/boundary.h"

#include "autograd/values.h"
#include "support/duplicates.h"
#include "support/widened.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

bool lists_same_edges(const Tensor& a, const Tensor& b) {
  return a.is_edge_list() && b.is_edge_list() &&
         a.impl().pattern()->same_entries(*b.impl().pattern());
}

}  // namespace

void check_derivative(const char* op, const Tensor& derivative, const Tensor& tensor) {
  check_defined(op, "the derivative given", derivative);
  LACUNA_REQUIRE(
      derivative.sizes() == tensor.sizes(),
      "{}: the derivative given has sizes {}, but its tensor has {}. Give it the same sizes.", op,
      derivative.sizes(), tensor.sizes());
  check_same_device(op, "the derivative given", derivative, "its tensor", tensor);
}

Tensor gradient_values(const Tensor& gradient, const Tensor& tensor) {
  if (lists_same_edges(gradient, tensor)) return values_of(gradient);
  const PatternPtr& pattern = tensor.impl().pattern();
  if (gradient.impl().pattern() == pattern && coalesced_pattern(tensor) == pattern)
    return values_of(gradient);
  const Tensor values = values_of(gradient.sparse_mask(tensor));
  // Each duplicate gets the whole gradient.
  return coalesced_pattern(tensor) == pattern
             ? values
             : values.index_select(0, pattern->coalescing().map->targets());
}

Tensor import_gradient(const char* op, const Tensor& gradient, const Tensor& tensor) {
  check_derivative(op, gradient, tensor);
  return (is_dense(tensor) ? gradient.to_dense() : gradient_values(gradient, tensor))
      .to(tensor.dtype());
}

Tensor export_gradient(const Tensor& gradient, const Tensor& tensor) {
  if (is_dense(tensor)) return gradient;
  const PatternPtr& pattern = gradient_pattern(tensor);
  if (pattern == tensor.impl().pattern())
    return from_values(pattern, tensor.layout(), gradient.contiguous());
  const PatternImpl& stored = *tensor.impl().pattern();
  if (!stored.has_repeats())
    return from_values(pattern, kSparse,
                       gradient.index_select(0, stored.coalescing().map->first_sources()));
  // Duplicates have equal gradients, but for those that a graph layer took as edges of their own.
  const Tensor sums = values_of(with_values(tensor, widened(gradient)).coalesce());
  return from_values(
      pattern, kSparse,
      (sums / per_row(stored.coalescing().map->counts(), sums)).to(gradient.dtype()));
}

Tensor import_tangent(const char* op, const Tensor& tangent, const Tensor& tensor) {
  const Tensor whole = import_gradient(op, tangent, tensor);
  if (is_dense(tensor) || coalesced_pattern(tensor) == tensor.impl().pattern() ||
      lists_same_edges(tangent, tensor))
    return whole.clone();
  // Duplicates add up, so they share the move.
  const IndexMap& merging = *tensor.impl().pattern()->coalescing().map;
  return whole / per_row(merging.gather(merging.counts(), 0), whole);
}

Tensor export_tangent(const Tensor& tangent, const Tensor& tensor) {
  return is_dense(tensor) ? tangent.clone()
                          : independent_entries(with_values(tensor, tangent.clone()));
}

bool is_gradient_for(const Tensor& gradient, const Tensor& tensor) {
  if (gradient.sizes() != tensor.sizes() || gradient.dtype() != tensor.dtype() ||
      gradient.device() != tensor.device())
    return false;
  return is_dense(tensor) || (gradient.layout() == tensor.layout() &&
                              gradient.impl().pattern()->same_entries(*gradient_pattern(tensor)));
}

Tensor add_gradients(const Tensor& a, const Tensor& b) {
  return is_dense(b) || is_dense(a) || pattern_dim(a) == pattern_dim(b) ? a + b : a.to_dense() + b;
}

Tensor conform(Tensor gradient, const Slot& slot) {
  if (gradient.sizes() != slot.sizes) gradient = gradient.sum_to_size(slot.sizes);
  if (gradient.dtype() != slot.dtype || gradient.device() != slot.device)
    gradient = gradient.to(slot.device, slot.dtype);
  return gradient;
}

Tensor TensorSpec::stand_in() const {
  const Tensor zeros = zeros_for(slot_);
  return pattern_ ? raw::sparse(pattern_, layout_, zeros) : zeros;
}

Tensor unit_vector(const Slot& slot, int64_t position) {
  Tensor unit = raw::full(slot.sizes, 0, slot.dtype, slot.device);
  raw::copy(raw::alias(unit, {{}, {}, position}), raw::number(1));
  return unit;
}

Tensor zeros_for(const Slot& slot) {
  return raw::alias(raw::full({}, 0, slot.dtype, slot.device),
                    {slot.sizes, DimVector(slot.sizes.size(), 0)});
}

}  // namespace lacuna::autograd
