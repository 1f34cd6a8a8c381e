#pragma once

#include <cmath>
#include <limits>

#include "lacuna/core/tensor.h"

// Sums and squares can leave the range of float32 although the inputs and the result fit. So an op
// looks at a small intermediate, and in the rare case that it is out of range starts again in
// float64.

namespace lacuna {

/// Between this and its inverse, a sum of squares has lost nothing, and leaves room for gradients.
inline constexpr float kLargestSafeSquare = 0x1p60F;

/// Whether all stored elements of a float32 tensor on the CPU have magnitudes from `low` to `high`.
inline bool has_magnitudes_within(const Tensor& tensor, float low, float high) {
  if (tensor.layout() != kStrided) return has_magnitudes_within(tensor._values(), low, high);
  if (!tensor.is_contiguous())
    return has_magnitudes_within(tensor.detach().contiguous(), low, high);
  const float* const values = tensor.data_ptr<float>();
  const int64_t count = tensor.numel();
  // Without an early exit, the loop vectorises.
  unsigned outside = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float magnitude = std::abs(values[i]);
    outside |= static_cast<unsigned>(!(magnitude >= low)) | static_cast<unsigned>(magnitude > high);
  }
  return outside == 0;
}

/// Of a float32 tensor on the CPU.
inline bool are_safe_squares(const Tensor& squares) {
  return has_magnitudes_within(squares, 1 / kLargestSafeSquare, kLargestSafeSquare);
}

/// Whether the host can see, without waiting for a GPU, that a float32 result is not finite.
inline bool has_overflowed(const Tensor& result) {
  return result.dtype() == kFloat32 && result.is_cpu() &&
         !has_magnitudes_within(result, 0, std::numeric_limits<float>::max());
}

/// `compute(wide)` rounded to `dtype`. `wide` is float32 or wider, and float64 if that overflows.
template <class Compute>
Tensor without_overflow(ScalarType dtype, const Compute& compute) {
  const Tensor result = compute(promote_types(dtype, kFloat32));
  return (has_overflowed(result) ? compute(kFloat64) : result).to(dtype);
}

}  // namespace lacuna
