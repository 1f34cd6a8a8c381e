#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lacuna/core/option.h"
#include "lacuna/core/tensor.h"
#include "lacuna/sparse_pattern.h"

// Ops treat an uncoalesced tensor as the sum of its duplicates. The gradient of a sparse tensor has
// that tensor's layout and coalesced pattern.
//
// The gradient of an edge list (see `Tensor::is_edge_list`) instead has a value for each edge, in
// the order of the edges. Other results sum its repeats. If it has none, a result that is said to
// have the "coalesced pattern" keeps the order of the edges.
//
// The cost of an op and of its gradient follows the entries and any dense operands, and not the
// product of the sizes. But the products, and the offsets of the compressed layouts, also take time
// and memory for each row or column, even an empty one.

namespace lacuna {

/// A COO tensor from integer `indices` [sparse_dim, nnz] and `values` [nnz, dense sizes...].
///
/// Indices may repeat and come in any order. They are checked against `sizes` and copied; `values`
/// is shared, and gradients reach it. Omitted sizes are the largest index plus one. A claim that
/// the indices are coalesced is checked too.
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, IntArrayRef sizes,
                         const TensorOptions& options = {},
                         std::optional<bool> is_coalesced = std::nullopt);
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values,
                         const TensorOptions& options = {});
/// A COO tensor without entries.
Tensor sparse_coo_tensor(IntArrayRef sizes, const TensorOptions& options = {});

#define LACUNA_DECLARE(name)                                                       \
  Tensor name(const Tensor& compressed, const Tensor& plain, const Tensor& values, \
              IntArrayRef sizes, const TensorOptions& options = {});               \
  Tensor name(const Tensor& compressed, const Tensor& plain, const Tensor& values, \
              const TensorOptions& options = {});
/// A matrix, or a batch of them, in a compressed layout. For CSR, row i holds entries
/// `compressed[i]` up to `compressed[i + 1]`, whose columns in `plain` must ascend; CSC swaps rows
/// and columns. `values` is [nnz, dense sizes...], and is shared as in `sparse_coo_tensor`.
///
/// In BSR and BSC the indices count in blocks, and `values` is [nnz, block rows, block columns,
/// dense sizes...]. It is copied unless its blocks are packed row by row.
///
/// In a batch `compressed` is [batch..., lines + 1], each starting at 0. If all matrices have nnz
/// entries, `plain` and `values` start with [batch..., nnz]; otherwise they list the entries of one
/// matrix after another. The constructors take either form.
LACUNA_DECLARE(sparse_csr_tensor)
LACUNA_DECLARE(sparse_csc_tensor)
LACUNA_DECLARE(sparse_bsr_tensor)
LACUNA_DECLARE(sparse_bsc_tensor)
/// `options` names the layout.
LACUNA_DECLARE(sparse_compressed_tensor)
#undef LACUNA_DECLARE

