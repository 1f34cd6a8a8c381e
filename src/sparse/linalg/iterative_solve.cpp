// Krylov methods, written in ops so that they serve both devices. The columns of the right-hand
// side advance together, each with its own step lengths.

#include <cmath>
#include <utility>

#include "autograd/tools/probes.h"
#include "lacuna/solvers.h"
#include "sparse/linalg/linear_system.h"
#include "sparse/ops/spmm.h"

namespace lacuna::sparse {
namespace {

Tensor column_dots(const Tensor& a, const Tensor& b) {
  return a.size(1) == 1 ? a.view(-1).dot(b.view(-1)).view(1) : (a * b).sum(0);
}

/// A matrix or its transpose, with its preconditioner.
struct Operator {
  PatternPtr pattern;
  Tensor values;
  /// [n, 1], or undefined for none.
  Tensor inverse_diagonal;
  bool transposed = false;

  Tensor times(const Tensor& x) const { return spmm(pattern, transposed, values, x); }
  Tensor precondition(const Tensor& x) const {
    return inverse_diagonal.defined() ? x * inverse_diagonal : x;
  }
};

/// What the methods share: the solution so far, its residual, and when to stop.
class Iteration {
 public:
  Iteration(const char* op, const Operator& matrix, const Tensor& rhs,
            const IterativeOptions& options)
      : op_(op), matrix_(matrix), limit_(options.max_iter().value_or(10 * rhs.size(0))) {
    // Squares of a tiny gradient would underflow, so each column is solved at a scale of 1.
    const Tensor largest = rhs.abs().amax(0);
    LACUNA_REQUIRE(
        largest.isfinite().all().item<bool>(),
        "{}: b, or a derivative that reached the solve, holds NaN or an infinity. Make it "
        "finite.",
        op);
    scale_ = where(largest > 0, largest, 1);
    rhs_ = rhs / scale_;
    rhs_squares_ = column_dots(rhs_, rhs_);
    goal_ = maximum(rhs_squares_ * (options.rtol() * options.rtol()),
                    (options.atol() / scale_).square());
    x = zeros_like(rhs_);
    residual = rhs_.clone();
  }

  /// Runs `method` until the true residual is small, which the one that it updates drifts from.
  Tensor run(void (*method)(const Operator&, Iteration&)) {
    while (has_unsolved()) {
      method(matrix_, *this);
      residual = rhs_ - matrix_.times(x);
    }
    return x * scale_;
  }

  /// Counts an iteration, and says whether another is needed.
  bool goes_on() {
    ++count_;
    return has_unsolved();
  }

  /// A step length for each column. It is 0 for those that are solved, which then hold still.
  Tensor ratio(const Tensor& above, const Tensor& below) const {
    return where(unsolved_ & (below != 0), above / below, 0);
  }

  Tensor x;
  Tensor residual;
  /// The squared norms of its columns, when it was last tested.
  Tensor squares;

 private:
  bool has_unsolved() {
    squares = column_dots(residual, residual);
    const Tensor excess = squares - goal_;
    const auto worst = excess.max().item<double>();
    if (worst <= 0) return false;
    LACUNA_REQUIRE_STATE(
        std::isfinite(worst) && count_ < limit_,
        "{}: did not converge: after {} iterations the residual is {:.3g} of b. a may be "
        "singular, ill-conditioned or, for cg, not symmetric positive definite. Raise "
        "max_iter or rtol, or use spsolve.",
        op_, count_,
        where(rhs_squares_ > 0, squares / rhs_squares_, 0).max().sqrt().item<double>());
    unsolved_ = excess > 0;
    return true;
  }

