#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "lacuna/autograd/node.h"
#include "tensor/arguments.h"

namespace lacuna::autograd {

class Accumulator;
struct Listeners;
struct Retained;

/// The history that a view had when it got a hook.
struct HookedView {
  /// What has become of its elements. `Missed` marks a later history, which passes the hook by.
  enum class State : uint8_t { Unwritten, Written, Missed };

  std::weak_ptr<Node> node;
  uint32_t output;
  Geometry geometry;
  State state;
};

/// The part of a tensor that makes it a variable.
struct AutogradMeta final : AutogradMetaInterface {
  /// Set on leaves only; a result requires grad by having a history.
  bool is_trainable = false;
  Edge history;
  Tensor grad;
  /// The forward-mode derivative. Like a gradient in the graph, it is shaped like the stored
  /// elements. It is never written in place, so tensors may share it.
  Tensor tangent;

  /// The hooks of a leaf. Those of a result stay with its node.
  std::shared_ptr<Listeners> listeners;
  /// Where a result keeps its gradient after `retain_grad`.
  std::shared_ptr<Retained> retained;
  /// Of this tensor as a base; see `view_hooks.h`.
  std::vector<HookedView> hooked_views;

  std::mutex mutex;
  /// A leaf's version as backward last found it, and the sequence number of that finding.
  int64_t version_found = -1;
  uint64_t found_at = 0;
  /// Weak, because the accumulator owns the leaf.
  std::weak_ptr<Accumulator> accumulator;

  bool requires_grad() const { return is_trainable || history.node != nullptr; }
};

/// Which derivatives are being tracked.
struct Tracking {
  bool gradients = false;
  bool tangents = false;

  explicit operator bool() const { return gradients || tangents; }
};

/// What ops on this thread may track.
inline constinit thread_local Tracking thread_mode = {true, true};

class ModeGuard {
 public:
  explicit ModeGuard(Tracking mode) : previous_(std::exchange(thread_mode, mode)) {}
  ModeGuard(const ModeGuard&) = delete;
  ModeGuard& operator=(const ModeGuard&) = delete;
  ~ModeGuard() { thread_mode = previous_; }

 private:
  Tracking previous_;
};

/// Derives a view's history anew, after a tracked write has replaced its base's.
void refresh_view(const Tensor& view);

/// Null for a tensor that has never been tracked.
inline AutogradMeta* find_meta(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  const TensorImpl::ViewLink& link = impl.view_link();
  // A base is itself a view only to those made of it while its own base had other storage.
  if (link.base && (link.base->view_link().base || link.rewrites_seen != link.base->rewrites()))
    refresh_view(tensor);
  return static_cast<AutogradMeta*>(impl.autograd_meta());
}

/// Attaches one if there is none. It leaves a stale view as it is, so callers ask `find_meta`
/// first.
AutogradMeta& ensure_meta(const Tensor& tensor);

/// Raises if `view`, whose base has been given other storage, shows the old elements of a
/// trained leaf or of a module's tensor.
void check_not_left_behind(const Tensor& view);

/// What an op on `inputs` must track. Some may be undefined.
inline Tracking tracking_of(Inputs inputs) {
  Tracking found;
  if (!thread_mode) return found;
  for (const Tensor& input : inputs) {
    if (!input.defined()) continue;
    const IntrusivePtr<TensorImpl>& base = input.impl().view_link().base;
    if (base && base->storage() != input.impl().storage()) check_not_left_behind(input);
    if (const AutogradMeta* meta = find_meta(input)) {
      found.gradients |= meta->requires_grad();
      found.tangents |= meta->tangent.defined();
    }
  }
  return {found.gradients && thread_mode.gradients, found.tangents && thread_mode.tangents};
}

/// Undefined if `tensor` has none.
inline Tensor tangent_of(const Tensor& tensor) {
  const AutogradMeta* meta = find_meta(tensor);
  return meta != nullptr ? meta->tangent : Tensor();
}

/// Numbers nodes, and what backward passes note of them, in order and from 1.
uint64_t next_sequence_nr();

void set_history(const Tensor& tensor, Edge history);

/// Where the gradient of `tensor` goes: its history, the accumulator of a leaf, or nowhere.
Edge gradient_edge(const Tensor& tensor);

}  // namespace lacuna::autograd
