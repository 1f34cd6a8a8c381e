#pragma once

#include <cstdint>

#include "kernels/portable.h"

namespace lacuna::kernels {

/// Segments of consecutive rows of an array. None is empty unless stated, except in a sum or
/// softmax.
struct SegmentBounds {
  int64_t count;
  /// The number of rows in all segments.
  int64_t rows;
  /// Where each segment starts, and then `rows`. If null, each has `length` rows.
  const int32_t* offsets;
  int64_t length;

  LACUNA_PORTABLE int64_t start(int64_t segment) const {
    return offsets != nullptr ? offsets[segment] : segment * length;
  }
};

/// Segments given by the id of each element of a vector, in any order.
struct SegmentIds {
  int64_t count;
  int64_t elements;
  const int32_t* ids;
};

}  // namespace lacuna::kernels
