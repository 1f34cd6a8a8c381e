#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "kernels/elementwise.h"
#include "kernels/portable.h"

namespace lacuna::kernels {

/// Philox4x32-10 (Salmon et al., 2011): 128 random bits from a key and a counter in two halves.
LACUNA_PORTABLE std::array<uint32_t, 4> philox(uint64_t key, uint64_t low, uint64_t high) {
  const auto lower = [](uint64_t word) { return static_cast<uint32_t>(word); };
  const auto upper = [](uint64_t word) { return static_cast<uint32_t>(word >> 32U); };
  std::array<uint32_t, 4> bits = {lower(low), upper(low), lower(high), upper(high)};
  std::array<uint32_t, 2> keys = {lower(key), upper(key)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * bits[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * bits[2];
    bits = {upper(second) ^ bits[1] ^ keys[0], lower(second), upper(first) ^ bits[3] ^ keys[1],
            lower(first)};
    keys = {keys[0] + 0x9E3779B9U, keys[1] + 0xBB67AE85U};
  }
  return bits;
}

/// How many elements of type `T` one 128-bit Philox block gives.
template <class T>
inline constexpr int kDrawsPerBlock = 16 / sizeof(T);

/// Writes the draws of one block. They depend on the seed, the stream and the block's number alone,
/// so any device and any split among threads gives the same sequence.
template <class T>
LACUNA_PORTABLE void draw_block(uint64_t seed, uint64_t stream, uint64_t block, T* draws) {
  const std::array<uint32_t, 4> bits = philox(seed, block, stream);
  for (int64_t i = 0; i < kDrawsPerBlock<T>; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      draws[i] = static_cast<float>(static_cast<int32_t>(bits[i] >> 8U)) * 0x1p-24F;
    } else {
      const uint64_t word = uint64_t{bits[2 * i]} << 32U | bits[2 * i + 1];
      if constexpr (std::is_same_v<T, double>) {
        draws[i] = static_cast<double>(static_cast<int64_t>(word >> 11U)) * 0x1p-53;
      } else {
        draws[i] = static_cast<int64_t>(word >> 1U);
      }
    }
  }
}

}  // namespace lacuna::kernels
