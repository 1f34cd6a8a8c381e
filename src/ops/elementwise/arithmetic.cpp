// The four operations and their relatives, on dense and sparse operands.

#include "ops/indexing/put.h"
#include "ops/sums.h"
#include "ops/write.h"
#include "sparse/pattern/align.h"

namespace lacuna {
namespace {

struct Add {
  static constexpr Function function = Function::add;
  static Tensor backward(const Saved&, const Tensor& grad, size_t) { return grad; }
};

struct Sub {
  static constexpr Function function = Function::sub;
  static Tensor backward(const Saved&, const Tensor& grad, size_t input) {
    return input == 0 ? grad : -grad;
  }
};

struct AddScaled {
  static constexpr Function function = Function::add_scaled;
  static Saves saves(size_t input) { return input == 0 ? Saves() : Saves::input(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return input == 0 ? grad : grad * saved.input(2);
  }
};

struct Mul {
  static constexpr Function function = Function::mul;
  static Saves saves(size_t input) { return Saves::input(1 - input); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return grad * saved.input(1 - input);
  }
};

/// The gradient of a factor that is broadcast is a sum, whose terms need not fit a narrow float.
struct BroadcastMul : Pointwise<WithWideGradient<Mul>> {
  std::array<DimVector, 2> sizes;

