#pragma once

#include <cstdint>

#include "lacuna/random.h"

namespace lacuna::distributed {

/// A sequence that is another for each rank, and for each place in the common one.
inline RandomState variant_for(int rank, RandomState common) {
  // Odd and without pattern, so that nearby seeds, ranks and places do not meet.
  constexpr uint64_t kRankSpread = 0xd1b54a32d192ed03;
  constexpr uint64_t kPlaceSpread = 0x8cb92ba72f3d8dd7;
  return {common.seed + kRankSpread * (rank + 1) + kPlaceSpread * common.draws, 0};
}

}  // namespace lacuna::distributed
