#pragma once

#include "kernels/layers.h"

namespace lacuna::cpu {

/// A faster way for some float32 convolutions, which `convolve` takes where it can.
bool suits_winograd(const kernels::Convolve& args);
/// False if the result is not finite. It subtracts cells from each other, so that may be NaN where
/// the direct way gives an infinity, or even a number.
[[nodiscard]] bool winograd(const kernels::Convolve& args);

}  // namespace lacuna::cpu
