// Elementwise ops that choose among their operands or mix them.

#include <limits>
#include <tuple>

#include "ops/write.h"

namespace lacuna {
namespace {

template <Function kFunction>
struct Extremum {
  static constexpr Function function = kFunction;
  static Saves saves(size_t) { return Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor& own = saved.input(input);
    const Tensor& other = saved.input(1 - input);
    return where(kFunction == Function::maximum ? own < other : own > other, 0,
                 where(own == other, grad / 2, grad));
  }
};

struct Where {
  static constexpr Function function = Function::where;
  static Saves saves(size_t) { return Saves::input(0); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return input == 1 ? where(saved.input(0), grad, 0) : where(saved.input(0), 0, grad);
  }
};

/// Takes x and its two bounds. Where they cross, or all three meet, the upper one wins.
struct Clamp {
  static constexpr Function function = Function::clamp;
  static Saves saves(size_t) { return Saves::inputs(3); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    const Tensor& x = saved.input(0);
    const Tensor& low = saved.input(1);
    const Tensor& high = saved.input(2);
    if (input == 0) return where((x >= low) & (x <= high) & (low < high), grad, 0);
    if (input == 1) return where((x < low) & (low <= high), grad, 0);
    return where((x > high) | (low > high) | ((x == high) & (low == high)), grad, 0);
  }
};

/// Takes x and the numbers that replace NaN, infinity and minus infinity.
struct NanToNum : SavesInput {
  static constexpr Function function = Function::nan_to_num;
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return where(saved.input(0).isfinite(), grad, 0);
  }
};

struct Lerp {
  static constexpr Function function = Function::lerp;
  static Saves saves(size_t input) { return input == 2 ? Saves::inputs(2) : Saves::input(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    if (input == 2)
      return with_wide_floats(grad) *
             (with_wide_floats(saved.input(1)) - with_wide_floats(saved.input(0)));
    return input == 1 ? grad * saved.input(2) : addcmul(grad, grad, saved.input(2), -1);
  }
};

/// Takes x, the two factors and a constant scale, as does `Addcdiv`.
struct Addcmul {
  static constexpr Function function = Function::addcmul;
  static Saves saves(size_t input) {
    return input == 0 ? Saves() : Saves::input(3 - input) | Saves::input(3);
  }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    if (input == 0) return grad;
    return scaled_product(saved.input(3).item<double>(), grad, saved.input(3 - input));
  }
};

struct Addcdiv : WideGradient {
  static constexpr Function function = Function::addcdiv;
  static Saves saves(size_t input) {
    return input == 0 ? Saves() : Saves::input(input) | Saves::input(3 - input) | Saves::input(3);
  }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    if (input == 0) return grad;
    const Tensor scaled = grad * saved.input(3) / saved.input(2);
    return input == 1 ? scaled : -scaled * (saved.input(1) / saved.input(2));
  }
};

template <Function kFunction>
Tensor extremum(Call call, const Operand& input, const Operand& other) {
  const ScalarType dtype = result_type(call.op, input, other);
  const auto on_dense = [&](const Operand& a, const Operand& b) {
    return pointwise<Extremum<kFunction>>(call, dtype, a.tensor(), b.tensor());
  };
  return is_dense(input.tensor()) && is_dense(other.tensor())
             ? on_dense(input, other)
             : on_stored(call.op, input, other, on_dense);
}

/// Takes the input, the mask and the value.
Tensor fill_where(Call call, Operands in) {
  check_dense(call.op, "input", in[0].tensor());
  check_mask(call.op, "mask", in[1].tensor());
  check_dense(call.op, "value", in[2].tensor());
  const ScalarType dtype = in[0].tensor().dtype();
  return pointwise<Where>(call, dtype, in[1].tensor(), in[2].tensor().to(dtype), in[0].tensor());
}

/// The ends of the range of `dtype`, infinite or not.
std::array<Scalar, 2> ends_of(ScalarType dtype, bool infinite) {
  if (isFloatingType(dtype)) {
    const double largest = infinite             ? std::numeric_limits<double>::infinity()
                           : dtype == kFloat16  ? 65504
                           : dtype == kBFloat16 ? 0x1.fep127
                           : dtype == kFloat32  ? std::numeric_limits<float>::max()
                                                : std::numeric_limits<double>::max();
    return {-largest, largest};
  }
  return visit_dtype(dtype, []<class T>(T) -> std::array<Scalar, 2> {
    return {std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max()};
  });
}

/// Takes the input and then the bounds that are given.
Tensor limit(Call call, Operands in, bool has_min, bool has_max) {
  LACUNA_REQUIRE(has_min || has_max, "{}: neither min nor max is given. Pass one or both.",
                 call.op);
  const ScalarType dtype = result_type(call.op, in);
  if (!is_dense(in[0].tensor())) {
    std::vector<Operand> operands = in.vec();
    LACUNA_REQUIRE(in[1].tensor().dim() == 0 && in.back().tensor().dim() == 0,
                   "{}: input is sparse, so its bounds must be single numbers. Use its values() or "
                   "to_dense().",
                   call.op);
    return on_stored(call.op, in[0], 0, [&](const Operand& values, const Operand&) {
      operands[0] = values;
      return limit(call, operands, has_min, has_max);
    });
  }
  const auto [lowest, highest] = ends_of(dtype, true);
  const auto bound = [&](const Operand& given) {
    // An integer bound beyond the dtype's range binds nothing, and must not wrap around.
    if (isFloatingType(dtype) || !given.is_number()) return given.tensor();
    return raw::number(std::clamp(given.tensor().item<int64_t>(), ends_of(dtype, true)[0].toLong(),
                                  ends_of(dtype, true)[1].toLong()));
  };
  return pointwise<Clamp>(call, dtype, in[0].tensor(), has_min ? bound(in[1]) : raw::number(lowest),
                          has_max ? bound(in.back()) : raw::number(highest));
}

