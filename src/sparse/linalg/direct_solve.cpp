// spsolve: the choice of a factorisation, and the tests for a singular matrix.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>
#include <vector>

#include "autograd/tools/probes.h"
#include "lacuna/solvers.h"
#include "sparse/linalg/factorization.h"
#include "sparse/linalg/linear_system.h"
#include "sparse/ops/spmm.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

constexpr const char* kOp = "spsolve";
/// Beyond this, rounding alone could have turned a singular matrix into the one given.
constexpr double kLargestCondition = 0.25 / DBL_EPSILON;
/// Beyond this, pivots that were chosen in poor units may be costing digits.
constexpr double kDoubtfulCondition = 1e8;

bool is_symmetric(const PatternImpl& pattern, const Tensor& values) {
  const PatternImpl::CsrView& rows = pattern.compressed(0);
  const PatternImpl::CsrView& columns = pattern.compressed(1);
  return rows.offsets.equal(columns.offsets) && rows.indices.equal(columns.indices) &&
         values.equal(in_line_order(columns, values));
}

/// The units of the equations and of the unknowns: dividing by both leaves a largest magnitude of 1
/// in every row and column. A matrix is no nearer to singular for being badly scaled.
struct Scales {
  /// Rows are scaled first, with the columns in the units of `guess`.
  Scales(const HostMatrix& a, const Tensor& guess)
      : rows(raw::full({a.size, 1}, 0, kFloat64, kCPU)), columns(rows.clone()) {
    const auto* const unit = raw::data<double>(guess);
    auto* const of_row = raw::data<double>(rows);
    auto* const of_column = raw::data<double>(columns);
    for (int32_t row = 0; row < a.size; ++row) {
      for (int32_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i)
        of_row[row] = std::max(of_row[row], std::abs(a.values[i]) / unit[a.columns[i]]);
      for (int32_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
        double& largest = of_column[a.columns[i]];
        largest = std::max(largest, std::abs(a.values[i]) / of_row[row]);
      }
    }
  }

  Tensor rows;
  Tensor columns;
};

void check_nonzero(const char* line, const Tensor& scales) {
  const auto* const first = raw::data<double>(scales);
  const int64_t number = std::find(first, first + scales.numel(), 0.0) - first;
  LACUNA_REQUIRE(number == scales.numel(),
                 "{}: a is singular: {} {} holds no nonzero. Store one there.", kOp, line, number);
}

/// The units of the unknowns that, with the best ones for the equations, bring the logarithms of
/// all nonzero magnitudes closest to 0 (Curtis and Reid, 1972). Unlike scaling by the largest, that
/// undoes any choice of units. It is a least-squares problem, solved by conjugate gradients.
Tensor balanced_units(const PatternPtr& pattern, const Tensor& values) {
  constexpr int kMostIterations = 500;
  constexpr double kCloseEnough = 1e-3;
  constexpr double kLargestLogarithm = 300;
  const Tensor is_nonzero = values != 0;
  const Tensor links = raw::sparse(pattern, kSparse, is_nonzero.to(kFloat64));
  const Tensor logs = links.with_values(where(is_nonzero, values.abs().log(), 0));
  const Tensor ones = raw::full(links.size(0), 1, kFloat64, kCPU);
  const Tensor per_row = links.mv(ones);
  const Tensor per_column = links.t().mv(ones);
  const auto through_rows = [&](const Tensor& sums) { return links.t().mv(sums / per_row); };

  const Tensor exponents = ones * 0;
  const Tensor residual = logs.t().mv(ones) - through_rows(logs.mv(ones));
  Tensor direction = ones * 0;
  double former_error = 1;
  for (int i = 0; i < kMostIterations; ++i) {
    const Tensor correction = residual / per_column;
    if (correction.abs().max().item<double>() < kCloseEnough) break;
    const auto error = residual.dot(correction).item<double>();
    direction = correction.add(direction, error / std::exchange(former_error, error));
    const Tensor effect = per_column * direction - through_rows(links.mv(direction));
    const double distance = error / direction.dot(effect).item<double>();
    exponents.add_(direction, distance);
    residual.sub_(effect, distance);
  }
  return exponents.clamp(-kLargestLogarithm, kLargestLogarithm).exp();
}

Solver on_tensors(Factors factors) {
  return [factors = std::move(factors)](const Tensor& rhs, bool transposed) {
    Tensor solution = raw::empty(rhs.sizes(), kFloat64, kCPU);
    factors(raw::data<double>(rhs), raw::data<double>(solution), rhs.size(1), transposed);
    return solution;
  };
}

