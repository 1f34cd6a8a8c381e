#include "autograd/view_hooks.h"

#include <algorithm>

#include "autograd/hooks.h"
#include "autograd/meta.h"
#include "autograd/overlay.h"

namespace lacuna::autograd {
namespace {

using enum HookedView::State;

/// Whether the gradient at `edge` goes on to `view`. Views have one input each.
bool leads_to(const Edge* edge, const HookedView& view) {
  const std::shared_ptr<Node> node = view.node.lock();
  if (!node) return false;
  while (edge->node && edge->node->sequence_nr() > node->sequence_nr() &&
         edge->node->next_edges().size() == 1)
    edge = edge->node->next_edges().data();
  return edge->node == node && edge->output == view.output;
}

bool still_has_hooks(const HookedView& view) {
  const std::shared_ptr<Node> node = view.node.lock();
  if (!node) return false;
  Listeners& listeners = *node->listeners(true);
  const std::lock_guard lock(listeners.mutex);
  return std::ranges::count(listeners.hooks, view.output, &Listeners::Hook::output) > 0;
}

void add_to_list(const Tensor& base, const Tensor& view, HookedView::State state) {
  const Edge history = gradient_edge(view);
  AutogradMeta& meta = ensure_meta(base);
  const std::lock_guard lock(meta.mutex);
  std::erase_if(meta.hooked_views, [](const HookedView& known) { return known.node.expired(); });
  meta.hooked_views.push_back({history.node, history.output, view.impl().geometry(), state});
}

}  // namespace

void note_hook(const Tensor& tensor) {
  IntrusivePtr<TensorImpl>& base = tensor.impl().view_link().base;
  if (!base) return;
  const Geometry& geometry = tensor.impl().geometry();
  if (base.use_count() == 1 && base->geometry().numel() == geometry.numel() &&
      !geometry.repeats_elements()) {
    base = {};
  } else {
    add_to_list(Tensor(base), tensor, Unwritten);
  }
}

void note_missed_hook(const Tensor& base, const Tensor& view) { add_to_list(base, view, Missed); }

void note_write(const Tensor& base, const Tensor& view) {
  AutogradMeta& meta = ensure_meta(base);
  if (meta.hooked_views.empty()) return;
  const Edge history = gradient_edge(view);
  std::vector<HookedView> remaining;
  for (HookedView hooked : meta.hooked_views) {
    if (hooked.node.expired()) continue;
    const Tensor written = Overlay{view.impl().geometry(), hooked.geometry}.second_in_first();
    // A write through all of a view takes the whole gradient of its old elements to its hooks.
    if (leads_to(&history, hooked) && written.all().item<bool>()) continue;
    if (hooked.state == Unwritten && written.any().item<bool>()) hooked.state = Written;
    remaining.push_back(std::move(hooked));
  }
  meta.hooked_views = std::move(remaining);
}

HookOnTheWay hook_on_the_way(const Tensor& base, const Edge& history) {
  auto* meta = static_cast<AutogradMeta*>(base.impl().autograd_meta());
  HookOnTheWay found = HookOnTheWay::None;
  if (meta == nullptr) return found;
  // A copy, since the loop may come to free a node, which must not happen under the lock.
  const std::vector<HookedView> views = [meta] {
    const std::lock_guard lock(meta->mutex);
    return meta->hooked_views;
  }();
  for (const HookedView& view : views) {
    if (!leads_to(&history, view) || (view.state != Missed && !still_has_hooks(view))) continue;
    if (view.state == Unwritten) return HookOnTheWay::OfUnwrittenView;
    found = HookOnTheWay::OfWrittenView;
  }
  return found;
}

}  // namespace lacuna::autograd
