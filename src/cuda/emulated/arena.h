#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

#include "support/check.h"

namespace lacuna::gpu {

/// Memory that is a segmentation fault to touch unless it is open, as a real GPU's is for the host.
///
/// It holds small blocks end to end, and never reuses them. Guarding larger ones too would slow
/// every wait, since the cost of `mprotect` follows the number of pages.
class GuardedArena {
 public:
  class Open {
   public:
    explicit Open(GuardedArena& arena) : arena_(arena) {
      if (arena_.users_++ == 0) mprotect(arena_.start_, kCapacity, PROT_READ | PROT_WRITE);
    }
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open() {
      if (--arena_.users_ == 0) mprotect(arena_.start_, kCapacity, PROT_NONE);
    }

   private:
    GuardedArena& arena_;
  };

  GuardedArena() : start_(mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    LACUNA_REQUIRE_STATE(start_ != MAP_FAILED,  // NOLINT(performance-no-int-to-ptr)
                         "The emulated GPU could not map {} bytes. Free some memory.", kCapacity);
  }

  /// Null if the block is not small, or does not fit.
  void* take(size_t bytes) {
    if (bytes > kLargestGuarded || bytes > kCapacity - used_) return nullptr;
    used_ += bytes;
    return static_cast<std::byte*>(start_) + (used_ - bytes);
  }

  bool holds(const void* block) const {
    return reinterpret_cast<uintptr_t>(block) - reinterpret_cast<uintptr_t>(start_) < kCapacity;
  }

 private:
  static constexpr size_t kCapacity = size_t{16} << 20U;
  static constexpr size_t kLargestGuarded = size_t{16} << 10U;

  void* start_;
  size_t used_ = 0;
  int users_ = 0;
};

}  // namespace lacuna::gpu
