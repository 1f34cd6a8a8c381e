// The elementwise functions of both devices, each written once.
//
// There is no include guard, because a formula must be compiled anew for each instruction set. `V`
// is a number or a SIMD pack of them. The includer opens a namespace that supplies `math::select`,
// `math::quotient` and the C library's functions for its `V`, with that library's results at NaN
// and the infinities.

namespace formulas {

#define LACUNA_FROM_C_LIBRARY(name, function) \
  template <class V>                          \
  LACUNA_PORTABLE V name(V x) {               \
    return math::function(x);                 \
  }
LACUNA_FROM_C_LIBRARY(abs, abs)
LACUNA_FROM_C_LIBRARY(sqrt, sqrt)
LACUNA_FROM_C_LIBRARY(exp, exp)
LACUNA_FROM_C_LIBRARY(exp2, exp2)
LACUNA_FROM_C_LIBRARY(expm1, expm1)
LACUNA_FROM_C_LIBRARY(log, log)
LACUNA_FROM_C_LIBRARY(log2, log2)
LACUNA_FROM_C_LIBRARY(log10, log10)
LACUNA_FROM_C_LIBRARY(log1p, log1p)
LACUNA_FROM_C_LIBRARY(sin, sin)
LACUNA_FROM_C_LIBRARY(cos, cos)
LACUNA_FROM_C_LIBRARY(tan, tan)
LACUNA_FROM_C_LIBRARY(asin, asin)
LACUNA_FROM_C_LIBRARY(acos, acos)
LACUNA_FROM_C_LIBRARY(atan, atan)
LACUNA_FROM_C_LIBRARY(sinh, sinh)
LACUNA_FROM_C_LIBRARY(cosh, cosh)
LACUNA_FROM_C_LIBRARY(tanh, tanh)
LACUNA_FROM_C_LIBRARY(asinh, asinh)
LACUNA_FROM_C_LIBRARY(acosh, acosh)
LACUNA_FROM_C_LIBRARY(atanh, atanh)
LACUNA_FROM_C_LIBRARY(erf, erf)
LACUNA_FROM_C_LIBRARY(floor, floor)
LACUNA_FROM_C_LIBRARY(ceil, ceil)
LACUNA_FROM_C_LIBRARY(round, rint)
LACUNA_FROM_C_LIBRARY(trunc, trunc)
#undef LACUNA_FROM_C_LIBRARY

template <class V>
LACUNA_PORTABLE V pow(V base, V exponent) {
  return math::pow(base, exponent);
}

template <class V>
LACUNA_PORTABLE V atan2(V y, V x) {
  return math::atan2(y, x);
}

template <class V>
LACUNA_PORTABLE V eq(V a, V b) {
  return math::select(a == b, V(1), V(0));
}

template <class V>
LACUNA_PORTABLE V ne(V a, V b) {
  return math::select(a == b, V(0), V(1));
}

template <class V>
LACUNA_PORTABLE V lt(V a, V b) {
  return math::select(a < b, V(1), V(0));
}

template <class V>
LACUNA_PORTABLE V le(V a, V b) {
  return math::select(a <= b, V(1), V(0));
}

template <class V>
LACUNA_PORTABLE V where(V condition, V a, V b) {
  return math::select(condition == V(0), b, a);
}

template <class V>
LACUNA_PORTABLE V neg(V x) {
  return -x;
}

template <class V>
LACUNA_PORTABLE V sign(V x) {
  return lt(V(0), x) - lt(x, V(0));
}

template <class V>
LACUNA_PORTABLE V square(V x) {
  return x * x;
}

template <class V>
LACUNA_PORTABLE V cube(V x) {
  return x * x * x;
}

template <class V>
LACUNA_PORTABLE V cube_backward(V grad, V x) {
  return V(3) * grad * (x * x);
}

template <class V>
LACUNA_PORTABLE V frac(V x) {
  return x - math::trunc(x);
}

template <class V>
LACUNA_PORTABLE V relu(V x) {
  return math::select(x < V(0), V(0), x);
}

template <class V>
LACUNA_PORTABLE V rsqrt(V x) {
  return V(1) / math::sqrt(x);
}

template <class V>
LACUNA_PORTABLE V sigmoid(V x) {
  return V(1) / (V(1) + math::exp(-x));
}

template <class V>
LACUNA_PORTABLE V add(V a, V b) {
  return a + b;
}

template <class V>
LACUNA_PORTABLE V add_scaled(V a, V b, V scale) {
  return a + scale * b;
}

template <class V>
LACUNA_PORTABLE V sub(V a, V b) {
  return a - b;
}

template <class V>
LACUNA_PORTABLE V mul(V a, V b) {
  return a * b;
}

template <class V>
LACUNA_PORTABLE V div(V a, V b) {
  return a / b;
}

/// The quotient is known to fit, but over the divisor once more it may not, until `grad` is in.
template <class V>
LACUNA_PORTABLE V divisor_backward(V grad, V a, V b) {
  return -(grad * (a / b)) / b;
}

/// For `exponent` >= 0.
template <class V>
LACUNA_PORTABLE V integer_pow(V base, V exponent) {
  V power = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

/// An integer divisor is not 0, here and in the next three. Dividing the lowest integer by -1 would
/// trap, so that case is taken apart.
template <class V>
LACUNA_PORTABLE V trunc_divide(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return math::quotient(b == -1 ? -a : a, b == -1 ? 1 : b);
  } else {
    return math::trunc(a / b);
  }
}

/// The remainder with the sign of `a`.
template <class V>
LACUNA_PORTABLE V fmod(V a, V b) {
  if constexpr (std::is_integral_v<V>) {
    return a - trunc_divide(a, b) * b;
  } else {
    return math::fmod(a, b);
  }
}

/// `a % b` without a division, for a >= 0 and b > 0. `inverse` is (2^64 - 1) / b, as unsigned.
template <class V>
LACUNA_PORTABLE V mod_by_inverse(V a, V b, V inverse) {
  const __uint128_t product =
      __uint128_t{static_cast<uint64_t>(a)} * static_cast<uint64_t>(inverse);
  // This quotient falls short by at most 1.
  const V rest = a - static_cast<V>(product >> 64U) * b;
  return rest < b ? rest : rest - b;
}

/// The remainder with the sign of `b`.
template <class V>
LACUNA_PORTABLE V floor_mod(V a, V b) {
  const V rest = fmod(a, b);
  return math::select(sign(rest) * sign(b) < V(0), rest + b, rest);
}

template <class V>
LACUNA_PORTABLE V floor_divide(V a, V b) {
  const V rest = fmod(a, b);
  const V overshoot = lt(sign(rest) * sign(b), V(0));
  if constexpr (std::is_integral_v<V>) {
    return trunc_divide(a, b) - overshoot;
  } else {
    // a / b may round up to a whole number that the exact quotient does not reach.
    const V whole = math::rint((a - rest) / b) - overshoot;
    // A quotient of zero has the sign of a / b.
    return where(b, where(whole, whole, a / b * V(0)), a / b);
  }
}

template <class V>
LACUNA_PORTABLE V bit_and(V a, V b) {
  return a & b;
}

template <class V>
LACUNA_PORTABLE V bit_or(V a, V b) {
  return a | b;
}

template <class V>
LACUNA_PORTABLE V bit_xor(V a, V b) {
  return a ^ b;
}

template <class V>
LACUNA_PORTABLE V outside(V index, V size) {
  return lt(index, V(0)) | le(size, index);
}

/// NaN in either operand wins, here and in `minimum`.
template <class V>
LACUNA_PORTABLE V maximum(V a, V b) {
  return math::select(b == b, math::select(a < b, b, a), b);  // NOLINT(misc-redundant-expression)
}

template <class V>
LACUNA_PORTABLE V minimum(V a, V b) {
  return math::select(b == b, math::select(b < a, b, a), b);  // NOLINT(misc-redundant-expression)
}

template <class V>
LACUNA_PORTABLE V leaky_relu(V x, V slope) {
  return math::select(V(0) < x, x, x * slope);
}

template <class V>
LACUNA_PORTABLE V elu(V x, V alpha) {
  return math::select(V(0) < x, x, alpha * math::expm1(x));
}

template <class V>
LACUNA_PORTABLE V clamp(V x, V low, V high) {
  return minimum(maximum(x, low), high);
}

/// Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
template <class V>
LACUNA_PORTABLE V lerp(V start, V end, V weight) {
  return math::select(weight < V(0.5), start + weight * (end - start),
                      end - (end - start) * (V(1) - weight));
}

template <class V>
LACUNA_PORTABLE V addcmul(V x, V a, V b, V scale) {
  return x + scale * a * b;
}

template <class V>
LACUNA_PORTABLE V addcdiv(V x, V a, V b, V scale) {
  return x + scale * a / b;
}

template <class V>
LACUNA_PORTABLE V silu(V x) {
  return x / (V(1) + math::exp(-x));
}

template <class V>
LACUNA_PORTABLE V gated(V x, V gate) {
  return x * sigmoid(gate);
}

/// The gradient of the gate.
template <class V>
LACUNA_PORTABLE V gated_backward(V grad, V x, V gate) {
  const V open = sigmoid(gate);
  return grad * x * open * (V(1) - open);
}

template <class V>
LACUNA_PORTABLE V softplus(V x, V beta, V threshold) {
  return math::select(threshold < x * beta, x, math::log1p(math::exp(x * beta)) / beta);
}

template <class V>
LACUNA_PORTABLE V normal_cdf(V x) {
  return V(1) - V(0.5) * math::erfc(x * V(0.7071067811865476));
}

template <class V>
LACUNA_PORTABLE V gelu(V x) {
  return x * normal_cdf(x);
}

template <class V>
LACUNA_PORTABLE V gelu_backward(V grad, V x) {
  return grad * (normal_cdf(x) + x * V(0.3989422804014327) * math::exp(V(-0.5) * x * x));
}

/// (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2, which is a sigmoid.
template <class V>
LACUNA_PORTABLE V gelu_gate(V x) {
  return sigmoid(x * (V(1.5957691216057308) + V(0.07135481627260025) * x * x));
}

template <class V>
LACUNA_PORTABLE V gelu_tanh(V x) {
  return x * gelu_gate(x);
}

template <class V>
LACUNA_PORTABLE V gelu_tanh_backward(V grad, V x) {
  const V gate = gelu_gate(x);
  const V spread = x * gate * (V(1) - gate);
  return grad * (gate + spread * V(1.5957691216057308) + spread * V(0.21406444881780073) * x * x);
}

template <class V>
LACUNA_PORTABLE V silu_backward(V grad, V x) {
  const V gate = sigmoid(x);
  return grad * gate * (V(1) + x * (V(1) - gate));
}

/// tanh(softplus(x)) from one exponential. Past 30 it rounds to 1.
template <class V>
LACUNA_PORTABLE V mish_gate(V x) {
  const V power = math::exp(minimum(x, V(30)));
  const V rise = power * (power + V(2));
  return rise / (rise + V(2));
}

template <class V>
LACUNA_PORTABLE V mish(V x) {
  return x * mish_gate(x);
}

template <class V>
LACUNA_PORTABLE V mish_backward(V grad, V x) {
  const V gate = mish_gate(x);
  return grad * (gate + x * (V(1) - gate * gate) * sigmoid(x));
}

template <class V>
LACUNA_PORTABLE V elu_backward(V grad, V x, V alpha) {
  return math::select(V(0) < x, grad, grad * alpha * math::exp(x));
}

template <class V>
LACUNA_PORTABLE V softplus_backward(V grad, V x, V beta, V threshold) {
  return math::select(threshold < x * beta, grad, grad * sigmoid(x * beta));
}

template <class V>
LACUNA_PORTABLE V hardtanh_backward(V grad, V x, V low, V high) {
  return math::select(x <= low, V(0), math::select(high <= x, V(0), grad));
}

template <class V>
LACUNA_PORTABLE V hardsigmoid(V x) {
  return (clamp(x, V(-3), V(3)) + V(3)) / V(6);
}

template <class V>
LACUNA_PORTABLE V hardsigmoid_backward(V grad, V x) {
  return hardtanh_backward(grad / V(6), x, V(-3), V(3));
}

template <class V>
LACUNA_PORTABLE V hardswish(V x) {
  return x * hardsigmoid(x);
}

template <class V>
LACUNA_PORTABLE V hardswish_backward(V grad, V x) {
  return grad * math::select(x <= V(-3), V(0), math::select(V(3) <= x, V(1), x / V(3) + V(0.5)));
}

template <class V>
LACUNA_PORTABLE V nan_to_num(V x, V nan, V above, V below) {
  const V not_finite = math::select(V(0) < x, above, math::select(x < V(0), below, nan));
  return math::select(x * V(0) == V(0), x, not_finite);
}

/// The cross entropy between a probability `target` and sigmoid(x).
template <class V>
LACUNA_PORTABLE V logistic_loss(V x, V target) {
  return relu(x) - x * target + math::log1p(math::exp(-math::abs(x)));
}

template <class V>
LACUNA_PORTABLE V logistic_loss_backward(V grad, V x, V target) {
  return grad * (sigmoid(x) - target);
}

template <class V>
LACUNA_PORTABLE V distance(V x, V target) {
  return math::abs(x - target);
}

template <class V>
LACUNA_PORTABLE V distance_backward(V grad, V x, V target) {
  return grad * sign(x - target);
}

template <class V>
LACUNA_PORTABLE V huber(V x, V target, V delta) {
  const V gap = math::abs(x - target);
  return math::select(gap < delta, V(0.5) * gap * gap, delta * (gap - V(0.5) * delta));
}

template <class V>
LACUNA_PORTABLE V huber_backward(V grad, V x, V target, V delta) {
  return grad * clamp(x - target, -delta, delta);
}

template <class V>
LACUNA_PORTABLE V sigmoid_backward(V grad, V y) {
  return grad * y * (V(1) - y);
}

/// A slope of 0 gives exactly 0, even from an infinite gradient, and as in libtorch passes the
/// gradient of a NaN.
template <class V>
LACUNA_PORTABLE V rectify_backward(V grad, V x, V slope) {
  return where(slope, math::select(V(0) < x, grad, grad * slope),
               math::select(x <= V(0), V(0), grad));
}

template <class V>
LACUNA_PORTABLE V tanh_backward(V grad, V y) {
  return grad * (V(1) - y * y);
}

/// A standard normal from two uniforms on [0, 1), by the Box-Muller transform.
template <class V>
LACUNA_PORTABLE V normal(V u, V v) {
  return math::sqrt(V(-2) * math::log(V(1) - u)) * math::cos(V(6.283185307179586) * v);
}

template <class V>
LACUNA_PORTABLE V drop(V x, V uniform, V p, V scale) {
  return math::select(uniform < p, V(0), x * scale);
}

}  // namespace formulas
