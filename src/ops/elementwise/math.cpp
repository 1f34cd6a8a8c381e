// Signs, roundings, powers and logarithms.

#include <numbers>

#include "ops/write.h"

namespace lacuna {
namespace {

struct Neg {
  static constexpr Function function = Function::neg;
  static Tensor backward(const Saved&, const Tensor& grad, size_t) { return -grad; }
};

struct Abs : SavesInput {
  static constexpr Function function = Function::abs;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.input(0).sign();
  }
};

struct Square : SavesInput {
  static constexpr Function function = Function::square;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return scaled_product(2, grad, saved.input(0));
  }
};

struct Cube : GradientKernel<Function::cube_backward> {
  static constexpr Function function = Function::cube;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return scaled_product(3, grad, saved.input(0).square());
  }
};

struct Frac {
  static constexpr Function function = Function::frac;
  static Tensor backward(const Saved&, const Tensor& grad, size_t) { return grad; }
};

struct Sqrt : SavesOutput {
  static constexpr Function function = Function::sqrt;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / (2 * saved.output());
  }
};

struct Rsqrt : SavesOutput, WideGradient {
  static constexpr Function function = Function::rsqrt;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return -0.5 * grad * saved.output() * saved.output().square();
  }
};

struct Exp : SavesOutput {
  static constexpr Function function = Function::exp;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.output();
  }
};

struct Expm1 : SavesInput, WideGradient {
  static constexpr Function function = Function::expm1;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.input(0).exp();
  }
};

struct Log : SavesInput {
  static constexpr Function function = Function::log;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / saved.input(0);
  }
};

struct Log1p : SavesInput, WideGradient {
  static constexpr Function function = Function::log1p;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / (saved.input(0) + 1);
  }
};

struct Exp2 : SavesOutput, WideGradient {
  static constexpr Function function = Function::exp2;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * saved.output() * std::numbers::ln2;
  }
};

struct Log2 : SavesInput, WideGradient {
  static constexpr Function function = Function::log2;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / (saved.input(0) * std::numbers::ln2);
  }
};

struct Log10 : SavesInput, WideGradient {
  static constexpr Function function = Function::log10;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad / (saved.input(0) * std::numbers::ln10);
  }
};

struct Erf : SavesInput, WideGradient {
  static constexpr Function function = Function::erf;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * (2 * std::numbers::inv_sqrtpi) * (-saved.input(0).square()).exp();
  }
};

struct Pow : WideGradient {
  static constexpr Function function = Function::pow;
  static Saves saves(size_t input) {
    return input == 0 ? Saves::inputs(2) : Saves::inputs(2) | Saves::output();
  }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor base = saved.input(0).to(grad.dtype());
    const Tensor exponent = saved.input(1).to(grad.dtype());
    // At a base of 0, these take the limits in place of 0 * inf. Even NaN to the power 0 is 1.
    if (input == 0)
      return grad * exponent *
             pow(base, where((exponent == 0) & ((base == 0) | base.isnan()), 0, exponent - 1));
    return grad * saved.output() * where(logical_and(base == 0, exponent >= 0), 1, base).log();
  }
};

/// The exponent is a number.
struct PowOfNumber : WideGradient {
  static constexpr Function function = Function::pow;
  static Saves saves(size_t) { return Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    const auto exponent = saved.input(1).item<double>();
    return scaled_product(exponent, grad, saved.input(0).pow(exponent == 0 ? 0 : exponent - 1));
  }
};

Tensor negate(Call call, const Tensor& input) {
  LACUNA_REQUIRE(!input.defined() || input.dtype() != kBool, "{}: input is bool. Use logical_not.",
                 call.op);
  return unary<Neg>(call, input);
}

template <Function kFunction>
Tensor to_whole(Call call, const Tensor& input) {
  check_defined(call.op, "input", input);
  return input.is_floating_point() ? unary<Stepwise<kFunction>>(call, input) : input.clone();
}

