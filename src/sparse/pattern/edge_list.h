#pragma once

#include "lacuna/core/tensor.h"
#include "tensor/pattern.h"

// Kernels walk sorted entries, but an edge list shares values that stand in its maker's order.

namespace lacuna::sparse {

/// The entries of `pattern`, sorted stably. If some repeat they stay apart, in an edge list.
const PatternPtr& sorted_with_repeats(const PatternPtr& pattern);

// The results of these two may be shared between calls, so they must not be written or given out.

/// The values of `pattern`, in the order of `sorted_with_repeats`.
Tensor sorted_values(const PatternImpl& pattern, const Tensor& values);
/// `tensor.coalesce()`, for an op that only reads it.
Tensor coalesced_for_reading(const Tensor& tensor);

}  // namespace lacuna::sparse
