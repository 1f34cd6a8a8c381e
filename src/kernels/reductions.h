#pragma once

#include <cstdint>

#include "kernels/entry.h"
#include "kernels/segment_bounds.h"

namespace lacuna::kernels {

/// `Max` and `Min` give NaN if any element is NaN.
enum class ReduceKind : uint8_t { Sum, Max, Min };

/// Reduces the rows of each segment of input [rows, width] into output [count, width].
///
/// Here and in every kernel, a sum's order depends on the arguments alone, never on threads or
/// timing, and long sums are blocked so that a million float32 terms lose under 1e-5.
struct SegmentReduce {
  ReduceKind reduction;
  ScalarType dtype;  ///< float32, float64 or int64
  SegmentBounds segments;
  int64_t width;
  const void* input;
  void* output;
};

/// As a `SegmentReduce`, but it computes each term as it reads it, from a narrower `storage` or
/// with `factors`.
struct FusedSegmentReduce {
  ReduceKind reduction;
  ScalarType dtype;    ///< of the results: float32 or float64
  ScalarType storage;  ///< of `input` and `factors`
  SegmentBounds segments;
  int64_t width;
  const void* input;
  /// Null, or an array like `input` that multiplies it.
  const void* factors;
  void* output;
};

/// Multiplies the rows of each segment of input [rows, width] in float64. Only a total can
/// overflow.
struct SegmentProduct {
  ScalarType storage;  ///< of `input`: any floating type
  SegmentBounds segments;
  int64_t width;
  const void* input;
  double* output;
};

/// output[s] = the sum of the input[i] in segment s. It needs no sort, but each thread sums into
/// its own copy of the output, which should therefore be short beside the input.
struct ScatterSum {
  ScalarType dtype;  ///< float32 or float64
  SegmentIds segments;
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

}  // namespace lacuna::kernels

#define LACUNA_REDUCTION_KERNELS(ALL, CPU)            \
  ALL(void, segment_reduce, SegmentReduce)            \
  CPU(bool, fused_segment_reduce, FusedSegmentReduce) \
  CPU(void, segment_product, SegmentProduct)          \
  CPU(void, scatter_sum, ScatterSum)                  \
  ALL(void, arg_reduce, ArgReduce)                    \
  ALL(void, scan, Scan)
LACUNA_DECLARE_KERNELS(LACUNA_REDUCTION_KERNELS)
