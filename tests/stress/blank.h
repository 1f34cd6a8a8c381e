#pragma once

#include <sys/mman.h>

#include "lacuna/lacuna.h"

namespace lacuna::test {

/// Zeros that take memory only where they are written. Undefined if the system will not map them.
inline Tensor blank(int64_t count, ScalarType dtype) {
  const size_t bytes = count * elementSize(dtype);
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return {};  // NOLINT(performance-no-int-to-ptr)
  return from_blob(
      data, {count}, [bytes](void* start) { munmap(start, bytes); }, dtype);
}

}  // namespace lacuna::test