std::vector<Operand> with_bounds(const Tensor& input, const std::optional<Operand>& min,
                                 const std::optional<Operand>& max) {
  std::vector<Operand> operands = {input};
  if (min) operands.push_back(*min);
  if (max) operands.push_back(*max);
  return operands;
}

Tensor interpolate(Call call, Operands in) {
  return pointwise_in_one_step<Lerp>(call, floating_type(result_type(call.op, in)), in[0].tensor(),
                                     in[1].tensor(), in[2].tensor());
}

template <class Rule>
Tensor add_scaled_pair(Call call, Operands in) {
  const ScalarType dtype = result_type(call.op, in);
  const auto& [x, a, b, scale] =
      std::tie(in[0].tensor(), in[1].tensor(), in[2].tensor(), in[3].tensor());
  if constexpr (std::is_same_v<Rule, Addcdiv>) {
    return pointwise<Rule>(call, floating_type(dtype), x, a, b, scale);
  } else {
    return pointwise_in_one_step<Rule>(call, dtype, x, a, b, scale);
  }
}

}  // namespace

LACUNA_DEFINE_BINARY(maximum, extremum<Function::maximum>)
LACUNA_DEFINE_BINARY(minimum, extremum<Function::minimum>)
Tensor max(const Tensor& input, const Tensor& other) {
  return extremum<Function::maximum>("max", input, other);
}
Tensor min(const Tensor& input, const Tensor& other) {
  return extremum<Function::minimum>("min", input, other);
}

Tensor where(const Tensor& condition, const Operand& input, const Operand& other) {
  check_mask("where", "condition", condition);
  return pointwise<Where>("where", result_type("where", input, other), condition, input.tensor(),
                          other.tensor());
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value) {
  return fill_where("masked_fill", {input, mask, value});
}

const Tensor& Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  return write_in_place("masked_fill_", *this, {*this, mask, value}, &fill_where);
}

Tensor nan_to_num(const Tensor& input, std::optional<double> nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  check_defined("nan_to_num", "input", input);
  if (!is_dense(input))
    return zero_preserving("nan_to_num", input, [=](const Tensor& values) {
      return nan_to_num(values, nan, posinf, neginf);
    });
  if (!input.is_floating_point()) return input.clone();
  const auto [lowest, highest] = ends_of(input.dtype(), false);
  return pointwise<NanToNum>("nan_to_num", input.dtype(), input, raw::number(nan.value_or(0)),
                             raw::number(posinf.value_or(highest.toDouble())),
                             raw::number(neginf.value_or(lowest.toDouble())));
}

const Tensor& Tensor::nan_to_num_(std::optional<double> nan, std::optional<double> posinf,
                                  std::optional<double> neginf) const {
  return write_in_place("nan_to_num_", *this, {*this}, [=](Call, Operands in) {
    return in[0].tensor().nan_to_num(nan, posinf, neginf);
  });
}

Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
             const std::optional<Operand>& max) {
  return limit("clamp", with_bounds(input, min, max), min.has_value(), max.has_value());
}

Tensor clamp(const Tensor& input, const Operand& min) { return clamp(input, min, std::nullopt); }
Tensor clamp_min(const Tensor& input, const Operand& min) {
  return limit("clamp_min", {input, min}, true, false);
}
Tensor clamp_max(const Tensor& input, const Operand& max) {
  return limit("clamp_max", {input, max}, false, true);
}

const Tensor& Tensor::clamp_(const std::optional<Operand>& min,
                             const std::optional<Operand>& max) const {
  return write_in_place("clamp_", *this, with_bounds(*this, min, max), [&](Call call, Operands in) {
    return limit(call, in, min.has_value(), max.has_value());
  });
}

const Tensor& Tensor::clamp_(const Operand& min) const { return clamp_(min, std::nullopt); }
const Tensor& Tensor::clamp_min_(const Operand& min) const { return clamp_(min, std::nullopt); }
const Tensor& Tensor::clamp_max_(const Operand& max) const { return clamp_(std::nullopt, max); }

Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight) {
  return interpolate("lerp", {input, end, weight});
}

const Tensor& Tensor::lerp_(const Tensor& end, const Operand& weight) const {
  return write_in_place("lerp_", *this, {*this, end, weight}, &interpolate);
}

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value) {
  return add_scaled_pair<Addcmul>("addcmul", {input, tensor1, tensor2, value});
}

const Tensor& Tensor::addcmul_(const Tensor& tensor1, const Tensor& tensor2, Scalar value) const {
  return write_in_place("addcmul_", *this, {*this, tensor1, tensor2, value},
                        &add_scaled_pair<Addcmul>);
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2, Scalar value) {
  return add_scaled_pair<Addcdiv>("addcdiv", {input, tensor1, tensor2, value});
}

const Tensor& Tensor::addcdiv_(const Tensor& tensor1, const Tensor& tensor2, Scalar value) const {
  return write_in_place("addcdiv_", *this, {*this, tensor1, tensor2, value},
                        &add_scaled_pair<Addcdiv>);
}

}  // namespace lacuna
