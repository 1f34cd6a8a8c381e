#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"

// Users' index tensors, checked and turned into maps. A map has its own copy of the index, so that
// backward cannot be led astray by a later write to it.

namespace lacuna {

/// A dense tensor, with a dim of size 1 if it has none.
Tensor with_a_dim(const char* op, const char* name, const Tensor& tensor);

/// The slices along `dim` that the vector `index` lists.
IndexMapPtr slices_at(const char* op, const Tensor& input, int64_t dim, const Tensor& index);

/// The elements of the flattened `input` that `gather` picks.
IndexMapPtr elements_at(const char* op, const Tensor& input, int64_t dim, const Tensor& index);

/// If `index` only repeats one vector across all the other dims of `input`, as after `expand`, that
/// vector: whole slices can then move at once. Otherwise undefined.
Tensor as_slice_index(const Tensor& input, int64_t dim, const Tensor& index);

/// `gather` by an index that is known to be valid, and not to repeat along `dim`.
Tensor gather_distinct(const Tensor& input, int64_t dim, const Tensor& index);

/// Moving slices gives a contiguous `result`. This makes it channels-last if `input` is.
Tensor in_format_of(const Tensor& input, const Tensor& result);
/// A tensor of `sizes` like `input`, and channels-last if that is.
Tensor empty_in_format_of(const char* op, const Tensor& input, IntArrayRef sizes);

}  // namespace lacuna