namespace sparse {

/// Sums over any sparse and dense dims, by default all.
///
/// If a sparse dim remains, the result is sparse and coalesced, with an entry wherever one
/// contributed; otherwise it is dense. It is compressed like the input while two sparse dims
/// remain, and otherwise COO. Bool and integers sum to int64.
Tensor sum(const Tensor& input, std::optional<ScalarType> dtype = std::nullopt);
Tensor sum(const Tensor& input, IntArrayRef dims, bool keepdim = false,
           std::optional<ScalarType> dtype = std::nullopt);

// These reduce the stored entries only, where the functions of the same names in `lacuna` count
// unstored ones as 0. Layouts are those of `sum`, and where nothing is stored the result reads 0.
Tensor mean(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor amax(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor amin(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor prod(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& input, IntArrayRef dims = {}, bool keepdim = false);
/// Zeros add nothing to a norm, so this is `lacuna::norm`.
using lacuna::norm;

/// The `k` largest, or smallest, stored entries of each line along a sparse `dim`, in their places.
/// Of equal ones the first are kept. `input` has no dense dims.
Tensor topk(const Tensor& input, int64_t k, int64_t dim = -1, bool largest = true);

/// `input` with explicit zeros added at the entries of `other`, where it then gets gradients too.
Tensor widen(const Tensor& input, const Tensor& other);

/// Softmax over the stored entries along `dim`, which may be a sparse or a dense dim.
///
/// Absent entries count as -inf, not zero, so an empty row stays empty, and a row of stored -inf
/// gives zeros. The result and the gradient share the coalesced input's pattern.
///
/// Cost follows nnz; the first call for a dim caches its grouping on the pattern.
Tensor softmax(const Tensor& input, int64_t dim);
/// The logarithm of `softmax` at the stored entries.
Tensor log_softmax(const Tensor& input, int64_t dim);

/// The product of two matrices. Sparse by dense, in either order, is dense. Sparse by sparse has an
/// entry wherever two meet; that pattern is cached until `input` meets another `other`.
///
/// By heads: sparse [m, n, heads], with one dense dim, times dense [n, heads, k] gives
/// [m, heads, k]. The first backward pass caches the transpose on the pattern.
Tensor mm(const Tensor& input, const Tensor& other);
/// Sparse by dense, with "sum", "mean", "amax" or "amin" over the products of each row's stored
/// entries. An empty row gives 0, and of tied products the first gets the gradient.
Tensor mm(const Tensor& input, const Tensor& other, std::string_view reduce);
using lacuna::addmm;

/// The dot product of `x[i]` and `y[j]` at each entry (i, j) of `mask`.
///
/// `mask` has sparse sizes [m, n]. `x` [m, k] and `y` [n, k] give [m, n]; `x` [m, heads, k] and `y`
/// [n, heads, k] give [m, n, heads] with one dense dim. The result has the layout and coalesced
/// pattern of `mask`. The values of `mask` are ignored, so unlike in `attention`, a stored false is
/// an entry like any other.
Tensor sddmm(const Tensor& mask, const Tensor& x, const Tensor& y);
/// `beta * input + alpha * mm(mat1, mat2)` at the entries of `input`. All three may be batches.
Tensor sampled_addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta = 1,
                     Scalar alpha = 1);

struct AttentionOptions {
  /// Added to the scores: a sparse tensor [m, n] or [m, n, heads], read at the mask's entries.
  LACUNA_OPTION(Tensor, bias);
  /// The probability of dropping each weight.
  LACUNA_OPTION(double, dropout) = 0;
  /// By default 1 / sqrt(k).
  LACUNA_OPTION(std::optional<double>, scale);
};

/// `mm(softmax(sddmm(mask, query, key) * scale + bias, 1), value)`: row i attends to the columns
/// that `mask` [m, n] stores for it, and gives zeros if there are none. A stored false in a bool
/// mask hides its key, although `sddmm` would ignore it. The values of any other mask are ignored.
///
/// `query` is [m, k], `key` [n, k] and `value` [n, v], or each has heads between the two. It is
/// fused: it keeps one number per entry and head for backward, and never a vector per entry.
Tensor attention(const Tensor& mask, const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options = {});

struct AdditiveAttentionOptions {
  /// Has the sizes of one row of the query. By default it is ones.
  LACUNA_OPTION(Tensor, weight);
  /// A sparse tensor [m, n], perhaps with the dense sizes of one row of the query.
  LACUNA_OPTION(Tensor, bias);
  LACUNA_OPTION(double, negative_slope) = 0.2;
  LACUNA_OPTION(double, dropout) = 0;
};

/// As `attention`, with the score `dot(weight, leaky_relu(query[i] + key[j] + bias[i, j]))`. That
/// is GATv2's, and at a width of 1 GAT's. Only a bias, forward mode or a second derivative makes it
/// hold a vector per entry.
Tensor additive_attention(const Tensor& mask, const Tensor& query, const Tensor& key,
                          const Tensor& value, const AdditiveAttentionOptions& options = {});
/// Those scores at the entries of `mask`, shaped as by `sddmm`. A stored false gives -inf.
Tensor additive_scores(const Tensor& mask, const Tensor& query, const Tensor& key,
                       const AdditiveAttentionOptions& options = {});

// For multigraphs, whose parallel edges a sparse tensor would merge. Row e of the dense `values`
// belongs to segment `index[e]`, in any order. Results are [segments, ...], with 0 for a segment
// that has no rows.
Tensor segment_sum(const Tensor& values, const Tensor& index, int64_t segments);
Tensor segment_mean(const Tensor& values, const Tensor& index, int64_t segments);
Tensor segment_max(const Tensor& values, const Tensor& index, int64_t segments);
Tensor segment_min(const Tensor& values, const Tensor& index, int64_t segments);
/// Has the sizes of `values`.
Tensor segment_softmax(const Tensor& values, const Tensor& index, int64_t segments);

}  // namespace sparse
}  // namespace lacuna
