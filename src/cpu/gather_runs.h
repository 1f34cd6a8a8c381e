#pragma once

#include <cstdint>

namespace lacuna::cpu {

/// output[i] = input[index[i]], for as long as the indices rise slowly, as the ids of sorted
/// segments do. `input` has `range` words. Returns how many of the `count` it has written.
int64_t gather_runs(const uint32_t* input, int64_t range, const int32_t* index, int64_t count,
                    uint32_t* output);

}  // namespace lacuna::cpu
