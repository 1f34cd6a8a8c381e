#pragma once

#include <cstddef>

// GCC names its sanitizers by macros, and Clang by features.
#ifdef __has_feature
#define LACUNA_HAS_FEATURE(name) __has_feature(name)
#else
#define LACUNA_HAS_FEATURE(name) 0
#endif

namespace lacuna {

/// Whether this file is compiled with the address or the thread sanitizer.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
    LACUNA_HAS_FEATURE(address_sanitizer) || LACUNA_HAS_FEATURE(thread_sanitizer)
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

/// A sanitizer cannot see masked vector moves, or into other libraries. These touch each byte of
/// such an access where it can, and change none.
[[gnu::noinline]] inline void show_read(const void* from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) {
    [[maybe_unused]] const char byte = static_cast<const volatile char*>(from)[i];
  }
}

[[gnu::noinline]] inline void show_write(void* to, size_t bytes) {
  auto* const place = static_cast<volatile char*>(to);
  for (size_t i = 0; i < bytes; ++i) place[i] = place[i];
}

}  // namespace lacuna
