// The elementwise formulas for packs and integers, on math that holds for every argument.
// Highway's functions hold only on stated ranges, so each is guarded here.

#if defined(LACUNA_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_MATH_INL_H
#undef LACUNA_CPU_MATH_INL_H
#else
#define LACUNA_CPU_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>

#include "cpu/pack-inl.h"
#include "kernels/functions.h"
#include "kernels/portable.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

namespace math {

template <std::integral T>
HWY_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

template <class T>
HWY_INLINE Pack<T> select(typename Pack<T>::Mask condition, Pack<T> yes, Pack<T> no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}

template <class T>
HWY_INLINE Pack<T> keep_nan(Pack<T> x, Pack<T> result) {
  return select(hn::IsNaN(x.raw), x, result);
}

/// For a function through the origin, of which Highway's form loses the sign of zero.
template <class T>
HWY_INLINE Pack<T> keep_zero_and_nan(Pack<T> x, Pack<T> result) {
  return select<T>(Pack<T>(0) < Pack<T>(hn::Abs(x.raw)), result, x);
}

/// Calls the C library on each lane.
template <class T, class Function>
HWY_INLINE Pack<T> by_lane(Pack<T> a, Pack<T> b, Function function) {
  std::array<std::array<T, Pack<T>::kLanes>, 2> lanes;
  a.store(lanes[0].data());
  b.store(lanes[1].data());
  for (size_t i = 0; i < lanes[0].size(); ++i) lanes[0][i] = function(lanes[0][i], lanes[1][i]);
  return Pack<T>::load(lanes[0].data());
}

template <std::integral T>
HWY_INLINE T abs(T x) {
  return x < 0 ? -x : x;
}

template <class T>
HWY_INLINE Pack<T> abs(Pack<T> x) {
  return hn::Abs(x.raw);
}

/// Rounded towards 0, for `b` other than 0 and -1. Unlike the integers' own division, that of
/// float64 vectorises, and it is exact enough for int32.
template <std::integral T>
HWY_INLINE T quotient(T a, T b) {
  if constexpr (sizeof(T) == 4) {
    return static_cast<T>(static_cast<double>(a) / b);
  } else {
    return a / b;
  }
}

template <class T>
HWY_INLINE Pack<T> sqrt(Pack<T> x) {
  return hn::Sqrt(x.raw);
}

/// Taking terms in pairs halves the chain of steps that wait for each other.
template <class T, class... Rest>
HWY_INLINE Pack<T> in_pairs(Pack<T> x, double constant, double slope, Rest... rest) {
  const Pack<T> pair = x.times_plus(Pack<T>(slope), Pack<T>(constant));
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return Pack<T>(rest...).times_plus(x * x, pair);
  } else {
    return in_pairs(x, rest...).times_plus(x * x, pair);
  }
}

/// The constant is added last, so that the largest term is rounded only once.
template <class T, class... Rest>
HWY_INLINE Pack<T> polynomial(Pack<T> x, double constant, Rest... rest) {
  return in_pairs(x, rest...).times_plus(x, Pack<T>(constant));
}

template <class T>
using Bits = hn::RebindToSigned<typename Pack<T>::Tag>;
template <class T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
template <class T>
inline constexpr int kExponentBias = std::numeric_limits<T>::max_exponent - 1;

/// Adding this to a far smaller number rounds it to a whole one, which the lowest bits then hold.
template <class T>
inline constexpr T kRounder = 1.5 / std::numeric_limits<T>::epsilon();

