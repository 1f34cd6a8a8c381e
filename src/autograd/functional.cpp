#include "lacuna/autograd/functional.h"

#include <utility>

#include "autograd/boundary.h"
#include "autograd/meta.h"
#include "lacuna/autograd/forward_ad.h"
#include "lacuna/callable.h"
#include "support/duplicates.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

TensorFunction of_list(const UnaryFunction& function) {
  if (!function) return nullptr;
  return [&function](const variable_list& inputs) { return function(inputs[0]); };
}

Tensor zero_gradient(const Tensor& tensor) {
  return export_gradient(zeros_for(Slot(tensor)).clone(), tensor);
}

/// An alias without a history. It keeps its tangent, which an enclosing `jvp` is waiting for.
Tensor without_history(const Tensor& tensor) {
  Tensor alias(tensor.impl().shallow_copy_and_detach(tensor.impl().version_counter(), true));
  if (Tensor tangent = tangent_of(tensor); tangent.defined())
    ensure_meta(alias).tangent = std::move(tangent);
  return alias;
}

void check_one_each(const char* op, const variable_list& inputs, const variable_list& directions) {
  LACUNA_REQUIRE(inputs.size() == directions.size(),
                 "{}: there are {} inputs but {} directions. Give one each.", op, inputs.size(),
                 directions.size());
}

/// All duals move in one direction at once, so a `jvp` within another would add up the two.
class ForwardPass {
 public:
  ForwardPass() {
    LACUNA_REQUIRE(
        !running_,
        "jvp: forward mode does not nest. Take the other derivative in reverse mode, with "
        "vjp or hvp.");
    running_ = true;
  }
  ForwardPass(const ForwardPass&) = delete;
  ForwardPass& operator=(const ForwardPass&) = delete;
  ~ForwardPass() { running_ = false; }

 private:
  static inline thread_local bool running_ = false;
};

/// A function evaluated on copies of its inputs, each with a place of its own in the graph.
class Evaluation {
 public:
  Evaluation(const char* op, const TensorFunction& function, const variable_list& inputs,
             bool create_graph)
      : op_(op), create_graph_(create_graph) {
    lacuna::detail::check_callable(op, function);
    for (const Tensor& input : inputs) {
      check_floating(op, "an input", input);
      inputs_.push_back(create_graph && input.requires_grad()
                            ? input.clone()
                            : without_history(input).requires_grad_());
    }
    output_ = function(inputs_);
    check_floating(op, "the function's result", output_);
  }

  const Tensor& output() const { return output_; }
  Tensor value() const { return create_graph_ ? output_ : without_history(output_); }

  variable_list pull_back(const variable_list& outputs, const variable_list& weights,
                          bool create_graph) const {
    variable_list live;
    variable_list live_weights;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (weights[i].defined()) {
        check_derivative(op_, weights[i], outputs[i]);
      } else {
        LACUNA_REQUIRE(checked_product(outputs[i].sizes()) == 1,
                       "{}: the function's result has sizes {}, but must have one element here.",
                       op_, outputs[i].sizes());
      }
      if (!outputs[i].requires_grad()) continue;
      live.push_back(outputs[i]);
      live_weights.push_back(weights[i]);
    }
    variable_list gradients = grad(live, inputs_, live_weights, true, create_graph, true);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!gradients[i].defined()) gradients[i] = zero_gradient(inputs_[i]);
      if (is_dense(inputs_[i])) gradients[i] = gradients[i].to_dense();
    }
    return gradients;
  }

  variable_list gradients() const { return pull_back({output_}, {Tensor()}, true); }

  variable_list jacobian_of(const Tensor& output) const {
    const Tensor elements = elements_of(output);
    std::vector<variable_list> rows(inputs_.size());
    for (int64_t row = 0; row < elements.numel(); ++row) {
      const variable_list gradients =
          pull_back({elements}, {unit_vector(Slot(elements), row)}, create_graph_);
      for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(elements_of(gradients[i]));
    }
    variable_list blocks;
    for (size_t i = 0; i < rows.size(); ++i) {
      const DimVector sizes = joined(elements.sizes(), elements_of(inputs_[i]).sizes());
      blocks.push_back(rows[i].empty() ? raw::empty(sizes, inputs_[i].dtype(), inputs_[i].device())
                                       : stack(rows[i]).reshape(sizes));
    }
    return blocks;
  }

 private:
  const ModeGuard mode_{{true, thread_mode.tangents}};
  const char* op_;
  bool create_graph_;
  variable_list inputs_;
  Tensor output_;
};

