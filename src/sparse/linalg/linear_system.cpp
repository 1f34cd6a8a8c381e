#include "sparse/linalg/linear_system.h"

#include "autograd/op.h"
#include "sparse/ops/spmm.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// Takes the values of a matrix, which the solver already knows, and the right-hand sides.
struct Solve {
  const char* name;
  PatternPtr pattern;
  std::shared_ptr<const Solver> solver;
  bool transposed;

  Tensor forward(const Tensor&, const Tensor& rhs) const {
    const Tensor own = raw::contiguous(raw::elements(rhs));
    return rhs.numel() == 0 ? own.clone() : (*solver)(own, transposed);
  }

  static Saves saves(size_t input) {
    return input == 1 ? Saves::input(0) : Saves::input(0) | Saves::output();
  }

  /// Both gradients start from the adjoint solve.
  void backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    const Tensor adjoint =
        autograd::apply(Solve{name, pattern, solver, !transposed}, saved.input(0), grad);
    requests[1].gradient = adjoint;
    if (!requests[0].wanted) return;
    const Tensor& x = saved.output();
    requests[0].gradient = transposed ? sddmm(pattern, x, -adjoint) : sddmm(pattern, -adjoint, x);
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor change = spmm(pattern, transposed, tangents[0], saved.output());
    return autograd::apply(*this, saved.input(0), tangents[1]->sub(change));
  }
};

}  // namespace

LinearSystem::LinearSystem(const char* op, const Tensor& a, const Tensor& b) : op_(op), b_(b) {
  const CoalescedView entries(op, "a", a);
  check_dense(op, "b", b);
  check_floating(op, "a", a);
  check_same_device(op, "a", a, "b", b);
  check_same_dtype(op, "a", a, "b", b);
  LACUNA_REQUIRE(
      (b.dim() == 1 || b.dim() == 2) && a.sizes() == DimVector(2, b.size(0)) && a.dense_dim() == 0,
      "{}: a has sizes {} and b {}, but they must be [n, n], without dense dims, and [n] "
      "or [n, k].",
      op, a.sizes(), b.sizes());
  check_format(op, a.sizes(), {kSparseCsr});
  pattern_ = entries.pattern;
  values_ = entries.values.to(kFloat64).contiguous();
  LACUNA_REQUIRE(values().isfinite().all().item<bool>(),
                 "{}: a holds NaN or an infinity, so the system has no solution. Make it finite.",
                 op);
}

Tensor LinearSystem::solve(Solver solver) const {
  const Solve op = {op_, pattern_, std::make_shared<const Solver>(std::move(solver)), false};
  const Tensor columns = b_.dim() == 1 ? b_.unsqueeze(1) : b_;
  const Tensor x = autograd::apply(op, values_, columns.to(kFloat64));
  return (b_.dim() == 1 ? x.squeeze(1) : x).to(b_.dtype());
}

}  // namespace lacuna::sparse
