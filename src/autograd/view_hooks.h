#pragma once

#include "lacuna/autograd/node.h"

// After a tracked write, each view derives its history anew from its base. The gradient of the
// elements that were not written through the view would then pass its hooks by, unnoticed.

namespace lacuna::autograd {

/// Call this before `tensor` gets a hook.
void prepare_for_hook(const Tensor& tensor);

/// The hooks of `view`, and of the views with the same elements that it came from, have done their
/// part: all those elements are being written through it.
void release_hooks(const Tensor& base, const Tensor& view);

/// Raises if `history`, which a view of `base` is about to lose, leads through a view's hook.
void check_no_hook_is_lost(const Tensor& base, const Edge& history);

}  // namespace lacuna::autograd
