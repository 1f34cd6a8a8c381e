#pragma once

#include <array>
#include <mutex>

#include "cuda/platform.h"

namespace lacuna::gpu {

/// The current GPU's handle to a library, made on first use.
///
/// One thread holds it at a time, because it carries the stream and the workspace of a call.
/// Handles are never destroyed, as the runtime may shut down before them.
template <class Handle>
class SharedHandle {
 public:
  explicit SharedHandle(Handle (*create)()) : slot_(current_slot()), lock_(slot_.mutex) {
    if (slot_.handle == nullptr) slot_.handle = create();
  }

  Handle get() const { return slot_.handle; }

 private:
  struct Slot {
    std::mutex mutex;
    Handle handle = nullptr;
  };

  static Slot& current_slot() {
    static auto& slots = *new std::array<Slot, runtime::kMaxGpus>;
    return slots.at(current_device());
  }

  Slot& slot_;
  std::lock_guard<std::mutex> lock_;
};

}  // namespace lacuna::gpu
