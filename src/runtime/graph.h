#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "runtime/stream_allocator.h"
#include "runtime/streams.h"

namespace lacuna::runtime {

/// GPU work that is recorded once and replayed with one launch.
///
/// A recorded kernel keeps its arguments, but a random seed, a step count and a learning rate
/// change from step to step. Such values are inputs: the kernel reads them from a small device
/// buffer, which each replay fills first.
class Graph {
 public:
  /// Starts to capture this thread's work on the current device.
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  /// Abandons a capture that has not ended.
  ~Graph();

  /// On the thread that is capturing it.
  void end_capture();
  /// Queues it on the current stream of its device.
  void replay();

  int device() const { return device_; }
  void* capture_stream() const { return capture_stream_; }

  /// The graph that this thread is capturing, if any.
  static Graph* capturing();
  /// Raises if this thread may not now queue work on `device`.
  static void check_launch(int device);

  /// Each replay first calls all the checks, any of which may raise.
  void add_check(std::function<void()> check) { checks_.push_back(std::move(check)); }
  /// It then calls these, in the order in which they were added.
  void add_callback(std::function<void()> callback) { callbacks_.push_back(std::move(callback)); }

  /// Device memory that holds what `compute` returns, which is called as a callback.
  template <class Compute, class T = std::invoke_result_t<Compute>>
  const T* add_input(Compute compute) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(Slot));
    const size_t index = slots_.size();
    const void* on_device = add_slot();
    add_callback([this, index, compute = std::move(compute)] {
      const T value = compute();
      std::memcpy(&slots_[index], &value, sizeof(T));
    });
    return static_cast<const T*>(on_device);
  }

 private:
  using Slot = std::array<uint64_t, 8>;
  static constexpr size_t kSlotsPerPage = 48;

  const Slot* add_slot();

  int device_;
  void* capture_stream_ = nullptr;
  void* handle_ = nullptr;
  std::optional<StreamAllocator::Hold> device_memory_;
  std::optional<StreamAllocator::Hold> pinned_memory_;
  Event last_replay_;

  std::vector<std::function<void()>> checks_;
  std::vector<std::function<void()>> callbacks_;
  /// One for each input.
  std::vector<Slot> slots_;
  /// The slots on the device. They are not the capture's own blocks, which a replay overwrites.
  std::vector<Slot*> pages_;
};

}  // namespace lacuna::runtime