/// x * 2^exponent, for a whole exponent of up to twice the type's range.
template <class T>
HWY_INLINE Pack<T> scaled(Pack<T> x, Pack<T> exponent) {
  using P = Pack<T>;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // Highway has no name for the instruction that does just this.
  if constexpr (sizeof(T) == 4) {
    return decltype(x.raw){_mm512_maskz_scalef_ps(0xffff, x.raw.raw, exponent.raw.raw)};
  } else {
    return decltype(x.raw){_mm512_maskz_scalef_pd(0xff, x.raw.raw, exponent.raw.raw)};
  }
#else
  const P biased(kRounder<T> + kExponentBias<T>);
  const auto power = [](P bits) HWY_ATTR -> P {
    return hn::BitCast(typename P::Tag(),
                       hn::ShiftLeft<kFractionBits<T>>(hn::BitCast(Bits<T>(), bits.raw)));
  };
  const P half = exponent.times_plus(P(0.5), biased);
  return x * power(half) * power(exponent - (half - biased) + biased);
#endif
}

/// (exp(x) - 1 - x) / x^2 for |x| up to log(2) / 2, by the Taylor series.
HWY_INLINE Pack<double> exp_curvature(Pack<double> x) {
  return polynomial(x, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320,
                    1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800);
}

/// For |x| up to log(2) / 2. In float32 it is a minimax fit.
template <class T>
HWY_INLINE Pack<T> exp_near_zero(Pack<T> x) {
  if constexpr (sizeof(T) == 4) {
    return polynomial(x, 1, 1, 0.499999934, 0.166665205, 0.0416683899, 0.00836873766,
                      0.00138145671);
  } else {
    return exp_curvature(x).times_plus(x * x, x) + Pack<T>(1);
  }
}

// log(2) in two parts. The leading one is short, so that its multiples are exact.
template <class T>
inline constexpr double kLn2Leading = sizeof(T) == 4 ? 0.693359375 : 0x1.62e42feep-1;
template <class T>
inline constexpr double kLn2Trailing = sizeof(T) == 4 ? -2.12194440e-4 : 1.90821492927058770002e-10;

/// 2 to this power overflows, and to its negative is 0.
template <class T>
inline constexpr T kFarExponent = kExponentBias<T> + kFractionBits<T> + 1;

/// Keeps NaN, which `hn::Min` does on some machines only.
template <class T>
HWY_INLINE Pack<T> at_most(Pack<T> x, Pack<T> limit) {
  return select(limit < x, limit, x);
}

template <class T>
HWY_INLINE Pack<T> exp(Pack<T> x) {
  using P = Pack<T>;
  const P far(kFarExponent<T> * std::numbers::ln2);
  const P capped = at_most(x, far);
  const P whole = capped.times_plus(P(std::numbers::log2e), P(kRounder<T>)) - P(kRounder<T>);
  const P rest =
      whole.times_plus(P(-kLn2Trailing<T>), whole.times_plus(P(-kLn2Leading<T>), capped));
  return select(x < -far, P(0), scaled(exp_near_zero(rest), whole));
}

template <class T>
HWY_INLINE Pack<T> exp2(Pack<T> x) {
  using P = Pack<T>;
  const P capped = at_most(x, P(kFarExponent<T>));
  const P whole = capped + P(kRounder<T>) - P(kRounder<T>);
  return select(x < P(-kFarExponent<T>), P(0),
                scaled(exp_near_zero((capped - whole) * P(std::numbers::ln2)), whole));
}

template <class T>
HWY_INLINE Pack<T> expm1(Pack<T> x) {
  // Past this it overflows to infinity by itself, while its exponent still fits.
  const Pack<T> far(sizeof(T) == 4 ? 104 : 720);
  return keep_zero_and_nan<T>(x, hn::Expm1(typename Pack<T>::Tag(), hn::Min(x.raw, far.raw)));
}

/// A logarithm of any x, from one that holds where x is positive and finite.
template <class T>
HWY_INLINE Pack<T> complete_log(Pack<T> x, Pack<T> result) {
  using P = Pack<T>;
  const P otherwise = select(x == P(0), P(-kInfinity<T>), P(std::numeric_limits<T>::quiet_NaN()));
  return select(P(0) < x, select(x == P(kInfinity<T>), x, result), otherwise);
}

template <class T>
HWY_INLINE Pack<T> log(Pack<T> x) {
  return complete_log<T>(x, hn::Log(typename Pack<T>::Tag(), x.raw));
}

