#include "autograd/hooks.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "autograd/accumulator.h"
#include "autograd/boundary.h"
#include "autograd/meta.h"
#include "autograd/view_hooks.h"
#include "lacuna/callable.h"
#include "tensor/pattern.h"

namespace lacuna {
namespace {

using autograd::AutogradMeta;
using autograd::Listeners;

AutogradMeta& meta_requiring_grad(const char* op, const Tensor& tensor) {
  check_defined(op, "self", tensor);
  LACUNA_REQUIRE_STATE(
      tensor.requires_grad(),
      "{}: self does not require grad, so it gets no gradient. Call requires_grad_() on "
      "it or on a leaf before it.",
      op);
  return autograd::ensure_meta(tensor);
}

Listeners& listeners_of(AutogradMeta& meta) {
  const std::lock_guard lock(meta.mutex);
  if (meta.history.node) return *meta.history.node->listeners(true);
  if (!meta.listeners) meta.listeners = std::make_shared<Listeners>();
  return *meta.listeners;
}

/// A hook that returns nothing is registered in a wrapper, which hides whether it is empty.
Tensor call(const Listeners::Hook& hook, const Tensor& gradient) {
  try {
    return (*hook.function)(gradient);
  } catch (const std::bad_function_call&) {
    fail(
        "register_hook: the hook is empty, or calls a function that is. Pass one that can be "
        "called.");
  }
}

}  // namespace

void autograd::run_hooks(Node& node, std::span<Tensor> gradients) {
  const Accumulator* accumulator = as_accumulator(&node);
  Listeners* listeners =
      accumulator != nullptr ? ensure_meta(accumulator->leaf()).listeners.get() : node.listeners();
  if (listeners == nullptr) return;
  // A copy, since a hook may add or remove hooks.
  const std::vector<Listeners::Hook> hooks = [listeners] {
    const std::lock_guard lock(listeners->mutex);
    return listeners->hooks;
  }();
  for (const Listeners::Hook& hook : hooks) {
    Tensor& gradient = gradients[hook.output];
    if (!gradient.defined()) continue;
    const Tensor& owner = accumulator != nullptr ? accumulator->leaf() : hook.stand_in;
    // The graph shares gradients among edges, and a hook may write to the one it gets.
    const Tensor shown = export_gradient(gradient.clone(), owner);
    const Tensor replacement = call(hook, shown);
    const Tensor& result = replacement.defined() ? replacement : shown;
    if (is_dense(gradient) || is_dense(result)) {
      LACUNA_REQUIRE(
          !owner.is_edge_list() || !owner.impl().pattern()->has_repeats() || result.is_edge_list(),
          "register_hook: the gradient has a value for each repeat of an edge, but the "
          "hook's result has merged them. Return grad.with_values(...).");
      gradient = import_gradient("register_hook", result, owner);
    } else {
      check_derivative("register_hook", result, owner);
      gradient = result.to(owner.dtype());
    }
  }
}

void autograd::retain_at_history(const Tensor& tensor) {
  AutogradMeta& meta = ensure_meta(tensor);
  if (!meta.history.node) return;
  meta.retained->form = TensorSpec(tensor);
  meta.retained->sequence_nr = meta.history.node->sequence_nr();
  meta.retained->output = meta.history.output;
  Listeners& listeners = listeners_of(meta);
  const std::lock_guard lock(listeners.mutex);
  listeners.retained.push_back(meta.retained);
}

std::vector<std::shared_ptr<autograd::Retained>> autograd::receivers_at(Node& node) {
  std::vector<std::shared_ptr<Retained>> receivers;
  Listeners& listeners = *node.listeners();
  {
    const std::lock_guard lock(listeners.mutex);
    receivers.reserve(listeners.retained.size());
    for (const std::weak_ptr<Retained>& watched : listeners.retained)
      receivers.push_back(watched.lock());
  }
  std::erase_if(receivers, [&](const std::shared_ptr<Retained>& receiver) {
    return !receiver || receiver->sequence_nr != node.sequence_nr();
  });
  return receivers;
}

unsigned Tensor::add_hook(std::function<Tensor(const Tensor&)> hook) const {
  static std::atomic<unsigned> count = 0;
  detail::check_callable("register_hook", hook);
  AutogradMeta& meta = meta_requiring_grad("register_hook", *this);
  autograd::note_hook(*this);
  Listeners& listeners = listeners_of(meta);
  const Listeners::Hook added = {count++, meta.history.output,
                                 meta.history.node ? autograd::stand_in_for(*this) : Tensor(),
                                 std::make_shared<decltype(hook)>(std::move(hook))};
  const std::lock_guard lock(listeners.mutex);
  listeners.hooks.push_back(added);
  return added.id;
}

void Tensor::remove_hook(unsigned id) const {
  Listeners& listeners = listeners_of(meta_requiring_grad("remove_hook", *this));
  // Declared before the lock, so that what the hook holds is freed after it.
  Listeners::Hook removed = {};
  const std::lock_guard lock(listeners.mutex);
  const auto found = std::ranges::find(listeners.hooks, id, &Listeners::Hook::id);
  LACUNA_REQUIRE(found != listeners.hooks.end(),
                 "remove_hook: self has no hook {}. Pass what register_hook returned, once, and "
                 "before any in-place op on self.",
                 id);
  removed = std::move(*found);
  listeners.hooks.erase(found);
}

void Tensor::retain_grad() const {
  AutogradMeta& meta = meta_requiring_grad("retain_grad", *this);
  if (is_leaf() || meta.retained) return;
  meta.retained = std::make_shared<autograd::Retained>(*this);
  autograd::retain_at_history(*this);
}

bool Tensor::retains_grad() const {
  const AutogradMeta* meta = autograd::find_meta(*this);
  return meta != nullptr && meta->retained;
}

}  // namespace lacuna