  /// Where only one factor is broadcast, those terms are never stored.
  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    for (size_t i = 0; i < 2; ++i) {
      if (!requests[i].wanted) continue;
      const Tensor& other = saved.input(1 - i);
      if (grad.sizes() == sizes[i]) {
        requests[i].gradient = grad * other;
      } else if (grad.sizes() == other.sizes() && grad.device() == other.device()) {
        requests[i].gradient = sum_of_products_to_size(grad, other, sizes[i]);
      } else {
        requests[i].gradient = backward(saved, grad, i);
      }
    }
  }
};

Tensor mul_dense(Call call, ScalarType dtype, const Tensor& a, const Tensor& b) {
  if (call.into == nullptr && a.sizes() != b.sizes() && sums_a_gradient({a, b}))
    return autograd::apply(BroadcastMul{{{}, call.op, dtype}, {a.sizes(), b.sizes()}}, a, b);
  return pointwise<Mul>(call, dtype, a, b);
}

struct Div {
  static constexpr Function function = Function::div;
  static Saves saves(size_t input) { return input == 0 ? Saves::input(1) : Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    if (input == 0) return grad / saved.input(1);
    const Tensor wide = with_wide_floats(grad);
    const Tensor& divisor = saved.input(1);
    return -(wide * (saved.input(0).to(wide.dtype()) / divisor)) / divisor;
  }
  static void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) {
    const Tensor& divisor = saved.input(1);
    if (requests[0].wanted) requests[0].gradient = grad / divisor;
    if (!requests[1].wanted) return;
    // The terms of a sum need not fit a narrow float.
    const ScalarType wide = kernels::compute_type(grad.dtype());
    requests[1].gradient = evaluate("backward", Function::divisor_backward,
                                    divisor.sizes() == grad.sizes() ? grad.dtype() : wide, wide,
                                    {grad, saved.input(0), divisor});
  }
};

/// a - b * quotient, where the quotient is rounded by `kQuotient`.
template <Function kFunction, Function kQuotient>
struct Remainder : WideGradient {
  static constexpr Function function = kFunction;
  static Saves saves(size_t input) { return input == 0 ? Saves() : Saves::inputs(2); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return input == 0 ? grad
                      : -grad * pointwise<Stepwise<kQuotient>>("remainder", grad.dtype(),
                                                               saved.input(0), saved.input(1));
  }
};

/// `a + alpha * b` of dense tensors.
Tensor add_dense(Call call, ScalarType dtype, const Tensor& a, const Tensor& b, Scalar alpha) {
  if (alpha.toDouble() == 1) return pointwise<Add>(call, dtype, a, b);
  if (alpha.toDouble() == -1) return pointwise<Sub>(call, dtype, a, b);
  return pointwise<AddScaled>(call, dtype, a, b, raw::number(alpha));
}

Tensor add_any(Call call, const Operand& input, const Operand& other, Scalar alpha) {
  const ScalarType dtype = result_type(call.op, input, other);
  LACUNA_REQUIRE_TYPE(isFloatingType(dtype) || !alpha.isFloatingPoint(),
                      "{}: alpha is {}, but the operands are {}. Pass an integer, or convert them.",
                      call.op, alpha.toDouble(), dtype);
  const Tensor& a = input.tensor();
  const Tensor& b = other.tensor();
  if (is_dense(a) && is_dense(b)) return add_dense(call, dtype, a, b, alpha);
  if (a.is_edge_list() && a.impl().pattern() == b.impl().pattern() && a.sizes() == b.sizes()) {
    return sparse::with_values(
        a, add_dense(call.op, dtype, sparse::values_of(a), sparse::values_of(b), alpha));
  }
  if (!is_dense(a) && !is_dense(b)) {
    const sparse::Aligned aligned = sparse::on_union(call.op, a, b);
    return aligned.with(add_dense(call, dtype, aligned.first, aligned.second, alpha));
  }
  if (!input.is_number() && !other.is_number())
    return add_dense(call, dtype, a.to_dense(), b.to_dense(), alpha);

  const auto number = (input.is_number() ? a : b).item<double>();
  LACUNA_REQUIRE(number == 0,
                 "{}: adding {} to a sparse tensor would fill it. Use its values() or to_dense().",
                 call.op, number);
  return zero_preserving(call.op, input.is_number() ? b : a, [&](const Tensor& values) {
    return input.is_number() ? add_dense(call, dtype, a, values, alpha)
                             : add_dense(call, dtype, values, b, alpha);
  });
}

Scalar negated(Scalar number) {
  return number.isFloatingPoint() ? Scalar(-number.toDouble()) : Scalar(-number.toLong());
}

/// Adds a sparse tensor into a dense one at the cost of its entries. False if the sum needs
/// broadcasting, or a check of its dtype.
bool add_entries(const char* op, const Tensor& self, const Tensor& other, Scalar alpha) {
  if (!self.defined() || !other.defined() || !is_dense(self) || is_dense(other) ||
      self.sizes() != other.sizes() || self.device() != other.device())
    return false;
  if (!self.is_floating_point() &&
      (self.dtype() != other.dtype() || self.dtype() == kBool || alpha.isFloatingPoint()))
    return false;
  const Tensor unique = other.coalesce();
  const IndexMapPtr& positions = unique.impl().pattern()->positions();
  const ScalarType wide = kernels::compute_type(promote_types(self.dtype(), other.dtype()));
  const Tensor values = sparse::values_of(unique).to(wide) * alpha;
  Placement{joined(positions->range(), values.sizes().slice(1)), 0, positions, values, true}
      .write_into(op, self);
  return true;
}

Tensor sub_any(Call call, const Operand& input, const Operand& other, Scalar alpha) {
  LACUNA_REQUIRE_TYPE(result_type(call.op, input, other) != kBool,
                      "{}: both operands are bool. Use ne, or convert them to integers.", call.op);
  return add_any(call, input, other, negated(alpha));
}

/// A rule with f(0, y) = 0 on a sparse and a dense operand.
template <class Rule>
Tensor scale_entries(const char* op, ScalarType dtype, const Tensor& tensor, const Tensor& dense) {
  if (!is_host_number(dense))
    check_same_device(op, "the sparse operand", tensor, "the dense one", dense);
  // Scaling each repeat of an edge scales their sum, so an edge list can stay one.
  constexpr bool kIsLinear = std::is_same_v<Rule, Mul> || std::is_same_v<Rule, Div>;
  const Tensor unique =
      kIsLinear && tensor.is_edge_list() && broadcasts_to(dense.sizes(), tensor.sizes())
          ? tensor
          : sparse::without_duplicates(
                sparse::stretched(op, tensor, broadcast_sizes(op, tensor.sizes(), dense.sizes())));
  // Entries that share a factor sum their gradients, whose terms need not fit a narrow float.
  const bool shares = dense.requires_grad() && dense.sizes() != unique.sizes();
  const Tensor source = shares ? with_wide_floats(dense) : dense;
  const Tensor factors =
      dense.dim() == 0 ? source : sparse::read_at(source, *unique.impl().pattern(), unique.dim());
  const ScalarType wide = shares ? kernels::compute_type(dtype) : dtype;
  return sparse::with_values(
      unique, pointwise<Rule>(op, wide, sparse::values_of(unique), factors).to(dtype));
}

Tensor mul_any(Call call, const Operand& input, const Operand& other) {
  const ScalarType dtype = result_type(call.op, input, other);
  const Tensor& a = input.tensor();
  const Tensor& b = other.tensor();
  if (is_dense(a) && is_dense(b)) return mul_dense(call, dtype, a, b);
  if (is_dense(b)) return scale_entries<Mul>(call.op, dtype, a, b);
  if (is_dense(a)) return scale_entries<Mul>(call.op, dtype, b, a);
  const sparse::Aligned aligned = sparse::on_intersection(call.op, a, b);
  return aligned.with(pointwise<Mul>(call, dtype, aligned.first, aligned.second));
}

/// Integers stay so, and are never divided by zero.
template <class Rule>
Tensor divide(Call call, ScalarType dtype, const Tensor& dividend, const Tensor& divisor) {
  check_dense(call.op, "the divisor", divisor);
  LACUNA_REQUIRE_TYPE(dtype != kBool, "{}: both operands are bool. Convert them to integers.",
                      call.op);
  const Tensor by = isFloatingType(dtype) ? divisor : divisor.to(dtype);
  LACUNA_REQUIRE(
      isFloatingType(dtype) || raw::count_flags(raw::contiguous(by, kBool)) == by.numel(),
      "{}: the divisor holds a 0, by which {} cannot be divided. Use floats, or mask it out.",
      call.op, dtype);
  return is_dense(dividend) ? pointwise<Rule>(call, dtype, dividend, by)
                            : scale_entries<Rule>(call.op, dtype, dividend, by);
}

Tensor true_quotient(Call call, const Operand& input, const Operand& other) {
  return divide<Div>(call, floating_type(result_type(call.op, input, other)), input.tensor(),
                     other.tensor());
}

template <class Rule>
Tensor rounded(Call call, const Operand& input, const Operand& other) {
  return divide<Rule>(call, result_type(call.op, input, other), input.tensor(), other.tensor());
}

Tensor quotient(Call call, const Operand& input, const Operand& other,
                std::optional<std::string_view> mode) {
  if (!mode) return true_quotient(call, input, other);
  if (mode == "floor") return rounded<Stepwise<Function::floor_divide>>(call, input, other);
  LACUNA_REQUIRE(mode == "trunc", R"({}: rounding_mode is "{}". Pass "floor", "trunc" or none.)",
                 call.op, *mode);
  return rounded<Stepwise<Function::trunc_divide>>(call, input, other);
}

Tensor inverse(Call call, const Tensor& input) { return true_quotient(call, 1, input); }

using FloorMod = Remainder<Function::floor_mod, Function::floor_divide>;
using TruncMod = Remainder<Function::fmod, Function::trunc_divide>;

}  // namespace

