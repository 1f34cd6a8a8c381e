#pragma once

#include <cstdint>
#include <string_view>

#include "lacuna/core/tensor.h"

// More nonlinearities, beside those of elementwise.h.

namespace lacuna {

// A sparse input to these keeps its coalesced pattern.

/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& input, std::string_view approximate);
/// `input * tanh(softplus(input))`.
Tensor mish(const Tensor& input);
/// As `clamp`, but with no gradient at a bound. For a sparse input the bounds must enclose 0.
Tensor hardtanh(const Tensor& input, double min_val = -1, double max_val = 1);
/// `hardtanh(input, 0, 6)`.
Tensor relu6(const Tensor& input);
/// `input * hardsigmoid(input)`.
Tensor hardswish(const Tensor& input);
/// 1.0507 times `elu(input, 1.6733)`, which keeps a mean of 0 and a variance of 1.
Tensor selu(const Tensor& input);
/// `input` above 0, else `alpha * expm1(input / alpha)`.
Tensor celu(const Tensor& input, double alpha = 1);

// These take dense inputs only.

/// `relu6(input + 3) / 6`.
Tensor hardsigmoid(const Tensor& input);
/// `log(sigmoid(input))`, safe from overflow.
Tensor log_sigmoid(const Tensor& input);
/// `leaky_relu` whose `weight` holds one slope, or one for each channel along dim 1.
Tensor prelu(const Tensor& input, const Tensor& weight);
/// The first half along `dim` times the sigmoid of the second.
Tensor glu(const Tensor& input, int64_t dim = -1);

}  // namespace lacuna
