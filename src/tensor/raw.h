#pragma once

#include <cstdint>

#include "kernels/functions.h"
#include "kernels/reductions.h"
#include "lacuna/core/tensor.h"
#include "support/function_ref.h"
#include "tensor/arguments.h"

// Kernels called on tensors. Nothing here checks arguments, counts versions or records a graph: it
// is what an op's `forward` is written in. A sparse argument stands for its values.

namespace lacuna::raw {

using kernels::Function;

// Making tensors.

Tensor allocate(const Geometry& geometry, ScalarType dtype, Device device,
                const char* op = "empty");
/// On the CPU, in page-locked memory.
Tensor allocate_pinned(const Geometry& geometry, ScalarType dtype, const char* op);
Tensor empty(IntArrayRef sizes, ScalarType dtype, Device device);
Tensor full(IntArrayRef sizes, Scalar value, ScalarType dtype, Device device);
/// A 0-dim CPU tensor.
Tensor number(Scalar value);
/// 0 to count - 1, as int32 or int64.
Tensor iota(int64_t count, ScalarType dtype, Device device);
/// The next random stream: float32 or float64 in [0, 1), or int64 in [0, 2^63).
Tensor random(IntArrayRef sizes, ScalarType dtype, Device device);

// Aliases, which share storage and version counter.

Tensor alias(const Tensor& tensor, const Geometry& geometry);
/// The stored elements, as a dense tensor.
inline Tensor elements(const Tensor& tensor) { return alias(tensor, tensor.impl().geometry()); }
/// A contiguous tensor with other sizes.
Tensor reshaped(const Tensor& tensor, IntArrayRef sizes);
/// `length` slices along dim 0.
Tensor subrange(const Tensor& tensor, int64_t start, int64_t length);
/// With `dims` running backwards. Its strides are negative, which only elementwise work can read.
Tensor reversed(const Tensor& tensor, DimSet dims);
Tensor sparse(PatternPtr pattern, Layout layout, const Tensor& values);

// Elementwise work.

/// Broadcasts `inputs` to `output`. They are on its device, or are host numbers.
void map_into(const Tensor& output, Function function, ScalarType compute, Inputs inputs);
/// Broadcasts and converts `from`, on any device, into `to`. With `non_blocking`, the host does
/// not wait for bytes that go straight to or from pinned memory.
void copy(const Tensor& to, const Tensor& from, bool non_blocking = false);
/// A contiguous copy.
Tensor copy_of(const Tensor& tensor, ScalarType dtype, Device device);
/// `tensor` if it is contiguous and has `dtype`, else such a copy.
Tensor contiguous(const Tensor& tensor, ScalarType dtype);
inline Tensor contiguous(const Tensor& tensor) { return contiguous(tensor, tensor.dtype()); }
/// The dtype in which to give `tensor` to a kernel whose arrays may be narrow.
ScalarType storage_type(const Tensor& tensor);

/// Calls `work(output, input)`, for work of several passes. If it is `separable` along dim 0, a
/// back end with `run_tasks` does so on matching tiles of the two, each of which stays in one
/// core's cache throughout.
void in_tiles(const Tensor& output, const Tensor& input, bool separable,
              FunctionRef<void(const Tensor&, const Tensor&)> work);

// Reductions. Narrow floats are reduced in float32 and integers in int64, then rounded once.

/// The type that `SegmentReduce` and `ArgReduce` work in for `dtype`.
constexpr ScalarType reduce_type(ScalarType dtype) {
  return isFloatingType(dtype) ? kernels::compute_type(dtype) : kInt64;
}

/// A contiguous array seen as segments of rows of `width` elements.
struct SegmentedRows {
  kernels::SegmentBounds segments;
  int64_t width;

