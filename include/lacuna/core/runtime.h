#pragma once

#include <cstddef>
#include <cstdint>

#include "lacuna/core/device.h"

namespace lacuna {

/// Sets how many threads CPU kernels use. Results do not depend on it.
///
/// The default is the number of cores in the affinity mask, or a container's CPU quota if that is
/// less. The quota is read once, from /sys/fs/cgroup. A `tbb::global_control` of yours limits
/// lacuna only while it lives. Your OpenMP settings stay as they are, a cancelled TBB loop of yours
/// cuts no kernel short, and every task uses the rounding mode of the calling thread.
void set_num_threads(int count);
int get_num_threads();

/// Restarts the one random stream that serves all devices. A program starts with seed 0.
void manual_seed(uint64_t seed);

/// Bytes of one device's caching allocator.
struct MemoryStats {
  size_t allocated = 0;  ///< Held by live tensors.
  size_t peak = 0;       ///< The most that `allocated` has been since `reset_peak_memory`.
  size_t cached = 0;     ///< Free, and kept for reuse.
};

/// Counts tensors and the temporary arrays of kernels, over all threads.
MemoryStats memory_stats(Device device = kCPU);
/// Starts `MemoryStats::peak` again from what is allocated now.
void reset_peak_memory(Device device = kCPU);
/// Returns cached memory to the system. That includes the patterns of sparse products and of
/// blocked layouts that no tensor uses any more.
void empty_cache(Device device = kCPU);

namespace cuda {

/// Whether lacuna was built with CUDA and this machine has a usable GPU.
bool is_available();
size_t device_count();
/// Waits for the work queued on a GPU, by default the current one.
void synchronize(int64_t device_index = -1);

}  // namespace cuda
}  // namespace lacuna
