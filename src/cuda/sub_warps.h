#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/portable.h"

namespace lacuna::gpu {

inline constexpr int kWarpSize = 32;

/// One thread's place in `SubWarps`.
struct ThreadCoord {
  int64_t item;
  int64_t column;
  /// The thread takes rows `lane`, `lane + lanes` and so on of its item.
  int lane;
  int lanes;
};

/// Assigns threads to `items` runs of rows that are `width` columns wide. The threads that share an
/// item and a column are a sub-warp, and always sit in one warp.
///
/// Neighbouring threads take neighbouring columns, and then neighbouring rows, so that a warp reads
/// consecutive memory at any width.
class SubWarps {
 public:
  /// Sub-warps grow until a thread has about two of `typical_rows` rows, or the warp is full.
  SubWarps(int64_t items, int64_t width, int64_t typical_rows)
      : items_(items),
        width_(width),
        column_bits_(std::min(ceil_log2(width), ceil_log2(kWarpSize))),
        lane_bits_(std::min(ceil_log2(typical_rows / 2), ceil_log2(kWarpSize) - column_bits_)),
        tiles_(kernels::ceil_div(width, spacing())) {}

  LACUNA_PORTABLE int lanes() const { return 1 << lane_bits_; }
  /// The distance between the threads of a sub-warp.
  LACUNA_PORTABLE int spacing() const { return 1 << column_bits_; }
  /// A whole number of warps.
  LACUNA_PORTABLE int64_t threads() const {
    return kernels::ceil_div(items_ * tiles_ * spacing() * lanes(), kWarpSize) * kWarpSize;
  }

  LACUNA_PORTABLE ThreadCoord coord(int64_t thread) const {
    const int64_t tile = thread >> (column_bits_ + lane_bits_);
    const int64_t item = tiles_ == 1 ? tile : tile / tiles_;
    const int64_t column = (tile - item * tiles_) * spacing() + (thread & (spacing() - 1));
    return {item, column, static_cast<int>((thread >> column_bits_) & (lanes() - 1)), lanes()};
  }

  /// False for the threads that only pad a tile or a warp. A sub-warp is all padding or none.
  LACUNA_PORTABLE bool has_work(const ThreadCoord& coord) const {
    return coord.item < items_ && coord.column < width_;
  }

 private:
  static int ceil_log2(int64_t value) {
    return std::countr_zero(std::bit_ceil(static_cast<uint64_t>(value)));
  }

  int64_t items_;
  int64_t width_;
  int column_bits_;
  int lane_bits_;
  /// How many groups of `spacing()` columns cover the width.
  int64_t tiles_;
};

}  // namespace lacuna::gpu
