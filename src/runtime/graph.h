#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <vector>

#include "runtime/stream_allocator.h"
#include "runtime/streams.h"
#include "support/function_ref.h"

namespace lacuna::runtime {

/// GPU work that is recorded once and replayed with one launch.
///
/// A recorded kernel keeps its arguments, but a random stream and an optimiser's rule change from
/// step to step. So the host code that computes those is repeated before each replay, and passes
/// them through slots in device memory.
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
  /// The graph for whose replay this thread is repeating host code, if any.
  static Graph* preparing();
  /// Raises if this thread may not now queue work on `device`.
  static void check_launch(int device);

  /// Runs `now`, and keeps `again` for each replay. Both `pass` the same types in the same order.
  void repeat(FunctionRef<void()> now, std::function<void()> again);

  /// Where a captured kernel is to find `value`, as it is at each replay. Null outside `repeat`.
  template <class T>
  const T* pass(const T& value) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= sizeof(Slot));
    return static_cast<const T*>(pass_bytes(&value, sizeof(T)));
  }

 private:
  using Slot = std::array<uint64_t, 8>;
  static constexpr size_t kSlotsPerPage = 48;

  struct Repeated {
    std::function<void()> work;
    size_t end_slot;
  };

  const void* pass_bytes(const void* value, size_t bytes);

  int device_;
  void* capture_stream_ = nullptr;
  void* handle_ = nullptr;
  std::optional<StreamAllocator::Hold> device_memory_;
  std::optional<StreamAllocator::Hold> pinned_memory_;
  Event last_replay_;

  std::vector<Repeated> repeated_;
  std::vector<Slot> slots_;
  /// The slots on the device. They are not the capture's own blocks, which a replay overwrites.
  std::vector<Slot*> pages_;
  /// Within `repeat`, the next slot, and how far it may go.
  std::optional<size_t> next_slot_;
  size_t end_slot_ = SIZE_MAX;
};

}  // namespace lacuna::runtime
