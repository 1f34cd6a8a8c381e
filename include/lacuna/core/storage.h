#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "lacuna/core/device.h"
#include "lacuna/core/intrusive_ptr.h"

namespace lacuna {

namespace runtime {
class Allocator;
}

/// A block of memory on one device, shared by a tensor and its aliases.
class StorageImpl : public RefCounted {
 public:
  /// Takes `nbytes` uninitialised bytes from the device's caching allocator.
  StorageImpl(size_t nbytes, Device device);
  StorageImpl(size_t nbytes, Device device, runtime::Allocator& allocator);
  /// Borrows memory, and holds `owner`, if any, for as long as it does.
  StorageImpl(void* data, size_t nbytes, Device device, std::shared_ptr<void> owner = {});
  ~StorageImpl();

  void* data() const { return data_; }
  size_t nbytes() const { return nbytes_; }
  Device device() const { return device_; }
  bool owns_data() const { return allocator_ != nullptr; }
  /// Null for borrowed memory.
  runtime::Allocator* allocator() const { return allocator_; }

  /// For a copy that could be taken for a view, where a write would be lost: makes ops refuse to
  /// write here, with a literal `reason`, until the storage is adopted.
  void refuse_writes(const char* reason) {
    if (!is_sealed_) write_refusal_ = reason;
  }
  /// The same for good, for indices that kernels trust.
  void seal(const char* reason) {
    is_sealed_ = true;
    write_refusal_ = reason;
  }
  /// Null if ops may write.
  const char* write_refusal() const { return write_refusal_; }
  /// Notes that a leaf or a module keeps its values here. Ops may then write them, but a GPU does
  /// not while it has an error to report.
  void adopt() {
    refuse_writes(nullptr);
    is_adopted_ = true;
  }
  bool is_adopted() const { return is_adopted_; }

 private:
  Device device_;
  runtime::Allocator* allocator_ = nullptr;
  size_t nbytes_;
  void* data_;
  std::shared_ptr<void> owner_;
  std::atomic<const char*> write_refusal_ = nullptr;
  std::atomic<bool> is_adopted_ = false;
  std::atomic<bool> is_sealed_ = false;
};

using Storage = IntrusivePtr<StorageImpl>;

}  // namespace lacuna
