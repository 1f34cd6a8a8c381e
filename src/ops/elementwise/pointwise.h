#pragma once

#include <type_traits>

#include "autograd/boundary.h"
#include "autograd/op.h"
#include "kernels/functions.h"
#include "sparse/pattern/coalesced_view.h"
#include "support/function_ref.h"
#include "tensor/raw.h"

// What all elementwise ops share. Each is a rule, which names its function and gives its
// derivative:
//
//   struct Exp : SavesOutput {
//     static constexpr Function function = Function::exp;
//     static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
//       return grad * saved.output();
//     }
//   };

namespace lacuna {

using kernels::Function;
using Operands = ArrayRef<Operand>;

struct SavesInput {
  static Saves saves(size_t) { return Saves::input(0); }
};

struct SavesOutput {
  static Saves saves(size_t) { return Saves::output(); }
};

/// Marks a rule whose `backward` takes several steps of arithmetic, or gives terms of a sum. For
/// narrow floats it gets all its tensors in float32, and the gradient is rounded once.
struct WideGradient {};

/// A function that is constant wherever it has a derivative.
template <Function kFunction>
struct Stepwise {
  static constexpr Function function = kFunction;
  static Tensor backward(const Saved&, const Tensor& grad, size_t) {
    return autograd::zeros_for(autograd::Slot(grad));
  }
};

/// The op that the user called, and where its result goes.
struct Call {
  Call(const char* name, const Tensor* target = nullptr, bool is_out = false)
      : op(name), into(target), resizes(is_out) {}

  const char* op;
  /// Null for a new tensor. Otherwise an untracked dense tensor that may be written.
  const Tensor* into;
  /// Whether `into` is an `out` argument, which takes the sizes of the result.
  bool resizes;
};

/// The dtype of arithmetic on `operands`. A 0-dim tensor counts only by its kind beside one with
/// dims, and a number only by its kind beside any tensor.
ScalarType result_type(const char* op, Operands operands);
inline ScalarType result_type(const char* op, const Operand& a, const Operand& b) {
  return result_type(op, {a, b});
}
/// Integers and bools give float32.
constexpr ScalarType floating_type(ScalarType dtype) {
  return isFloatingType(dtype) ? dtype : kFloat32;
}
/// Readies `call.into` for a result, resizing an `out`. Raises if it cannot hold it.
void fit_target(Call call, ScalarType dtype, IntArrayRef sizes);

/// Checks and broadcasts dense `inputs`, and runs `function` on them, untracked.
Tensor evaluate(Call call, Function function, ScalarType dtype, ScalarType compute, Inputs inputs);

/// With float32 in place of narrow floats.
Tensor with_wide_floats(const Tensor& tensor);
Saved with_wide_floats(Saved saved);

/// Runs `function` on `grad` and the first `count` saved inputs, untracked.
Tensor evaluate_gradient(Function function, const Tensor& grad, const Saved& saved, size_t count);

/// Gives a rule a fused backward for its first input. `kGradient` takes the incoming gradient and
/// then all the inputs.
template <Function kGradient>
struct GradientKernel : WideGradient {
  static Saves saves(size_t) { return Saves::inputs(); }
  static void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) {
    requests[0].gradient = evaluate_gradient(kGradient, grad, saved, requests.size());
  }
};

template <class Rule>
struct Pointwise : Rule {
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
  const char* name;
  ScalarType dtype;

  template <class... Tensors>
  Tensor forward(const Tensors&... inputs) const {
    return evaluate(name, Rule::function, dtype, kernels::compute_type(dtype),
                    {TensorRef(inputs)...});
  }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t input) const {
    if constexpr (std::is_base_of_v<WideGradient, Rule>) {
      if (kernels::compute_type(dtype) != dtype)
        return Rule::backward(with_wide_floats(saved), with_wide_floats(grad), input);
    }
    return Rule::backward(saved, grad, input);
  }
};

/// Applies a rule to dense inputs.
template <class Rule, class... Tensors>
Tensor pointwise(Call call, ScalarType dtype, const Tensors&... inputs) {
  if (call.into != nullptr)
    return evaluate(call, Rule::function, dtype, kernels::compute_type(dtype),
                    {TensorRef(inputs)...});
  return autograd::apply(Pointwise<Rule>{{}, call.op, dtype}, inputs...);
}

/// Whether the gradient of one of `inputs` is a sum, because the others broadcast it.
bool sums_a_gradient(Inputs inputs);

template <class Rule>
struct WithWideGradient : Rule, WideGradient {};

/// Applies a rule whose `backward` is one step, and so needs float32 only for the terms of a sum.
template <class Rule, class... Tensors>
Tensor pointwise_in_one_step(Call call, ScalarType dtype, const Tensors&... inputs) {
  if (isReducedFloatingType(dtype) && sums_a_gradient({TensorRef(inputs)...}))
    return pointwise<WithWideGradient<Rule>>(call, dtype, inputs...);
  return pointwise<Rule>(call, dtype, inputs...);
}

/// In one pass, where a product of three would take two.
Tensor scaled_product(double scale, const Tensor& a, const Tensor& b);

/// Applies a function with f(0) = 0 to a dense tensor, or to the coalesced values of a sparse one.
template <class OnDense>
Tensor zero_preserving(const char* op, const Tensor& input, const OnDense& on_dense) {
  check_defined(op, "input", input);
  if (is_dense(input)) return on_dense(input);
  const Tensor unique = sparse::without_duplicates(input);
  return sparse::with_values(unique, on_dense(sparse::values_of(unique)));
}

/// Applies a function of dense tensors to two operands, of which each is sparse or has no dims, on
/// the union of their patterns. Raises if it would not leave unstored entries 0.
Tensor on_stored(const char* op, const Operand& a, const Operand& b,
                 FunctionRef<Tensor(const Operand&, const Operand&)> on_dense);

// The usual ways to apply a rule to one input.

/// f(0) = 0, and integers stay as they are.
template <class Rule>
Tensor unary(Call call, const Tensor& input) {
  return zero_preserving(call.op, input,
                         [call](const Tensor& x) { return pointwise<Rule>(call, x.dtype(), x); });
}

/// The result is floating, and the input must be dense.
template <class Rule>
Tensor floating(Call call, const Tensor& input) {
  check_dense(call.op, "input", input);
  return pointwise<Rule>(call, floating_type(input.dtype()), input);
}

/// The result is floating, and f(0) = 0.
template <class Rule>
Tensor floating_zero_preserving(Call call, const Tensor& input) {
  return zero_preserving(call.op, input,
                         [call](const Tensor& x) { return floating<Rule>(call, x); });
}

}  // namespace lacuna
