// The public face of streams, events and graphs.

#include "lacuna/cuda.h"

#include <utility>

#include "runtime/device_error.h"
#include "runtime/graph.h"
#include "runtime/stream_allocator.h"
#include "runtime/streams.h"
#include "tensor/arguments.h"
#include "tensor/backend.h"

namespace lacuna {

bool Tensor::is_pinned() const {
  return is_cpu() && impl().storage()->allocator() == &runtime::pinned_allocator();
}

void Tensor::record_stream(const cuda::CUDAStream& stream) const {
  check_defined("record_stream", "self", *this);
  LACUNA_REQUIRE_TYPE(
      is_dense(*this) && is_cuda(),
      "record_stream: self is {} on {}, but must be dense and on a GPU. Keep it alive "
      "until the stream is done instead.",
      layout(), device());
  const StorageImpl& storage = *impl().storage();
  if (storage.owns_data() && storage.data() != nullptr)
    runtime::gpu_allocator(device().index()).record_stream(storage.data(), stream.unwrap());
}

namespace cuda {
namespace {

int resolved(int index) { return resolve({kCUDA, index}).index(); }

void check_not_capturing(const char* op) {
  LACUNA_REQUIRE_STATE(!is_capturing(), "{}: captured work has not run yet. Ask after replay().",
                       op);
}

}  // namespace

int current_device() { return resolved(-1); }

void set_device(int index) {
  const int device = resolved(index);
  runtime::driver().set_device(device);
}

CUDAStream::CUDAStream(const runtime::Stream& stream)
    : device_(stream.device), id_(stream.id), handle_(stream.handle) {}

runtime::Stream CUDAStream::unwrap() const { return {device_, id_, handle_}; }

CUstream_st* CUDAStream::stream() const {
  const runtime::Graph* graph = runtime::Graph::capturing();
  return static_cast<CUstream_st*>(
      graph != nullptr && graph->device() == device_ ? graph->capture_stream() : handle_);
}

bool CUDAStream::query() const {
  check_not_capturing("CUDAStream::query");
  const runtime::OnGpu on(device_);
  return runtime::driver().is_idle(handle_);
}

void CUDAStream::synchronize() const { runtime::wait_for(unwrap()); }

void CUDAStream::wait_stream(const CUDAStream& other) const {
  runtime::order_streams(other.unwrap(), unwrap());
}

CUDAStream getDefaultCUDAStream(int device_index) {
  return CUDAStream(runtime::default_stream(resolved(device_index)));
}

CUDAStream getCurrentCUDAStream(int device_index) {
  return CUDAStream(runtime::current_stream(resolved(device_index)));
}

CUDAStream getStreamFromPool(bool high_priority, int device_index) {
  return CUDAStream(runtime::pooled_stream(resolved(device_index), high_priority));
}

void setCurrentCUDAStream(const CUDAStream& stream) {
  runtime::set_current_stream(stream.unwrap());
}

CUDAGuard::CUDAGuard(Device device) : original_(current_device()) {
  LACUNA_REQUIRE(device.is_cuda(), "CUDAGuard: device is {}, but must be a GPU.", device);
  set_device(device.index());
}

CUDAGuard::~CUDAGuard() { runtime::return_to_gpu(original_); }

CUDAStreamGuard::CUDAStreamGuard(const CUDAStream& stream)
    : device_(stream.device()), original_(getCurrentCUDAStream()) {
  setCurrentCUDAStream(stream);
}

CUDAEvent::CUDAEvent(unsigned flags)
    : event_(std::make_shared<runtime::Event>((flags & kEventUntimed) == 0)) {}

void CUDAEvent::record(const CUDAStream& stream) { event_->record(stream.unwrap()); }

void CUDAEvent::block(const CUDAStream& stream) const { event_->block(stream.unwrap()); }

bool CUDAEvent::query() const {
  check_not_capturing("CUDAEvent::query");
  return event_->has_happened();
}

void CUDAEvent::synchronize() const {
  runtime::note_wait();
  if (event_->device() == -1) return;
  event_->finish();
  runtime::raise_device_error();
}

float CUDAEvent::elapsed_time(const CUDAEvent& end) const {
  LACUNA_REQUIRE_STATE(event_->is_timed() && end.event_->is_timed(),
                       "elapsed_time: an event keeps no time. Make both with cuda::kEventTimed.");
  LACUNA_REQUIRE_STATE(
      event_->device() != -1 && event_->device() == end.event_->device(),
      "elapsed_time: the events were not both recorded on one GPU. Call record() on each.");
  LACUNA_REQUIRE_STATE(
      query() && end.query(),
      "elapsed_time: an event has not been passed yet. Call synchronize() on it first.");
  return event_->milliseconds_until(*end.event_);
}

CUDAGraph::CUDAGraph() = default;
CUDAGraph::CUDAGraph(CUDAGraph&&) noexcept = default;
CUDAGraph& CUDAGraph::operator=(CUDAGraph&&) noexcept = default;
CUDAGraph::~CUDAGraph() = default;

void CUDAGraph::capture_begin() {
  LACUNA_REQUIRE_STATE(!graph_,
                       "capture_begin: this graph has a capture already. Call reset() first.");
  resolved(-1);
  graph_ = std::make_unique<runtime::Graph>();
}

void CUDAGraph::capture_end() {
  LACUNA_REQUIRE_STATE(
      graph_ && graph_.get() == runtime::Graph::capturing(),
      "capture_end: this thread is not capturing this graph. Call capture_begin() first.");
  graph_->end_capture();
}

void CUDAGraph::capture(const std::function<void()>& step) {
  capture_begin();
  try {
    step();
    capture_end();
  } catch (...) {
    reset();
    throw;
  }
}

void CUDAGraph::replay() {
  LACUNA_REQUIRE_STATE(graph_, "replay: nothing has been captured. Call capture() first.");
  graph_->replay();
}

void CUDAGraph::reset() { graph_.reset(); }

bool is_capturing() { return runtime::Graph::capturing() != nullptr; }

Activity activity() { return {runtime::activity().launches, runtime::activity().waits}; }

}  // namespace cuda
}  // namespace lacuna
