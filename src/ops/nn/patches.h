#pragma once

#include <array>

#include "kernels/layers.h"
#include "lacuna/core/tensor.h"

namespace lacuna {

/// Does the work of `kernels::Convolve`, but for the bias, as matrix products with the input's
/// patches. It serves any device, dtype and strides, and empty operands. Nothing may be tracked.
void convolve_by_patches(const kernels::Convolve& shape, const std::array<Tensor, 3>& operands);

}  // namespace lacuna
