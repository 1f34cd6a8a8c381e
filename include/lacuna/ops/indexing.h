#pragma once

#include <cstdint>

#include "lacuna/core/fwd.h"
#include "lacuna/core/scalar.h"

// Inputs are dense, but for that of `index_select`. An index is int32 or int64, on the input's
// device, and lies in [0, size).
//
// On a GPU a bad index raises only at the next wait, and an in-place op has then written its
// operand; see `lacuna/cuda.h`.

namespace lacuna {

/// The slices of `input` along `dim` that the vector `index` lists, in any order and with repeats.
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);

/// For each position in `index`, the element of `input` there, with the coordinate along `dim`
/// replaced by the index. `index` has `input`'s rank and is no larger in the other dims.
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);

// The reverse: a copy of `input` with `source` put at, or added to, those places. Sums are the same
// on every run, and where an index repeats in an assignment, the last one wins.
Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source);
Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value);
Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha = 1);
/// `source` is a number, or a tensor at least as large as `index`.
Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& source);
Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source);

/// The elements where the bool `mask`, which broadcasts with `input`, is set.
Tensor masked_select(const Tensor& input, const Tensor& mask);
/// int64 [sizes..., classes], with a 1 at each index. By default, classes reach the largest index.
Tensor one_hot(const Tensor& index, int64_t classes = -1);

/// The coordinates of the nonzero elements in row-major order: int64 [count, dim].
Tensor nonzero(const Tensor& input);

}  // namespace lacuna
