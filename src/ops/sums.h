#pragma once

#include "lacuna/core/tensor.h"

// Sums that never hold all their terms in memory. Operands have any layout.

namespace lacuna {

/// `(a * b).sum()`, of tensors with the same sizes and a compute type.
Tensor sum_of_products(const Tensor& a, const Tensor& b);
/// `(a * b).sum_to_size(sizes)` in the compute type of `a`, untracked, of such dense tensors.
Tensor sum_of_products_to_size(const Tensor& a, const Tensor& b, IntArrayRef sizes);
/// `x.square().sum(dims, keepdim)` in the compute type, with errors that name `op`.
Tensor sum_of_squares(const char* op, const Tensor& x, IntArrayRef dims, bool keepdim);

}  // namespace lacuna
