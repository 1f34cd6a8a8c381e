#include "lacuna/autograd/sparse_jacobian.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "autograd/meta.h"
#include "autograd/tools/coloring.h"
#include "autograd/tools/probes.h"
#include "autograd/tools/rule_reports.h"
#include "autograd/values.h"
#include "lacuna/callable.h"
#include "lacuna/sparse.h"
#include "support/function_ref.h"
#include "tensor/pattern.h"

namespace lacuna::autograd {
namespace {

/// Multiplies a vector by the matrix, or by its transpose.
using MatrixPass = FunctionRef<Tensor(const Tensor&)>;

Tensor flat_elements(const Tensor& tensor) {
  return (is_dense(tensor) ? tensor : values_of(tensor.coalesce())).flatten();
}

/// The inverse of `flat_elements`.
Tensor shaped_like(const Tensor& like, const Tensor& elements) {
  const Tensor stored = elements.reshape(Slot(like).sizes);
  return is_dense(like) ? stored : with_values(like, stored);
}

double epsilon_of(ScalarType dtype) {
  return std::ldexp(1, dtype == kFloat64   ? -52
                       : dtype == kFloat32 ? -23
                       : dtype == kFloat16 ? -10
                                           : -7);
}

const PatternPtr& checked_entries(const char* op, const Tensor& pattern) {
  check_sparse(op, "pattern", pattern);
  LACUNA_REQUIRE(
      pattern.dim() == 2 && pattern.dense_dim() == 0 && pattern.size(0) < INT32_MAX &&
          pattern.size(1) < INT32_MAX,
      "{}: pattern has sizes {}, but must be a matrix without dense dims, and with sizes "
      "below 2^31 - 1.",
      op, pattern.sizes());
  return coalesced_pattern(pattern);
}

const PassPlan& symmetric_plan(const char* op, const Tensor& pattern) {
  const PatternImpl& entries = *checked_entries(op, pattern);
  LACUNA_REQUIRE(pattern.size(0) == pattern.size(1),
                 "{}: pattern has sizes {}, but must be square.", op, pattern.sizes());
  return plan_for_symmetric(entries);
}

bool goes_forward(const PatternImpl& entries, JacobianMode mode) {
  return mode == JacobianMode::Auto ? columns_are_cheaper(entries) : mode == JacobianMode::Forward;
}

/// A function of `x` as one of vectors, and the matrix of its derivatives on a pattern.
class Problem {
 public:
  Problem(const char* op, const UnaryFunction& function, const Tensor& x, const Tensor& pattern,
          bool create_graph)
      : op_(op),
        function_(function),
        create_graph_(create_graph),
        entries_(checked_entries(op, pattern)),
        layout_(pattern.layout()) {
    lacuna::detail::check_callable(op, function);
    check_floating(op, "x", x);
    check_same_device(op, "x", x, "pattern", pattern);
    x_ = is_dense(x) ? x : x.coalesce();
    point_ = flat_elements(x_);
    LACUNA_REQUIRE(point_.numel() == pattern.size(1),
                   "{}: x has {} elements, but pattern has sizes {}. Give it a column for each.",
                   op, point_.numel(), pattern.sizes());
  }

  const PatternImpl& entries() const { return *entries_; }
  const Tensor& point() const { return point_; }

  Tensor call(const Tensor& point, int64_t expected_elements) const {
    const Tensor output = function_(shaped_like(x_, point));
    check_floating(op_, "the function's result", output);
    check_same_device(op_, "the function's result", output, "x", x_);
    Tensor elements = flat_elements(output);
    LACUNA_REQUIRE(elements.numel() == expected_elements,
                   "{}: the function's result has {} elements, but must have {} for a pattern of "
                   "sizes {}.",
                   op_, elements.numel(), expected_elements, entries_->sizes());
    epsilon_ = std::max(epsilon_of(x_.dtype()), epsilon_of(output.dtype()));
    return elements;
  }

  /// A point with a place of its own in the graph.
  Tensor tracked_point() const {
    return create_graph_ && point_.requires_grad() ? point_.clone()
                                                   : point_.detach().requires_grad_();
  }

  Tensor assemble(const PassPlan& plan, MatrixPass pass) const {
    variable_list parts = {point_.new_empty(0)};
    for (int64_t color = 0; color < plan.count(); ++color) {
      const Tensor product = pass((plan.colors == color).to(x_.dtype())).to(x_.dtype());
      parts.push_back(product.index_select(0, plan.reads[color]));
    }
    return from_values(entries_, layout_, cat(parts).index_select(0, plan.places));
  }

