#pragma once

#include "lacuna/core/tensor.h"
#include "optim/checks.h"
#include "support/duplicates.h"

// Master weights: the float32 values behind a 16-bit parameter. One counts only while it rounds to
// the parameter's element, so a write of any kind wins, and no master can be stale by more than a
// rounding.

namespace lacuna::optim {

inline Tensor values_of(const Tensor& tensor) {
  return is_dense(tensor) ? tensor : tensor._values();
}

inline bool needs_master(const Tensor& parameter) {
  return isReducedFloatingType(parameter.dtype());
}

/// State is at least float32, as the square of a small gradient underflows in float16.
inline ScalarType state_dtype(const Tensor& values) {
  return promote_types(values.dtype(), kFloat32);
}

/// `state`, or if it does not have the dtype, device and order in memory that suit `values`, a
/// copy.
Tensor suited_to(const Tensor& state, const Tensor& values);

/// `master`, which may be undefined, made to fit `parameter` as that is now. Of a sparse one,
/// `entries` has the pattern that `master` was made for.
Tensor fitted_master(const Tensor& master, const Tensor& entries, const Tensor& parameter);

/// A copy of `master` that has the parameter's own value wherever that has been written since.
Tensor synced_master(const Tensor& master, const Tensor& parameter);

/// The gradient of the stored values of `parameter`, which has no duplicates to merge.
inline Tensor gradient_of_values(const Tensor& grad, const Tensor& parameter) {
  return is_dense(parameter) ? grad : gradient_on(parameter, grad)._values();
}

/// `parameter` outside the graph, with other stored values.
inline Tensor with_stored_values(const Tensor& parameter, const Tensor& values) {
  return is_dense(parameter) ? values : parameter.detach().with_values(values);
}

}  // namespace lacuna::optim
