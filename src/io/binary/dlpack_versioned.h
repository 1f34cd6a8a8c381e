#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>

// Debian 12 has a header from before DLPack 1.0. The standard fixes this layout
// for all versions 1.x, and the place of the first three fields for ever.
#ifndef DLPACK_MAJOR_VERSION

struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};

#define DLPACK_FLAG_BITMASK_READ_ONLY (1UL << 0UL)

#endif
