#pragma once

#include "lacuna/core/tensor.h"

// The two conversions between a sparse tensor and the dense values on which autograd is recorded.
// Values here are [nnz, dense sizes...] in every layout, with nnz counting single entries.

namespace lacuna::autograd {

/// A differentiable view of the stored values, coalesced or not.
Tensor values_of(const Tensor& tensor);
/// A sparse tensor that is a differentiable view of `values`.
Tensor from_values(PatternPtr pattern, Layout layout, const Tensor& values);

/// The entries of `tensor`, as stored, with other values.
inline Tensor with_values(const Tensor& tensor, const Tensor& values) {
  return from_values(tensor.impl().pattern(), tensor.layout(), values);
}

}  // namespace lacuna::autograd