  /// The segments along one dim of `sizes`.
  static SegmentedRows along(IntArrayRef sizes, int64_t dim);
  /// The segments of dim 0 of `sizes` that int32 `offsets` marks off.
  static SegmentedRows between(const Tensor& offsets, IntArrayRef sizes);
};

/// Reduces each segment of `input` into a result of `sizes`.
Tensor reduce(kernels::ReduceKind reduction, const Tensor& input, const SegmentedRows& rows,
              IntArrayRef sizes, ScalarType dtype);
/// The same for contiguous tensors of one `reduce_type`.
void reduce_into(const Tensor& output, kernels::ReduceKind reduction, const Tensor& input,
                 const SegmentedRows& rows);
/// Reduces `dims` of a strided tensor. If they hold no element, the result is 0.
Tensor reduce(kernels::ReduceKind reduction, const Tensor& input, DimSet dims, bool keepdim,
              ScalarType dtype);
/// The same for `function` of inputs with equal sizes, and then perhaps host numbers. It is
/// computed in the type that is reduced.
Tensor reduce_mapped(kernels::ReduceKind reduction, Function function, Inputs inputs, DimSet dims,
                     bool keepdim, ScalarType dtype);

// Softmax and sparse products, on contiguous float32 or float64 tensors. Outputs are not empty.

/// See `kernels::SegmentSoftmax` and its backward.
void segment_softmax_into(const Tensor& output, const Tensor& input, const SegmentedRows& rows,
                          bool log, bool masked);
/// The same for a vector whose segments are not sorted. Only some tables have this kernel.
void scatter_softmax_into(const Tensor& output, const Tensor& input, const Tensor& segment_ids,
                          int64_t segments, bool log);
void segment_softmax_backward_into(const Tensor& output, const Tensor& y, const Tensor& grad,
                                   const SegmentedRows& rows, bool log);

/// What `kernels::Spmm` may also be given.
struct SpmmOptions {
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  const int32_t* order = nullptr;
  const void* addend = nullptr;
};
/// A CSR matrix with entries, times `dense` [rows, ...]. Each of `heads` has its own value for
/// an entry, and its own part of a row of `dense`.
void spmm_into(const Tensor& output, const Tensor& offsets, const Tensor& columns,
               const Tensor& values, const Tensor& dense, int64_t heads,
               const SpmmOptions& options = {});
/// The same for one head. It returns the dot product of own[i] and dense[j] at each entry (i, j),
/// in the order of the rows. The device must have `spmm_backward`.
Tensor spmm_into_with_dots(const Tensor& output, const Tensor& offsets, const Tensor& columns,
                           const Tensor& values, const Tensor& dense, const Tensor& own,
                           const int32_t* order);
/// For each row of such a matrix and column of `dense`, its largest or smallest product, or with an
/// int32 `output` the entry that gives it.
void spmm_select_into(const Tensor& output, const Tensor& offsets, const Tensor& columns,
                      const Tensor& values, const Tensor& dense, bool largest);
/// The dot products of x[rows[e]] and y[columns[e]], which are [width] or [heads, width].
Tensor sddmm(const Tensor& rows, const Tensor& columns, const Tensor& x, const Tensor& y,
             int64_t block_rows = 1, int64_t block_columns = 1);

// Indices. These take contiguous int32 or int64 vectors.

/// Whether a copy of all of a strided array costs little more than finding `used` of its elements.
inline bool is_worth_packing(const Tensor& tensor, int64_t used) {
  return tensor.impl().geometry().numel() / 4 <= used;
}

/// The slices of `input` along `dim` that `index` lists. The `dims` dims from `dim` on count as
/// one, as after `flatten`. Whatever the strides, the cost follows the result.
Tensor gather(const Tensor& input, const Tensor& index, int64_t dim = 0, int64_t dims = 1);
/// Zeros with `range` slices along `dim`, and those of `input` at the distinct places in `index`.
Tensor scatter(const Tensor& input, const Tensor& index, int64_t range, int64_t dim = 0);
/// The reverse of `gather`, into an `output` whose other slices stay as they are.
void scatter_into(const Tensor& output, const Tensor& input, const Tensor& index, int64_t dim,
                  int64_t dims = 1);

/// The narrower of int32 and int64 that holds 0 to `bound`.
constexpr ScalarType index_type(int64_t bound) { return bound <= INT32_MAX ? kInt32 : kInt64; }

struct Sorted {
  Tensor keys;
  Tensor order;
};
/// A stable sort of at least one key, none above `largest` or below 0.
Sorted sort(const Tensor& keys, int64_t largest);

int64_t count_flags(const Tensor& flags);
/// The positions at which a contiguous bool tensor is set.
Tensor find_flags(const Tensor& flags, ScalarType dtype);
/// The segment of each of `rows` rows, from int32 offsets.
Tensor expand_offsets(const Tensor& offsets, int64_t rows);
/// The int32 offsets of `segments` segments, from ascending int32 ids.
Tensor compress_ids(const Tensor& ids, int64_t segments);

template <class T = void>
T* data(const Tensor& tensor) {
  return static_cast<T*>(tensor.impl().data());
}

}  // namespace lacuna::raw
