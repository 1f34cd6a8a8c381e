#pragma once

#include <cstdint>

/// The elementwise functions that `formulas.inc` defines: name, number of inputs, and the kinds of
/// compute type that it is built for.
#define LACUNA_FUNCTIONS(X)              \
  X(neg, 1, Any)                         \
  X(abs, 1, Any)                         \
  X(sign, 1, Any)                        \
  X(square, 1, Any)                      \
  X(cube, 1, Floating)                   \
  X(relu, 1, Any)                        \
  X(sqrt, 1, Floating)                   \
  X(rsqrt, 1, Floating)                  \
  X(exp, 1, Floating)                    \
  X(expm1, 1, Floating)                  \
  X(log, 1, Floating)                    \
  X(log1p, 1, Floating)                  \
  X(tanh, 1, Floating)                   \
  X(sigmoid, 1, Floating)                \
  X(exp2, 1, Floating)                   \
  X(log2, 1, Floating)                   \
  X(log10, 1, Floating)                  \
  X(sin, 1, Floating)                    \
  X(cos, 1, Floating)                    \
  X(tan, 1, Floating)                    \
  X(asin, 1, Floating)                   \
  X(acos, 1, Floating)                   \
  X(atan, 1, Floating)                   \
  X(sinh, 1, Floating)                   \
  X(cosh, 1, Floating)                   \
  X(asinh, 1, Floating)                  \
  X(acosh, 1, Floating)                  \
  X(atanh, 1, Floating)                  \
  X(erf, 1, Floating)                    \
  X(floor, 1, Floating)                  \
  X(ceil, 1, Floating)                   \
  X(round, 1, Floating)                  \
  X(trunc, 1, Floating)                  \
  X(frac, 1, Floating)                   \
  X(gelu, 1, Floating)                   \
  X(silu, 1, Floating)                   \
  X(gelu_tanh, 1, Floating)              \
  X(mish, 1, Floating)                   \
  X(hardsigmoid, 1, Floating)            \
  X(hardswish, 1, Floating)              \
  X(add, 2, Any)                         \
  X(sub, 2, Any)                         \
  X(mul, 2, Any)                         \
  X(div, 2, Floating)                    \
  X(pow, 2, Floating)                    \
  X(integer_pow, 2, Integer)             \
  X(outside, 2, Integer)                 \
  X(maximum, 2, Any)                     \
  X(minimum, 2, Any)                     \
  X(eq, 2, Any)                          \
  X(ne, 2, Any)                          \
  X(lt, 2, Any)                          \
  X(le, 2, Any)                          \
  X(leaky_relu, 2, Floating)             \
  X(elu, 2, Floating)                    \
  X(tanh_backward, 2, Floating)          \
  X(normal, 2, Floating)                 \
  X(atan2, 2, Floating)                  \
  X(sigmoid_backward, 2, Floating)       \
  X(gelu_backward, 2, Floating)          \
  X(gelu_tanh_backward, 2, Floating)     \
  X(silu_backward, 2, Floating)          \
  X(mish_backward, 2, Floating)          \
  X(hardsigmoid_backward, 2, Floating)   \
  X(hardswish_backward, 2, Floating)     \
  X(cube_backward, 2, Floating)          \
  X(distance, 2, Floating)               \
  X(logistic_loss, 2, Floating)          \
  X(gated, 2, Floating)                  \
  X(floor_divide, 2, Any)                \
  X(trunc_divide, 2, Any)                \
  X(fmod, 2, Any)                        \
  X(floor_mod, 2, Any)                   \
  X(bit_and, 2, Integer)                 \
  X(bit_or, 2, Integer)                  \
  X(bit_xor, 2, Integer)                 \
  X(add_scaled, 3, Any)                  \
  X(where, 3, Any)                       \
  X(rectify_backward, 3, Floating)       \
  X(clamp, 3, Any)                       \
  X(lerp, 3, Floating)                   \
  X(softplus, 3, Floating)               \
  X(elu_backward, 3, Floating)           \
  X(gated_backward, 3, Floating)         \
  X(huber, 3, Floating)                  \
  X(distance_backward, 3, Floating)      \
  X(divisor_backward, 3, Floating)       \
  X(mod_by_inverse, 3, Integer)          \
  X(logistic_loss_backward, 3, Floating) \
  X(huber_backward, 4, Floating)         \
  X(softplus_backward, 4, Floating)      \
  X(hardtanh_backward, 4, Floating)      \
  X(nan_to_num, 4, Floating)             \
  X(drop, 4, Floating)                   \
  X(addcmul, 4, Any)                     \
  X(addcdiv, 4, Floating)

namespace lacuna::kernels {

enum class Function : uint8_t {
  /// Converts its input to the output's dtype, whatever the compute type.
  copy,
#define LACUNA_ENUMERATE(name, arity, domain) name,
  LACUNA_FUNCTIONS(LACUNA_ENUMERATE)
#undef LACUNA_ENUMERATE
};

enum class Domain : uint8_t { Any, Floating, Integer };

constexpr bool admits(Domain domain, bool floating) {
  return domain == Domain::Any || (domain == Domain::Floating) == floating;
}

}  // namespace lacuna::kernels