std::tuple<Tensor, Tensor> first_of(std::tuple<Tensor, variable_list> result) {
  return {std::get<0>(result), std::get<1>(result)[0]};
}

}  // namespace

std::tuple<Tensor, Tensor> jvp(const TensorFunction& function, const variable_list& inputs,
                               const variable_list& tangents, bool create_graph) {
  lacuna::detail::check_callable("jvp", function);
  check_one_each("jvp", inputs, tangents);
  const ForwardPass only_one;
  // Recording stays on for the function's sake, which may take gradients of its own.
  const ModeGuard mode({true, true});
  variable_list duals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_floating("jvp", "an input", inputs[i]);
    check_derivative("jvp", tangents[i], inputs[i]);
    const ModeGuard keeps_history({create_graph, true});
    duals.push_back(forward_ad::make_dual(inputs[i], tangents[i]));
  }
  const Tensor output = function(duals);
  check_floating("jvp", "the function's result", output);
  const ModeGuard keeps_history({create_graph, true});
  const auto [primal, tangent] = forward_ad::unpack_dual(output);
  return {tangent.defined() ? primal : primal.clone(),
          tangent.defined() ? tangent : zero_gradient(output)};
}

std::tuple<Tensor, variable_list> vjp(const TensorFunction& function, const variable_list& inputs,
                                      const Tensor& v, bool create_graph) {
  const Evaluation at("vjp", function, inputs, create_graph);
  return {at.value(), at.pull_back({at.output()}, {v}, create_graph)};
}

variable_list jacobian(const TensorFunction& function, const variable_list& inputs,
                       bool create_graph) {
  const Evaluation at("jacobian", function, inputs, create_graph);
  return at.jacobian_of(at.output());
}

std::vector<variable_list> hessian(const TensorFunction& function, const variable_list& inputs,
                                   bool create_graph) {
  const Evaluation at("hessian", function, inputs, create_graph);
  std::vector<variable_list> blocks;
  for (const Tensor& gradient : at.gradients()) blocks.push_back(at.jacobian_of(gradient));
  return blocks;
}

std::tuple<Tensor, variable_list> hvp(const TensorFunction& function, const variable_list& inputs,
                                      const variable_list& v, bool create_graph) {
  check_one_each("hvp", inputs, v);
  const Evaluation at("hvp", function, inputs, create_graph);
  return {at.value(), at.pull_back(at.gradients(), v, create_graph)};
}

std::tuple<Tensor, Tensor> jvp(const UnaryFunction& function, const Tensor& input,
                               const Tensor& tangent, bool create_graph) {
  return jvp(of_list(function), {input}, {tangent}, create_graph);
}

std::tuple<Tensor, Tensor> vjp(const UnaryFunction& function, const Tensor& input, const Tensor& v,
                               bool create_graph) {
  return first_of(vjp(of_list(function), {input}, v, create_graph));
}

Tensor jacobian(const UnaryFunction& function, const Tensor& input, bool create_graph) {
  return jacobian(of_list(function), {input}, create_graph)[0];
}

Tensor hessian(const UnaryFunction& function, const Tensor& input, bool create_graph) {
  return hessian(of_list(function), {input}, create_graph)[0][0];
}

std::tuple<Tensor, Tensor> hvp(const UnaryFunction& function, const Tensor& input, const Tensor& v,
                               bool create_graph) {
  return first_of(hvp(of_list(function), {input}, {v}, create_graph));
}

}  // namespace lacuna::autograd
