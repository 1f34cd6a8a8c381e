#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "lacuna/core/tensor.h"

// The input is [batch, channels, length] or [batch, channels, height, width], and the batch may be
// left out. Channels-last is kept, and is faster: a contiguous batch is converted to it and back.
//
// A list has a number for each dim, or one for all. An empty `stride` is `kernel_size`, and
// `padding` is at most half of it. With `ceil_mode`, a last window may overhang the padding.

namespace lacuna {

/// The largest cell of each window. NaN wins, and of tied cells the first gets the gradient.
Tensor max_pool1d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);
Tensor max_pool2d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, IntArrayRef dilation = 1, bool ceil_mode = false);

/// These also give the int64 position of each chosen cell in its channel, counted row by row.
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input, IntArrayRef kernel_size,
                                                   IntArrayRef stride = {}, IntArrayRef padding = 0,
                                                   IntArrayRef dilation = 1,
                                                   bool ceil_mode = false);
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input, IntArrayRef kernel_size,
                                                   IntArrayRef stride = {}, IntArrayRef padding = 0,
                                                   IntArrayRef dilation = 1,
                                                   bool ceil_mode = false);

/// The sum of each window over its number of cells, which never counts an overhang, or else over
/// `divisor_override`.
Tensor avg_pool1d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true);
Tensor avg_pool2d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride = {},
                  IntArrayRef padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = std::nullopt);

/// The means of `output_size` windows that share the input as evenly as they can. Each size is at
/// least 1.
Tensor adaptive_avg_pool1d(const Tensor& input, IntArrayRef output_size);
Tensor adaptive_avg_pool2d(const Tensor& input, IntArrayRef output_size);

}  // namespace lacuna
