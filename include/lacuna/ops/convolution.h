#pragma once

#include <cstdint>
#include <string_view>

#include "lacuna/core/tensor.h"

// Cross-correlation, as in PyTorch. `weight` is [out_channels, in_channels / groups, kernel
// sizes...], and `bias` is [out_channels] or undefined. All share one device and floating dtype.
// The input's batch may be left out. A list has a number for each dim, or one for all.
//
// `padding` adds zeros at both ends. As a word it is "valid" for none, or "same", which keeps the
// input's size and needs a stride of 1.
//
// Float16 and bfloat16 are computed in float32 and rounded once. The algorithm depends on the
// sizes, the batch included, but infinities and NaN come out the same from all. On the CPU, threads
// may share one image only by its channels, and not at all if `groups` is above 1.

namespace lacuna {

/// `input` is [batch, in_channels, length].
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1,
              int64_t groups = 1);
/// `input` is [batch, in_channels, height, width]. The result is channels-last if it or `weight`
/// is.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              IntArrayRef stride = 1, IntArrayRef padding = 0, IntArrayRef dilation = 1,
              int64_t groups = 1);

/// A word for the padding. Unlike `std::string_view`, it is never made from a literal 0 or a list.
struct PaddingName {
  template <class Text>
  requires std::is_convertible_v<const Text&, std::string_view> PaddingName(const Text& text)
      : name(text) {}

  std::string_view name;
};

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntArrayRef stride,
              PaddingName padding, IntArrayRef dilation = 1, int64_t groups = 1);
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntArrayRef stride,
              PaddingName padding, IntArrayRef dilation = 1, int64_t groups = 1);

}  // namespace lacuna
