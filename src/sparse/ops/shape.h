#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"

// The sparse routes of the shape ops. Dims count from the front, and callers have checked whatever
// a dense tensor needs checked too. Over dense dims each is the dense op on the values.

namespace lacuna::sparse {

/// `result`, of an op that gives a view of a dense tensor. If it is a copy of `input`'s values
/// instead, it refuses writes, which would else be lost.
inline Tensor in_place_of_view(Tensor result, const Tensor& input) {
  if (result.impl().storage() != input.impl().storage()) {
    result.impl().storage()->refuse_writes(
        "self is a copy of a part of a sparse tensor, or of another shape of one, so the write "
        "would not reach that tensor. Write to that tensor's values(), or to a clone() of self.");
  }
  return result;
}

/// The last step of an op that has reshaped a result of its own, which is a copy of nothing.
inline Tensor as_own_result(Tensor reshaped) {
  reshaped.impl().storage()->refuse_writes(nullptr);
  return reshaped;
}

// These keep every entry; see reshape.cpp.
Tensor reshape_entries(const char* op, const Tensor& input, IntArrayRef sizes);
Tensor permute_entries(const char* op, const Tensor& input, IntArrayRef order);
Tensor unsqueeze_entries(const Tensor& input, int64_t dim);
/// `sizes` has no -1.
Tensor expand_entries(const char* op, const Tensor& input, IntArrayRef sizes);
Tensor cat_entries(const char* op, TensorList tensors, int64_t dim, IntArrayRef sizes);

// These choose among the entries; see select.cpp.
Tensor slice_entries(const Tensor& input, int64_t dim, int64_t start, int64_t length, int64_t step);
/// Drops a dim of size 1. Without any sparse dim left, the result is dense.
Tensor squeeze_entries(const Tensor& input, int64_t dim);
/// `index` is contiguous, and nobody will write it.
Tensor index_select_entries(const Tensor& input, int64_t dim, const Tensor& index);
Tensor diagonal_entries(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2);
Tensor triangle_entries(const char* op, const Tensor& input, int64_t diagonal, bool lower);
/// `lacuna::topk`, in which unstored entries count as 0.
std::tuple<Tensor, Tensor> topk_with_zeros(const Tensor& input, int64_t k, int64_t dim,
                                           bool largest);

}  // namespace lacuna::sparse
