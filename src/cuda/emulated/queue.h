#pragma once

#include <functional>

namespace lacuna::gpu {

/// Queues `work` on `runtime::stream_for_launch()`. It runs only once the host waits for it, and
/// alone may touch the emulated device's memory.
void queue(std::function<void()> work);

}  // namespace lacuna::gpu
