// The exponential that softmax and cross entropy need.

#if defined(LACUNA_CPU_EXP_NONPOSITIVE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_EXP_NONPOSITIVE_INL_H
#undef LACUNA_CPU_EXP_NONPOSITIVE_INL_H
#else
#define LACUNA_CPU_EXP_NONPOSITIVE_INL_H
#endif

#include <numbers>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

/// A softmax of numbers below this in magnitude need not subtract their maximum, since no power or
/// sum of powers can leave the range of float32.
inline constexpr float kSafeExponent = 40;

/// The exponential of x <= 0, or of NaN, which holds up to `kSafeExponent` too. Not having to reach
/// overflow or the subnormals nearly halves the work.
template <class T>
HWY_INLINE Pack<T> exp_nonpositive(Pack<T> x) {
  using P = Pack<T>;
  if constexpr (sizeof(T) == 4) {
    // Adding this rounds to a whole number n, and leaves the biased exponent of 2^n in the low
    // bits.
    const P rounder(0x1.8p23 + 127);
    const P shifted = x.times_plus(P(std::numbers::log2e), rounder);
    const P n = shifted - rounder;
    // ln 2 comes in two parts, the first so short that its product with n is exact.
    const P rest =
        n.times_plus(P(0.693359375 - std::numbers::ln2), n.times_plus(P(-0.693359375), x));
    const typename P::Tag tag;
    const P power = hn::BitCast(
        tag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<typename P::Tag>(), shifted.raw)));
    const P series =
        math::polynomial(rest, 1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040);
    return math::select(x < P(-87.3), P(0), series * power);
  } else {
    return math::exp(x);
  }
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
