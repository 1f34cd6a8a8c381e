#include "lacuna/ops/losses.h"

#include <cfloat>
#include <cmath>

#include "ops/elementwise/fused_gradient.h"
#include "sparse/ops/index_ops.h"
#include "tensor/backend.h"
#include "tensor/index_checks.h"

namespace lacuna::loss_terms {
namespace {

/// Takes contiguous logits and int64 targets.
struct CrossEntropy {
  static constexpr const char* name = "cross_entropy";
  int64_t ignored;
  double smoothing;
  /// Room for each row's maximum and total, which `forward` leaves for the gradient.
  Tensor maxima;
  Tensor totals;

  Tensor forward(const Tensor& logits, const Tensor& target) const {
    return run(logits, target, {});
  }

  static Saves saves(size_t) { return Saves::inputs(2); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    if (autograd::tracking_of({grad, saved.input(0)})) return grad.unsqueeze(1) * slopes(saved);
    return run(saved.input(0), saved.input(1), raw::packed(grad));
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

  Tensor run(const Tensor& logits, const Tensor& target, const Tensor& grad) const {
    Tensor output =
        raw::empty((grad.defined() ? logits : target).sizes(), logits.dtype(), logits.device());
    if (output.numel() == 0) return output;
    Backend(logits.device())
        ->cross_entropy({logits.dtype(), logits.size(0), logits.size(1), ignored, smoothing,
                         raw::data(logits), raw::data<int64_t>(target), raw::data(maxima),
                         raw::data(totals), grad.defined() ? raw::data(grad) : nullptr,
                         raw::data(output)});
    return output;
  }
};

struct Logistic : FusedGradient<Logistic, 2> {
  static constexpr Function function = Function::logistic_loss;
  static constexpr Function gradient = Function::logistic_loss_backward;
  static Tensor slope(const Tensor& x, const Tensor& target) { return x.sigmoid() - target; }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return input == 0 ? FusedGradient::backward(saved, grad, 0) : -grad * saved.input(0);
  }
};

struct Huber : FusedGradient<Huber, 3> {
  static constexpr Function function = Function::huber;
  static constexpr Function gradient = Function::huber_backward;
  static Tensor slope(const Tensor& x, const Tensor& target, const Tensor& delta) {
    return (x - target).clamp(-delta.item<double>(), delta.item<double>());
  }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor of_input = FusedGradient::backward(saved, grad, 0);
    return input == 0 ? of_input : -of_input;
  }
};

/// Huber's function with a delta that nothing reaches.
struct HalfSquaredError : Huber {
  static constexpr const char* name = "mse_loss";
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
  ScalarType dtype;

  /// The third input is an infinite delta, which suits the gradient but would make NaN of an
  /// infinite loss.
  Tensor forward(const Tensor& input, const Tensor& target, const Tensor&) const {
    return evaluate(name, function, dtype, kernels::compute_type(dtype),
                    {input, target, raw::number(dtype == kFloat64 ? DBL_MAX : FLT_MAX)});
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
  const auto per_row = [&] { return raw::empty(target.sizes(), compute, logits.device()); };
  return autograd::apply(CrossEntropy{ignore_index, smoothing, per_row(), per_row()},
                         logits.to(compute).contiguous(), classes)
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
  return autograd::apply(HalfSquaredError{{}, common_type(HalfSquaredError::name, input, target)},
                         input, target, raw::number(INFINITY));
}

Tensor huber(const Tensor& input, const Tensor& target, double delta) {
  LACUNA_REQUIRE(delta > 0, "huber_loss: delta is {}, but must be above 0.", delta);
  return pointwise<Huber>("huber_loss", common_type("huber_loss", input, target), input, target,
                          raw::number(delta));
}

}  // namespace lacuna::loss_terms