template <class T>
HWY_INLINE Pack<T> log1p(Pack<T> x) {
  using P = Pack<T>;
  // The quotient undoes the rounding of 1 + x.
  const P y = P(1) + x;
  return select(hn::Or(y == P(1), y == P(kInfinity<T>)), x, log(y) * (x / (y - P(1))));
}

template <class T>
HWY_INLINE Pack<T> tanh(Pack<T> x) {
  return keep_nan<T>(x, hn::Tanh(typename Pack<T>::Tag(), x.raw));
}

/// `fast` in the lanes where `valid` holds, and the C library's `exact` in the rest.
template <class T, class Exact>
HWY_INLINE Pack<T> patched(Pack<T> x, Pack<T> y, typename Pack<T>::Mask valid, Pack<T> fast,
                           Exact exact) {
  if (hn::AllTrue(typename Pack<T>::Tag(), valid)) return fast;
  return select(valid, fast, by_lane(x, y, exact));
}

template <class T, class Exact>
HWY_INLINE Pack<T> patched(Pack<T> x, typename Pack<T>::Mask valid, Pack<T> fast, Exact exact) {
  return patched(x, x, valid, fast, [exact](T a, T) { return exact(a); });
}

/// Defines a function as Highway's wherever `valid`, an expression in `x` and its pack type `P`.
#define LACUNA_WITHIN_RANGE(name, Highway, valid)                        \
  template <class T>                                                     \
  HWY_INLINE Pack<T> name(Pack<T> x) {                                   \
    using P = Pack<T>;                                                   \
    return patched<T>(x, (valid), hn::Highway(typename P::Tag(), x.raw), \
                      [](T a) { return std::name(a); });                 \
  }
LACUNA_WITHIN_RANGE(cos, Cos, abs(x) < P(39000))
LACUNA_WITHIN_RANGE(asin, Asin, abs(x) <= P(1))
LACUNA_WITHIN_RANGE(acos, Acos, abs(x) <= P(1))
LACUNA_WITHIN_RANGE(atan, Atan, abs(x) < P(kInfinity<T>))
LACUNA_WITHIN_RANGE(sinh, Sinh, abs(x) < P(sizeof(T) == 4 ? 88 : 700))
LACUNA_WITHIN_RANGE(asinh, Asinh, abs(x) < P(kInfinity<T>))
LACUNA_WITHIN_RANGE(acosh, Acosh, hn::And(P(1) <= x, x < P(kInfinity<T>)))
LACUNA_WITHIN_RANGE(atanh, Atanh, abs(x) < P(1))
#undef LACUNA_WITHIN_RANGE

template <class T>
HWY_INLINE Pack<T> sin(Pack<T> x) {
  const Pack<T> fast = keep_zero_and_nan<T>(x, hn::Sin(typename Pack<T>::Tag(), x.raw));
  return patched<T>(x, abs(x) < Pack<T>(39000), fast, [](T a) { return std::sin(a); });
}

template <class T>
HWY_INLINE Pack<T> tan(Pack<T> x) {
  return sin(x) / cos(x);
}

/// Squaring the exponential of half the argument keeps the largest results from overflowing early.
template <class T>
HWY_INLINE Pack<T> cosh(Pack<T> x) {
  const Pack<T> half(0.5);
  const Pack<T> root = exp(half * abs(x));
  return half * root * root + half / root / root;
}

/// For positive, finite x: a number within a factor of sqrt(2) of 1, where the series of atanh
/// converges quickly, and the power of 2 that makes x of it.
template <class T>
HWY_INLINE std::array<Pack<T>, 2> near_one_and_exponent(Pack<T> x) {
  using P = Pack<T>;
  const auto bits = [](P pack) HWY_ATTR { return hn::BitCast(Bits<T>(), pack.raw); };
  const auto from_bits = [](auto word)
                             HWY_ATTR -> P { return hn::BitCast(typename P::Tag(), word); };
  const auto is_subnormal = x < P(std::numeric_limits<T>::min());
  const auto normal = bits(select(is_subnormal, x * P(0x1p64), x));
  const auto exponent =
      hn::ShiftRight<kFractionBits<T>>(hn::Sub(normal, bits(P(1 / std::numbers::sqrt2))));
  return {from_bits(hn::Sub(normal, hn::ShiftLeft<kFractionBits<T>>(exponent))),
          from_bits(hn::Add(exponent, bits(P(kRounder<T>)))) -
              select(is_subnormal, P(kRounder<T> + 64), P(kRounder<T>))};
}

