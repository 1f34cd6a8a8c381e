#include "sparse/linalg/singularity.h"

#include <cfloat>
#include <cmath>
#include <utility>

#include "sparse/ops/spmm.h"

namespace lacuna::sparse {
namespace {

/// The gap between 1 and the next number, or 0 for float64, which the solvers judge by themselves.
double narrow_epsilon(ScalarType dtype) {
  if (dtype == kFloat64) return 0;
  return dtype == kFloat32 ? FLT_EPSILON : dtype == kFloat16 ? 0x1p-10 : 0x1p-7;
}

}  // namespace

RoundingTest::RoundingTest(const char* op, PatternPtr pattern, Tensor values, ScalarType dtype)
    : op_(op),
      pattern_(std::move(pattern)),
      values_(std::move(values)),
      dtype_(dtype),
      epsilon_(narrow_epsilon(dtype)) {}

bool RoundingTest::is_suspect(const Tensor& x, const Tensor& rhs) const {
  return epsilon_ > 0 && ((x * rhs).abs().sum(0) < uncertainty(x, x)).any().item<bool>();
}

void RoundingTest::check(const Tensor& left, const Tensor& right, const Tensor& products) const {
  LACUNA_REQUIRE(!(products.abs() < uncertainty(left, right)).any().item<bool>() || looks_exact(),
                 "{}: a is singular as far as {} can tell: the rounding of its entries decides the "
                 "solution. Add to its diagonal, drop the dependent equations, or build it in "
                 "float64.",
                 op_, dtype_);
}

Tensor RoundingTest::uncertainty(const Tensor& left, const Tensor& right) const {
  // An entry is often itself computed, as a sum of weights is, and so rounded a few times.
  return (left.abs() * spmm(pattern_, false, values_.abs(), right.abs())).sum(0) * (2 * epsilon_);
}

/// Numbers that all leave half their digits unused, as a stencil's do, were not rounded.
bool RoundingTest::looks_exact() const {
  const double half_the_digits = std::ceil(-std::log2(epsilon_) / 2);
  // Veltkamp's splitting, which keeps that many leading bits.
  const Tensor scaled = values_ * (std::exp2(DBL_MANT_DIG - half_the_digits) + 1);
  return values_.equal(scaled - (scaled - values_));
}

}  // namespace lacuna::sparse
