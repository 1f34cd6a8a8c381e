#pragma once

#include "lacuna/core/tensor.h"

// Both give (input - mean) / sqrt(variance + eps) * weight + bias, with the biased variance. The
// other tensors may be undefined, and may be float32 where the input is a narrower float.

namespace lacuna {

/// Normalises over the last dims, whose sizes are `normalized_shape`, as are those of `weight` and
/// `bias`.
Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

/// Normalises each channel of `input` [batch, channels, ...], and keeps channels-last if it has
/// four dims. The other tensors are [channels].
///
/// In `training` it uses the statistics of the input, and moves the running ones by `momentum`
/// towards its mean and unbiased variance. Otherwise it uses the running ones. The last argument is
/// libtorch's, and has no effect.
Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum = 0.1, double eps = 1e-5, bool cudnn_enabled = true);

}  // namespace lacuna