  /// Raises unless `matrix` does to a random vector what `pass` does. `line` names its rows.
  void check_complete(const Tensor& matrix, MatrixPass pass, const char* line) const {
    if (matrix.size(0) == 0) return;
    const Tensor probe = random_probe(matrix.size(1), x_.device(), 0).to(x_.dtype());
    const Tensor exact = pass(probe).detach().to(kFloat64);
    const Tensor found = matrix.detach().to(kFloat64);
    const Tensor column = probe.to(kFloat64).unsqueeze(1);
    const Tensor error = (sparse::mm(found, column).flatten() - exact).abs();
    // The floor leaves room for a function that holds an iterative solve.
    const double tolerance = std::max(std::pow(epsilon_, 2.0 / 3), 1e-7);
    // Terms may cancel inside the function, so even a line of zeros may hold rounding errors.
    const Tensor scale =
        (sparse::mm(found.abs(), column.abs()).flatten() + exact.abs()).nan_to_num(0, 0);
    const Tensor excess =
        (error - tolerance * scale - 16 * epsilon_ * scale.max()).nan_to_num(0, 0);
    LACUNA_REQUIRE(
        excess.max().item<double>() <= 0,
        "{}: pattern misses a nonzero in {} {}, where a random probe is off by {:.3g}. Add "
        "the entries that the function depends on: too many do no harm.",
        op_, line, excess.argmax().item<int64_t>(),
        error[excess.argmax().item<int64_t>()].item<double>());
  }

 private:
  const char* op_;
  const UnaryFunction& function_;
  bool create_graph_;
  PatternPtr entries_;
  Layout layout_;
  Tensor x_;
  Tensor point_;
  /// Of the coarser of `x` and the result.
  mutable double epsilon_ = 0;
};

/// `weights` times the Jacobian of `output`, zero where it does not depend on `point`.
Tensor pull_back(const Tensor& output, const Tensor& point, const Tensor& weights,
                 bool create_graph) {
  const Tensor gradient = output.requires_grad()
                              ? grad({output}, {point}, {weights}, true, create_graph, true)[0]
                              : Tensor();
  return gradient.defined() ? gradient.to_dense() : zeros_like(point);
}

Tensor by_forward_mode(const Problem& problem, const SparseJacobianOptions& options) {
  const int64_t rows = problem.entries().sizes()[0];
  const UnaryFunction function = [&](const Tensor& point) { return problem.call(point, rows); };
  const RandomState start = get_rng_state();
  bool is_first = true;
  const auto pass = [&](const Tensor& direction) {
    std::optional<LocalRandomScope> same_numbers;
    if (!std::exchange(is_first, false)) same_numbers.emplace(start);
    return std::get<1>(jvp(function, problem.point(), direction, options.create_graph));
  };
  Tensor jacobian = problem.assemble(plan_for_lines(problem.entries(), 1), pass);
  if (options.check_pattern) problem.check_complete(jacobian, pass, "row");
  return jacobian;
}

Tensor by_reverse_mode(const Problem& problem, const SparseJacobianOptions& options) {
  const Tensor point = problem.tracked_point();
  const Tensor output = problem.call(point, problem.entries().sizes()[0]);
  const auto pass = [&](const Tensor& weights) {
    return pull_back(output, point, weights, options.create_graph);
  };
  Tensor jacobian = problem.assemble(plan_for_lines(problem.entries(), 0), pass);
  if (options.check_pattern) problem.check_complete(jacobian.t(), pass, "column");
  return jacobian;
}

}  // namespace

Coloring jacobian_coloring(const Tensor& pattern, JacobianMode mode) {
  const PatternImpl& entries = *checked_entries("jacobian_coloring", pattern);
  const bool forward = goes_forward(entries, mode);
  const PassPlan& plan = plan_for_lines(entries, forward ? 1 : 0);
  return {forward ? JacobianMode::Forward : JacobianMode::Reverse, plan.count(),
          plan.colors.clone()};
}

Coloring hessian_coloring(const Tensor& pattern) {
  const PassPlan& plan = symmetric_plan("hessian_coloring", pattern);
  return {JacobianMode::Reverse, plan.count(), plan.colors.clone()};
}

Tensor sparse_jacobian(const UnaryFunction& function, const Tensor& x, const Tensor& pattern,
                       const SparseJacobianOptions& options) {
  const ModeGuard mode({true, thread_mode.tangents});
  const Problem problem("sparse_jacobian", function, x, pattern, options.create_graph);
  if (goes_forward(problem.entries(), options.mode)) {
    try {
      return by_forward_mode(problem, options);
    } catch (const NoForwardRule&) {
      if (options.mode == JacobianMode::Forward) throw;
    }
  }
  return by_reverse_mode(problem, options);
}

Tensor sparse_hessian(const UnaryFunction& function, const Tensor& x, const Tensor& pattern,
                      const SparseHessianOptions& options) {
  constexpr const char* kOp = "sparse_hessian";
  const ModeGuard mode({true, thread_mode.tangents});
  const Problem problem(kOp, function, x, pattern, options.create_graph);
  const PassPlan& plan = symmetric_plan(kOp, pattern);
  const Tensor point = problem.tracked_point();
  const Tensor gradient = pull_back(problem.call(point, 1), point, Tensor(), true);
  const auto pass = [&](const Tensor& direction) {
    return pull_back(gradient, point, direction, options.create_graph);
  };
  Tensor hessian = problem.assemble(plan, pass);
  if (options.check_pattern) problem.check_complete(hessian, pass, "or next to row");
  return hessian;
}

}  // namespace lacuna::autograd
