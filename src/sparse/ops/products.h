#pragma once

#include <string_view>

#include "lacuna/core/tensor.h"

namespace lacuna::sparse {

/// `matmul` with a sparse operand, and errors that name `op`. Both have two dims or more, one dtype
/// and one device, and the inner sizes agree. With `transpose_other` the matrix `other` is read as
/// its transpose, which for a sparse one costs nothing. A dense operand may stay in 16 bits beside
/// a sparse one in float32, so that only the rows that are read are widened.
Tensor multiply(const char* op, const Tensor& input, const Tensor& other,
                bool transpose_other = false);

/// The matrix with a sorted `pattern` and `values` times `dense`, with "sum", "mean", "amax" or
/// "amin" over the products of each row. Each repeat of an entry counts on its own.
Tensor reduced_product(const PatternPtr& pattern, const Tensor& values, const Tensor& dense,
                       std::string_view reduce);

/// `beta * addend`. With `beta` 0 it is masked instead, which ignores NaN but still gives `addend`
/// its gradient of zero.
Tensor scaled_addend(const Tensor& addend, Scalar beta);

/// Raises unless two operands are floating, with one dtype and device.
void check_pair(const char* op, const char* name_a, const Tensor& a, const char* name_b,
                const Tensor& b);

/// The pattern of a mask, after checking it against x [m, (heads,) k] and y [n, (heads,) k].
const PatternPtr& sampled_pattern(const char* op, const Tensor& mask, const char* name_x,
                                  const Tensor& x, const char* name_y, const Tensor& y);

}  // namespace lacuna::sparse
