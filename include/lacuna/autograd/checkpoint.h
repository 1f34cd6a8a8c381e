#pragma once

#include "lacuna/autograd/functional.h"

namespace lacuna::autograd {

/// `function(inputs)`, without keeping the tensors that its ops save for backward. The first that a
/// backward pass needs makes the function run again, with the same random numbers.
///
/// The graph is the ordinary one, so parameters that the function captures get their gradients, and
/// `grad`, higher orders, forward mode and nesting all work. What it captures must live, unchanged,
/// until that pass. Batch norm's running statistics move once, but side effects of your own happen
/// twice.
///
/// Backward raises if an input, or a captured tensor that an op saved, has been written. Only saved
/// tensors are dropped: groupings of indices, a solver's factors and the weights of a fused
/// attention stay. A CUDA graph must capture both passes or neither.
Tensor checkpoint(TensorFunction function, const variable_list& inputs);
Tensor checkpoint(UnaryFunction function, const Tensor& input);

}  // namespace lacuna::autograd
