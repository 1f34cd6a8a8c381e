#pragma once

#include "lacuna/core/tensor.h"

namespace lacuna::sparse {

/// The product of two sparse matrices, or of two equal batches of them, that are known to fit.
Tensor spgemm(const char* op, const Tensor& input, const Tensor& other);

}  // namespace lacuna::sparse