/// Pivoting compares entries of different rows, so each row is first divided by its scale.
/// Empty if a pivot is zero.
Solver by_lu(HostMatrix a, const Tensor& scales, const FillOrder& order) {
  const auto* const of_row = raw::data<double>(scales);
  std::vector<double> scaled(a.offsets[a.size]);
  for (int32_t row = 0; row < a.size; ++row) {
    for (int32_t i = a.offsets[row]; i < a.offsets[row + 1]; ++i)
      scaled[i] = a.values[i] / of_row[row];
  }
  a.values = scaled.data();
  Factors factors = lu(a, order);
  if (!factors) return {};
  return [solve = on_tensors(std::move(factors)), scales](const Tensor& rhs, bool transposed) {
    return transposed ? solve(rhs, true).div_(scales) : solve(rhs / scales, false);
  };
}

Solver factorize(const PatternImpl& pattern, const Tensor& values, const HostMatrix& matrix,
                 const Scales& scales) {
  if (is_symmetric(pattern, values)) {
    const auto order = [&] { return order_for_cholesky(matrix); };
    if (Factors factors = cholesky(matrix, pattern.derived({"cholesky order", {}}, order)))
      return on_tensors(std::move(factors));
  }
  const auto order = [&] { return order_for_lu(matrix); };
  return by_lu(matrix, scales.rows, pattern.derived({"lu order", {}}, order));
}

/// A solver, and one round of inverse iteration with it. Rounding seldom leaves a pivot of exactly
/// zero, so the factorisation alone would pass most singular matrices.
struct Attempt {
  Attempt(Solver solver, const Scales& scales) : solve(std::move(solver)) {
    if (!solve) return;
    const Tensor start = autograd::random_probe(scales.rows.numel(), kCPU, 0).unsqueeze(1);
    const Tensor once = solve(start * scales.rows, false) * scales.columns;
    const Tensor unit = once / once.norm();
    right = unit / scales.columns;
    left = solve(unit * scales.columns, true);
    const auto growth = (left * scales.rows).norm().item<double>();
    if (!std::isnan(growth)) condition = growth;
  }

  Solver solve;
  /// A lower bound for the scaled matrix.
  double condition = INFINITY;
  /// The columns that the matrix shrinks most from either side. left^T a right is 1.
  Tensor left;
  Tensor right;
};

/// Solving once more, for the residual, makes up for poor pivots (Skeel, 1980).
Solver refined(Solver solve, const PatternPtr& pattern, const Tensor& values) {
  return [solve = std::move(solve), pattern, values](const Tensor& rhs, bool transposed) {
    const Tensor rough = solve(rhs, transposed);
    return rough + solve(rhs - spmm(pattern, transposed, values, rough), transposed);
  };
}

Solver direct_solver(const PatternPtr& pattern, const Tensor& values,
                     const RoundingTest& rounding) {
  const PatternImpl::CsrView& rows = pattern->compressed(0);
  const HostMatrix matrix = {static_cast<int32_t>(pattern->sizes()[0]),
                             raw::data<int32_t>(rows.offsets), raw::data<int32_t>(rows.indices),
                             raw::data<double>(values)};
  const Scales scales(matrix, raw::full(matrix.size, 1, kFloat64, kCPU));
  check_nonzero("row", scales.rows);
  check_nonzero("column", scales.columns);
  Attempt best(factorize(*pattern, values, matrix, scales), scales);
  if (best.condition >= std::min(kLargestCondition, rounding.suspect_condition())) {
    const Scales balanced(matrix, balanced_units(pattern, values));
    Attempt second(factorize(*pattern, values, matrix, balanced), balanced);
    if (second.condition < best.condition) best = std::move(second);
  }
  LACUNA_REQUIRE(best.condition < kLargestCondition,
                 "{}: a is singular as far as float64 can tell: its condition number is at least "
                 "{:.2g}. Add to its diagonal, or drop the dependent equations.",
                 kOp, best.condition);
  if (best.condition >= rounding.suspect_condition())
    rounding.check(best.left, best.right, raw::number(1.0));
  return best.condition > kDoubtfulCondition ? refined(best.solve, pattern, values) : best.solve;
}

}  // namespace

Tensor spsolve(const Tensor& a, const Tensor& b) {
  const LinearSystem system(kOp, a, b);
  LACUNA_REQUIRE(a.is_cpu(),
                 "{}: a is on {}, but is factorised on the CPU. Pass a.cpu() and b.cpu(), which "
                 "gradients flow back through, or use cg or bicgstab.",
                 kOp, a.device());
  // Factorising inside the op lets a profile count it there.
  auto solver = std::make_shared<Lazy<Solver>>();
  return system.solve([solver, pattern = system.pattern(), values = system.values(),
                       rounding = system.rounding_test()](const Tensor& rhs, bool transposed) {
    return solver->get([&] { return direct_solver(pattern, values, rounding); })(rhs, transposed);
  });
}

}  // namespace lacuna::sparse
