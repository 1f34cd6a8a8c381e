#include "tensor/backend.h"

#include "lacuna/core/runtime.h"
#include "runtime/stream_allocator.h"
#include "runtime/streams.h"
#include "support/check.h"
#include "tensor/evictable.h"

namespace lacuna {
namespace {

runtime::Allocator& allocator_of(Device device) {
  device = resolve(device);
  return Backend(device)->allocator(device.index());
}

}  // namespace

Device resolve(Device device) {
  if (device.is_cpu()) return device;
  LACUNA_REQUIRE_STATE(
      kernels::cuda_table() != nullptr,
      "Device {} is not available, because lacuna was built without CUDA. Use the CPU, or "
      "rebuild with -DLACUNA_CUDA=ON.",
      device);
  const auto count = static_cast<int>(cuda::device_count());
  LACUNA_REQUIRE_STATE(count > 0 && device.index() >= -1 && device.index() < count,
                       "Device {} is not available: this machine has {} usable GPUs. Check "
                       "cuda::is_available(), or use the CPU.",
                       device, count);
  return device.has_index() ? device : Device(kCUDA, runtime::driver().current_device());
}

void Backend::switch_to(int index) {
  if (const int current = runtime::driver().current_device(); current != index) {
    runtime::driver().set_device(index);
    previous_ = current;
  }
}

void Backend::switch_back() const noexcept { runtime::return_to_gpu(previous_); }

void set_num_threads(int count) {
  LACUNA_REQUIRE(count > 0, "set_num_threads: count is {}, but must be at least 1.", count);
  kernels::set_cpu_threads(count);
}

int get_num_threads() { return kernels::cpu_threads(); }

MemoryStats memory_stats(Device device) { return allocator_of(device).stats(); }
void reset_peak_memory(Device device) { allocator_of(device).reset_peak(); }

void empty_cache(Device device) {
  Evictable::evict_all(resolve(device));
  allocator_of(device).empty_cache();
  if (device.is_cuda()) runtime::pinned_allocator().empty_cache();
}

size_t cuda::device_count() {
  static const int count = kernels::cuda_table() != nullptr ? runtime::driver().device_count() : 0;
  return count;
}

bool cuda::is_available() { return device_count() > 0; }

void cuda::synchronize(int64_t device_index) {
  runtime::wait_for_gpu(resolve({kCUDA, static_cast<int>(device_index)}).index());
}

}  // namespace lacuna
