// Comparisons and logic. None has a derivative.

#include <limits>

#include "ops/write.h"
#include "sparse/pattern/align.h"

namespace lacuna {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <Function kFunction, bool kSwapped = false>
Tensor compare(Call call, const Operand& input, const Operand& other) {
  const ScalarType dtype = result_type(call.op, input, other);
  const Tensor& a = (kSwapped ? other : input).tensor();
  const Tensor& b = (kSwapped ? input : other).tensor();
  if (!is_dense(a) || !is_dense(b))
    return on_stored(call.op, input, other, [call](const Operand& x, const Operand& y) {
      return compare<kFunction, kSwapped>(call, x, y);
    });
  if (dtype == kFloat16 || dtype == kBFloat16) {
    // Rounded alike first, so that a half made from 0.1 equals 0.1.
    return evaluate(call, kFunction, kBool, kFloat32, {a.detach().to(dtype), b.detach().to(dtype)});
  }
  // An integer compares as itself, even if the other operand's dtype could not hold it.
  const ScalarType common = isFloatingType(dtype) ? dtype : promote_types(a.dtype(), b.dtype());
  return evaluate(call, kFunction, kBool, kernels::compute_type(common), {a, b});
}

template <Function kFunction>
Tensor bitwise(Call call, const Operand& input, const Operand& other) {
  const ScalarType dtype = result_type(call.op, input, other);
  LACUNA_REQUIRE_TYPE(!isFloatingType(dtype),
                      "{}: the operands are {}, but must be bool or integers. Use the logical op.",
                      call.op, dtype);
  return evaluate(call, kFunction, dtype, kernels::compute_type(dtype),
                  {input.tensor(), other.tensor()});
}

template <Function kFunction>
Tensor logical(Call call, const Operand& input, const Operand& other) {
  check_dense(call.op, "input", input.tensor());
  check_dense(call.op, "other", other.tensor());
  return bitwise<kFunction>(call, input.tensor().to(kBool), other.tensor().to(kBool));
}

Tensor is_zero(Call call, const Tensor& input) { return compare<Function::eq>(call, input, false); }

Tensor flip_bits(Call call, const Tensor& input) {
  check_defined(call.op, "input", input);
  return input.dtype() == kBool ? is_zero(call, input)
                                : bitwise<Function::bit_xor>(call, input, -1);
}

Tensor magnitude(const char* op, const Tensor& input) {
  check_defined(op, "input", input);
  return input.detach().abs();
}

/// Whether `holds` everywhere. Two sparse tensors are compared on the union of their patterns.
template <class Test>
bool holds_everywhere(const char* op, const Tensor& a, const Tensor& b, const Test& holds) {
  const autograd::ModeGuard untracked({});
  Tensor flags;
  if (!is_dense(a) && !is_dense(b) && a.sizes() == b.sizes() && pattern_dim(a) == pattern_dim(b)) {
    const sparse::Aligned aligned = sparse::on_union(op, a, b);
    flags = holds(aligned.first, aligned.second);
  } else {
    broadcast_sizes(op, a.sizes(), b.sizes());
    flags = holds(a.to_dense(), b.to_dense());
  }
  return raw::count_flags(raw::contiguous(flags)) == flags.numel();
}

void check_comparable(const char* op, const Tensor& input, const Tensor& other) {
  check_defined(op, "input", input);
  check_defined(op, "other", other);
  check_same_device(op, "input", input, "other", other);
}

Tensor closeness(const char* op, const Tensor& a, const Tensor& b, double rtol, double atol,
                 bool equal_nan) {
  LACUNA_REQUIRE(rtol >= 0 && atol >= 0,
                 "{}: rtol is {} and atol is {}, but neither may be negative.", op, rtol, atol);
  const Tensor same = compare<Function::eq>(op, a, b);
  const Tensor expected = b.detach().to(kFloat64);
  const Tensor distance = (a.detach().to(kFloat64) - expected).abs();
  const Tensor close = same | ((distance <= atol + rtol * expected.abs()) & (distance < kInfinity));
  return equal_nan ? close | (a.isnan() & b.isnan()) : close;
}

}  // namespace

LACUNA_DEFINE_BINARY(eq, compare<Function::eq>)
LACUNA_DEFINE_BINARY(ne, compare<Function::ne>)
LACUNA_DEFINE_BINARY(lt, compare<Function::lt>)
LACUNA_DEFINE_BINARY(le, compare<Function::le>)
LACUNA_DEFINE_BINARY(gt, (compare<Function::lt, true>))
LACUNA_DEFINE_BINARY(ge, (compare<Function::le, true>))
LACUNA_DEFINE_BINARY(bitwise_and, bitwise<Function::bit_and>)
LACUNA_DEFINE_BINARY(bitwise_or, bitwise<Function::bit_or>)
LACUNA_DEFINE_BINARY(bitwise_xor, bitwise<Function::bit_xor>)
LACUNA_DEFINE_BINARY(logical_and, logical<Function::bit_and>)
LACUNA_DEFINE_BINARY(logical_or, logical<Function::bit_or>)
LACUNA_DEFINE_BINARY(logical_xor, logical<Function::bit_xor>)
LACUNA_DEFINE_UNARY(logical_not, is_zero)
LACUNA_DEFINE_UNARY(bitwise_not, flip_bits)

Tensor isnan(const Tensor& input) { return compare<Function::ne>("isnan", input, input); }
Tensor isinf(const Tensor& input) {
  return compare<Function::eq>("isinf", magnitude("isinf", input), kInfinity);
}
Tensor isfinite(const Tensor& input) {
  return compare<Function::lt>("isfinite", magnitude("isfinite", input), kInfinity);
}

Tensor isclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  return closeness("isclose", input, other, rtol, atol, equal_nan);
}

bool equal(const Tensor& input, const Tensor& other) {
  check_comparable("equal", input, other);
  return input.sizes() == other.sizes() &&
         holds_everywhere("equal", input, other,
                          [](const Tensor& a, const Tensor& b) { return a == b; });
}

bool allclose(const Tensor& input, const Tensor& other, double rtol, double atol, bool equal_nan) {
  check_comparable("allclose", input, other);
  return holds_everywhere("allclose", input, other, [=](const Tensor& a, const Tensor& b) {
    return closeness("allclose", a, b, rtol, atol, equal_nan);
  });
}

}  // namespace lacuna