  const char* op_;
  const Operator& matrix_;
  int64_t limit_;
  int64_t count_ = 0;
  Tensor scale_;
  Tensor rhs_;
  Tensor rhs_squares_;
  /// The squared norms of residuals that are small enough.
  Tensor goal_;
  Tensor unsolved_;
};

void conjugate_gradients(const Operator& a, Iteration& it) {
  Tensor direction = a.precondition(it.residual).clone();
  Tensor rho = column_dots(it.residual, direction);
  while (true) {
    const Tensor image = a.times(direction);
    const Tensor alpha = it.ratio(rho, column_dots(direction, image));
    it.x.addcmul_(alpha, direction);
    it.residual.addcmul_(-alpha, image);
    if (!it.goes_on()) return;
    const Tensor next = a.precondition(it.residual);
    const Tensor previous_rho =
        std::exchange(rho, next.is_same(it.residual) ? it.squares : column_dots(it.residual, next));
    direction = addcmul(next, it.ratio(rho, previous_rho), direction);
  }
}

void stabilized_biconjugate_gradients(const Operator& a, Iteration& it) {
  // The customary shadow, the first residual, breaks down on systems as simple as a swap.
  const Tensor shadow =
      autograd::random_probe(it.x.size(0), it.x.device(), 0).unsqueeze(1).expand_as(it.x);
  Tensor direction = it.residual.clone();
  Tensor rho = column_dots(shadow, it.residual);
  while (true) {
    const Tensor step = a.precondition(direction);
    const Tensor image = a.times(step);
    const Tensor alpha = it.ratio(rho, column_dots(shadow, image));
    it.x.addcmul_(alpha, step);
    it.residual.addcmul_(-alpha, image);

    const Tensor smoothing = a.precondition(it.residual);
    const Tensor smoothed = a.times(smoothing);
    const Tensor omega =
        it.ratio(column_dots(smoothed, it.residual), column_dots(smoothed, smoothed));
    it.x.addcmul_(omega, smoothing);
    it.residual.addcmul_(-omega, smoothed);
    if (!it.goes_on()) return;

    const Tensor previous_rho = std::exchange(rho, column_dots(shadow, it.residual));
    const Tensor beta = it.ratio(rho * alpha, previous_rho * omega);
    direction = addcmul(it.residual, beta, direction.addcmul_(-omega, image));
  }
}

Tensor solve_by(const char* op, void (*method)(const Operator&, Iteration&), const Tensor& a,
                const Tensor& b, const IterativeOptions& options) {
  LACUNA_REQUIRE(
      options.rtol() >= 0 && options.atol() >= 0 && options.max_iter().value_or(1) > 0,
      "{}: rtol is {} and atol is {}. Neither may be negative, and max_iter must be above 0.", op,
      options.rtol(), options.atol());
  const LinearSystem system(op, a, b);
  Operator matrix = {system.pattern(), system.values(), Tensor()};
  if (options.jacobi()) {
    const Tensor diagonal =
        from_values(matrix.pattern, kSparse, matrix.values).diagonal().to_dense();
    // A constant diagonal, as stencils have, would change nothing but the cost.
    if (!diagonal.equal(diagonal.roll(1)))
      matrix.inverse_diagonal = where(diagonal != 0, 1 / diagonal, 1).unsqueeze(1);
  }
  const Solver iterate = [=](const Tensor& rhs, bool transposed) {
    Operator oriented = matrix;
    oriented.transposed = transposed;
    return Iteration(op, oriented, rhs, options).run(method);
  };
  return system.solve(
      [iterate, rounding = system.rounding_test()](const Tensor& rhs, bool transposed) {
        Tensor x = iterate(rhs, transposed);
        if (rounding.is_suspect(x, rhs)) {
          const Tensor other = iterate(x, !transposed);
          rounding.check(transposed ? x : other, transposed ? other : x, column_dots(x, x));
        }
        return x;
      });
}

}  // namespace

Tensor cg(const Tensor& a, const Tensor& b, const IterativeOptions& options) {
  return solve_by("cg", conjugate_gradients, a, b, options);
}

Tensor bicgstab(const Tensor& a, const Tensor& b, const IterativeOptions& options) {
  return solve_by("bicgstab", stabilized_biconjugate_gradients, a, b, options);
}

}  // namespace lacuna::sparse
