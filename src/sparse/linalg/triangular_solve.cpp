// Triangular solves.

#include "autograd/op.h"
#include "kernels/plan_cache.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/backend.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// Takes the values of a matrix, its diagonal and the right-hand sides. Values that are not
/// strictly within the triangle have been masked to zero, which also discards the gradients given
/// them here.
struct Solve {
  static constexpr const char* name = "triangular_solve";
  PatternPtr pattern;
  bool upper;
  bool transposed;

  Tensor forward(const Tensor& values, const Tensor& diagonal, const Tensor& rhs) const {
    Tensor solution = raw::empty(rhs.sizes(), rhs.dtype(), rhs.device());
    if (solution.numel() == 0) return solution;
    const PatternImpl::CsrView& lines = pattern->compressed(transposed ? 1 : 0);
    const auto& plan = pattern->derived({"solve plan", {upper ? 1 : 0, transposed ? 1 : 0}},
                                        [] { return std::make_shared<kernels::PlanCache>(); });
    Backend(rhs.device())
        ->triangular_solve({.dtype = rhs.dtype(),
                            .upper = upper != transposed,
                            .size = rhs.size(0),
                            .rows = sparse::for_kernel(lines),
                            .width = rhs.size(1),
                            .values = raw::data(sparse::in_line_order(lines, values)),
                            .diagonal = raw::data(raw::contiguous(diagonal)),
                            .rhs = raw::data(raw::contiguous(rhs)),
                            .solution = raw::data(solution),
                            .plan = plan.get()});
    return solution;
  }

  static Saves saves(size_t input) {
    return input == 2 ? Saves::inputs(2) : Saves::inputs(2) | Saves::output();
  }

  /// All three gradients start from the adjoint solve.
  void backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    const Tensor adjoint =
        autograd::apply(Solve{pattern, upper, !transposed}, saved.input(0), saved.input(1), grad);
    const Tensor& x = saved.output();
    if (requests[0].wanted) {
      requests[0].gradient =
          -(transposed ? sparse::sddmm(pattern, x, adjoint) : sparse::sddmm(pattern, adjoint, x));
    }
    if (requests[1].wanted) requests[1].gradient = -(adjoint * x).sum(1);
    requests[2].gradient = adjoint;
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor& x = saved.output();
    const Tensor change =
        sparse::spmm(pattern, transposed, tangents[0], x) + tangents[1]->unsqueeze(1) * x;
    return autograd::apply(*this, saved.input(0), saved.input(1), tangents[2]->sub(change));
  }
};

}  // namespace

std::tuple<Tensor, Tensor> triangular_solve(const Tensor& b, const Tensor& a, bool upper,
                                            bool transpose, bool unitriangular) {
  constexpr const char* kOp = "triangular_solve";
  check_dense(kOp, "b", b);
  check_floating(kOp, "b", b);
  const sparse::CoalescedView entries(kOp, "a", a);
  check_same_device(kOp, "b", b, "a", a);
  check_same_dtype(kOp, "b", b, "a", a);
  LACUNA_REQUIRE(
      b.dim() == 2 && a.sizes() == DimVector(2, b.size(0)) && a.dense_dim() == 0,
      "{}: a has sizes {} and b {}, but they must be [n, n], without dense dims, and [n, k].", kOp,
      a.sizes(), b.sizes());
  sparse::check_format(kOp, a.sizes(), {kSparseCsr});

  const Tensor values = sparse::for_kernel(entries.values);
  const Tensor& rows = entries.pattern->coordinates(0);
  const Tensor& columns = entries.pattern->coordinates(1);
  const Tensor diagonal = unitriangular
                              ? raw::full(b.size(0), 1, values.dtype(), b.device())
                              : sparse::segment_sum(where(rows == columns, values, 0),
                                                    sparse::coordinate_map(*entries.pattern, 0));
  check_none(
      {"{0}: a is singular: its diagonal is 0 or unstored in row {1}. Store a nonzero there, "
       "or pass unitriangular.",
       kOp},
      diagonal == 0);
  const Tensor strictly_within = upper ? rows < columns : columns < rows;
  const Tensor solution =
      autograd::apply(Solve{entries.pattern, upper, transpose}, where(strictly_within, values, 0),
                      diagonal, sparse::for_kernel(b));
  return {solution.to(b.dtype()), a};
}

}  // namespace lacuna
