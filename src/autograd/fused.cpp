#include "autograd/fused.h"

#include <mutex>
#include <optional>
#include <utility>

#include "autograd/op.h"
#include "lacuna/autograd/backward.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

class FusedNode final : public Node {
 public:
  FusedNode(std::shared_ptr<const FusedOp> op, const std::vector<Tensor>& inputs,
            const Tensor& output)
      : name_(op->name()), op_(std::move(op)) {
    std::vector<Edge> edges;
    for (const Tensor& input : inputs) {
      edges.push_back(input.defined() ? gradient_edge(input) : Edge());
      saved_.push_back(input.defined() ? std::optional(SavedTensor(input, false)) : std::nullopt);
    }
    connect(std::move(edges));
    add_output(output);
  }

  std::string name() const override { return name_; }

  void backward(std::span<const Tensor> gradients, std::span<Request> requests) override {
    const Tensor& grad = gradients[0];
    const bool recorded = thread_mode.gradients;
    if (!recorded && !tracking_of({grad})) {
      const auto [op, inputs] = restore();
      return op->backward(inputs, grad.detach(), requests);
    }
    const ModeGuard recording({true, thread_mode.tangents});
    auto [op, inputs] = restore();
    variable_list wanted;
    for (size_t i = 0; i < inputs.size(); ++i) {
      // A node of its own gives each input its partial derivative, even if they share a history.
      if (requests[i].wanted) wanted.push_back(inputs[i] = inputs[i].view(inputs[i].sizes()));
    }
    const variable_list found =
        autograd::grad({op->composed(inputs)}, wanted, {grad}, true, recorded, true);
    auto next = found.begin();
    for (Request& request : requests) {
      if (request.wanted) request.gradient = *next++;
    }
  }

  void release_saved() override {
    const std::lock_guard lock(mutex_);
    op_.reset();
    for (std::optional<SavedTensor>& saved : saved_) {
      if (saved) *saved = {};
    }
  }

 private:
  std::pair<std::shared_ptr<const FusedOp>, std::vector<Tensor>> restore() {
    const std::lock_guard lock(mutex_);
    std::vector<Tensor> inputs(saved_.size());
    for (size_t i = 0; i < saved_.size(); ++i) {
      if (saved_[i]) inputs[i] = saved_[i]->unpack(*this, next_edges()[i]);
    }
    return {op_, inputs};
  }

  const char* name_;
  std::mutex mutex_;
  std::shared_ptr<const FusedOp> op_;
  std::vector<std::optional<SavedTensor>> saved_;
};

}  // namespace

Tensor apply_fused(std::shared_ptr<FusedOp> op, const std::vector<Tensor>& inputs) {
  std::vector<TensorRef> given;
  std::vector<Tensor> untracked(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    given.emplace_back(inputs[i]);
    untracked[i] = raw::elements(inputs[i]);
  }
  const Tracking tracking = tracking_of(given);
  if (tracking.tangents) return op->composed(inputs);
  const ObserverScope observed(op->name(), given);
  Tensor output = raw::elements(op->forward(untracked, tracking.gradients));
  if (tracking.gradients)
    set_history(output, {std::make_shared<FusedNode>(std::move(op), inputs, output), 0});
  observed.finish(output);
  return output;
}

}  // namespace lacuna::autograd
