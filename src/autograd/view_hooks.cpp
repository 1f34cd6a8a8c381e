#include "autograd/view_hooks.h"

#include <algorithm>

#include "autograd/hooks.h"
#include "autograd/meta.h"

namespace lacuna::autograd {
namespace {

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
  Observers& observers = *node->observers(true);
  const std::lock_guard lock(observers.mutex);
  return std::ranges::count(observers.hooks, view.output, &Observers::Hook::output) > 0;
}

}  // namespace

void prepare_for_hook(const Tensor& tensor) {
  IntrusivePtr<TensorImpl>& base = tensor.impl().view_link().base;
  if (!base) return;
  const int64_t elements = tensor.impl().geometry().numel();
  // An op may return a temporary of its own in another shape, which is no view to anybody else.
  if (base.use_count() == 1 && base->geometry().numel() == elements &&
      !tensor.impl().geometry().repeats_elements()) {
    base = {};
    return;
  }
  const Edge history = gradient_edge(tensor);
  AutogradMeta& meta = ensure_meta(Tensor(base));
  const std::lock_guard lock(meta.mutex);
  std::erase_if(meta.hooked_views, [](const HookedView& view) { return view.node.expired(); });
  meta.hooked_views.push_back({history.node, history.output, elements});
}

void release_hooks(const Tensor& base, const Tensor& view) {
  AutogradMeta& meta = ensure_meta(base);
  if (meta.hooked_views.empty()) return;
  const Edge& history = ensure_meta(view).history;
  std::erase_if(meta.hooked_views, [&](const HookedView& hooked) {
    return hooked.elements == view.impl().geometry().numel() && leads_to(&history, hooked);
  });
}

void check_no_hook_is_lost(const Tensor& base, const Edge& history) {
  AutogradMeta& meta = ensure_meta(base);
  const std::lock_guard lock(meta.mutex);
  for (const HookedView& view : meta.hooked_views) {
    LACUNA_CHECK(!leads_to(&history, view) || !still_has_hooks(view),
                 "register_hook: a view with a hook is used after an in-place write to its base or "
                 "to a part of it, so its gradient would pass the hook by. Register the hook on a "
                 "clone(), and go on with that.");
  }
}

}  // namespace lacuna::autograd
