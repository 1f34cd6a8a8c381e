// The vectorised math against the C library, in units in the last place.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "harness/fixture.h"
#include "harness/reference.h"

namespace lacuna::test {
namespace {

/// Both signs of: every binade of `dtype`, evenly spread numbers at several scales, and the
/// neighbours of 1, of halves and of multiples of pi / 2, where formulas cancel or change.
Array arguments(ScalarType dtype) {
  const bool wide = dtype == kFloat64;
  Numbers values;
  const auto add = [&](double x) {
    values.insert(values.end(), {rounded(x, dtype), -rounded(x, dtype)});
  };
  const Numbers fractions = Array::integers({4000}, 0, int64_t{1} << 52, 1).values;
  const int lowest = wide ? -1074 : -149;
  const int binades = (wide ? 1024 : 128) - lowest;
  for (int i = 0; i < std::ssize(fractions); ++i) {
    const double fraction = fractions[i] * 0x1p-52;
    add(std::ldexp(1 + fraction, lowest + i % binades));
    add(fraction * std::array{1.0, 2.0, 8.0, wide ? 750.0 : 105.0, 5e4}[i % 5]);
    if (i >= 500) continue;
    add(1 + std::ldexp(fraction - 0.5, -(i % (wide ? 52 : 23))));
    add(i * 0.5);
    add(std::numbers::pi / 2 * (i < 250 ? i : i * i / 10));
  }
  return Array::of({std::ssize(values)}, values);
}

/// Below the normal numbers, the unit is the smallest of them.
double units_apart(double actual, long double exact, ScalarType dtype) {
  const double expected = rounded(static_cast<double>(exact), dtype);
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(expected)) return kInf;
  const bool wide = dtype == kFloat64;
  const double smallest =
      wide ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  const double unit = std::abs(expected) < smallest
                          ? smallest
                          : std::ldexp(1.0, std::ilogb(expected) - (wide ? 52 : 23));
  return static_cast<double>(std::abs(actual - exact) / unit);
}

struct Function {
  const char* name;
  Tensor (*call)(const Tensor&);
  long double (*exact)(long double);
  double units;
};

#define FUNCTION(name, units) \
  Function { #name, name, std::name, units }

LACUNA_SUITE(MathAccuracy, targets());

TEST_P(MathAccuracy, IsWithinAFewUnitsInTheLastPlaceEverywhere) {
  const std::vector<Function> functions = {
      FUNCTION(floor, 0),
      FUNCTION(ceil, 0),
      FUNCTION(trunc, 0),
      {"round", round, std::nearbyint, 0},
      FUNCTION(sqrt, 0.5),
      {"rsqrt", rsqrt, [](long double x) { return 1 / std::sqrt(x); }, 2},
      FUNCTION(exp, 2),
      FUNCTION(exp2, 2),
      FUNCTION(expm1, 4),
      FUNCTION(log, 4),
      FUNCTION(log2, 4),
      FUNCTION(log10, 4),
      FUNCTION(log1p, 4),
      FUNCTION(sin, 4),
      FUNCTION(cos, 4),
      FUNCTION(tan, 6),
      FUNCTION(asin, 4),
      FUNCTION(acos, 4),
      FUNCTION(atan, 4),
      FUNCTION(sinh, 4),
      FUNCTION(cosh, 4),
      FUNCTION(tanh, 4),
      FUNCTION(asinh, 4),
      FUNCTION(acosh, 4),
      FUNCTION(atanh, 4),
      FUNCTION(erf, 4),
      {"sigmoid", sigmoid, [](long double x) { return 1 / (1 + std::exp(-x)); }, 4}};
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    const Array x = arguments(dtype);
    const Tensor input = dense(x, dtype);
    for (const Function& function : functions) {
      Numbers errors = read(function.call(input)).values;
      for (int64_t i = 0; i < x.numel(); ++i)
        errors[i] = units_apart(errors[i], function.exact(x.values[i]), dtype);
      const auto worst = std::ranges::max_element(errors);
      EXPECT_LE(*worst, function.units)
          << function.name << " of " << x.values[worst - errors.begin()] << " in " << dtype;
    }
  }
}

TEST_P(MathAccuracy, OfTwoArgumentsIsWithinAFewUnitsAndHasTheSignsOfTheCLibrary) {
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    Numbers values = {0.0, -0.0, kInf, -kInf, kNaN, 1,      -1,        2,
                      -2,  3,    -3,   0.5,   10,   0x1p24, 0x1p24 - 1};
    const Numbers spread = arguments(dtype).values;
    for (size_t i = 0; i < spread.size(); i += 173) values.push_back(spread[i]);
    const int64_t count = std::ssize(values);
    const Tensor a = dense(Array::of({count, 1}, values), dtype);
    const Numbers powers = read(pow(a, a.t())).values;
    const Numbers angles = read(atan2(a, a.t())).values;
    for (int64_t i = 0; i < count * count; ++i) {
      const long double x = values[i / count];
      const long double y = values[i % count];
      const auto agrees = [dtype](double actual, long double exact, double units) {
        return units_apart(actual, exact, dtype) <= units &&
               (std::isnan(exact) || std::signbit(actual) == std::signbit(exact));
      };
      ASSERT_TRUE(agrees(powers[i], std::pow(x, y), device().is_cpu() ? 1 : 4))
          << x << " ^ " << y << " in " << dtype;
      ASSERT_TRUE(agrees(angles[i], std::atan2(x, y), 4))
          << "atan2(" << x << ", " << y << ") in " << dtype;
    }
  }
}

