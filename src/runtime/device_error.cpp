#include "runtime/device_error.h"

#include <array>
#include <mutex>

#include "runtime/driver.h"
#include "support/check.h"

namespace lacuna::runtime {
namespace {

std::mutex mutex;
std::array<DeviceErrorFlag, kMaxGpus> flags;

void copy_now(void* to, const void* from, size_t bytes) {
  driver().queue_copy(to, from, bytes, driver().default_stream());
  driver().finish_stream(driver().default_stream());
}

void clear(const DeviceErrorFlag& flag) {
  // In this order, an error that is flagged meanwhile is either dropped or seen, never stuck.
  *flag.raised = 0;
  // The rest of the record is left alone, as a kernel may fill it as soon as it is unclaimed.
  const int32_t unclaimed = 0;
  copy_now(&flag.record->claimed, &unclaimed, sizeof(unclaimed));
}

}  // namespace

void DeviceError::raise() const {
  const std::string text =
      message(error_format.format, error_format.op, position, value, size, error_format.detail);
  if (error_format.is_index) throw IndexError(text);
  throw ValueError(text);
}

DeviceErrorFlag device_error_flag() {
  const std::lock_guard lock(mutex);
  DeviceErrorFlag& flag = flags[driver().current_device()];
  if (flag.record == nullptr) {
    const DeviceErrorFlag fresh = {static_cast<DeviceErrorFlag::Record*>(
                                       driver().allocate(sizeof(DeviceErrorFlag::Record), false)),
                                   static_cast<int32_t*>(driver().allocate(sizeof(int32_t), true))};
    LACUNA_REQUIRE_ELSE(OutOfMemoryError, fresh.record != nullptr && fresh.raised != nullptr,
                        "Out of memory on the GPU. Call empty_cache(kCUDA), or free some tensors.");
    clear(fresh);
    flag = fresh;
  }
  return flag;
}

const int32_t* device_error_word() {
  const std::lock_guard lock(mutex);
  DeviceErrorFlag::Record* record = flags[driver().current_device()].record;
  return record != nullptr ? &record->claimed : nullptr;
}

void raise_device_error() {
  const std::lock_guard lock(mutex);
  for (int device = 0; device < driver().device_count(); ++device) {
    const DeviceErrorFlag& flag = flags[device];
    if (flag.record == nullptr || *flag.raised == 0) continue;
    const OnGpu on(device);
    // The kernel may be on another stream than the one just waited for.
    driver().finish_device();
    DeviceErrorFlag::Record record = {};
    copy_now(&record, flag.record, sizeof(record));
    clear(flag);
    record.error.raise();
  }
}

}  // namespace lacuna::runtime
