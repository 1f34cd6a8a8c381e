#pragma once

#include "kernels/reductions.h"

namespace lacuna::cpu {

/// For kernels that add up their tasks' partial results.
inline void segment_sum(ScalarType dtype, const kernels::SegmentBounds& segments, int64_t width,
                        const void* input, void* output) {
  segment_reduce({.reduction = kernels::ReduceKind::Sum,
                  .dtype = dtype,
                  .segments = segments,
                  .width = width,
                  .input = input,
                  .output = output});
}

}  // namespace lacuna::cpu
