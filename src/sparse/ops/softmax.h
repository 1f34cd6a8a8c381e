#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"

namespace lacuna::sparse {

/// Softmax or its logarithm over the rows of floating `values` that have the same target. A segment
/// that is all -inf is masked: it gives 0 rather than NaN.
Tensor segment_softmax(const Tensor& values, const IndexMapPtr& map, bool log);

/// The same over segments of equal length: the lines along a valid `dim`.
Tensor dense_softmax(const Tensor& values, int64_t dim, bool log, bool masked);

}  // namespace lacuna::sparse
