#pragma once

#include <cstdint>

#include "lacuna/core/scalar_type.h"

namespace lacuna::kernels {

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
