#pragma once

#include "kernels/arguments.h"
#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"

// Differentiable reductions of the rows of `values` that a map sends to the same target. A target
// without rows gets 0. Sums are `sum_by_target`.

namespace lacuna::sparse {

/// The maximum or minimum. If `zeros` is defined, it says for each target how many more zeros take
/// part. Tied elements, those zeros included, share the gradient evenly.
Tensor extreme_by_target(const char* op, kernels::Fold fold, const Tensor& values,
                         const IndexMapPtr& map, const Tensor& zeros = {});

// For these, every target has rows.
Tensor product_by_target(const Tensor& values, const IndexMapPtr& map);
/// `zeros` is as above.
Tensor logsumexp_by_target(const Tensor& values, const IndexMapPtr& map, const Tensor& zeros = {});

}  // namespace lacuna::sparse