/// Taking the exponent out first makes it exact at powers of 2, which scaling `log` would miss.
template <class T>
HWY_INLINE Pack<T> log2(Pack<T> x) {
  using P = Pack<T>;
  const auto [near_one, whole] = near_one_and_exponent(x);
  const P ratio = (near_one - P(1)) / (near_one + P(1));
  P series = ratio * ratio;
  if constexpr (sizeof(T) == 4) {
    series = polynomial(series, 1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9);
  } else {
    series = polynomial(series, 1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15,
                        1.0 / 17, 1.0 / 19);
  }
  return complete_log(x, (ratio * P(2 * std::numbers::log2e)).times_plus(series, whole));
}

/// `function` of float32 arguments, worked out in float64 and so all but correctly rounded.
template <class Function, class... Packs>
HWY_INLINE Pack<float> in_float64(const Function& function, Packs... arguments) {
  using Wide = Pack<double>;
#if HWY_TARGET == HWY_SCALAR
  // Here Highway's demotion would make an infinity finite.
  return Pack<float>(function(Wide(arguments.first())...).first());
#else
  const hn::Rebind<float, Wide::Tag> narrow;
  const auto of = [&](auto... half) HWY_ATTR {
    return hn::DemoteTo(narrow, function(Wide(hn::PromoteTo(Wide::Tag(), half))...).raw);
  };
  return hn::Combine(Pack<float>::Tag(), of(hn::UpperHalf(narrow, arguments.raw)...),
                     of(hn::LowerHalf(narrow, arguments.raw)...));
#endif
}

/// It is expected to be exact at powers of 10. So the large terms are kept exact, and added last.
template <class T>
HWY_INLINE Pack<T> log10(Pack<T> x) {
  if constexpr (sizeof(T) == 4) {
    using P = Pack<T>;
    constexpr double kLog2 = std::numbers::ln2 / std::numbers::ln10;
    constexpr double kLog2Leading = 0x1.344p-2;
    constexpr double kSlopeLeading = static_cast<float>(std::numbers::log10e);
    const auto [near_one, whole] = near_one_and_exponent(x);
    const P gap = near_one - P(1);
    const P ratio = gap / (near_one + P(1));
    const P square = ratio * ratio;
    // log(near_one) = 2 * atanh(ratio) = gap + rest.
    const P rest = ratio * (square * polynomial(square, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9) - gap);
    const P small = rest.times_plus(
        P(std::numbers::log10e),
        gap.times_plus(P(std::numbers::log10e - kSlopeLeading), whole * P(kLog2 - kLog2Leading)));
    return complete_log(x,
                        whole.times_plus(P(kLog2Leading), gap.times_plus(P(kSlopeLeading), small)));
  } else {
    return by_lane(x, x, [](T a, T) { return std::log10(a); });
  }
}

