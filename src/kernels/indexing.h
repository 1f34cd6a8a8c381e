#pragma once

#include <cstdint>

#include "kernels/entry.h"
#include "kernels/segment_bounds.h"
#include "runtime/device_error.h"

namespace lacuna::kernels {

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
  /// One of the four compute types. Without `accumulate` it may be narrow.
  ScalarType dtype;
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

/// Copies `count` integers, and checks that they are in [0, size). An asynchronous back end flags
/// one that is not as a device error, and writes 0 in its place. Any other declines.
struct CheckIndices {
  runtime::ErrorFormat error_format;
  int64_t count;
  int64_t size;
  /// This value is copied as it is, whatever the size.
  bool has_exception;
  int64_t exception;
  ScalarType input_dtype;  ///< any integer type, or bool
  const void* input;
  ScalarType output_dtype;  ///< int32 or int64
  /// May be null.
  void* output;
};

/// Counts the flags that are set, and waits for the result.
struct CountFlags {
  int64_t count;
  const bool* flags;
  /// In host memory.
  int64_t* found;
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

#define LACUNA_INDEXING_KERNELS(ALL, CPU)    \
  ALL(void, gather, MoveRows)                \
  ALL(void, scatter, MoveRows)               \
  ALL(void, gather_along_dim, MoveAlongDim)  \
  ALL(void, scatter_along_dim, MoveAlongDim) \
  ALL(bool, check_indices, CheckIndices)     \
  ALL(void, count_flags, CountFlags)         \
  ALL(void, find_flags, FindFlags)           \
  ALL(void, expand_offsets, ExpandOffsets)   \
  ALL(void, compress_ids, CompressIds)
LACUNA_DECLARE_KERNELS(LACUNA_INDEXING_KERNELS)
