#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "lacuna/core/fwd.h"
#include "lacuna/core/scalar.h"

// Operands share one device and one dtype, which the result has too, and which must be floating if
// one is sparse. The product of two sparse operands is sparse, and any other is dense.

namespace lacuna {

/// [m, k] times [k, n]. Either or both may be sparse.
Tensor mm(const Tensor& input, const Tensor& other);
/// [m, k] times [k]. The matrix may be sparse.
Tensor mv(const Tensor& input, const Tensor& vector);
/// [batch, m, k] times [batch, k, n].
Tensor bmm(const Tensor& input, const Tensor& other);
/// The product of vectors, matrices or broadcast batches of them, as in NumPy. A sparse operand
/// has no dense dims.
Tensor matmul(const Tensor& input, const Tensor& other);

const Tensor& mm_out(const Tensor& out, const Tensor& input, const Tensor& other);
const Tensor& matmul_out(const Tensor& out, const Tensor& input, const Tensor& other);

/// Of two dense vectors.
Tensor dot(const Tensor& input, const Tensor& other);
/// [m, n], from dense vectors [m] and [n].
Tensor outer(const Tensor& input, const Tensor& other);

/// `beta * input + alpha * mm(mat1, mat2)`. `input` broadcasts, and with `beta` 0 its NaNs are
/// ignored.
Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta = 1,
             Scalar alpha = 1);
/// The same with `bmm`.
Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta = 1,
               Scalar alpha = 1);

/// The solution x of `a` x = `b`, and `a`, for a sparse `a` [n, n] and a dense `b` [n, k].
///
/// Only the upper or lower triangle of `a` is read, and with `unitriangular` its diagonal counts as
/// ones. With `transpose` it solves for the transpose of that triangle. A zero on the diagonal
/// raises.
std::tuple<Tensor, Tensor> triangular_solve(const Tensor& b, const Tensor& a, bool upper = true,
                                            bool transpose = false, bool unitriangular = false);

/// Einstein summation of dense operands, as in NumPy: "bij,bjk->bik". It takes "...", repeated
/// subscripts and an implicit output, and contracts from left to right.
Tensor einsum(std::string_view equation, TensorList operands);

/// `input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out] if it is defined.
/// Either `weight` or a two-dimensional `input` may be sparse.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias);
Tensor linear(const Tensor& input, const Tensor& weight);

enum class Activation : uint8_t { None, ReLU };

/// The activation of `linear(input, weight, bias)`, with the same derivatives. For dense operands
/// on the CPU, neither it nor its gradient takes a pass or a tensor of its own.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias, Activation activation);

}  // namespace lacuna
