// In-place ops and views: how a write through one alias enters the history of all.

#include "autograd/in_place.h"

#include <algorithm>
#include <mutex>

#include "autograd/boundary.h"
#include "autograd/op.h"
#include "autograd/overlay.h"
#include "autograd/staleness.h"
#include "autograd/view_hooks.h"
#include "tensor/index_checks.h"
#include "tensor/index_map.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

/// Lays its input out as `first` and reads it back as `second`. From a base to a view that is the
/// view itself, however it was made; from the view to the base it is the transpose.
struct Restride : Overlay {
  static constexpr const char* name = "view";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  bool misses_hook = false;

  Tensor forward(const Tensor& input) const {
    const auto [written, read] = zeroed_pair(input.dtype(), input.device());
    // What lands on one address adds up: along expanded dims by a sum, and otherwise by sorting.
    Geometry distinct = written.impl().geometry();
    for (size_t dim = 0; dim < distinct.sizes.size(); ++dim) {
      if (distinct.strides[dim] == 0)
        distinct.sizes[dim] = std::min<int64_t>(distinct.sizes[dim], 1);
    }
    const Tensor terms = input.sum_to_size(distinct.sizes);
    if (!distinct.repeats_elements()) {
      raw::copy(raw::alias(written, distinct), terms);
      return read.clone();
    }
    const int64_t count = written.impl().capacity();
    const Tensor addresses =
        raw::alias(raw::iota(count, raw::index_type(count), input.device()), distinct);
    const Tensor sums =
        IndexMap(addresses.contiguous().flatten(), count, false).segment_sum(terms.flatten(), 0);
    return raw::alias(sums, read.impl().geometry()).clone();
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    LACUNA_REQUIRE_STATE(
        !misses_hook,
        "backward: a gradient would pass by the hook of a view, after as_strided or an "
        "in-place write to the view's elements that was not through all of it. Register "
        "the hook on a clone(), and go on with that.");
    return autograd::apply(Restride{{second, first}}, grad);
  }
};

/// The history of a view, derived from that of its base.
struct ViewOfBase : Restride {
  static constexpr bool is_view = true;
};

/// A base laid out as `first`, with the view `second` replaced.
struct Replace : Overlay {
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  const char* name;

  Tensor forward(const Tensor& base, const Tensor& replacement) const {
    const auto [whole, part] = zeroed_pair(base.dtype(), base.device());
    raw::copy(whole, base);
    raw::copy(part, replacement);
    return whole;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t input) const {
    if (input == 0) return autograd::apply(*this, grad, raw::number(0));
    return first == second ? grad : autograd::apply(Restride{{first, second}}, grad);
  }
};

/// The tensor whose history speaks for the elements of `tensor`.
const IntrusivePtr<TensorImpl>& base_impl_of(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  const IntrusivePtr<TensorImpl>& base = impl.view_link().base;
  // A base that has since been given other storage has nothing more to do with its old views.
  return base && base->storage() == impl.storage() ? base : tensor.getIntrusivePtr();
}

Tensor base_of(const Tensor& tensor) { return Tensor(base_impl_of(tensor)); }

/// Whether `whole` is one block without gaps, and `part` lies within it.
bool block_holds(const Geometry& whole, const Geometry& part) {
  return whole.fills_block() && part.offset >= whole.offset &&
         part.offset + part.extent() <= whole.offset + whole.extent();
}

/// Raises unless each element of `view` is exactly one of `base`, whose history must speak for it.
void check_covers(const char* op, const Tensor& base, const Tensor& view) {
  const Overlay overlay = {base.impl().geometry(), view.impl().geometry()};
  LACUNA_REQUIRE_STATE(!overlay.first.repeats_elements(),
                       "{}: a view's base has elements that share memory. Write to a clone().", op);
  if (overlay.first == overlay.second || block_holds(overlay.first, overlay.second)) return;
  LACUNA_REQUIRE_STATE(
      overlay.second_in_first().all().item<bool>(),
      "{}: a view reaches outside its base, as it may after as_strided or resize_, so an "
      "in-place write to either cannot be recorded. Write to a clone().",
      op);
}

void derive_from(const Tensor& base, const Tensor& view, bool misses_hook) {
  const ViewOfBase op = {{{base.impl().geometry(), view.impl().geometry()}, misses_hook}};
  std::make_shared<OpNode<ViewOfBase, 1>>(op)->record({base}, view, tracking_of({base}));
  if (misses_hook) note_missed_hook(base, view);
}

