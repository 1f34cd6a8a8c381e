#pragma once

#include <cstdint>

#include "kernels/entry.h"
#include "kernels/segment_bounds.h"
#include "support/function_ref.h"

namespace lacuna::kernels {

struct PlanCache;

/// The rows of a matrix, within each of which `indices` ascends.
struct Csr {
  int64_t entries;
  const int32_t* offsets;
  const int32_t* indices;
};

/// output[i, h, :] = the sum over row i's entries e of values[e, h] * dense[columns[e], h, :].
struct Spmm {
  ScalarType dtype;  ///< of the values and the sums: float32 or float64
  /// Of `dense`, `addend` and the output. With one head and no blocks they may be narrow.
  ScalarType storage;
  /// The entries of each output row. It has offsets and at least one entry; an empty row gives 0.
  SegmentBounds rows;
  const int32_t* columns;
  int64_t dense_rows;
  int64_t heads;
  int64_t width;
  const void* values;
  const void* dense;
  void* output;
  /// With one head, an entry may be a block: values [e, block_rows, block_columns]. `rows` and
  /// `columns` then count in blocks.
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  /// Without blocks, the values of entry e may be values[order[e]].
  const int32_t* order = nullptr;
  /// Without blocks, an array like the output that is added to it, or null.
  const void* addend = nullptr;
};

/// Both gradients of an SpMM in one walk, in which each gathered row serves twice. `product` has
/// one head, and no blocks or addend. Besides its output, it gives dots[e] = dot(own[i],
/// dense[columns[e]]) at each entry e of row i, whatever the `order` of the values.
struct SpmmBackward {
  Spmm product;
  /// Like the output.
  const void* own;
  /// Of `product.dtype`.
  void* dots;
};

/// output[e, h] = dot(x[rows[e], h, :], y[columns[e], h, :]), with width >= 1. It is fastest
/// when neighbouring entries share their row.
struct Sddmm {
  ScalarType dtype;  ///< of the output: float32 or float64
  /// Of `x` and `y`, as in `Spmm`.
  ScalarType storage;
  int64_t entries;
  const int32_t* rows;
  const int32_t* columns;
  int64_t y_rows;
  int64_t heads;
  int64_t width;
  const void* x;
  const void* y;
  void* output;
  /// A promise that entries come in whole blocks of this size, each row by row.
  int64_t block_rows = 1;
  int64_t block_columns = 1;
};

/// With z = x[rows[e], h, k] + y[columns[e], h, k], output[e, h, k] = weight[h, k] * leaky_relu(z).
/// With a `grad` it is instead grad[e, h] times the slope of `leaky_relu` at z.
struct AdditiveTerms {
  /// The least heads x width, which fills any vector. Shorter rows are faster laid end to end.
  static constexpr int64_t kShortestRow = 16;

  ScalarType dtype;  ///< float32 or float64
  int64_t entries;
  const int32_t* rows;
  const int32_t* columns;
  /// How many `columns` there are. Those past the entries are prefetched for the next call.
  int64_t column_count;
  int64_t y_rows;
  int64_t heads;
  int64_t width;
  double slope;
  const void* x;
  const void* y;
  /// Null stands for ones.
  const void* weight;
  const void* grad;
  void* output;
};

/// output[i, j] = the first entry e of row i with the largest, or smallest, values[e] *
/// dense[indices[e], j]. NaN beats all, and an empty row gives 0.
struct SpmmSelect {
  ScalarType dtype;  ///< float32 or float64
  bool largest;
  int64_t row_count;
  Csr rows;
  int64_t dense_rows;
  int64_t width;
  const void* values;
  const void* dense;
  int32_t* output;
  /// If it is not null, it receives the products themselves, in place of `output`.
  void* extremes = nullptr;
};

/// The values of product = left times right, from `given` values of left. With `to_left` it is the
/// transpose of that map: from `given` values of the product, it gives at each entry (i, k) of left
/// the sum over j of given[i, j] * right[k, j].
struct Spgemm {
  ScalarType dtype;  ///< float32 or float64
  bool to_left;
  /// Of the product.
  int64_t rows;
  int64_t columns;
  Csr left;
  Csr right;
  /// It has exactly the entries that the other two give rise to, and at least one.
  Csr product;
  const void* given;
  const void* right_values;
  void* output;
};

/// The symbolic phase of `Spgemm`: the pattern of left times right, which both have entries.
struct SpgemmPattern {
  /// Of the product.
  int64_t rows;
  int64_t columns;
  Csr left;
  Csr right;
  int32_t* offsets;
  /// Gives the array for the product's `indices`, once their number is known. It must raise for
  /// 2^31 or more.
  FunctionRef<int32_t*(int64_t)> allocate_indices;
};

/// Solves (diagonal + the entries strictly above, or below, it) times solution = rhs [size, width].
struct TriangularSolve {
  ScalarType dtype;  ///< float32 or float64
  bool upper;
  int64_t size;
  Csr rows;
  int64_t width;
  const void* values;
  const void* diagonal;
  const void* rhs;
  void* solution;
  /// Kept from call to call with the same `rows` and `upper`.
  PlanCache* plan;
};

}  // namespace lacuna::kernels

#define LACUNA_SPARSE_PRODUCT_KERNELS(ALL, CPU) \
  ALL(void, spmm, Spmm)                         \
  CPU(void, spmm_backward, SpmmBackward)        \
  ALL(void, sddmm, Sddmm)                       \
  CPU(void, additive_terms, AdditiveTerms)      \
  ALL(void, spmm_select, SpmmSelect)            \
  ALL(void, spgemm, Spgemm)                     \
  CPU(bool, spgemm_pattern, SpgemmPattern)      \
  ALL(void, triangular_solve, TriangularSolve)
LACUNA_DECLARE_KERNELS(LACUNA_SPARSE_PRODUCT_KERNELS)
