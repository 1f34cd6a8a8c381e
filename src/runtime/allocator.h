#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lacuna/core/device.h"
#include "lacuna/core/runtime.h"

namespace lacuna::runtime {

/// The memory of one device. Any thread may use it.
class Allocator {
 public:
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  /// Null for 0 bytes. When memory is exhausted it empties the cache, tries again, and then raises.
  virtual void* allocate(size_t bytes) = 0;
  /// `bytes` is what was asked for.
  virtual void release(void* block, size_t bytes) noexcept = 0;

  virtual void empty_cache() = 0;
  virtual void reset_peak() = 0;
  virtual MemoryStats stats() const = 0;

 protected:
  explicit Allocator(Device device) : device_(device) {}

  Device device() const { return device_; }
  [[noreturn]] void raise_exhausted(size_t bytes) const;

 private:
  Device device_;
};

/// Keeps freed blocks by size class, because a training loop asks for the same sizes at every step
/// and fresh memory costs a page fault per page, or on a GPU a synchronisation.
///
/// Before it takes fresh memory, it trims the cache so that all it holds is little more than the
/// most that tensors have held at once, starting with the sizes that were asked for longest ago. A
/// size that is wanted again borrows a larger block, or failing that raises the limit, up to twice
/// that most. So a steady loop soon finds all its blocks in the cache.
class CachingAllocator final : public Allocator {
 public:
  /// The device's own allocator. Blocks are aligned to 64 bytes or more.
  struct Source {
    /// Returns null when memory is exhausted.
    std::function<void*(size_t bytes)> allocate;
    /// Does not throw.
    std::function<void(void* block)> release;
  };

  CachingAllocator(Device device, Source source, bool trims = true)
      : Allocator(device), source_(std::move(source)), trims_(trims) {}
  ~CachingAllocator() override { empty_cache(); }

  /// The size of the block that holds `bytes`: at most an eighth more.
  static size_t block_size(size_t bytes);

  /// Null if neither the cache nor the source has a block for `bytes` > 0.
  void* try_allocate(size_t bytes);
  void* allocate(size_t bytes) override;
  void release(void* block, size_t bytes) noexcept override;

  void empty_cache() override;
  void reset_peak() override;
  MemoryStats stats() const override;

  /// Keeps other threads out, as during a `fork`.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  static constexpr size_t kClassCount = 512;

  /// The free blocks of one size class.
  struct Shelf {
    std::vector<void*> blocks;
    size_t block_size = 0;
    uint64_t last_request = 0;
    /// How many blocks were trimmed, and have not been wanted since.
    size_t trimmed = 0;
  };

  void* take(Shelf& shelf);
  /// Null if no larger block is free that would not be mostly wasted.
  void* borrow(size_t size_class);
  void trim(size_t incoming);

  Source source_;
  bool trims_;
  mutable std::mutex mutex_;
  MemoryStats stats_;
  /// The highest `stats_.allocated`, which `reset_peak` leaves alone.
  size_t high_water_ = 0;
  /// The bytes that were trimmed and then wanted again.
  size_t missed_ = 0;
  uint64_t requests_ = 0;
  std::array<Shelf, kClassCount> shelves_;
  /// The shelf of each block that serves a smaller size.
  std::unordered_map<void*, Shelf*> borrowed_;
};

/// A kernel's temporary array, uninitialised.
template <class T>
class Scratch {
 public:
  Scratch(Allocator& allocator, size_t count)
      : allocator_(allocator),
        bytes_(count * sizeof(T)),
        data_(static_cast<T*>(allocator.allocate(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { allocator_.release(data_, bytes_); }

  T* data() const { return data_; }

 private:
  Allocator& allocator_;
  size_t bytes_;
  T* data_;
};

}  // namespace lacuna::runtime
