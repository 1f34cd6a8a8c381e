#include "lacuna/ops/losses.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "kernels/layers.h"
#include "ops/elementwise/pointwise.h"
#include "sparse/ops/index_ops.h"
#include "tensor/backend.h"
#include "tensor/index_checks.h"

namespace lacuna::loss_terms {
namespace {

/// Takes contiguous logits and int64 targets. Returns the losses, and for the gradient each row's
/// maximum and total.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  static constexpr size_t differentiable_outputs = 1;
  int64_t ignored;
  double smoothing;

  std::array<Tensor, 3> forward(const Tensor& logits, const Tensor& target) const {
    const auto per_row = [&] {
      return raw::empty(target.sizes(), logits.dtype(), logits.device());
    };
    const Tensor maxima = per_row();
    const Tensor totals = per_row();
    return {run(logits, target, maxima, totals, {}), maxima, totals};
  }

  static Saves saves(size_t) { return Saves::inputs() | Saves::output(1) | Saves::output(2); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    return grad.unsqueeze(1) * slopes(saved);
  }

  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    requests[0].gradient = run(saved.input(0), saved.input(1), saved.output(1), saved.output(2),
                               raw::contiguous(grad));
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    return (slopes(saved) * static_cast<const Tensor&>(tangents[0])).sum(1);
  }

  Tensor slopes(const Saved& saved) const {
    const Tensor counts = (saved.input(1) != ignored).unsqueeze(1);
    const Tensor& logits = saved.input(0);
    const int64_t classes = logits.size(1);
    const Tensor is_target =
        saved.input(1).unsqueeze(1) == raw::iota(classes, kInt64, logits.device());
    const Tensor wanted =
        is_target.to(logits.dtype()) * (1 - smoothing) + smoothing / static_cast<double>(classes);
    return where(counts, where(counts, logits, 0).softmax(1) - wanted, 0);
  }

  /// The losses, or given `grad` the gradient of the logits.
  Tensor run(const Tensor& logits, const Tensor& target, const Tensor& maxima, const Tensor& totals,
             const Tensor& grad) const {
    Tensor output =
        raw::empty((grad.defined() ? logits : target).sizes(), logits.dtype(), logits.device());
    if (output.numel() == 0) return output;
    Backend(logits.device())
        ->cross_entropy({.dtype = logits.dtype(),
                         .rows = logits.size(0),
                         .classes = logits.size(1),
                         .ignored = ignored,
                         .smoothing = smoothing,
                         .logits = raw::data(logits),
                         .targets = raw::data<int64_t>(target),
                         .maxima = raw::data(maxima),
                         .totals = raw::data(totals),
                         .grad = grad.defined() ? raw::data(grad) : nullptr,
                         .output = raw::data(output)});
    return output;
  }
};

struct Logistic : WideGradient {
  static constexpr Function function = Function::logistic_loss;
  static Saves saves(size_t) { return Saves::inputs(); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    // The logits may be narrow beside a wide target.
    const Tensor x = with_wide_floats(saved.input(0));
    return input == 0 ? grad * (x.sigmoid() - saved.input(1)) : -grad * x;
  }
  static void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) {
    if (requests[0].wanted)
      requests[0].gradient = evaluate_gradient(Function::logistic_loss_backward, grad, saved, 2);
    if (requests[1].wanted) requests[1].gradient = -grad * saved.input(0);
  }
};

/// Takes the input, the target and delta.
struct Huber : WideGradient {
  static constexpr Function function = Function::huber;
  static Saves saves(size_t) { return Saves::inputs(); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const auto delta = saved.input(2).item<double>();
    const Tensor of_input = grad * (saved.input(0) - saved.input(1)).clamp(-delta, delta);
    return input == 0 ? of_input : -of_input;
  }
  static void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) {
    requests[0].gradient = evaluate_gradient(Function::huber_backward, grad, saved, 3);
    if (requests[1].wanted) requests[1].gradient = -requests[0].gradient;
  }
};

/// An infinite delta suits the gradient, but would make NaN of an infinite loss. This one does not.
double largest_delta(ScalarType dtype) { return dtype == kFloat64 ? DBL_MAX : FLT_MAX; }

/// Huber's function with an infinite delta.
struct HalfSquaredError : Pointwise<Huber> {
  Tensor forward(const Tensor& input, const Tensor& target, const Tensor&) const {
    return Pointwise::forward(input, target, raw::number(largest_delta(dtype)));
  }
};

/// The sum of `function` of the input less the target, and of `delta` if that is defined.
struct TotalError {
  const char* name;
  Function function;
  Function gradient;
  Tensor delta;
  ScalarType dtype;

  Tensor forward(const Tensor& input, const Tensor& target) const {
    const auto total = [&](Inputs inputs) {
      return raw::reduce_mapped(kernels::ReduceKind::Sum, function, inputs, first_dims(input.dim()),
                                false, dtype);
    };
    if (!delta.defined()) return total({input, target});
    return total(
        {input, target, raw::number(std::min(delta.item<double>(), largest_delta(dtype)))});
  }

  static Saves saves(size_t) { return Saves::inputs(2); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t input) const {
    return (input == 0 ? grad : -grad) * slopes(saved);
  }

  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    const std::array<TensorRef, 4> operands = {grad, saved.input(0), saved.input(1), delta};
    requests[0].gradient =
        evaluate(name, gradient, promote_types(saved.input(0).dtype(), saved.input(1).dtype()),
                 dtype, Inputs(operands).slice(0, delta.defined() ? 4 : 3));
    if (requests[1].wanted) requests[1].gradient = -requests[0].gradient;
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    return (slopes(saved) * (tangents[0]->to(dtype) - tangents[1]->to(dtype))).sum();
  }

  Tensor slopes(const Saved& saved) const {
    const Tensor error = saved.input(0).to(dtype) - saved.input(1).to(dtype);
    return delta.defined() ? error.clamp(-delta.item<double>(), delta.item<double>())
                           : error.sign();
  }
};