/// Its error is small beside 1, but not beside a tiny result: the polynomials are fits for that
/// measure.
template <class T>
HWY_INLINE Pack<T> erfc(Pack<T> x) {
  using P = Pack<T>;
  // The cap keeps the powers in range. The result is 0 beside 1 well before it.
  const P size = at_most(abs(x), P(8.25));
  P tail;
  if constexpr (sizeof(T) == 4) {
    // With its argument bounded, the exponential needs no guards, and GELU takes a third less time.
    const P log =
        size * polynomial(size, -1.62791066, -0.91838042, -0.148683357, 0.0287655516,
                          -0.00143974661, -0.00103327519, 0.000289371781, -2.44668915e-05);
    const P whole = log + P(kRounder<T>) - P(kRounder<T>);
    tail = scaled(polynomial(log - whole, 1, 0.693146978, 0.240222421, 0.0555073374, 0.00967151265,
                             0.00132647271),
                  whole);
  } else {
    tail = exp(-size * size) *
           polynomial(size / (size + P(3)), 1, -3.3851375012865295, 5.614862498711591,
                      -5.695962508856753, 3.1823874695426975, -0.36905743125353907,
                      -0.5882399579851038, 0.1477521429926635, 0.15694690717457502,
                      -0.02143104421940254, -0.05513702735974058, 0.0032963121845784238,
                      -0.007272211547638215, 0.03692682044833864, -0.02455871251824424,
                      0.0045861126249548126);
  }
  return select(x < P(0), P(2) - tail, tail);
}

/// Near 0 the complement would cancel. There it is the Taylor series, or in float64 a Chebyshev
/// fit.
template <class T>
HWY_INLINE Pack<T> erf(Pack<T> x) {
  using P = Pack<T>;
  P series;
  if constexpr (sizeof(T) == 4) {
    series = P(1.1283791670955126) * x *
             polynomial(x * x, 1, -1.0 / 3, 1.0 / 10, -1.0 / 42, 1.0 / 216, -1.0 / 1320, 1.0 / 9360,
                        -1.0 / 75600, 1.0 / 685440);
  } else {
    series =
        x * polynomial(x * x, 1.1283791670955126, -0.3761263890318374, 0.11283791670954353,
                       -0.026866170644942594, 0.005223977623059443, -0.0008548326845690305,
                       0.00012055324561705379, -1.492538720169797e-05, 1.6456607597388118e-06,
                       -1.6289242608284092e-07, 1.4122777660357666e-08, -8.666276629203472e-10);
  }
  return select<T>(abs(x) < P(0.875), series, hn::CopySign((P(1) - erfc(abs(x))).raw, x.raw));
}

/// Defines a rounding. Highway's portable ones go through integers, and hold for small numbers
/// only.
#define LACUNA_ROUNDING(name, Highway)                                        \
  template <class T>                                                          \
  HWY_INLINE Pack<T> name(Pack<T> x) {                                        \
    return select<T>(abs(x) < Pack<T>(1 / std::numeric_limits<T>::epsilon()), \
                     hn::CopySign(hn::Highway(x.raw), x.raw), x);             \
  }
LACUNA_ROUNDING(floor, Floor)
LACUNA_ROUNDING(ceil, Ceil)
LACUNA_ROUNDING(trunc, Trunc)
#undef LACUNA_ROUNDING

/// Adding a number whose spacing is 1 rounds to the nearest whole, ties to even.
template <class T>
HWY_INLINE Pack<T> rint(Pack<T> x) {
  const Pack<T> whole(1 / std::numeric_limits<T>::epsilon());
  return select<T>(abs(x) < whole, hn::CopySign((abs(x) + whole - whole).raw, x.raw), x);
}

template <class T>
HWY_INLINE Pack<T> atan2(Pack<T> y, Pack<T> x) {
  using P = Pack<T>;
  const auto is_steep = abs(x) < abs(y);
  const P slope = select(is_steep, abs(x), abs(y)) / select(is_steep, abs(y), abs(x));
  const P to_axis = hn::Atan(typename P::Tag(), slope.raw);
  const P acute = select(is_steep, P(std::numbers::pi / 2) - to_axis, to_axis);
  const P angle = select(x < P(0), P(std::numbers::pi) - acute, acute);
  return patched<T>(y, x, slope <= P(1), hn::CopySign(angle.raw, y.raw),
                    [](T a, T b) { return std::atan2(a, b); });
}

