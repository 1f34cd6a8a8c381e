#include "runtime/graph.h"

#include <algorithm>
#include <atomic>

#include "runtime/device_error.h"
#include "support/assigned.h"
#include "support/capture_stamp.h"
#include "support/check.h"

namespace lacuna::runtime {
namespace {

thread_local Graph* captured_graph = nullptr;

/// The default stream cannot be captured, and another thread may be using a pooled one.
void* private_stream(int device) {
  thread_local std::array<void*, kMaxGpus> streams;
  if (streams[device] == nullptr) streams[device] = driver().create_stream(false);
  return streams[device];
}

}  // namespace

Graph::Graph() : device_(driver().current_device()) {
  static std::atomic<uint32_t> captures = 0;
  LACUNA_REQUIRE_STATE(capturing() == nullptr,
                       "CUDAGraph: this thread is capturing already. Call capture_end() first.");
  // So the graph depends on no earlier work, and has all free memory for its own blocks.
  wait_for_gpu(device_);
  gpu_allocator(device_).empty_cache();
  // Making it waits, so it cannot be left to the first kernel that needs it.
  device_error_flag();
  capture_stream_ = private_stream(device_);
  const uint32_t number = ++captures;
  {
    const Assigned stamped(CaptureStamp::current, number);
    device_memory_.emplace(gpu_allocator(device_));
    pinned_memory_.emplace(pinned_allocator());
  }
  driver().begin_capture(capture_stream_);
  CaptureStamp::current = number;
  captured_graph = this;
}

Graph::~Graph() {
  try {
    if (capturing() == this) end_capture();
    last_replay_.finish();
  } catch (const Error&) {
    // Either the capture had failed, or the context is lost and the next call will say so.
  }
  if (handle_ != nullptr) driver().destroy_graph(handle_);
  for (Slot* page : pages_) driver().release(page, false);
}

void Graph::end_capture() {
  captured_graph = nullptr;
  CaptureStamp::current = 0;
  device_memory_->end_capture();
  pinned_memory_->end_capture();
  const OnGpu on(device_);
  handle_ = driver().end_capture(capture_stream_);
}

void Graph::replay() {
  LACUNA_REQUIRE_STATE(capturing() == nullptr && handle_ != nullptr,
                       "replay: a capture is under way, or has failed. End it with capture_end().");
  for (const auto& check : checks_) check();
  for (const auto& callback : callbacks_) callback();
  const OnGpu on(device_);
  const Stream stream = current_stream(device_);
  // The last replay may be on another stream, and still be reading the slots.
  last_replay_.block(stream);
  for (size_t first = 0; first < slots_.size(); first += kSlotsPerPage) {
    driver().upload(pages_[first / kSlotsPerPage], &slots_[first],
                    std::min(kSlotsPerPage, slots_.size() - first) * sizeof(Slot));
  }
  driver().queue_graph(handle_, stream_for_launch());
  last_replay_.record(stream);
}

Graph* Graph::capturing() { return captured_graph; }

void Graph::check_launch(int device) {
  LACUNA_REQUIRE_STATE(
      capturing() == nullptr || capturing()->device_ == device,
      "CUDAGraph: the capture is on cuda:{}, but the step uses cuda:{}. Use one GPU, and "
      "make it the current one with a CUDAGuard.",
      capturing()->device_, device);
}

const Graph::Slot* Graph::add_slot() {
  const size_t slot = slots_.size();
  if (slot == pages_.size() * kSlotsPerPage) {
    const OnGpu on(device_);
    void* page = driver().allocate(kSlotsPerPage * sizeof(Slot), false);
    LACUNA_REQUIRE_ELSE(OutOfMemoryError, page != nullptr,
                        "Out of memory on cuda:{}. Free some tensors.", device_);
    pages_.push_back(static_cast<Slot*>(page));
  }
  slots_.emplace_back();
  return pages_[slot / kSlotsPerPage] + slot % kSlotsPerPage;
}

}  // namespace lacuna::runtime
