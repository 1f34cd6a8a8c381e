#include "autograd/observer_scope.h"

#include <algorithm>
#include <utility>

#include "autograd/meta.h"
#include "autograd/observer.h"
#include "lacuna/core/runtime.h"

namespace lacuna::autograd {
namespace {

thread_local Observer* oldest_observer = nullptr;
thread_local Call* innermost = nullptr;

/// A GPU runs behind the host, so without this the clock would time only the queueing of its work.
void wait_for(std::span<const Tensor> tensors) {
  const auto on_gpu = std::ranges::find_if(
      tensors, [](const Tensor& tensor) { return tensor.defined() && tensor.is_cuda(); });
  if (on_gpu != tensors.end()) cuda::synchronize(on_gpu->device().index());
}

struct Unobserved {
  Unobserved() { is_observed = false; }
  ~Unobserved() { is_observed = oldest_observer != nullptr; }
};

}  // namespace

Observer::Observer() {
  Observer** link = &oldest_observer;
  while (*link != nullptr) link = &(*link)->next_;
  *link = this;
  is_observed = true;
}

Observer::~Observer() {
  Observer** link = &oldest_observer;
  while (*link != nullptr && *link != this) link = &(*link)->next_;
  if (*link != nullptr) *link = next_;
  is_observed = oldest_observer != nullptr;
}

Call::Call(profiler::Kind its_kind, std::string its_name, std::vector<Tensor> its_inputs,
           const Node* its_node)
    : kind(its_kind),
      name(std::move(its_name)),
      inputs(std::move(its_inputs)),
      node(its_node),
      outer(innermost) {
  wait_for(inputs);
  innermost = this;
  start = Clock::now();
}

Call::~Call() {
  // A user's scopes may end in any order, so this need not be the innermost call.
  Call** link = &innermost;
  while (*link != nullptr && *link != this) link = &(*link)->outer;
  if (*link != nullptr) *link = outer;
  if (outer != nullptr) outer->inner += Clock::now() - start;
}

void Call::finish(std::span<const Tensor> results) {
  wait_for(results);
  total = Clock::now() - start;
  const ModeGuard untracked({});
  const Unobserved unobserved;
  for (Observer* observer = oldest_observer; observer != nullptr; observer = observer->next_)
    observer->observe(*this, results);
}

Call* ObserverScope::begin(const char* op, Inputs inputs) {
  // The kernel of a gradient often goes by its op's name, but is no second call of that op.
  if (innermost != nullptr && innermost->node != nullptr && innermost->name == op) return nullptr;
  return new Call(profiler::Kind::Op, op, {inputs.begin(), inputs.end()});
}

Call* ObserverScope::begin(const Node& node, bool backward, std::span<const Tensor> inputs) {
  return new Call(backward ? profiler::Kind::Backward : profiler::Kind::Op, node.name(),
                  {inputs.begin(), inputs.end()}, backward ? &node : nullptr);
}

void ObserverScope::report(Call& call, std::span<const Tensor> outputs) { call.finish(outputs); }

void ObserverScope::report(Call& call, std::span<const Node::Request> requests) {
  std::vector<Tensor> gradients;
  for (const Node::Request& request : requests)
    gradients.push_back(request.wanted ? request.gradient : Tensor());
  call.finish(gradients);
}

void ObserverScope::end(Call* call) noexcept { delete call; }

}  // namespace lacuna::autograd