TEST_P(MathAccuracy, IsExactAtWholePowersOfTwoAndTen) {
  const Array twos = Array::generate({277}, [](const Shape& at) { return at[0] - 149; });
  const Array tens = Array::generate({11}, [](const Shape& at) { return at[0]; });
  const Array powers_of_two = ref::map(twos, [](double x) { return std::exp2(x); });
  const Array powers_of_ten = ref::map(tens, [](double x) { return std::pow(10, x); });
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    EXPECT_DENSE(dense(twos, dtype).exp2(), powers_of_two, kExact) << dtype;
    EXPECT_DENSE(dense(powers_of_two, dtype).log2(), twos, kExact) << dtype;
    EXPECT_DENSE(pow(10, dense(tens, dtype)), powers_of_ten, kExact) << dtype;
    EXPECT_DENSE(dense(powers_of_ten, dtype).log10(), tens, kExact) << dtype;
  }
}

TEST_P(MathAccuracy, OfFloat64PowersIsOneUnitAtAnySizeOfExponent) {
  const Array bases = ref::map(Array::integers({20'000}, 1, int64_t{1} << 52, 1),
                               [](double whole) { return whole * 0x1p-50; });
  for (const double scale : {2.0, 30.0, 1000.0}) {
    const Array exponents =
        ref::map(Array::random(bases.sizes, 2), [=](double x) { return x * scale / 1.1; });
    Numbers errors = read(pow(dense(bases), dense(exponents))).values;
    for (int64_t i = 0; i < bases.numel(); ++i) {
      const long double base = bases.values[i];
      errors[i] = units_apart(errors[i], std::pow(base, exponents.values[i]), kFloat64);
    }
    EXPECT_LE(std::ranges::max(errors), device().is_cpu() ? 1 : 4) << scale;
  }
}

TEST_P(MathAccuracy, IsExactAtEveryWholePowerThatFloat64Holds) {
  if (!device().is_cpu()) GTEST_SKIP() << "CUDA's pow promises two units";
  Numbers bases;
  Numbers exponents;
  Numbers powers;
  for (int64_t base = 2; base < 1000; ++base) {
    for (int64_t exponent = 1, power = base; power < int64_t{1} << 53; ++exponent, power *= base) {
      bases.push_back(static_cast<double>(base));
      exponents.push_back(static_cast<double>(exponent));
      powers.push_back(static_cast<double>(power));
    }
  }
  const auto vector = [](const Numbers& numbers) {
    return Array::of({std::ssize(numbers)}, numbers);
  };

  EXPECT_DENSE(pow(dense(vector(bases)), dense(vector(exponents))), vector(powers), kExact);
}

TEST_P(MathAccuracy, KeepsTheSignOfZero) {
  const std::vector<Tensor (*)(const Tensor&)> odd = {sqrt,  expm1, log1p, erf,  sin,   tan,
                                                      asin,  atan,  sinh,  tanh, asinh, atanh,
                                                      floor, ceil,  round, trunc};
  for (const ScalarType dtype : kFloatingDtypes) {
    for (size_t i = 0; i < odd.size(); ++i) {
      EXPECT_DENSE(1 / odd[i](dense({0.0, -0.0}, dtype)), {kInf, -kInf})
          << "function " << i << " in " << dtype;
    }
  }
}

}  // namespace
}  // namespace lacuna::test
