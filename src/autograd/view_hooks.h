#pragma once

#include <cstdint>

#include "lacuna/autograd/node.h"

// After a tracked write, each view derives its history anew from its base, which would lead
// gradients past the view's hooks unnoticed. So a base keeps a list of the views that have any.

namespace lacuna::autograd {

/// Puts `tensor`, which is getting a hook, on the list of its base. If it is merely a temporary in
/// another shape, as the results of some ops are, it ceases to be a view instead.
void note_hook(const Tensor& tensor);
/// Lists `view`, whose present history passes a hook by, so that its next one does not forget that.
void note_missed_hook(const Tensor& base, const Tensor& view);
/// Call this before the history of `base` takes in a write through `view`.
void note_write(const Tensor& base, const Tensor& view);

enum class HookOnTheWay : uint8_t { None, OfWrittenView, OfUnwrittenView };

/// What a gradient meets from `history`, that of a view, to its `base`.
HookOnTheWay hook_on_the_way(const Tensor& base, const Edge& history);

}  // namespace lacuna::autograd
