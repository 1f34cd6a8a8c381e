// The nonlinearities of networks, and dropout.

#include "lacuna/ops/activations.h"

#include <numbers>

#include "ops/elementwise/pointwise.h"
#include "ops/write.h"

namespace lacuna {
namespace {

/// `grad` where x is above 0, else `grad * slope`. Its derivative in x is zero, so x comes
/// detached.
struct RectifyBackward {
  static constexpr Function function = Function::rectify_backward;
  static Saves saves(size_t input) { return Saves::input(1) | Saves::input(input == 0 ? 2 : 0); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    if (input == 0) return of(grad, saved.input(1), saved.input(2));
    return where(saved.input(1) > 0, 0, with_wide_floats(grad) * saved.input(0));
  }

  static Tensor of(const Tensor& grad, const Tensor& x, const Tensor& slope) {
    return pointwise<RectifyBackward>("relu", grad.dtype(), grad, x.detach(), slope);
  }
};

struct Relu : SavesOutput {
  static constexpr Function function = Function::relu;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return RectifyBackward::of(grad, saved.output(), raw::number(0));
  }
};

struct LeakyRelu {
  static constexpr Function function = Function::leaky_relu;
  static Saves saves(size_t) { return Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor& x = saved.input(0);
    if (input == 1) return with_wide_floats(grad) * minimum(x, 0);
    return RectifyBackward::of(grad, x, saved.input(1));
  }
};

struct Elu : GradientKernel<Function::elu_backward> {
  static constexpr Function function = Function::elu;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    return grad * where(x > 0, 1, x.clamp_max(0).exp() * saved.input(1).item());
  }
};

struct Hardtanh : GradientKernel<Function::hardtanh_backward> {
  static constexpr Function function = Function::clamp;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    return grad * ~((x <= saved.input(1).item()) | (x >= saved.input(2).item()));
  }
};

struct Hardsigmoid : GradientKernel<Function::hardsigmoid_backward> {
  static constexpr Function function = Function::hardsigmoid;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    return grad * ((~(x.abs() >= 3)).to(x.dtype()) / 6);
  }
};

struct Hardswish : GradientKernel<Function::hardswish_backward> {
  static constexpr Function function = Function::hardswish;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    return grad * where(x <= -3, 0, where(x >= 3, 1, x / 3 + 0.5));
  }
};

/// `grad * (1 - y^2)`.
struct TanhBackward {
  static constexpr Function function = Function::tanh_backward;
  static Saves saves(size_t input) { return input == 0 ? Saves::input(1) : Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return input == 0 ? of(grad, saved.input(1)) : -2 * grad * saved.input(0) * saved.input(1);
  }

  static Tensor of(const Tensor& grad, const Tensor& y) {
    return pointwise<TanhBackward>("tanh", grad.dtype(), grad, y);
  }
};

struct Tanh : SavesOutput {
  static constexpr Function function = Function::tanh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return TanhBackward::of(grad, saved.output());
  }
};

/// `grad * y * (1 - y)`.
struct SigmoidBackward {
  static constexpr Function function = Function::sigmoid_backward;
  static Saves saves(size_t input) { return input == 0 ? Saves::input(1) : Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return input == 0 ? of(grad, saved.input(1)) : grad * saved.input(0) * (1 - 2 * saved.input(1));
  }

  static Tensor of(const Tensor& grad, const Tensor& y) {
    return pointwise<SigmoidBackward>("sigmoid", grad.dtype(), grad, y);
  }
};

struct Sigmoid : SavesOutput {
  static constexpr Function function = Function::sigmoid;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return SigmoidBackward::of(grad, saved.output());
  }
};

struct Silu : GradientKernel<Function::silu_backward> {
  static constexpr Function function = Function::silu;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    const Tensor gate = x.sigmoid();
    return grad * (gate + SigmoidBackward::of(x, gate));
  }
};

struct Gelu : GradientKernel<Function::gelu_backward> {
  static constexpr Function function = Function::gelu;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    const Tensor bell = (-0.5 * x.square()).exp();
    return grad * (0.5 * (1 + (x / sqrt2).erf()) + x * bell * (inv_sqrtpi / sqrt2));
  }
};

struct GeluTanh : GradientKernel<Function::gelu_tanh_backward> {
  static constexpr Function function = Function::gelu_tanh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Tensor bend = 0.044715 * x.square();
    const Tensor gate = (kScale * x * (1 + bend)).sigmoid();
    return grad * (gate + SigmoidBackward::of(kScale * x * (1 + 3 * bend), gate));
  }
};

