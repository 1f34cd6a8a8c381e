#include "cuda/native/runtime.h"

#include <algorithm>

#include "cuda/platform.h"
#include "support/check.h"

namespace lacuna::gpu {
namespace {

/// The runtime keeps a failure until it is read, and would blame the next launch for it.
void forget_error() noexcept { static_cast<void>(cudaGetLastError()); }

/// Releasing fails once the runtime has shut down, or after an error that every later call reports.
void check_release(cudaError_t status) noexcept {
  if (status != cudaSuccess) forget_error();
}

bool is_ready(cudaError_t status) {
  if (status == cudaErrorNotReady) {
    forget_error();
    return false;
  }
  check(status, "report progress");
  return true;
}

cudaStream_t as_stream(void* handle) { return static_cast<cudaStream_t>(handle); }
cudaEvent_t as_event(void* handle) { return static_cast<cudaEvent_t>(handle); }
cudaGraphExec_t as_graph(void* handle) { return static_cast<cudaGraphExec_t>(handle); }

class CudaDriver final : public runtime::Driver {
 public:
  int device_count() override {
    static const int count = [] {
      int found = 0;
      if (cudaGetDeviceCount(&found) == cudaSuccess) return std::min(found, runtime::kMaxGpus);
      forget_error();
      return 0;
    }();
    return count;
  }

  int current_device() override {
    int index = 0;
    check(cudaGetDevice(&index), "find the current GPU");
    return index;
  }

  void set_device(int index) override { check(cudaSetDevice(index), "select a GPU"); }
  void finish_device() override { check(cudaDeviceSynchronize(), "finish the queued work"); }

  void* allocate(size_t bytes, bool pinned) override {
    void* block = nullptr;
    // With unified addressing, which every supported GPU has, kernels use the host's pointer.
    const cudaError_t status =
        pinned ? cudaHostAlloc(&block, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
               : cudaMalloc(&block, bytes);
    if (status == cudaErrorMemoryAllocation) {
      forget_error();
      return nullptr;
    }
    check(status, "allocate memory");
    return block;
  }

  void release(void* block, bool pinned) noexcept override {
    check_release(pinned ? cudaFreeHost(block) : cudaFree(block));
  }

  void queue_copy(void* to, const void* from, size_t bytes, void* stream) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)), "copy memory");
  }
  void upload(void* to, const void* from, size_t bytes) override { upload_words(to, from, bytes); }

  /// It is named, since stream 0 means one per thread under nvcc's `--default-stream per-thread`.
  void* default_stream() override { return cudaStreamLegacy; }

  void* create_stream(bool high_priority) override {
    cudaStream_t stream = nullptr;
    // A lower number is more urgent, and one beyond the device's range is clamped.
    check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, high_priority ? -1 : 0),
          "make a stream");
    return stream;
  }

  bool is_idle(void* stream) override { return is_ready(cudaStreamQuery(as_stream(stream))); }

  void finish_stream(void* stream) override {
    check(cudaStreamSynchronize(as_stream(stream)), "finish a stream's work");
  }

  void* create_event(bool timed) override {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
          "make an event");
    return event;
  }

  void destroy_event(void* event) noexcept override {
    check_release(cudaEventDestroy(as_event(event)));
  }

  void record(void* event, void* stream) override {
    check(cudaEventRecord(as_event(event), as_stream(stream)), "record an event");
  }

  void queue_wait(void* event, void* stream) override {
    check(cudaStreamWaitEvent(as_stream(stream), as_event(event)), "order two streams");
  }

  bool has_happened(void* event) override { return is_ready(cudaEventQuery(as_event(event))); }

  void finish_event(void* event) override {
    check(cudaEventSynchronize(as_event(event)), "wait for an event");
  }

  float milliseconds_between(void* start, void* end) override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, as_event(start), as_event(end)), "time two events");
    return milliseconds;
  }

  /// The stricter modes forbid `cudaMalloc`, which is safe here since the graph keeps its blocks.
  void begin_capture(void* stream) override {
    check(cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeRelaxed),
          "begin a capture");
  }

  void* end_capture(void* stream) override {
    cudaGraph_t recorded = nullptr;
    check(cudaStreamEndCapture(as_stream(stream), &recorded), "end a capture");
    cudaGraphExec_t graph = nullptr;
    const cudaError_t status = cudaGraphInstantiate(&graph, recorded, 0);
    check_release(cudaGraphDestroy(recorded));
    check(status, "prepare a graph");
    return graph;
  }

  void queue_graph(void* graph, void* stream) override {
    check(cudaGraphLaunch(as_graph(graph), as_stream(stream)), "launch a graph");
  }

  void destroy_graph(void* graph) noexcept override {
    check_release(cudaGraphExecDestroy(as_graph(graph)));
  }
};

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  forget_error();
  const char* advice =
      status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion
          ? "Rebuild lacuna with this GPU's architecture in CMAKE_CUDA_ARCHITECTURES."
          : "The cause may be an earlier kernel: set CUDA_LAUNCH_BLOCKING=1 to find it.";
  fail<Error>("CUDA failed to {}: {} ({}). {}", action, cudaGetErrorString(status),
              cudaGetErrorName(status), advice);
}

runtime::Driver& platform_driver() {
  // Never destroyed, as tensors may die during static destruction.
  static auto& driver = *new CudaDriver;
  return driver;
}

}  // namespace lacuna::gpu
