#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"

namespace lacuna::sparse {

enum class Statistic : uint8_t { Mean, Max, Min, Product, LogSumExp };

/// A reduction of a sparse tensor, over its stored entries or `with_zeros` over all elements.
Tensor reduce(const char* op, Statistic statistic, const Tensor& input, IntArrayRef dims,
              bool keepdim, bool with_zeros);

/// The type in which a product is taken. A few factors can leave the range of float32 and return.
constexpr ScalarType product_type(ScalarType dtype) {
  return isFloatingType(dtype) ? kFloat64 : kInt64;
}

}  // namespace lacuna::sparse
