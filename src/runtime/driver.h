#pragma once

#include <cstddef>

namespace lacuna::runtime {

/// GPUs beyond this many are not offered.
inline constexpr int kMaxGpus = 32;

/// The calls that lacuna makes to the CUDA runtime, with none of its own logic. Streams, events and
/// graphs are opaque handles, and belong to the current device. A failure raises `Error`.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// 0, rather than an error, on a machine without a GPU or its driver.
  virtual int device_count() = 0;
  virtual int current_device() = 0;
  virtual void set_device(int index) = 0;
  virtual void finish_device() = 0;

  /// Aligned to 256 bytes, and null when there is none left. Kernels can write pinned memory too.
  virtual void* allocate(size_t bytes, bool pinned) = 0;
  /// Waits for the device.
  virtual void release(void* block, bool pinned) noexcept = 0;
  /// Between any two memories. Host memory must stay as it is until the copy has run.
  virtual void queue_copy(void* to, const void* from, size_t bytes, void* stream) = 0;
  /// Queues a write of a few 8-byte words on the current stream. `from` is done with on return.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;

  virtual void* default_stream() = 0;
  /// It is never destroyed, and is not ordered with the default stream.
  virtual void* create_stream(bool high_priority) = 0;
  virtual bool is_idle(void* stream) = 0;
  virtual void finish_stream(void* stream) = 0;

  virtual void* create_event(bool timed) = 0;
  virtual void destroy_event(void* event) noexcept = 0;
  virtual void record(void* event, void* stream) = 0;
  virtual void queue_wait(void* event, void* stream) = 0;
  virtual bool has_happened(void* event) = 0;
  virtual void finish_event(void* event) = 0;
  virtual float milliseconds_between(void* start, void* end) = 0;

  /// Until `end_capture`, work queued on `stream` is recorded and not run.
  virtual void begin_capture(void* stream) = 0;
  /// The capture is over even if this raises.
  virtual void* end_capture(void* stream) = 0;
  virtual void queue_graph(void* graph, void* stream) = 0;
  virtual void destroy_graph(void* graph) noexcept = 0;
};

/// Null in a build without CUDA.
Driver* cuda_driver();
inline Driver& driver() { return *cuda_driver(); }

/// Makes a GPU the current one while it lives.
class OnGpu {
 public:
  explicit OnGpu(int index);
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu();

 private:
  int previous_;
  bool switched_;
};

/// For destructors. It fails only if the context is lost, which the next call will report.
void return_to_gpu(int index) noexcept;

}  // namespace lacuna::runtime
