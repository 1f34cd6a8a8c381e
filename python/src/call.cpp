#include "call.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lacuna/autograd/backward.h"
#include "lacuna/autograd/grad_mode.h"
#include "lacuna/ops/factories.h"
#include "lacuna/random.h"
#include "support/check.h"
#include "tape.h"

namespace lacuna::python {
namespace {

const Function& find_function(std::string_view name) {
  for (const auto& functions : {layer_functions(), pattern_functions(), sparse_functions()}) {
    for (const Function& function : functions) {
      if (function.name == name) return function;
    }
  }
  fail("lacuna_torch has no function {}.", name);
}

/// `tensors`, undefined where `mask` is not set.
std::vector<Tensor> masked(TensorList tensors, const std::vector<bool>& mask) {
  std::vector<Tensor> result(mask.size());
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) result[i] = tensors[i];
  }
  return result;
}

/// A gradient for each defined input, which is zero if no output with a weight depends on it.
std::vector<Tensor> gradients(TensorList outputs, TensorList weights, TensorList inputs,
                              bool create_graph) {
  LACUNA_REQUIRE(outputs.size() == weights.size(), "{} gradients were given for {} outputs.",
                 weights.size(), outputs.size());
  std::vector<Tensor> roots;
  std::vector<Tensor> root_weights;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined() || !outputs[i].requires_grad() || !weights[i].defined()) continue;
    roots.push_back(outputs[i]);
    root_weights.push_back(weights[i]);
  }
  std::vector<Tensor> leaves;
  std::ranges::copy_if(inputs, std::back_inserter(leaves), &Tensor::defined);
  const std::vector<Tensor> found =
      roots.empty() || leaves.empty()
          ? std::vector<Tensor>(leaves.size())
          : autograd::grad(roots, leaves, root_weights, create_graph, create_graph, true);

  std::vector<Tensor> result(inputs.size());
  auto next = found.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    result[i] = next->defined() ? next->to_dense() : zeros(inputs[i].sizes(), inputs[i].dtype());
    ++next;
  }
  return result;
}

/// PyTorch writes to results and gradients in place, and lacuna would not notice.
void give_own_memory(std::vector<Tensor>& outputs) {
  for (Tensor& output : outputs) {
    if (output.defined()) output = output.detach().contiguous();
  }
  for (Tensor& output : outputs) {
    if (!output.defined()) continue;
    const Storage& storage = output.impl().storage();
    if (storage.use_count() > 1 || !storage->owns_data()) output = output.clone();
  }
}

}  // namespace

Call::Call(std::string_view function, Settings settings)
    : function_(&find_function(function)),
      settings_(std::make_shared<Settings>(std::move(settings))) {}

Call Call::vjp(std::vector<bool> wanted) const { return with({false, std::move(wanted)}); }
Call Call::jvp(std::vector<bool> given) const { return with({true, std::move(given)}); }

Call Call::with(Derivative derivative) const {
  Call result = *this;
  result.derivatives_.push_back(std::move(derivative));
  return result;
}

std::vector<Tensor> Call::run(const std::vector<Tensor>& inputs, const std::vector<bool>& tracked,
                              uintptr_t token) const {
  const bool records = std::ranges::count(tracked, true) > 0;
  std::vector<Tensor> outputs;
  if (std::optional<Tape> tape =
          records || derivatives_.empty() ? std::nullopt : take_tape(token)) {
    const std::vector<bool>& wanted = derivatives_.back().mask;
    const TensorList all = inputs;
    if (tape->covers(all.slice(0, wanted.size()), wanted))
      outputs =
          gradients(tape->roots, all.slice(wanted.size()), masked(tape->leaves, wanted), false);
  }
  Tensor next_token;
  if (outputs.empty()) {
    const auto track = [&](const std::vector<bool>& mask) {
      for (const Tensor& input : masked(inputs, mask)) {
        if (input.defined()) input.requires_grad_();
      }
    };
    track(tracked);
    for (const Derivative& derivative : derivatives_) track(derivative.mask);
    const AutoGradMode mode(records || !derivatives_.empty());
    outputs = evaluate(derivatives_.size(), inputs, records);
    if (records) next_token = make_token({inputs, outputs});
  }
  give_own_memory(outputs);
  outputs.push_back(std::move(next_token));
  return outputs;
}

std::vector<Tensor> Call::evaluate(size_t order, TensorList inputs, bool create_graph) const {
  if (order == 0) return evaluate_function(inputs);
  const auto& [is_forward, mask] = derivatives_[order - 1];
  const TensorList directions = inputs.slice(mask.size());
  const std::vector<Tensor> variables = masked(inputs, mask);
  const std::vector<Tensor> outputs = evaluate(order - 1, inputs.slice(0, mask.size()), true);
  if (!is_forward) return gradients(outputs, directions, variables, create_graph);

  // A vjp is linear in its weights, and its own vjp with respect to them is the jvp. Unlike dual
  // tensors, that nests to any depth.
  std::vector<Tensor> weights(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].defined() && outputs[i].is_floating_point())
      weights[i] = zeros(outputs[i].sizes(), outputs[i].dtype()).requires_grad_();
  }
  return gradients(gradients(outputs, weights, variables, true), directions, weights, create_graph);
}

std::vector<Tensor> Call::evaluate_function(TensorList inputs) const {
  const Arguments arguments(function_->name, *settings_, inputs);
  // The seed is an input, so that a derivative draws the same dropout again.
  const Tensor seed = arguments["seed"];
  const LocalRandomScope random({seed.defined() ? static_cast<uint64_t>(seed.item<int64_t>()) : 0});
  Tensor result = function_->compute(arguments);
  if (is_dense(result)) return {result};
  result = result.coalesce();
  return {result.values(), result.indices()};
}

}  // namespace lacuna::python
