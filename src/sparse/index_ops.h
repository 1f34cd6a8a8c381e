#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"
#include "tensor/pattern.h"

// Differentiable moves of a dense tensor's slices. Each has the other of its pair as its
// derivative.

namespace lacuna::sparse {

/// result[i] = input[target of i], along `dim`.
Tensor gather(const Tensor& input, IndexMapPtr map, int64_t dim = 0);
/// result[t] = the sum of input[i] over the sources i of t, along `dim`.
Tensor sum_by_target(const Tensor& input, IndexMapPtr map, int64_t dim = 0);
/// `base` plus those sums.
Tensor add_by_target(const Tensor& base, const Tensor& input, IndexMapPtr map, int64_t dim);

/// From each entry to its coordinate in `dim`. It is cached.
const IndexMapPtr& coordinate_map(const Pattern& pattern, int64_t dim);

/// The rows of `input` in the order of the map's groups; `input` itself if they are in it.
Tensor to_group_order(const Tensor& input, IndexMapPtr map);
Tensor from_group_order(const Tensor& input, IndexMapPtr map);

}  // namespace lacuna::sparse
