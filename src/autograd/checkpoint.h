#pragma once

#include <memory>

#include "lacuna/core/tensor.h"

// How `SavedTensor` hands its elements over to a checkpoint.

namespace lacuna::autograd {

struct SegmentRun;
struct Recomputable;

/// The checkpointed function that this thread is running, if any.
inline constinit thread_local SegmentRun* active_checkpoint = nullptr;

/// Gives `saved` to the running segment. Null if the caller should keep it after all.
std::shared_ptr<Recomputable> pack_for_checkpoint(const Tensor& saved);
Tensor unpack_from_checkpoint(Recomputable& saved);

}  // namespace lacuna::autograd
