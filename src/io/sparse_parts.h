#pragma once

#include "lacuna/core/tensor.h"

// Sparse tensors from arrays that other programs wrote, under laxer rules than the constructors'.

namespace lacuna::io {

/// The narrowest dtype for indices up to `largest`.
inline ScalarType index_dtype(int64_t largest) { return largest <= INT32_MAX ? kInt32 : kInt64; }

/// A COO tensor that keeps every entry: coalesced, unless there are duplicates. It lets go of
/// `indices` before it sorts, so that their memory can serve again.
Tensor from_listed(Tensor indices, const Tensor& values, IntArrayRef sizes);

/// A matrix in a compressed `layout`, whose lines may be out of order. Duplicates are summed.
Tensor from_compressed(const Tensor& offsets, const Tensor& indices, const Tensor& values,
                       IntArrayRef sizes, Layout layout);

/// The line of each of the `entries` that `offsets` divides. Raises unless they run up from 0.
Tensor lines_of_entries(const Tensor& offsets, int64_t entries);

/// Raises unless `tensor` is a matrix of single numbers, which is all that `format` holds.
void check_plain_matrix(const Tensor& tensor, const char* format);

}  // namespace lacuna::io
