#pragma once

#include <cstdint>

namespace lacuna::cpu {

inline constexpr int64_t kCacheLineBytes = 64;
/// About what stays in the last-level cache.
inline constexpr int64_t kSharedCacheBytes = 24 << 20;

/// Asks for the row that an index further on will pick, since no hardware can guess it.
template <class Index>
class RowPrefetcher {
 public:
  /// Each of `count` indices picks one of `rows` rows, which lie `row_bytes` apart.
  RowPrefetcher(const void* array, int64_t rows, int64_t row_bytes, const Index* indices,
                int64_t count)
      : array_(static_cast<const char*>(array)),
        row_bytes_(row_bytes),
        indices_(indices),
        distance_(rows * row_bytes + count * kBytesPerIndex > kSharedCacheBytes ? kFar : kNear),
        end_(rows * row_bytes > kOwnCacheBytes ? count - distance_ : 0) {}

  /// From this position on, there is nothing to ask for.
  int64_t end() const { return end_; }
  bool is_far() const { return distance_ == kFar; }

  /// For `kCount` positions from this one.
  template <int64_t kCount = 1>
  [[gnu::always_inline]] void ahead_of(int64_t position, int64_t bytes) const {
    if (position + kCount > end_) return;
    is_far() ? fetch<true, kCount>(position, bytes) : fetch<false, kCount>(position, bytes);
  }

  /// For a caller that knows the positions to be before `end`.
  template <bool kIsFar, int64_t kCount = 1>
  [[gnu::always_inline]] void fetch(int64_t position, int64_t bytes) const {
    // From memory, into the second-level cache only: it tracks far more misses than the first.
    constexpr int kLocality = kIsFar ? 2 : 3;
#pragma GCC unroll 16
    for (int64_t k = 0; k < kCount; ++k) {
      const char* row = array_ + indices_[position + k + (kIsFar ? kFar : kNear)] * row_bytes_;
      for (int64_t i = 0; i < bytes; i += kCacheLineBytes)
        __builtin_prefetch(row + i, 0, kLocality);
      if (bytes > kCacheLineBytes / 2 && row_bytes_ % kCacheLineBytes != 0)
        __builtin_prefetch(row + bytes - 1, 0, kLocality);
    }
  }

 private:
  static constexpr int64_t kNear = 24;
  static constexpr int64_t kFar = 128;
  /// A smaller array stays in the second-level cache, where prefetching only costs.
  static constexpr int64_t kOwnCacheBytes = 1 << 20;
  /// Of the indices and values that stream past the array.
  static constexpr int64_t kBytesPerIndex = 8;

  const char* array_;
  int64_t row_bytes_;
  const Index* indices_;
  int64_t distance_;
  int64_t end_;
};

}  // namespace lacuna::cpu
