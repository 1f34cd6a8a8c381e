#pragma once

#include "lacuna/core/tensor.h"

namespace lacuna::raw {

/// As `random`, into a contiguous tensor.
void random_into(const Tensor& result);

}  // namespace lacuna::raw