void derive_anew(const Tensor& base, const Tensor& view) {
  auto* meta = static_cast<AutogradMeta*>(view.impl().autograd_meta());
  if (meta == nullptr) return derive_from(base, view, false);
  const HookOnTheWay hook = hook_on_the_way(base, meta->history);
  if (hook == HookOnTheWay::OfUnwrittenView) return;
  check_covers("view", base, view);
  // The old derivatives must go even if the base has since been detached.
  const Tensor renewed = raw::elements(view);
  derive_from(base, renewed, hook != HookOnTheWay::None);
  set_history(view, gradient_edge(renewed));
  meta->tangent = tangent_of(renewed);
}

void check_not_trainable(const char* op, const Tensor& self) {
  const AutogradMeta* meta = find_meta(self);
  LACUNA_REQUIRE_STATE(
      !thread_mode.gradients || meta == nullptr || !meta->is_trainable,
      "{}: cannot change a leaf that requires grad, or a view of one, in place. Do it "
      "under NoGradGuard, or use the out-of-place op.",
      op);
}

/// Like the history, a tangent outlasts a change of dtype or device.
Tensor tangent_after_taking(const Tensor& self, const Tensor& source) {
  const Tensor tangent = tangent_of(self);
  if (!tangent.defined() || !source.is_floating_point() || self.sizes() != source.sizes() ||
      self.impl().pattern() != source.impl().pattern())
    return {};
  const ModeGuard tracked({true, false});
  return tangent.to(source.device(), source.dtype());
}

}  // namespace

void link_view(const Tensor& view, const Tensor& source) {
  TensorImpl::ViewLink& link = view.impl().view_link();
  link.base = base_impl_of(source);
  link.rewrites_seen.store(link.base->rewrites(), std::memory_order_relaxed);
  const auto* meta = static_cast<const AutogradMeta*>(link.base->autograd_meta());
  link.untracked = (link.base != source.getIntrusivePtr() && source.impl().view_link().untracked) ||
                   (!thread_mode.gradients && meta != nullptr && meta->requires_grad());
}

void refresh_view(const Tensor& view) {
  TensorImpl::ViewLink& link = view.impl().view_link();
  if (link.base->view_link().base) refresh_view(Tensor(link.base));
  // Declared before the lock, so that the view's old derivatives are freed after it.
  std::pair<Edge, Tensor> replaced;
  static std::recursive_mutex mutex;
  const std::lock_guard lock(mutex);
  const uint32_t rewrites = link.base->rewrites();
  if (link.rewrites_seen == rewrites) return;
  // Even if the base is back at this view's storage, its history may tell of writes to another.
  LACUNA_REQUIRE_STATE(
      link.rewrites_seen >= link.base->rewrites_of_old_storage(),
      "A view's base was both written in place and given other storage, so the view has "
      "lost its history. Clone the view before set_data, set_ or resize_ on its base.");
  const Tensor base = base_of(view);
  // These writes stay unseen, so that the check above fails if the base comes back.
  if (base.is_same(view)) return;
  const ModeGuard mode({!link.untracked, true});
  if (const auto* meta = static_cast<const AutogradMeta*>(view.impl().autograd_meta()))
    replaced = {meta->history, meta->tangent};
  derive_anew(base, view);
  view.impl().disown_views();
  link.rewrites_seen = rewrites;
}

Tensor view_of_storage(const char* op, const Tensor& source, const Geometry& geometry) {
  Tensor view = raw::alias(source, geometry);
  link_view(view, source);
  if (!tracking_of({source})) return view;
  // A view that stays within a gapless source derives from it, and any other from the whole base.
  const Tensor parent = block_holds(source.impl().geometry(), geometry) ? source : base_of(source);
  LACUNA_REQUIRE_STATE(
      !parent.impl().geometry().repeats_elements(),
      "{}: elements of self share memory, so a gradient has no one place to go. Use a clone().",
      op);
  derive_from(parent, view,
              !parent.is_same(source) &&
                  hook_on_the_way(parent, gradient_edge(source)) != HookOnTheWay::None);
  return view;
}

void check_writable(const char* op, const Tensor& self) {
  check_defined(op, "self", self);
  const char* refusal = self.impl().storage()->write_refusal();
  LACUNA_REQUIRE_STATE(refusal == nullptr, "{}: {}", op, refusal);
  LACUNA_REQUIRE_STATE(!self.impl().geometry().repeats_elements(),
                       "{}: elements of self share memory, as after expand. Write to a clone().",
                       op);
  check_not_trainable(op, base_of(self));
}