struct Mish : GradientKernel<Function::mish_backward> {
  static constexpr Function function = Function::mish;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor& x = saved.input(0);
    const Tensor gate = softplus(x).tanh();
    return grad * (gate + TanhBackward::of(x * x.sigmoid(), gate));
  }
};

struct Softplus : GradientKernel<Function::softplus_backward> {
  static constexpr Function function = Function::softplus;
  /// The other inputs are beta and the threshold.
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor scaled = saved.input(0) * saved.input(1).item();
    return grad * where(scaled > saved.input(2).item(), 1, scaled.sigmoid());
  }
};

/// Takes x, uniform draws, the probability of dropping and the scale of the rest.
struct Drop {
  static constexpr Function function = Function::drop;
  static Saves saves(size_t) { return Saves::input(1) | Saves::input(2) | Saves::input(3); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return pointwise<Drop>("dropout", grad.dtype(), grad, saved.input(1), saved.input(2),
                           saved.input(3));
  }
};

template <class Rule>
Tensor with_parameter(const char* op, const Tensor& input, Scalar parameter) {
  check_floating(op, "input", input);
  return zero_preserving(op, input, [&](const Tensor& x) {
    return pointwise<Rule>(op, x.dtype(), x, raw::number(parameter));
  });
}

struct Glu : SavesInput {
  static constexpr const char* name = "glu";
  explicit Glu(int64_t halved) : dim(halved) {}
  int64_t dim;

  std::array<Tensor, 2> halves(const Tensor& whole) const {
    const int64_t half = whole.size(dim) / 2;
    return {whole.narrow(dim, 0, half), whole.narrow(dim, half, half)};
  }

  Tensor forward(const Tensor& input) const {
    const auto [x, gate] = halves(input);
    return evaluate(name, Function::gated, x.dtype(), kernels::compute_type(x.dtype()), {x, gate});
  }

  std::array<Tensor, 2> slopes(const Saved& saved) const {
    const auto [x, gate] = halves(with_wide_floats(saved.input(0)));
    const Tensor open = gate.sigmoid();
    return {open, x * open * (1 - open)};
  }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    const auto [of_x, of_gate] = slopes(saved);
    return cat({grad * of_x, grad * of_gate}, dim);
  }

  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    const auto [x, gate] = halves(saved.input(0));
    requests[0].gradient = raw::empty(saved.input(0).sizes(), grad.dtype(), grad.device());
    const auto [to_x, to_gate] = halves(requests[0].gradient);
    const ScalarType compute = kernels::compute_type(grad.dtype());
    raw::map_into(to_x, Function::gated, compute, {grad, gate});
    raw::map_into(to_gate, Function::gated_backward, compute, {grad, x, gate});
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const auto [of_x, of_gate] = slopes(saved);
    const auto [x, gate] = halves(tangents[0]);
    return x * of_x + gate * of_gate;
  }
};

}  // namespace

LACUNA_DEFINE_UNARY(relu, unary<Relu>)
LACUNA_DEFINE_UNARY(tanh, floating_zero_preserving<Tanh>)
LACUNA_DEFINE_UNARY(gelu, floating_zero_preserving<Gelu>)
LACUNA_DEFINE_UNARY(silu, floating_zero_preserving<Silu>)
LACUNA_DEFINE_UNARY(sigmoid, floating<Sigmoid>)

Tensor leaky_relu(const Tensor& input, Scalar negative_slope) {
  return with_parameter<LeakyRelu>("leaky_relu", input, negative_slope);
}

Tensor elu(const Tensor& input, Scalar alpha) { return with_parameter<Elu>("elu", input, alpha); }

Tensor softplus(const Tensor& input, Scalar beta, Scalar threshold) {
  check_floating("softplus", "input", input);
  return pointwise<Softplus>("softplus", input.dtype(), input, raw::number(beta),
                             raw::number(threshold));
}

Tensor gelu(const Tensor& input, std::string_view approximate) {
  LACUNA_REQUIRE(approximate == "none" || approximate == "tanh",
                 "gelu: approximate is \"{}\". Pass \"none\" or \"tanh\".", approximate);
  return approximate == "none" ? gelu(input) : floating_zero_preserving<GeluTanh>("gelu", input);
}

Tensor mish(const Tensor& input) { return floating_zero_preserving<Mish>("mish", input); }

