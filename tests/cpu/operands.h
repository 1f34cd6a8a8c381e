#pragma once

#include <array>
#include <cstdint>

#include "harness/array.h"
#include "lacuna/core/options.h"

namespace lacuna::test {

/// Around the vector widths and their multiples.
constexpr std::array<int64_t, 9> kWidths = {1, 3, 7, 16, 17, 40, 100, 129, 300};
constexpr std::array kWideFloats = {kFloat32, kFloat64};

/// Small whole numbers, whose sums and products are exact in any order of addition.
inline Array whole(const Shape& sizes, uint32_t seed) {
  return Array::integers(sizes, -4, 4, seed);
}

}  // namespace lacuna::test
