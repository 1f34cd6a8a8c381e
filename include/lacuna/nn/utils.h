#pragma once

#include "lacuna/core/tensor.h"

namespace lacuna::nn::utils {

/// Drops the gradients of `parameters`, or without `set_to_none` replaces them with zeros. A sparse
/// parameter's zeros lie on its pattern, and a sparse gradient of a dense one loses its entries.
void zero_grad(TensorList parameters, bool set_to_none = true);

// Gradients may be dense or sparse, and parameters without one are skipped.

/// Scales all gradients alike, so that their norm as one vector is at most `max_norm`. Returns the
/// norm that they had. If one is infinite or NaN, no scale can help, so they are left as they are.
double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);
/// Clamps each element of each gradient to within `clip_value` of 0.
void clip_grad_value_(TensorList parameters, double clip_value);

/// The elements of all parameters, one after another. A sparse one gives its coalesced values,
/// and an edge list those of its edges.
Tensor parameters_to_vector(TensorList parameters);
/// The inverse: copies `vector` into the parameters, unseen by autograd. Duplicates share the
/// change of their sum equally.
void vector_to_parameters(const Tensor& vector, TensorList parameters);

}  // namespace lacuna::nn::utils
