#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"

// The fused terms that the losses of `nn::functional` are made of. Inputs are dense and floating,
// and only those named `total_` are reduced.

namespace lacuna::loss_terms {

/// Minus the `log_softmax` of each row of `logits` [rows, classes] at its integer `target` [rows],
/// mixed by `smoothing` with the mean over the classes. A target of `ignore_index` gives 0. It is
/// one kernel each way, and stores no probabilities.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, int64_t ignore_index = -100,
                     double smoothing = 0);

/// The cross entropy between the probabilities `target` and `sigmoid(logits)`.
Tensor logistic(const Tensor& logits, const Tensor& target);
/// The same for probabilities `input`, with logarithms kept above -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target);
/// `(input - target)^2 / 2`.
Tensor half_squared_error(const Tensor& input, const Tensor& target);
/// The same up to `delta`, and linear beyond.
Tensor huber(const Tensor& input, const Tensor& target, double delta);

/// The sum of `huber` in `dtype`, which is float32 or float64. The terms are never stored. `delta`
/// may be infinite, and errors name `op`.
Tensor total_huber(const char* op, const Tensor& input, const Tensor& target, double delta,
                   ScalarType dtype);
/// The same for `abs(input - target)`.
Tensor total_distance(const char* op, const Tensor& input, const Tensor& target, ScalarType dtype);

/// The element of each row of `scores` [rows, classes] at its int64 `target` [rows]. Errors name
/// `op`.
Tensor at_targets(const char* op, const Tensor& scores, const Tensor& target);

}  // namespace lacuna::loss_terms