LACUNA_DEFINE_UNARY(reciprocal, inverse)
LACUNA_DEFINE_BINARY(mul, mul_any)
LACUNA_DEFINE_BINARY(div, true_quotient)
LACUNA_DEFINE_BINARY(true_divide, true_quotient)
LACUNA_DEFINE_BINARY(floor_divide, rounded<Stepwise<Function::floor_divide>>)
LACUNA_DEFINE_BINARY(remainder, rounded<FloorMod>)
LACUNA_DEFINE_BINARY(fmod, rounded<TruncMod>)

Tensor add(const Operand& input, const Operand& other, Scalar alpha) {
  return add_any("add", input, other, alpha);
}

const Tensor& add_out(const Tensor& out, const Operand& input, const Operand& other, Scalar alpha) {
  return write_out("add_out", out, {input, other},
                   [alpha](Call call, Operands in) { return add_any(call, in[0], in[1], alpha); });
}

const Tensor& Tensor::add_(const Operand& other, Scalar alpha) const {
  if (add_entries("add_", *this, other.tensor(), alpha)) return *this;
  return write_in_place("add_", *this, {*this, other}, [alpha](Call call, Operands in) {
    return add_any(call, in[0], in[1], alpha);
  });
}

Tensor sub(const Operand& input, const Operand& other, Scalar alpha) {
  return sub_any("sub", input, other, alpha);
}

const Tensor& sub_out(const Tensor& out, const Operand& input, const Operand& other, Scalar alpha) {
  return write_out("sub_out", out, {input, other},
                   [alpha](Call call, Operands in) { return sub_any(call, in[0], in[1], alpha); });
}

const Tensor& Tensor::sub_(const Operand& other, Scalar alpha) const {
  if (add_entries("sub_", *this, other.tensor(), negated(alpha))) return *this;
  return write_in_place("sub_", *this, {*this, other}, [alpha](Call call, Operands in) {
    return sub_any(call, in[0], in[1], alpha);
  });
}

Tensor div(const Operand& input, const Operand& other,
           std::optional<std::string_view> rounding_mode) {
  return quotient("div", input, other, rounding_mode);
}

const Tensor& Tensor::div_(const Operand& other,
                           std::optional<std::string_view> rounding_mode) const {
  return write_in_place("div_", *this, {*this, other}, [=](Call call, Operands in) {
    return quotient(call, in[0], in[1], rounding_mode);
  });
}

}  // namespace lacuna