Tensor hardtanh(const Tensor& input, double min_val, double max_val) {
  check_floating("hardtanh", "input", input);
  LACUNA_REQUIRE(min_val <= max_val, "hardtanh: min_val is {} and max_val is {}. Swap them.",
                 min_val, max_val);
  if (min_val > 0 || max_val < 0) check_dense("hardtanh", "input", input);
  return zero_preserving("hardtanh", input, [=](const Tensor& x) {
    return pointwise<Hardtanh>("hardtanh", x.dtype(), x, raw::number(min_val),
                               raw::number(max_val));
  });
}

Tensor relu6(const Tensor& input) { return hardtanh(input, 0, 6); }

Tensor hardsigmoid(const Tensor& input) {
  check_dense("hardsigmoid", "input", input);
  check_floating("hardsigmoid", "input", input);
  return floating<Hardsigmoid>("hardsigmoid", input);
}

Tensor hardswish(const Tensor& input) {
  check_floating("hardswish", "input", input);
  return floating_zero_preserving<Hardswish>("hardswish", input);
}

Tensor selu(const Tensor& input) {
  const Tensor unscaled = with_parameter<Elu>("selu", with_wide_floats(input), 1.6732632423543772);
  return (unscaled * 1.0507009873554805).to(input.dtype());
}

Tensor celu(const Tensor& input, double alpha) {
  check_floating("celu", "input", input);
  LACUNA_REQUIRE(alpha > 0, "celu: alpha is {}, but must be above 0.", alpha);
  if (alpha == 1) return elu(input);
  const Tensor x = with_wide_floats(input);
  // Only the negative part is divided, since the rest might overflow.
  return zero_preserving("celu", x,
                         [alpha](const Tensor& values) {
                           return where(values > 0, values,
                                        (values.clamp_max(0) / alpha).expm1() * alpha);
                         })
      .to(input.dtype());
}

Tensor log_sigmoid(const Tensor& input) {
  check_floating("log_sigmoid", "input", input);
  // Below -40 the result rounds to the input, even in float64.
  return pointwise<Softplus>("log_sigmoid", input.dtype(), input, raw::number(-1), raw::number(40));
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  check_dense("prelu", "input", input);
  check_dense("prelu", "weight", weight);
  check_floating("prelu", "input", input);
  check_same_dtype("prelu", "input", input, "weight", weight);
  const int64_t channels = input.dim() > 1 ? input.size(1) : 1;
  LACUNA_REQUIRE(
      weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
      "prelu: weight has sizes {}, but input has {} channels. Give one slope, or one each.",
      weight.sizes(), channels);
  std::vector<int64_t> sizes(input.dim(), 1);
  if (input.dim() > 1) sizes[1] = weight.numel();
  return pointwise<LeakyRelu>("prelu", input.dtype(), input, weight.reshape(sizes));
}

Tensor glu(const Tensor& input, int64_t dim) {
  check_dense("glu", "input", input);
  LACUNA_REQUIRE(input.dim() > 0 && input.size(wrap_dim("glu", dim, input.dim())) % 2 == 0,
                 "glu: input has sizes {}, but dim {} must be even to be halved.", input.sizes(),
                 dim);
  return autograd::apply(Glu{wrap_dim("glu", dim, input.dim())},
                         input.to(floating_type(input.dtype())));
}

Tensor dropout(const Tensor& input, double p, bool train) {
  check_floating("dropout", "input", input);
  LACUNA_REQUIRE(p >= 0 && p <= 1, "dropout: p is {}, but a probability must be from 0 to 1.", p);
  if (!train || p == 0) return input;
  const auto drop = [p](const Tensor& x, const Tensor& draws) {
    return pointwise<Drop>("dropout", x.dtype(), x, draws, raw::number(p),
                           raw::number(p < 1 ? 1 / (1 - p) : 0.0));
  };
  if (input.is_edge_list() && input.impl().pattern()->has_repeats()) {
    // The repeats of an edge share a draw, so they stay apart and still act as their sum.
    const IndexMap& merging = *input.impl().pattern()->coalescing().map;
    const Tensor values = sparse::values_of(input);
    const Tensor draws =
        raw::random(joined(merging.range(), values.sizes().slice(1)), kFloat32, input.device());
    return sparse::with_values(input, drop(values, merging.gather(draws, 0)));
  }
  return zero_preserving("dropout", input, [&](const Tensor& x) {
    return drop(x, raw::random(x.sizes(), kFloat32, x.device()));
  });
}

}  // namespace lacuna
