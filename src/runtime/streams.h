#pragma once

#include <cstddef>
#include <cstdint>

#include "lacuna/core/device.h"
#include "runtime/driver.h"

// The order of work on GPUs. Every wait of the host goes through here, so that it is counted, is
// refused during a capture, and raises what kernels have flagged.

namespace lacuna::runtime {

struct Stream {
  int device = -1;
  /// 0 for the default stream.
  int id = 0;
  void* handle = nullptr;

  friend bool operator==(const Stream&, const Stream&) = default;
};

Stream default_stream(int device);
/// The next of a few streams that are handed out in turn.
Stream pooled_stream(int device, bool high_priority);
/// This thread's.
Stream current_stream(int device);
void set_current_stream(const Stream& stream);

/// Counts a launch on the current device, and gives its stream: the current one, or a capture's.
void* stream_for_launch();

/// What this thread has asked of GPUs.
struct Activity {
  int64_t launches = 0;
  int64_t waits = 0;
};
Activity& activity();

/// Counts a wait of the host, or raises if this thread is capturing a graph.
void note_wait();
void wait_for(const Stream& stream);
void wait_for_gpu(int device);

/// A point in a stream. One that was never recorded has happened.
///
/// A capture puts all work in one stream in the program's order, which satisfies every event. So
/// recording and blocking then do nothing.
class Event {
 public:
  explicit Event(bool timed = false) : timed_(timed) {}
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  /// -1 until it is recorded, and then fixed.
  int device() const { return device_; }
  bool is_timed() const { return timed_; }

  void record(const Stream& stream);
  /// Later work on `stream` waits for the event as it now is.
  void block(const Stream& stream) const;
  bool has_happened() const;
  /// Unlike the waits above it leaves flagged errors for later, so it suits cleaning up.
  void finish() const;
  float milliseconds_until(const Event& end) const;

 private:
  bool timed_;
  int device_ = -1;
  void* handle_ = nullptr;
};

/// Later work on `second` waits for all that is now queued on `first`.
void order_streams(const Stream& first, const Stream& second);

/// Copies between two devices, of which one at least is a GPU, in the order of their current
/// streams. With the host it waits, unless `pinned_block` names the block that holds its side.
void copy_bytes(void* to, Device target, const void* from, Device source, size_t bytes,
                void* pinned_block = nullptr);

}  // namespace lacuna::runtime
