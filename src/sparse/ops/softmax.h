#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"

namespace lacuna::sparse {

/// Softmax or its logarithm along a valid `dim` of a dense floating tensor: the same op as over the
/// rows of a sparse one, with rows of equal length.
Tensor softmax_along(const Tensor& input, int64_t dim, bool log);

/// The same over the rows of `values` that have the same target.
Tensor segment_softmax(const Tensor& values, const IndexMapPtr& map, bool log);

}  // namespace lacuna::sparse
