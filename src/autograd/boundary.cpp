#include "autograd/boundary.h"

#include "autograd/values.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna::autograd {

void check_derivative(const char* op, const Tensor& derivative, const Tensor& tensor) {
  check_defined(op, "the derivative given", derivative);
  LACUNA_CHECK(
      derivative.sizes() == tensor.sizes(),
      "{}: the derivative given has sizes {}, but its tensor has {}. Give it the same sizes.", op,
      derivative.sizes(), tensor.sizes());
  check_same_device(op, "the derivative given", derivative, "its tensor", tensor);
}

Tensor import_gradient(const char* op, const Tensor& gradient, const Tensor& tensor) {
  check_derivative(op, gradient, tensor);
  if (is_dense(tensor)) return gradient.to_dense().to(tensor.dtype());
  const Tensor values = values_of(gradient.sparse_mask(tensor)).to(tensor.dtype());
  const Pattern& pattern = *tensor.impl().pattern();
  // Each duplicate gets the whole gradient.
  return tensor.is_coalesced() ? values
                               : values.index_select(0, pattern.coalescing().map->targets());
}

Tensor export_gradient(const Tensor& gradient, const Tensor& tensor) {
  if (is_dense(tensor)) return gradient;
  const Pattern& pattern = *tensor.impl().pattern();
  const Tensor values = tensor.is_coalesced()
                            ? gradient.contiguous()
                            : gradient.index_select(0, pattern.coalescing().map->first_sources());
  return from_values(coalesced_pattern(tensor), tensor.layout(), values);
}

Tensor import_tangent(const char* op, const Tensor& tangent, const Tensor& tensor) {
  const Tensor whole = import_gradient(op, tangent, tensor);
  if (is_dense(tensor) || tensor.is_coalesced()) return whole.clone();
  // Duplicates add up, so only the first of each may move.
  const Tensor firsts = tensor.impl().pattern()->coalescing().map->first_sources();
  const Tensor is_first =
      raw::scatter(raw::full(firsts.sizes(), true, kBool, firsts.device()), firsts, tensor._nnz());
  return where(is_first.view(joined(tensor._nnz(), DimVector(whole.dim() - 1, 1))), whole, 0);
}

Tensor export_tangent(const Tensor& tangent, const Tensor& tensor) {
  return is_dense(tensor) ? tangent.clone() : with_values(tensor, tangent.clone()).coalesce();
}

bool is_gradient_for(const Tensor& gradient, const Tensor& tensor) {
  if (gradient.sizes() != tensor.sizes() || gradient.dtype() != tensor.dtype() ||
      gradient.device() != tensor.device())
    return false;
  return is_dense(tensor) || (gradient.layout() == tensor.layout() &&
                              gradient.impl().pattern()->same_entries(*coalesced_pattern(tensor)));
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

Tensor Form::stand_in() const {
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
