#pragma once

#include <cstdint>

#include "kernels/indexing.h"
#include "kernels/portable.h"

namespace lacuna::kernels {

/// Places the values of some neighbouring lines, in order.
template <class T>
LACUNA_PORTABLE void scatter_along_dim(MoveAlongDim args, int64_t group, int64_t first_column,
                                       int64_t columns) {
  const T* values = static_cast<const T*>(args.input);
  T* lines = static_cast<T*>(args.output) + group * args.range * args.width;
  for (int64_t row = group * args.length; row < (group + 1) * args.length; ++row) {
    for (int64_t column = first_column; column < first_column + columns; ++column) {
      const int64_t i = row * args.width + column;
      T& place = lines[args.index[i] * args.width + column];
      place = args.accumulate ? place + values[i] : values[i];
    }
  }
}

}  // namespace lacuna::kernels
