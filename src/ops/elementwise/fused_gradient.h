#pragma once

#include <utility>

#include "ops/elementwise/pointwise.h"

namespace lacuna {

/// The derivative, in its first input, of an elementwise `Rule` with `kInputs` inputs. The rule
/// names the function `gradient`, which takes the incoming gradient and then those inputs, and
/// defines its composed twin `slope` of the inputs for when the gradient is itself tracked.
template <class Rule, size_t kInputs>
struct FusedGradient {
  static Saves saves(size_t) { return Saves::inputs(kInputs); }

  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return of(saved, grad, std::make_index_sequence<kInputs>());
  }

 private:
  template <size_t... kIndex>
  static Tensor of(const Saved& saved, const Tensor& grad, std::index_sequence<kIndex...>) {
    if (autograd::tracking_of({grad, saved.input(kIndex)...}))
      return with_wide_floats(grad) * Rule::slope(with_wide_floats(saved.input(kIndex))...);
    return evaluate("backward", Rule::gradient, grad.dtype(), kernels::compute_type(grad.dtype()),
                    {grad, saved.input(kIndex)...});
  }
};

}  // namespace lacuna