/// Its own gradient stays finite at 0 and 1, where that of the logarithms would be NaN.
struct BinaryCrossEntropy {
  static constexpr const char* name = "binary_cross_entropy";
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;

  static Tensor log_of(const Tensor& x) { return x.log().clamp_min(-100); }
  static Tensor log_of_rest(const Tensor& x) { return (-x).log1p().clamp_min(-100); }

  static Tensor forward(const Tensor& x, const Tensor& target) {
    return -lerp(log_of_rest(x), log_of(x), target);
  }
  static Saves saves(size_t) { return Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor& x = saved.input(0);
    if (input == 1) return grad * (log_of_rest(x) - log_of(x));
    return grad * (x - saved.input(1)) / (x * (1 - x)).clamp_min(1e-12);
  }
};

ScalarType common_type(const char* op, const Tensor& input, const Tensor& target) {
  check_dense(op, "input", input);
  check_dense(op, "target", target);
  check_floating(op, "input", input);
  check_same_device(op, "input", input, "target", target);
  LACUNA_REQUIRE(input.sizes() == target.sizes(),
                 "{}: input has sizes {}, but target has {}. Reshape or expand one.", op,
                 input.sizes(), target.sizes());
  return promote_types(input.dtype(), target.dtype());
}

void check_delta(const char* op, double delta) {
  LACUNA_REQUIRE(delta > 0, "{}: delta is {}, but must be above 0.", op, delta);
}

Tensor total_error(const TotalError& op, const Tensor& input, const Tensor& target) {
  common_type(op.name, input, target);
  LACUNA_REQUIRE_TYPE(op.dtype == kFloat32 || op.dtype == kFloat64,
                      "{}: dtype is {}, but must be float32 or float64.", op.name, op.dtype);
  return autograd::apply(op, input, target);
}

ErrorFormat bad_target(const char* op) {
  return {"{0}: target holds {2}, which is out of range for {3} classes. Classes start at 0.", op};
}

void check_scores(const char* op, const Tensor& scores, const Tensor& target) {
  check_dense(op, "input", scores);
  check_floating(op, "input", scores);
  check_index_type(op, "target", target);
  check_same_device(op, "input", scores, "target", target);
  LACUNA_REQUIRE(
      scores.dim() == 2 && target.sizes() == scores.size(0),
      "{}: input has sizes {} and target {}, but they must be [rows, classes] and [rows].", op,
      scores.sizes(), target.sizes());
}

}  // namespace

Tensor at_targets(const char* op, const Tensor& scores, const Tensor& target) {
  check_scores(op, scores, target);
  const int64_t classes = scores.size(1);
  const Tensor picks = checked_indices(bad_target(op), target, classes, raw::index_type(classes));
  return sparse::gather(scores.flatten(), IndexMap::uncached(picks, scores.numel(), true,
                                                             IndexMap::AlongDim{1, classes, 1}));
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target, int64_t ignore_index,
                     double smoothing) {
  const char* op = CrossEntropy::name;
  check_scores(op, logits, target);
  LACUNA_REQUIRE(smoothing >= 0 && smoothing <= 1,
                 "{}: label_smoothing is {}, but must be from 0 to 1.", op, smoothing);
  const Tensor classes =
      checked_indices(bad_target(op), target, logits.size(1), kInt64, ignore_index);
  const ScalarType compute = kernels::compute_type(logits.dtype());
  return autograd::apply(CrossEntropy{ignore_index, smoothing}, logits.to(compute).contiguous(),
                         classes)[0]
      .to(logits.dtype());
}

Tensor logistic(const Tensor& logits, const Tensor& target) {
  const char* op = "binary_cross_entropy_with_logits";
  return pointwise<Logistic>(op, common_type(op, logits, target), logits, target);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target) {
  const ScalarType dtype = common_type(BinaryCrossEntropy::name, input, target);
  check_none({"{0}: input is below 0, above 1 or NaN. For logits use {0}_with_logits.",
              BinaryCrossEntropy::name},
             ~((input >= 0) & (input <= 1)));
  check_none({"{0}: target is below 0, above 1 or NaN. Pass probabilities, or labels 0 and 1.",
              BinaryCrossEntropy::name},
             ~((target >= 0) & (target <= 1)));
  const ScalarType compute = kernels::compute_type(dtype);
  return autograd::apply(BinaryCrossEntropy(), input.to(compute), target.to(compute)).to(dtype);
}

Tensor half_squared_error(const Tensor& input, const Tensor& target) {
  const char* op = "mse_loss";
  return autograd::apply(HalfSquaredError{{{}, op, common_type(op, input, target)}}, input, target,
                         raw::number(INFINITY));
}

Tensor huber(const Tensor& input, const Tensor& target, double delta) {
  check_delta("huber_loss", delta);
  return pointwise<Huber>("huber_loss", common_type("huber_loss", input, target), input, target,
                          raw::number(delta));
}

Tensor total_huber(const char* op, const Tensor& input, const Tensor& target, double delta,
                   ScalarType dtype) {
  check_delta(op, delta);
  return total_error({op, Function::huber, Function::huber_backward, raw::number(delta), dtype},
                     input, target);
}

Tensor total_distance(const char* op, const Tensor& input, const Tensor& target, ScalarType dtype) {
  return total_error({op, Function::distance, Function::distance_backward, {}, dtype}, input,
                     target);
}

}  // namespace lacuna::loss_terms