Tensor fraction(Call call, const Tensor& input) {
  check_floating(call.op, "input", input);
  return unary<Frac>(call, input);
}

Tensor integer_power(Call call, ScalarType dtype, const Tensor& base, const Tensor& exponent) {
  check_dense(call.op, "the exponent", exponent);
  LACUNA_REQUIRE(raw::count_flags(raw::contiguous(exponent < 0)) == 0,
                 "{}: an exponent is {}, but integers have no negative powers. Convert input with "
                 "to(kFloat32).",
                 call.op, exponent.min().item<int64_t>());
  return evaluate(call, Function::integer_pow, dtype, kInt64, {base, exponent});
}

/// The common exponents avoid the general power, which is many times slower.
Tensor power_of_number(Call call, ScalarType dtype, const Tensor& base, const Tensor& exponent) {
  const auto number = exponent.item<double>();
  if (number == 1) return base.to(dtype, false, true);
  if (number == 2) return pointwise<Square>(call, dtype, base);
  if (!isFloatingType(dtype)) return integer_power(call, dtype, base, exponent);
  if (number == 0.5) return pointwise<Sqrt>(call, dtype, base);
  if (number == -0.5) return pointwise<Rsqrt>(call, dtype, base);
  if (number == -1) return base.reciprocal();
  if (number == 3) return pointwise<Cube>(call, dtype, base);
  return pointwise<PowOfNumber>(call, dtype, base, exponent);
}

Tensor power(Call call, const Operand& input, const Operand& other) {
  const ScalarType dtype = result_type(call.op, input, other);
  const Tensor& exponent = other.tensor();
  if (!other.is_number())
    return isFloatingType(dtype) ? pointwise<Pow>(call, dtype, input.tensor(), exponent)
                                 : integer_power(call, dtype, input.tensor(), exponent);
  if (!(exponent.item<double>() > 0))
    check_dense(call.op, "with an exponent not above 0, input", input.tensor());
  return zero_preserving(call.op, input.tensor(), [&](const Tensor& base) {
    return power_of_number(call, dtype, base, exponent);
  });
}

Tensor squared(Call call, const Tensor& input) {
  return input.defined() && input.dtype() == kBool ? power(call, input, 2)
                                                   : unary<Square>(call, input);
}

}  // namespace

LACUNA_DEFINE_UNARY(neg, negate)
LACUNA_DEFINE_UNARY(abs, unary<Abs>)
LACUNA_DEFINE_UNARY(sign, unary<Stepwise<Function::sign>>)
LACUNA_DEFINE_UNARY(floor, to_whole<Function::floor>)
LACUNA_DEFINE_UNARY(ceil, to_whole<Function::ceil>)
LACUNA_DEFINE_UNARY(round, to_whole<Function::round>)
LACUNA_DEFINE_UNARY(trunc, to_whole<Function::trunc>)
LACUNA_DEFINE_UNARY(frac, fraction)
LACUNA_DEFINE_UNARY(square, squared)
LACUNA_DEFINE_UNARY(sqrt, floating_zero_preserving<Sqrt>)
LACUNA_DEFINE_UNARY(expm1, floating_zero_preserving<Expm1>)
LACUNA_DEFINE_UNARY(log1p, floating_zero_preserving<Log1p>)
LACUNA_DEFINE_UNARY(erf, floating_zero_preserving<Erf>)
LACUNA_DEFINE_UNARY(rsqrt, floating<Rsqrt>)
LACUNA_DEFINE_UNARY(exp, floating<Exp>)
LACUNA_DEFINE_UNARY(exp2, floating<Exp2>)
LACUNA_DEFINE_UNARY(log, floating<Log>)
LACUNA_DEFINE_UNARY(log2, floating<Log2>)
LACUNA_DEFINE_UNARY(log10, floating<Log10>)
LACUNA_DEFINE_BINARY(pow, power)

}  // namespace lacuna
