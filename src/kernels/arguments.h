#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/functions.h"
#include "kernels/portable.h"
#include "lacuna/core/dim_vector.h"
#include "lacuna/core/scalar_type.h"

// The arguments of each kernel. Pointers are on the kernel's device and aligned to their element
// only; arrays are contiguous unless they have strides; outputs overlap no input unless stated.
// Callers validate everything, and launch no kernel whose output is empty.

namespace lacuna::kernels {

struct PlanCache;

inline constexpr int kMaxInputs = 4;

/// output = function(inputs...) at each position of a strided index space.
///
/// Inputs are converted to `compute` on loading and the result to the output's dtype on storing, so
/// operands may have any dtypes. The output may be the very same array as an input.
struct Map {
  struct Array {
    void* data;
    ScalarType dtype;
    /// A single number in host memory, whatever the device. Its strides are all 0.
    bool on_host;
    /// In elements, and 0 where the array is broadcast. An input's may be negative.
    std::array<int64_t, kMaxDims> strides;
  };

  Function function;
  /// One of the four compute types, within the function's domain.
  ScalarType compute;
  /// At least 1. Dim 0 varies fastest in the output, and dims that could merge have merged.
  int rank;
  int input_count;
  std::array<int64_t, kMaxDims> sizes;
  Array output;
  std::array<Array, kMaxInputs> inputs;
};

/// output[i] = i.
struct Iota {
  ScalarType dtype;  ///< int32 or int64
  int64_t count;
  void* output;
};

/// The first `count` draws of a random stream; see `draw_block`.
struct Random {
  ScalarType dtype;  ///< float32 or float64 for [0, 1); int64 for [0, 2^63)
  int64_t count;
  uint64_t seed;
  uint64_t stream;
  void* output;
  /// In a CUDA graph, the seed and the stream of each replay, on the device.
  const std::array<uint64_t, 2>* replayed = nullptr;
};

/// Consecutive runs of the rows of an array. None is empty unless stated, except in a sum or
/// softmax.
struct SegmentBounds {
  int64_t count;
  /// The number of rows in all segments.
  int64_t rows;
  /// Where each segment starts, and then `rows`. If null, each has `length` rows.
  const int32_t* offsets;
  int64_t length;

