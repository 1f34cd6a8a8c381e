// Gradient checkpointing. A function that runs twice saves the same tensors in the same order, so
// the second run can refill the places that the first left empty.

#include "lacuna/autograd/checkpoint.h"

#include <mutex>
#include <utility>

#include "autograd/checkpoint.h"
#include "autograd/op.h"
#include "lacuna/callable.h"
#include "support/assigned.h"
#include "support/capture_stamp.h"
#include "support/recomputation.h"
#include "tensor/random_mark.h"

namespace lacuna::autograd {

class Segment;

/// One run of a checkpointed function, on one thread.
struct SegmentRun {
  /// Null on any run but the first.
  Segment* recording;
  variable_list recomputed = {};
};

struct Recomputable {
  std::shared_ptr<Segment> segment;
  Slot slot;
  /// Undefined between the end of the first run and the second.
  Tensor tensor;
};

/// One call of `checkpoint`. It is a node for the sake of its edges, but none leads to it.
class Segment final : public Node, public std::enable_shared_from_this<Segment> {
 public:
  Segment(TensorFunction function, const variable_list& inputs) : function_(std::move(function)) {
    std::vector<Edge> edges;
    for (const Tensor& input : inputs) {
      check_defined("checkpoint", "an input", input);
      edges.push_back(gradient_edge(input));
      inputs_.emplace_back(input, true);
    }
    connect(std::move(edges));
  }

  std::string name() const override { return "checkpoint"; }
  void backward(std::span<const Tensor>, std::span<Request>) override {}

  Tensor run_first(const variable_list& inputs) {
    SegmentRun first = {this};
    Tensor output = run(first, inputs);
    for (const std::weak_ptr<Recomputable>& place : places_) {
      if (const auto saved = place.lock()) saved->tensor.reset();
    }
    return output;
  }

  std::shared_ptr<Recomputable> keep(const Tensor& tensor) {
    auto saved =
        std::make_shared<Recomputable>(Recomputable{shared_from_this(), Slot(tensor), tensor});
    places_.push_back(saved);
    return saved;
  }

  /// No lock is held while the function runs, so threads that share a graph may each run it.
  Tensor fetch(const Recomputable& wanted) {
    const auto read = [&] {
      const std::lock_guard lock(mutex_);
      return wanted.tensor;
    };
    if (!read().defined()) run_again();
    return read();
  }

 private:
  static void check_repeats(bool same) {
    LACUNA_REQUIRE_STATE(
        same,
        "checkpoint: the function ran other ops, or on other sizes, the second time. Let "
        "it depend only on its inputs, and on state that holds still until backward.");
  }

  Tensor run(SegmentRun& current, const variable_list& inputs) {
    const Assigned running(active_checkpoint, &current);
    return function_(inputs);
  }

  void run_again() {
    LACUNA_REQUIRE_STATE(
        capture_ == CaptureStamp::current,
        "checkpoint: a CUDAGraph separates its forward pass from its backward pass. "
        "Capture both in one graph, or neither.");
    const ModeGuard mode(mode_);
    variable_list inputs;
    for (size_t i = 0; i < inputs_.size(); ++i)
      inputs.push_back(inputs_[i].unpack(*this, next_edges()[i]));
    SegmentRun again = {nullptr};
    const Assigned recomputing(is_recomputing, true);
    random_mark_.draw_again([&] { run(again, inputs); });
    const variable_list& tensors = again.recomputed;
    check_repeats(tensors.size() == places_.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (const auto saved = places_[i].lock()) check_repeats(saved->slot == Slot(tensors[i]));
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
      const auto saved = places_[i].lock();
      const std::lock_guard lock(mutex_);
      if (saved && !saved->tensor.defined()) saved->tensor = tensors[i];
    }
  }

  TensorFunction function_;
  std::vector<SavedTensor> inputs_;
  Tracking mode_ = thread_mode;
  RandomMark random_mark_;
  uint32_t capture_ = CaptureStamp::current;
  /// Weak, so that each is freed once its own node has run.
  std::vector<std::weak_ptr<Recomputable>> places_;
  /// Guards the tensors of the places.
  std::mutex mutex_;
};

std::shared_ptr<Recomputable> pack_for_checkpoint(const Tensor& saved) {
  if (active_checkpoint->recording != nullptr) return active_checkpoint->recording->keep(saved);
  active_checkpoint->recomputed.push_back(saved);
  return nullptr;
}

Tensor unpack_from_checkpoint(Recomputable& saved) { return saved.segment->fetch(saved); }

Tensor checkpoint(TensorFunction function, const variable_list& inputs) {
  lacuna::detail::check_callable("checkpoint", function);
  if (!thread_mode.gradients) return function(inputs);
  return std::make_shared<Segment>(std::move(function), inputs)->run_first(inputs);
}

Tensor checkpoint(UnaryFunction function, const Tensor& input) {
  lacuna::detail::check_callable("checkpoint", function);
  const auto of_list = [function = std::move(function)](const variable_list& inputs) {
    return function(inputs[0]);
  };
  return checkpoint(TensorFunction(of_list), variable_list{input});
}

}  // namespace lacuna::autograd
