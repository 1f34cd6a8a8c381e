#pragma once

#include <algorithm>
#include <array>

#include "tensor/raw.h"

namespace lacuna::autograd {

/// Two geometries in one storage, and a scratch storage on which to play out how they overlap.
struct Overlay {
  Geometry first;
  Geometry second;

  std::array<Tensor, 2> zeroed_pair(ScalarType dtype, Device device) const {
    const int64_t begin = std::min(first.offset, second.offset);
    const int64_t end = std::max(first.offset + first.extent(), second.offset + second.extent());
    const Tensor block = raw::full(end - begin, 0, dtype, device);
    return {raw::alias(block, {first.sizes, first.strides, first.offset - begin}),
            raw::alias(block, {second.sizes, second.strides, second.offset - begin})};
  }

  /// For each element of `second`, whether it is one of `first`.
  Tensor second_in_first() const {
    const auto [whole, part] = zeroed_pair(kBool, kCPU);
    raw::copy(whole, raw::number(true));
    return part;
  }
};

}  // namespace lacuna::autograd
