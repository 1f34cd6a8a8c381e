#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "autograd/boundary.h"

namespace lacuna::autograd {

/// The gradient of a result that called `retain_grad`. The result owns it, and its node only
/// observes it, so that neither keeps the other alive.
struct Retained {
  explicit Retained(const Tensor& result) : form(result) {}

  Tensor grad;
  TensorSpec form;
  /// The result's present history. Nodes that an in-place op has superseded deliver nothing.
  uint64_t sequence_nr = 0;
  uint32_t output = 0;
};

/// What observes the gradients of one leaf, or of one node's outputs.
struct Listeners {
  struct Hook {
    unsigned id;
    uint32_t output;
    /// Undefined for a leaf, which speaks for itself.
    Tensor stand_in;
    /// Shared by copies of the list, so that a hook keeps its state from one pass to the next.
    std::shared_ptr<std::function<Tensor(const Tensor&)>> function;
  };

  std::mutex mutex;
  std::vector<Hook> hooks;
  std::vector<std::weak_ptr<Retained>> retained;
  /// Where the anomaly mode saw the op run.
  std::string origin;
};

/// Passes the complete gradients of a node's outputs through their hooks.
void run_hooks(Node& node, std::span<Tensor> gradients);

/// Has the present history of `tensor` deliver to its retained gradient.
void retain_at_history(const Tensor& tensor);
std::vector<std::shared_ptr<Retained>> receivers_at(Node& node);

}  // namespace lacuna::autograd
