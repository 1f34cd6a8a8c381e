#pragma once

#include <utility>

#include "kernels/sparse_products.h"
#include "lacuna/core/tensor.h"
#include "tensor/pattern.h"

// SpMM and SDDMM on a matrix pattern without duplicates, in any order. Values are [nnz] and dense
// operands [rows, k], or [nnz, heads] and [rows, heads, k], all of one floating dtype.

namespace lacuna::sparse {

/// The matrix with `pattern` and `values`, or its transpose, times `dense`. If their dtypes differ,
/// `values` has the one that kernels compute `dense` in, and so has the result.
Tensor spmm(const PatternPtr& pattern, bool transposed, const Tensor& values, const Tensor& dense);
/// The dot product of x[i] and y[j] at each entry (i, j).
Tensor sddmm(const PatternPtr& pattern, const Tensor& x, const Tensor& y);

/// Whether one walk can find both gradients of an SpMM with this dense operand.
bool has_joint_backward(const PatternImpl& pattern, const Tensor& dense);
/// That walk, untracked. It returns the gradients of `values` and of `dense`.
std::pair<Tensor, Tensor> spmm_backward(const PatternImpl& pattern, bool transposed,
                                        const Tensor& values, const Tensor& dense,
                                        const Tensor& grad);

struct RowsRead {
  PatternPtr pattern;
  Tensor rows;
};
/// The rows of `dense` that `dim` of `pattern` indexes; its first `dims` dims count as one. If
/// kernels would need a copy of them and few are read, just those, with the pattern renumbered.
RowsRead rows_read(const PatternPtr& pattern, int64_t dim, const Tensor& dense, int64_t dims = 1);

/// As kernels take it. Done before an op, so that what the op saves needs no second copy.
Tensor for_kernel(const Tensor& tensor);
kernels::Csr for_kernel(const PatternImpl::CsrView& lines);
/// `values` in the order of `lines`, untracked.
Tensor in_line_order(const PatternImpl::CsrView& lines, const Tensor& values);

}  // namespace lacuna::sparse
