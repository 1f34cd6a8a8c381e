#pragma once

#include "lacuna/autograd/node.h"

// Inside the graph the derivative of a sparse tensor is dense: it belongs to the stored values. So
// it cannot leave the pattern, and needs no pattern algebra. These convert at the graph's edge.
//
// The one sparse gradient in the graph is that of a dense leaf, such as an embedding table. An op
// may return one for any input, and the engine makes it dense for all others.

namespace lacuna::autograd {

/// Raises unless a user's gradient or tangent has the sizes and device of `tensor`.
void check_derivative(const char* op, const Tensor& derivative, const Tensor& tensor);

/// The gradient of each value that the sparse `tensor` stores, from one that is dense or on any
/// pattern.
Tensor gradient_values(const Tensor& gradient, const Tensor& tensor);
/// A user's gradient of `tensor`, dense or on any pattern, as the graph carries it.
Tensor import_gradient(const char* op, const Tensor& gradient, const Tensor& tensor);
/// The graph's gradient of `tensor` as users get it: in its layout, on its `gradient_pattern`.
Tensor export_gradient(const Tensor& gradient, const Tensor& tensor);
// The same for tangents. They differ in that duplicates split a tangent, but each get a gradient.
Tensor import_tangent(const char* op, const Tensor& tangent, const Tensor& tensor);
Tensor export_tangent(const Tensor& tangent, const Tensor& tensor);
/// Whether an exported `gradient` can belong to `tensor`.
bool is_gradient_for(const Tensor& gradient, const Tensor& tensor);

/// The sum of two gradients of one tensor. It is sparse if both are, in the same way.
Tensor add_gradients(const Tensor& a, const Tensor& b);
/// `gradient` summed over broadcast dims and converted to fit `slot`.
Tensor conform(Tensor gradient, const Slot& slot);

/// The sizes, dtype, device, layout and pattern of a tensor.
class TensorSpec {
 public:
  explicit TensorSpec(const Tensor& tensor)
      : slot_(tensor), pattern_(tensor.impl().pattern()), layout_(tensor.layout()) {}

  /// A tensor of this form, which holds none of the first one's memory.
  Tensor stand_in() const;

 private:
  Slot slot_;
  PatternPtr pattern_;
  Layout layout_;
};

inline Tensor stand_in_for(const Tensor& tensor) { return TensorSpec(tensor).stand_in(); }
/// Zeros for `slot`, which take no memory.
Tensor zeros_for(const Slot& slot);
/// Zeros for `slot`, but for a 1 at a row-major `position`.
Tensor unit_vector(const Slot& slot, int64_t position);

}  // namespace lacuna::autograd
