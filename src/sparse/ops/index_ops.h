#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"
#include "tensor/pattern.h"

// Differentiable moves of a dense tensor's slices. Each has the other of its pair as its
// derivative.

namespace lacuna::sparse {

/// result[i] = input[target of i], along `dim`. The `dims` dims from there on count as one, as
/// after `flatten`, but without its copy. A sparse input stands for its values.
Tensor gather(const Tensor& input, IndexMapPtr map, int64_t dim = 0, int64_t dims = 1);
/// The gradient of that for an input of `sizes`, for the `backward` of an op with no other input.
Tensor gather_backward(const Tensor& grad, const IndexMapPtr& map, int64_t dim, IntArrayRef sizes);
/// result[t] = the sum of input[i] over the sources i of t, along `dim`.
Tensor segment_sum(const Tensor& input, IndexMapPtr map, int64_t dim = 0);
/// `base` plus those sums, in the dtype of `base`.
Tensor segment_add(const Tensor& base, const Tensor& input, IndexMapPtr map, int64_t dim);

/// Whether finding `part` things one by one beats a pass over the `whole`.
constexpr bool is_small_part(int64_t part, int64_t whole) { return part < whole / 16; }

/// The values of the sorted, unique entries of a sparse tensor that `picks` lists. Only their own
/// duplicates are summed.
Tensor values_at(const Tensor& input, const IndexMapPtr& picks);

/// From each entry to its coordinate in `dim`. It is cached.
const IndexMapPtr& coordinate_map(const PatternImpl& pattern, int64_t dim);

/// The rows of `input` in the order of the map's groups; `input` itself if they are in it.
Tensor sort_by_segment(const Tensor& input, IndexMapPtr map);
Tensor unsort_by_segment(const Tensor& input, IndexMapPtr map);

}  // namespace lacuna::sparse