template <class T>
HWY_INLINE Pack<T> fmod(Pack<T> x, Pack<T> y) {
  using P = Pack<T>;
  // While the quotient is a small whole number, one fused step gives the exact remainder. If the
  // division rounded up to it, that step overshoots by one divisor.
  const P quotient = trunc(abs(x) / abs(y));
  const auto exact =
      hn::And(quotient < P(0.25 / std::numeric_limits<T>::epsilon()), abs(y) < P(kInfinity<T>));
  if (HWY_NATIVE_FMA && hn::AllTrue(typename P::Tag(), exact)) {
    const P rest = (-quotient).times_plus(abs(y), abs(x));
    return hn::CopySign(select(rest < P(0), rest + abs(y), rest).raw, x.raw);
  }
  return by_lane(x, y, [](T a, T b) { return std::fmod(a, b); });
}

// exp(b * log(a)) loses digits as the result grows, so these two work in more than they return.
// They take a >= 0, and give NaN where they cannot vouch for the result.

HWY_INLINE Pack<float> positive_power(Pack<float> a, Pack<float> b) {
  return in_float64([](Pack<double> x, Pack<double> y) HWY_ATTR { return exp2(y * log2(x)); }, a,
                    b);
}

/// Each quantity that matters has a `_low` part, which fused multiply-adds find exactly.
HWY_INLINE Pack<double> positive_power(Pack<double> a, Pack<double> b) {
  using P = Pack<double>;
  const P unknown(std::numeric_limits<double>::quiet_NaN());
  if (!HWY_NATIVE_FMA) return unknown;
  const P ln2(kLn2Leading<double>);
  const P ln2_low(kLn2Trailing<double>);

  const auto [near_one, exponent] = near_one_and_exponent(a);
  const P sum = near_one + P(1);
  const P inverse = P(2) / sum;
  const P ratio = (near_one - P(1)) * inverse;
  const P ratio_low =
      ((-ratio).times_plus(sum, P(2) * (near_one - P(1))) - ratio * (near_one - (sum - P(1)))) *
      inverse * P(0.5);
  const P square = P(0.25) * ratio * ratio;
  const P series = ratio * square *
                   polynomial(square, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13,
                              1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21, 1.0 / 23);
  const P log = exponent.times_plus(ln2, ratio);
  const P log_low = exponent.times_plus(ln2, -log) + ratio +
                    ratio_low.times_plus(square, ratio_low) + exponent.times_plus(ln2_low, series);

  const P power = b * log;
  const P power_low = b.times_plus(log_low, b.times_plus(log, -power));
  const P whole = (power + power_low).times_plus(P(std::numbers::log2e), P(kRounder<double>)) -
                  P(kRounder<double>);
  const P coarse = (-whole).times_plus(ln2, power);
  const P fine = (-whole).times_plus(ln2_low, power_low);
  const P rest = coarse + fine;
  const P line = P(1) + rest;
  const P line_low = P(1) - line + rest + (coarse - rest + fine) * line;
  const P result = scaled(line + exp_curvature(rest).times_plus(rest * rest, line_low), whole);

  // The series is rounded only to float64, and a large exponent would magnify that.
  const auto holds = hn::And(hn::And(abs(b * series) < P(0.0625), abs(power) < P(700)),
                             hn::And(P(0) < a, a < P(kInfinity<double>)));
  return select(holds, result, select(hn::And(a == P(0), P(0) < b), P(0), unknown));
}

template <class T>
HWY_INLINE Pack<T> pow(Pack<T> base, Pack<T> exponent) {
  using P = Pack<T>;
  const P size = positive_power(abs(base), exponent);
  const auto is_whole = trunc(exponent) == exponent;
  const auto is_odd = hn::AndNot(trunc(exponent * P(0.5)) * P(2) == exponent, is_whole);
  return patched<T>(base, exponent, hn::And(P(0) <= size, hn::Or(is_whole, P(0) <= base)),
                    select<T>(is_odd, hn::CopySign(size.raw, base.raw), size),
                    [](T a, T b) { return std::pow(a, b); });
}

}  // namespace math

#include "kernels/formulas.inc"

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
