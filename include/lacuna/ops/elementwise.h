#pragma once

#include <optional>
#include <string_view>

#include "lacuna/core/fwd.h"
#include "lacuna/core/scalar.h"

// Operands broadcast, and dtypes promote as in libtorch. An `Operand` is a tensor or a number.
//
// An op on sparse operands is allowed when it leaves unstored entries 0: so are `maximum(a, b)`,
// `a > 0` and `clamp(a, -1, 1)`, whose results have the union of the patterns, but not `a == 0`.
//
// An `_out` form writes into its first argument, which is resized unless it has the right sizes,
// and keeps its dtype and device.

// clang-format off

/// Functions of one tensor. Each comes as `f(x)`, `x.f()`, `x.f_()` and `f_out(out, x)`.
#define LACUNA_UNARY_OPS(X)                                                                 \
  /* These map 0 to 0, so a sparse input keeps its coalesced pattern. */                    \
  X(neg) X(abs) X(sign) X(square) X(sqrt) X(expm1) X(log1p) X(erf)                          \
  X(sin) X(tan) X(asin) X(atan) X(sinh) X(tanh) X(asinh) X(atanh)                           \
  X(floor) X(ceil) X(round) X(trunc) X(frac) X(relu) X(gelu) X(silu)                        \
  /* These take dense inputs only. */                                                       \
  X(reciprocal) X(rsqrt) X(exp) X(exp2) X(log) X(log2) X(log10) X(sigmoid)                  \
  X(cos) X(acos) X(cosh) X(acosh) X(logical_not) X(bitwise_not)

/// Functions of two operands. Each comes as `f(a, b)`, `a.f(b)`, `a.f_(b)` and `f_out(out, a, b)`.
#define LACUNA_BINARY_OPS(X)                                                                \
  /* Two sparse operands give the intersection of their patterns. With a dense one, the \
     result keeps the sparse one's entries, repeated where it is broadcast. */              \
  X(mul)                                                                                    \
  /* The dividend may be sparse, as in mul. True division makes float32 of integers; the    \
     others raise on an integer divisor of 0. */                                            \
  X(div) X(true_divide) X(floor_divide)                                                     \
  /* The remainder with the sign of the divisor, and with that of the dividend. */          \
  X(remainder) X(fmod)                                                                      \
  /* The base may be sparse if the exponent is a number above 0. */                         \
  X(pow)                                                                                    \
  /* NaN wins. On a tie each operand gets half the gradient. */                             \
  X(maximum) X(minimum)                                                                     \
  X(atan2) X(bitwise_and) X(bitwise_or) X(bitwise_xor)                                      \
  /* These give bool tensors. */                                                            \
  X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(logical_and) X(logical_or) X(logical_xor)

// clang-format on

namespace lacuna {

#define LACUNA_DECLARE(name)        \
  Tensor name(const Tensor& input); \
  const Tensor& name##_out(const Tensor& out, const Tensor& input);
LACUNA_UNARY_OPS(LACUNA_DECLARE)
#undef LACUNA_DECLARE

#define LACUNA_DECLARE(name)                               \
  Tensor name(const Operand& input, const Operand& other); \
  const Tensor& name##_out(const Tensor& out, const Operand& input, const Operand& other);
LACUNA_BINARY_OPS(LACUNA_DECLARE)
#undef LACUNA_DECLARE

/// `input + alpha * other`. Two sparse operands give the union of their patterns; a sparse and a
/// dense one give a dense result.
Tensor add(const Operand& input, const Operand& other, Scalar alpha = 1);
const Tensor& add_out(const Tensor& out, const Operand& input, const Operand& other,
                      Scalar alpha = 1);
/// `input - alpha * other`, with the layouts of `add`.
Tensor sub(const Operand& input, const Operand& other, Scalar alpha = 1);
const Tensor& sub_out(const Tensor& out, const Operand& input, const Operand& other,
                      Scalar alpha = 1);
/// Division rounded by "floor" or "trunc", or true division without a mode.
Tensor div(const Operand& input, const Operand& other,
           std::optional<std::string_view> rounding_mode);

/// `input + value * tensor1 * tensor2`.
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1);
/// `input + value * tensor1 / tensor2`.
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1);
/// `input + weight * (end - input)`.
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight);

/// `input` limited to [min, max], where either bound may be left out. At a bound the gradient goes
/// to `input`.
Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max);
Tensor clamp(const Tensor& input, const Operand& min);
Tensor clamp_min(const Tensor& input, const Operand& min);
Tensor clamp_max(const Tensor& input, const Operand& max);

/// `input` where the bool `condition` holds, else `other`.
Tensor where(const Tensor& condition, const Operand& input, const Operand& other);
/// `input`, in its own dtype, with `value` where the bool `mask` is set.
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);
/// Replaces NaN, by default with 0, and the infinities, by default with the dtype's extremes.
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = std::nullopt,
                  std::optional<double> posinf = std::nullopt,
                  std::optional<double> neginf = std::nullopt);

// A sparse input to these keeps its coalesced pattern.
/// `input` above 0, else `negative_slope * input`.
Tensor leaky_relu(const Tensor& input, Scalar negative_slope = 0.01);
/// `input` above 0, else `alpha * expm1(input)`.
Tensor elu(const Tensor& input, Scalar alpha = 1);
/// While `train` is set, zeroes each element with probability `p` and scales the rest by
/// 1 / (1 - p). Dropped entries of a sparse input stay, as stored zeros.
Tensor dropout(const Tensor& input, double p, bool train);

/// log(1 + exp(beta * input)) / beta, or `input` where `beta * input` is above `threshold`.
Tensor softplus(const Tensor& input, Scalar beta = 1, Scalar threshold = 20);

// These give bool tensors.
Tensor isnan(const Tensor& input);
Tensor isinf(const Tensor& input);
Tensor isfinite(const Tensor& input);
/// Where |input - other| <= atol + rtol * |other|.
Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);

/// Whether sizes and elements are equal. Sparse tensors compare by the values they stand for.
bool equal(const Tensor& input, const Tensor& other);
/// Whether `isclose` holds everywhere. Sparse tensors compare as in `equal`.
bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

}  // namespace lacuna