bool is_tracked_write(const Tensor& self, const Tensor& operand) {
  return self.is_floating_point() && static_cast<bool>(tracking_of({base_of(self), self, operand}));
}

void overwrite(const char* op, const Tensor& self, const Tensor& source) {
  check_writable(op, self);
  const bool overlaps = source.impl().storage() == self.impl().storage();
  if (!is_tracked_write(self, source)) {
    const Tensor apart = overlaps ? raw::copy_of(source, source.dtype(), source.device()) : source;
    if (apart.device() == self.device() || is_host_number(apart)) {
      const auto guard = unless_device_error(self);
      raw::copy(self, apart);
    } else {
      raw::copy(self, apart);
    }
    self.impl().version_counter().bump();
    return;
  }

  const Tensor base = base_of(self);
  LACUNA_REQUIRE_STATE(
      !thread_mode.gradients || base.is_same(self) || !self.impl().view_link().untracked,
      "{}: self is a view made under NoGradGuard of a tensor that requires grad, so the "
      "write cannot be recorded. Make the view and the write in the same grad mode.",
      op);
  // Only a view that has lost its base can be one itself, to the views made of it since.
  LACUNA_REQUIRE_STATE(
      !base.impl().view_link().base,
      "{}: self is a view whose base has since been given other storage, so its other "
      "views could not follow the write. Write to a clone().",
      op);
  check_covers(op, base, self);
  const Tensor replacement = source.to(self.options().layout(kStrided), false, overlaps);
  const Replace replace = {{base.impl().geometry(), self.impl().geometry()}, op};
  // Recording may fail, so the base changes only afterwards.
  const Tensor rewritten = raw::elements(base);
  // A buffer that each step fills anew must not lead back into the graphs of earlier steps.
  const bool starts_afresh = replace.first == replace.second && thread_mode.gradients &&
                             base.grad_fn() && StalenessCheck::has_run(*base.grad_fn());
  const Tensor old = starts_afresh ? with_derivatives(base, {}, tangent_of(base)) : base;
  const Tracking tracking = tracking_of({base, replacement});
  std::make_shared<OpNode<Replace, 2>>(replace)->record({old, replacement}, rewritten, tracking);
  note_write(base, self);
  if (tracking.gradients) set_history(base, gradient_edge(rewritten));
  if (tracking.tangents) ensure_meta(base).tangent = tangent_of(rewritten);
  base.impl().count_rewrite();
  raw::copy(self, replacement);
  self.impl().version_counter().bump();
}

void take_data(const Tensor& self, const Tensor& source) {
  AutogradMeta* meta = find_meta(self);
  TensorImpl& impl = self.impl();
  // All that may fail comes first.
  const bool drops_grad = self.grad().defined() && !is_gradient_for(self.grad(), source);
  Tensor tangent = tangent_after_taking(self, source);
  if (source.impl().storage() != impl.storage()) {
    source.impl().storage()->refuse_writes(nullptr);
    if (impl.storage()->is_adopted()) source.impl().storage()->adopt();
  }
  impl.switch_version_counter(source.impl().version_counter());
  impl.shallow_copy_from(source.getIntrusivePtr());
  if (drops_grad) self.mutable_grad().reset();
  if (meta != nullptr) meta->tangent = std::move(tangent);
}

void rebind(const char* op, const Tensor& self, const Tensor& result) {
  self.impl().check_metadata_change(op);
  check_not_trainable(op, self);
  const AutogradMeta* meta = find_meta(self);
  const AutogradMeta* result_meta = find_meta(result);
  LACUNA_REQUIRE_STATE(
      meta == nullptr || !meta->history.node || thread_mode.gradients,
      "{}: self is part of a graph, which cannot follow this change under NoGradGuard. "
      "Do it outside the guard, or on a clone().",
      op);
  const bool keeps_storage = self.impl().storage() == result.impl().storage();
  take_data(self, result);
  if (!keeps_storage) self.impl().view_link().base = {};
  if (meta == nullptr && result_meta == nullptr) return;
  set_history(self, result_meta != nullptr ? result_meta->history : Edge());
  ensure_meta(self).tangent = result_meta != nullptr ? result_meta->tangent : Tensor();
}

}  // namespace lacuna::autograd
