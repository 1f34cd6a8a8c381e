#pragma once

#include "ops/elementwise/pointwise.h"
#include "support/function_ref.h"

// The in-place and `out` forms of an op, from the function that computes it.

namespace lacuna {

/// It may hand the call to `pointwise`, and so write its result directly, or return a new tensor.
using Compute = FunctionRef<Tensor(Call, Operands)>;

/// Makes `self` the result of `compute` on `operands`.
const Tensor& write_in_place(const char* op, const Tensor& self, Operands operands,
                             Compute compute);
/// The same for an `out` argument, which is resized to fit.
const Tensor& write_out(const char* op, const Tensor& out, Operands operands, Compute compute);

/// Adapts a function of a call and one tensor, or of a call and two operands.
template <auto kFunction>
Tensor on_one(Call call, Operands operands) {
  return kFunction(call, operands[0].tensor());
}
template <auto kFunction>
Tensor on_two(Call call, Operands operands) {
  return kFunction(call, operands[0], operands[1]);
}

}  // namespace lacuna

/// Defines every form of an op in `LACUNA_UNARY_OPS`, given its `function(Call, const Tensor&)`.
#define LACUNA_DEFINE_UNARY(name, function)                                \
  Tensor name(const Tensor& input) { return (function)(#name, input); }    \
  const Tensor& name##_out(const Tensor& out, const Tensor& input) {       \
    return write_out(#name "_out", out, {input}, &on_one<(function)>);     \
  }                                                                        \
  const Tensor& Tensor::name##_() const {                                  \
    return write_in_place(#name "_", *this, {*this}, &on_one<(function)>); \
  }

/// The same for `LACUNA_BINARY_OPS`, given its `function(Call, const Operand&, const Operand&)`.
#define LACUNA_DEFINE_BINARY(name, function)                                                \
  Tensor name(const Operand& input, const Operand& other) {                                 \
    return (function)(#name, input, other);                                                 \
  }                                                                                         \
  const Tensor& name##_out(const Tensor& out, const Operand& input, const Operand& other) { \
    return write_out(#name "_out", out, {input, other}, &on_two<(function)>);               \
  }                                                                                         \
  const Tensor& Tensor::name##_(const Operand& other) const {                               \
    return write_in_place(#name "_", *this, {*this, other}, &on_two<(function)>);           \
  }