  LACUNA_PORTABLE int64_t start(int64_t segment) const {
    return offsets != nullptr ? offsets[segment] : segment * length;
  }
};

/// `Max` and `Min` give NaN if any element is NaN.
enum class ReduceKind : uint8_t { Sum, Max, Min };

/// Reduces the rows of each segment of input [rows, width] into output [count, width].
///
/// Here and in every kernel, a sum's order depends on the arguments alone, never on threads or
/// timing, and long sums are blocked so that a million float32 terms lose under 1e-5.
struct Reduce {
  ReduceKind reduction;
  ScalarType dtype;  ///< float32, float64 or int64
  SegmentBounds segments;
  int64_t width;
  const void* input;
  void* output;
};

/// For each segment and column of input [rows, width], the first row, counted from the segment's
/// start, that equals targets [count, width] or is NaN. One always exists.
struct ArgReduce {
  ScalarType dtype;  ///< float32, float64 or int64
  SegmentBounds segments;
  int64_t width;
  const void* input;
  const void* targets;
  int64_t* output;
};

/// Running sums down each column of input [count, length, width]: output[s, i] is the sum of rows 0
/// to i of segment s or, with `reverse`, of rows i to the end.
struct Scan {
  ScalarType dtype;  ///< float32, float64 or int64
  bool reverse;
  int64_t count;
  int64_t length;
  int64_t width;
  const void* input;
  void* output;
};

/// The positions of the first `kept` elements of each row of input [rows, length] in the stable
/// order of their `order_key`: order [rows, kept].
struct Argsort {
  ScalarType dtype;  ///< one of the four compute types
  bool descending;
  int64_t rows;
  int64_t length;  ///< below 2^31
  int64_t kept;
  const void* input;
  int64_t* order;
};

/// Softmax, or its logarithm, down each column of each segment of input [rows, width]. NaN or +inf
/// makes its own column of its own segment NaN.
struct Softmax {
  ScalarType dtype;  ///< float32 or float64
  bool log;
  /// A column that is all -inf gives 0 (with `log`: -inf) rather than NaN.
  bool masked;
  SegmentBounds segments;
  int64_t width;
  const void* input;
  void* output;
};

/// output = y * (grad - sum(grad * y)), or with `log` grad - exp(y) * sum(grad), where y is the
/// result of `Softmax` and sums run over the segment. With `log`, y all -inf gives 0.
struct SoftmaxBackward {
  ScalarType dtype;  ///< float32 or float64
  bool log;
  SegmentBounds segments;
  int64_t width;
  const void* y;
  const void* grad;
  void* output;
};

/// Copies rows of bytes between a listed array [batches, count] and an indexed array
/// [batches, range]. Gather: listed[b, i] = indexed[b, index[i]]. Scatter: the reverse, where an
/// index repeats only with equal rows, and other rows stay as they are.
struct MoveRows {
  int64_t batches;
  int64_t count;
  int64_t range;
  int64_t row_bytes;
  ScalarType index_dtype;  ///< int32 or int64
  const void* index;
  const void* input;
  void* output;
  /// Between the starts of two indexed rows. With less than `row_bytes`, rows may start anywhere.
  int64_t step_bytes = row_bytes;
};

/// Moves elements between a listed array [groups, length, width] and an indexed array
/// [groups, range, width]. Gather: listed[g, i, j] = indexed[g, index[g, i, j], j]. Scatter: the
/// reverse, in the order of i, and other elements stay as they are.
struct MoveAlongDim {
  ScalarType dtype;  ///< one of the four compute types
  int64_t groups;
  int64_t length;
  int64_t range;
  int64_t width;
  const int32_t* index;
  const void* input;
  void* output;
  /// Whether a scatter adds to what is there.
  bool accumulate = false;
};

/// output [batches, m, n] = a [batches, m, k] times b [batches, k, n], with k >= 1.
struct Gemm {
  /// Each batch is a row-major matrix or, if `transposed`, the transpose of one.
  struct Matrix {
    const void* data;
    bool transposed;
    /// Between the stored rows; at least their length.
    int64_t row_stride;
    /// May be 0.
    int64_t batch_stride;
  };

  /// float32 or float64. If `multiplies_bfloat16_on_cpu`, also bfloat16, with a float32 output and
  /// bias.
  ScalarType dtype;
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a;
  Matrix b;
  void* output;
  /// If not null, n numbers that are added to every row of the output.
  const void* bias = nullptr;
};

/// output[i, h, :] = the sum over row i's entries e of values[e, h] * dense[columns[e], h, :].
struct Spmm {
  ScalarType dtype;  ///< float32 or float64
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

/// The rows of a matrix, within each of which `indices` ascends.
struct Csr {
  int64_t entries;
  const int32_t* offsets;
  const int32_t* indices;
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

/// output[e, h] = dot(x[rows[e], h, :], y[columns[e], h, :]), with width >= 1. It is fastest
/// when neighbouring entries share their row.
struct Sddmm {
  ScalarType dtype;  ///< float32 or float64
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

/// A stable sort of keys, read as unsigned and below 2^bits, with bits >= 1: sorted[i] =
/// keys[order[i]].
struct Sort {
  ScalarType dtype;  ///< int32 or int64
  int64_t count;     ///< below 2^31
  int bits;
  const void* keys;
  void* sorted;
  int32_t* order;
};

/// The ascending positions at which `flags` is set. There are `found`, as `count_flags` gave.
struct FindFlags {
  int64_t count;
  const bool* flags;
  int64_t found;
  ScalarType dtype;  ///< int32 or int64
  void* positions;
};

/// ids[row] = the segment that holds the row. `segments` has offsets, and some may be empty.
struct ExpandOffsets {
  SegmentBounds segments;
  int32_t* ids;
};

/// The inverse: offsets [segments + 1] from `count` >= 1 ascending ids in [0, segments).
struct CompressIds {
  int64_t count;
  const int32_t* ids;
  int64_t segments;
  int32_t* offsets;
};

}  // namespace lacuna::kernels
