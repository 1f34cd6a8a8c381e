// The circular and hyperbolic functions, but for tanh, which is among the activations.

#include "ops/write.h"

namespace lacuna {
namespace {

/// `sqrt(x^2 + y^2)`, without squares that leave the range. At the origin it is 1.
Tensor hypotenuse(const Tensor& x, const Tensor& y) {
  const Tensor larger = maximum(x.detach().abs(), y.detach().abs());
  const Tensor unit = where((larger > 0) & larger.isfinite(), larger, 1);
  return where(larger == 0, 1, (x / unit).square() + (y / unit).square()).sqrt() * unit;
}

struct Sin : SavesInput {
  static constexpr Function function = Function::sin;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.input(0).cos();
  }
};

struct Cos : SavesInput {
  static constexpr Function function = Function::cos;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return -grad * saved.input(0).sin();
  }
};

struct Tan : SavesOutput, WideGradient {
  static constexpr Function function = Function::tan;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * (1 + saved.output().square());
  }
};

struct Asin : SavesInput, WideGradient {
  static constexpr Function function = Function::asin;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * (1 - saved.input(0).square()).rsqrt();
  }
};

struct Acos : SavesInput, WideGradient {
  static constexpr Function function = Function::acos;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return -grad * (1 - saved.input(0).square()).rsqrt();
  }
};

struct Atan : SavesInput, WideGradient {
  static constexpr Function function = Function::atan;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor length = hypotenuse(saved.input(0), grad.new_ones({}));
    return grad / length / length;
  }
};

struct Sinh : SavesInput, WideGradient {
  static constexpr Function function = Function::sinh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.input(0).cosh();
  }
};

struct Cosh : SavesInput, WideGradient {
  static constexpr Function function = Function::cosh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.input(0).sinh();
  }
};

struct Asinh : SavesInput, WideGradient {
  static constexpr Function function = Function::asinh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / hypotenuse(saved.input(0), grad.new_ones({}));
  }
};

struct Acosh : SavesInput, WideGradient {
  static constexpr Function function = Function::acosh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const Tensor x = saved.input(0).abs();
    return grad * (x + 1).rsqrt() * (x - 1).rsqrt();
  }
};

struct Atanh : SavesInput, WideGradient {
  static constexpr Function function = Function::atanh;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / (1 - saved.input(0).square());
  }
};

struct Atan2 : WideGradient {
  static constexpr Function function = Function::atan2;
  static Saves saves(size_t) { return Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor y = saved.input(0).to(grad.dtype());
    const Tensor x = saved.input(1).to(grad.dtype());
    // At the origin, where the angle has no derivative, the gradient is 0.
    const Tensor length = hypotenuse(x, y);
    return grad * ((input == 0 ? x : -y) / length) / length;
  }
};

Tensor angle(Call call, const Operand& y, const Operand& x) {
  return pointwise<Atan2>(call, floating_type(result_type(call.op, y, x)), y.tensor(), x.tensor());
}

}  // namespace

LACUNA_DEFINE_UNARY(sin, floating_zero_preserving<Sin>)
LACUNA_DEFINE_UNARY(cos, floating<Cos>)
LACUNA_DEFINE_UNARY(tan, floating_zero_preserving<Tan>)
LACUNA_DEFINE_UNARY(asin, floating_zero_preserving<Asin>)
LACUNA_DEFINE_UNARY(acos, floating<Acos>)
LACUNA_DEFINE_UNARY(atan, floating_zero_preserving<Atan>)
LACUNA_DEFINE_UNARY(sinh, floating_zero_preserving<Sinh>)
LACUNA_DEFINE_UNARY(cosh, floating<Cosh>)
LACUNA_DEFINE_UNARY(asinh, floating_zero_preserving<Asinh>)
LACUNA_DEFINE_UNARY(acosh, floating<Acosh>)
LACUNA_DEFINE_UNARY(atanh, floating_zero_preserving<Atanh>)
LACUNA_DEFINE_BINARY(atan2, angle)

}  // namespace lacuna
