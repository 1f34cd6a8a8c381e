#pragma once

#include "kernels/layers.h"
#include "lacuna/core/tensor.h"

// What convolutions, pooling and batch normalisation share.

namespace lacuna {

/// The format that a result computed from `tensor` should have: channels-last if it has four dims
/// and its strides are in that order.
MemoryFormat format_of(const Tensor& tensor);

/// `tensor` if it is packed in `format`, else such a copy. It is not tracked.
Tensor packed_as(const Tensor& tensor, MemoryFormat format);

/// An op that slides a window over `dims` dims, 1 or 2. Its kernel sees a batch of images, which
/// for one dim are one cell high.
struct Sliding {
  const char* op;
  int64_t dims;

  /// Checks `input` [batch, channels, cells...], whose batch may be left out, and gives it four
  /// dims.
  Tensor to_images(const Tensor& input) const;
  /// Takes those dims away again from a result.
  Tensor from_images(const Tensor& result, const Tensor& input) const;

  /// The height and width from an argument that has a number for each dim, or one for all.
  std::array<int64_t, 2> pair(const char* name, IntArrayRef values, int64_t least) const;

  /// Checks the arguments, and lays windows over `images`. With `ceil_mode` the last may overhang.
  std::array<kernels::Axis, 2> axes(const Tensor& images, IntArrayRef kernel_size,
                                    IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                                    bool ceil_mode = false) const;
};

}  // namespace lacuna
