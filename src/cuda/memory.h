#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/platform.h"
#include "runtime/allocator.h"

namespace lacuna::gpu {

runtime::Allocator& allocator(int index);

/// A temporary array for the current stream. It may die while kernels that use it are still queued,
/// because whatever reuses its block is queued behind them on the same stream.
template <class T>
runtime::Scratch<T> scratch(int64_t count) {
  return {allocator(current_device()), static_cast<size_t>(count)};
}

/// Whether `bytes` divides the address of each array.
template <class... T>
bool aligned_to(size_t bytes, const T*... arrays) {
  return ((reinterpret_cast<uintptr_t>(arrays) % bytes == 0) && ...);
}

}  // namespace lacuna::gpu
