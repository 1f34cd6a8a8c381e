#pragma once

#include "kernels/reductions.h"
#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"

// Differentiable reductions of the rows of `values` that a map sends to the same target. A target
// without rows gets 0. Sums are `segment_sum`.

namespace lacuna::sparse {

/// The maximum or minimum. If `zeros` is defined, it says for each target how many more zeros take
/// part. Tied elements, those zeros included, share the gradient evenly.
Tensor segment_extreme(const char* op, kernels::ReduceKind reduction, const Tensor& values,
                       const IndexMapPtr& map, const Tensor& zeros = {});

// For these, every target has rows.
Tensor segment_prod(const Tensor& values, const IndexMapPtr& map);
/// `zeros` is as above.
Tensor segment_logsumexp(const Tensor& values, const IndexMapPtr& map, const Tensor& zeros = {});

}  // namespace lacuna::sparse
