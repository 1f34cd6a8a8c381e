#include "runtime/streams.h"

#include <array>
#include <mutex>
#include <utility>

#include "runtime/device_error.h"
#include "runtime/graph.h"
#include "runtime/stream_allocator.h"
#include "support/check.h"

namespace lacuna::runtime {
namespace {

/// Entries without a device stand for the default stream.
thread_local std::array<Stream, kMaxGpus> current_streams;

bool is_captured(int device) {
  return Graph::capturing() != nullptr && Graph::capturing()->device() == device;
}

}  // namespace

OnGpu::OnGpu(int index) : previous_(driver().current_device()), switched_(index != previous_) {
  if (switched_) driver().set_device(index);
}

OnGpu::~OnGpu() {
  if (switched_) return_to_gpu(previous_);
}

void return_to_gpu(int index) noexcept {
  try {
    driver().set_device(index);
  } catch (const Error&) {
    // See the declaration.
  }
}

Stream default_stream(int device) { return {device, 0, driver().default_stream()}; }

Stream pooled_stream(int device, bool high_priority) {
  constexpr int kPoolSize = 32;
  struct Pool {
    std::array<void*, kPoolSize> handles;
    int next;
  };
  static std::mutex mutex;
  static std::array<std::array<Pool, 2>, kMaxGpus> pools;
  const std::lock_guard lock(mutex);
  Pool& pool = pools[device][high_priority ? 1 : 0];
  const int place = std::exchange(pool.next, (pool.next + 1) % kPoolSize);
  if (pool.handles[place] == nullptr) {
    const OnGpu on(device);
    pool.handles[place] = driver().create_stream(high_priority);
  }
  return {device, 1 + place + (high_priority ? kPoolSize : 0), pool.handles[place]};
}

Stream current_stream(int device) {
  return current_streams[device].device == device ? current_streams[device]
                                                  : default_stream(device);
}

void set_current_stream(const Stream& stream) { current_streams[stream.device] = stream; }

void* stream_for_launch() {
  const int device = driver().current_device();
  ++activity().launches;
  Graph::check_launch(device);
  return is_captured(device) ? Graph::capturing()->capture_stream() : current_stream(device).handle;
}

Activity& activity() {
  thread_local Activity counts;
  return counts;
}

void note_wait() {
  LACUNA_REQUIRE_STATE(
      Graph::capturing() == nullptr,
      "CUDAGraph: the step waits for the GPU, which cannot be captured. Run it once "
      "before capturing it, and keep out of it item(), copies to or from the CPU, and ops "
      "whose result has a size that depends on the data.");
  ++activity().waits;
}

void wait_for(const Stream& stream) {
  note_wait();
  const OnGpu on(stream.device);
  driver().finish_stream(stream.handle);
  raise_device_error();
}

void wait_for_gpu(int device) {
  note_wait();
  const OnGpu on(device);
  driver().finish_device();
  raise_device_error();
}

Event::~Event() {
  if (handle_ != nullptr) driver().destroy_event(handle_);
}

void Event::record(const Stream& stream) {
  LACUNA_REQUIRE_STATE(
      device_ == -1 || device_ == stream.device,
      "CUDAEvent: it belongs to cuda:{}, but the stream to cuda:{}. Use another event.", device_,
      stream.device);
  if (is_captured(stream.device)) return;
  const OnGpu on(stream.device);
  if (handle_ == nullptr) handle_ = driver().create_event(timed_);
  device_ = stream.device;
  driver().record(handle_, stream.handle);
}

void Event::block(const Stream& stream) const {
  if (handle_ == nullptr || is_captured(stream.device)) return;
  const OnGpu on(stream.device);
  driver().queue_wait(handle_, stream.handle);
}

bool Event::has_happened() const { return handle_ == nullptr || driver().has_happened(handle_); }

void Event::finish() const {
  if (handle_ != nullptr) driver().finish_event(handle_);
}

float Event::milliseconds_until(const Event& end) const {
  const OnGpu on(device_);
  return driver().milliseconds_between(handle_, end.handle_);
}

void order_streams(const Stream& first, const Stream& second) {
  Event done;
  done.record(first);
  done.block(second);
}

void copy_bytes(void* to, Device target, const void* from, Device source, size_t bytes,
                void* pinned_block) {
  const Stream stream = current_stream((source.is_cuda() ? source : target).index());
  const OnGpu on(stream.device);
  if (source.is_cuda() && target.is_cuda()) {
    Graph::check_launch(target.index());
    // Work on the target's stream may still use the memory, perhaps as an earlier tensor's.
    const Stream other = current_stream(target.index());
    order_streams(other, stream);
    driver().queue_copy(to, from, bytes, stream_for_launch());
    order_streams(stream, other);
  } else if (pinned_block != nullptr) {
    pinned_allocator().record_stream(pinned_block, stream);
    driver().queue_copy(to, from, bytes, stream_for_launch());
  } else {
    note_wait();
    driver().queue_copy(to, from, bytes, stream_for_launch());
    driver().finish_stream(stream.handle);
    raise_device_error();
  }
}

}  // namespace lacuna::runtime
