#pragma once

#include <cstdint>

#include "kernels/entry.h"
#include "kernels/segment_bounds.h"

namespace lacuna::kernels {

/// Softmax, or its logarithm, down each column of each segment of input [rows, width]. NaN or +inf
/// makes its own column of its own segment NaN.
struct SegmentSoftmax {
  ScalarType dtype;  ///< float32 or float64
  bool log;
  /// A column that is all -inf gives 0 (with `log`: -inf) rather than NaN.
  bool masked;
  SegmentBounds segments;
  int64_t width;
  const void* input;
  void* output;
  /// These may be narrow if the segments have no offsets.
  ScalarType input_dtype = dtype;
  ScalarType output_dtype = dtype;
};

/// output = y * (grad - sum(grad * y)), or with `log` grad - exp(y) * sum(grad), where y is the
/// result of `SegmentSoftmax` and sums run over the segment. With `log`, y all -inf gives 0.
struct SegmentSoftmaxBackward {
  ScalarType dtype;  ///< float32 or float64
  bool log;
  SegmentBounds segments;
  int64_t width;
  const void* y;
  const void* grad;
  void* output;
  /// It may be narrow if the segments have no offsets.
  ScalarType output_dtype = dtype;
};

/// As a masked `SegmentSoftmax`, for a vector whose segments are not sorted. Like `ScatterSum`, it
/// suits segments that are few beside the elements.
struct ScatterSoftmax {
  ScalarType dtype;  ///< float32 or float64
  bool log;
  SegmentIds segments;
  const void* input;
  void* output;
};

/// As `SegmentSoftmaxBackward` without `log`, for such a vector.
struct ScatterSoftmaxBackward {
  ScalarType dtype;  ///< float32 or float64
  SegmentIds segments;
  const void* y;
  const void* grad;
  void* output;
};

/// The cross entropy between the softmax of each row of `logits` [rows, classes] and a distribution
/// that spreads `smoothing` evenly and gives the rest to the row's target. Both sizes are above 0.
///
/// Without `grad` it writes the losses [rows] to `output`, and fills `maxima` and `totals`. With
/// `grad` [rows] it reads those two, and writes the gradient of the logits. A row whose target is
/// `ignored` gives zeros.
struct CrossEntropy {
  ScalarType dtype;  ///< float32 or float64
  int64_t rows;
  int64_t classes;
  int64_t ignored;
  double smoothing;
  const void* logits;
  const int64_t* targets;
  /// Each row's maximum, and its sum of exp(logit - maximum).
  void* maxima;
  void* totals;
  const void* grad;
  void* output;
};

}  // namespace lacuna::kernels

#define LACUNA_SOFTMAX_KERNELS(ALL, CPU)                      \
  ALL(void, segment_softmax, SegmentSoftmax)                  \
  ALL(void, segment_softmax_backward, SegmentSoftmaxBackward) \
  CPU(void, scatter_softmax, ScatterSoftmax)                  \
  CPU(void, scatter_softmax_backward, ScatterSoftmaxBackward) \
  ALL(void, cross_entropy, CrossEntropy)
LACUNA_DECLARE_KERNELS(LACUNA_SOFTMAX_KERNELS)
