// Two GPUs whose memory is host memory. They are as lazy as CUDA allows: a stream's work runs only
// when the host, or a stream that the host waits for, needs it. So a missing wait reads stale data.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cuda/emulated/arena.h"
#include "cuda/emulated/queue.h"
#include "cuda/platform.h"
#include "runtime/streams.h"
#include "support/check.h"

namespace lacuna::gpu {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<void()>;
using Recording = std::shared_ptr<std::vector<Work>>;

constexpr int kDevices = 2;
constexpr size_t kAlignment = 256;
constexpr size_t kLargestBlock = size_t{8} << 30U;
/// As in CUDA, a launch waits for room in a full queue.
constexpr size_t kQueueLength = 1024;
/// Reads as NaN, or as the index -1, so that use of uninitialised memory shows.
constexpr int kPoison = 0xff;

struct Queue {
  int device;
  std::deque<Work> pending = {};
  uint64_t done = 0;
  /// Set during a capture.
  Recording recording = nullptr;

  uint64_t end() const { return done + pending.size(); }
};

/// An event: it has happened once `queue` has done `position` pieces of work.
struct Mark {
  Queue* queue;
  uint64_t position;
  std::shared_ptr<Clock::time_point> time;
};

class EmulatedDriver final : public runtime::Driver {
 public:
  EmulatedDriver() {
    for (int device = 0; device < kDevices; ++device)
      defaults_[device] = &queues_.emplace_front(Queue{device});
  }

  void push(void* stream, Work work) {
    const std::lock_guard lock(mutex_);
    Queue& queue = queue_of(stream);
    if (queue.recording) return queue.recording->push_back(std::move(work));
    if (queue.pending.size() == kQueueLength) run(queue, queue.done + kQueueLength / 2);
    queue.pending.push_back(std::move(work));
  }

  int device_count() override { return kDevices; }
  int current_device() override { return device_; }
  void set_device(int index) override { device_ = index; }

  void finish_device() override {
    const std::lock_guard lock(mutex_);
    for (Queue& queue : queues_) {
      if (queue.device == device_) finish_stream(&queue);
    }
  }

  void* allocate(size_t bytes, bool pinned) override {
    if (bytes > kLargestBlock) return nullptr;
    const std::lock_guard lock(mutex_);
    const size_t padded = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    void* block = pinned ? nullptr : arena_.take(padded);
    if (block == nullptr) block = std::aligned_alloc(kAlignment, padded);
    if (block == nullptr) return nullptr;
    const GuardedArena::Open open(arena_);
    return std::memset(block, kPoison, padded);
  }

  void release(void* block, bool /*pinned*/) noexcept override {
    const std::lock_guard lock(mutex_);
    for (Queue& queue : queues_) run(queue, queue.end());
    if (!arena_.holds(block)) std::free(block);
  }

  void queue_copy(void* to, const void* from, size_t bytes, void* stream) override {
    push(stream, [=] { std::memcpy(to, from, bytes); });
  }
  void upload(void* to, const void* from, size_t bytes) override { upload_words(to, from, bytes); }

  void* default_stream() override { return nullptr; }

  void* create_stream(bool /*high_priority*/) override {
    const std::lock_guard lock(mutex_);
    return &queues_.emplace_front(Queue{device_});
  }

  bool is_idle(void* stream) override {
    const std::lock_guard lock(mutex_);
    Queue& queue = queue_of(stream);
    return poll(queue, queue.end());
  }

  void finish_stream(void* stream) override {
    const std::lock_guard lock(mutex_);
    Queue& queue = queue_of(stream);
    LACUNA_REQUIRE_STATE(!queue.recording,
                         "CUDA would refuse to wait for a stream that is capturing.");
    run(queue, queue.end());
  }

  void* create_event(bool /*timed*/) override { return new Mark(); }
  void destroy_event(void* event) noexcept override { delete static_cast<Mark*>(event); }

  void record(void* event, void* stream) override {
    const std::lock_guard lock(mutex_);
    const auto time = std::make_shared<Clock::time_point>();
    push(stream, [time] { *time = Clock::now(); });
    mark_of(event) = {&queue_of(stream), queue_of(stream).end(), time};
  }

  void queue_wait(void* event, void* stream) override {
    const std::lock_guard lock(mutex_);
    push(stream, [this, mark = mark_of(event)] { run(*mark.queue, mark.position); });
  }

  bool has_happened(void* event) override {
    const std::lock_guard lock(mutex_);
    return poll(*mark_of(event).queue, mark_of(event).position);
  }

  void finish_event(void* event) override {
    const std::lock_guard lock(mutex_);
    run(*mark_of(event).queue, mark_of(event).position);
  }

  float milliseconds_between(void* start, void* end) override {
    const std::lock_guard lock(mutex_);
    return std::chrono::duration<float, std::milli>(*mark_of(end).time - *mark_of(start).time)
        .count();
  }

  void begin_capture(void* stream) override {
    const std::lock_guard lock(mutex_);
    queue_of(stream).recording = std::make_shared<std::vector<Work>>();
  }

  void* end_capture(void* stream) override {
    const std::lock_guard lock(mutex_);
    return new Recording(std::exchange(queue_of(stream).recording, nullptr));
  }

  void queue_graph(void* graph, void* stream) override {
    push(stream, [recording = *static_cast<Recording*>(graph)] {
      for (const Work& work : *recording) work();
    });
  }

  void destroy_graph(void* graph) noexcept override { delete static_cast<Recording*>(graph); }

 private:
  static Mark& mark_of(void* event) { return *static_cast<Mark*>(event); }

  Queue& queue_of(void* stream) {
    Queue& queue = stream != nullptr ? *static_cast<Queue*>(stream) : *defaults_[device_];
    LACUNA_REQUIRE_STATE(queue.device == device_, "CUDA would refuse a stream of another device.");
    return queue;
  }

  void run(Queue& queue, uint64_t position) {
    if (queue.done >= position) return;
    const GuardedArena::Open open(arena_);
    for (; queue.done < position; ++queue.done) {
      queue.pending.front()();
      queue.pending.pop_front();
    }
  }

  /// Does one piece of work, so that a loop which polls comes to an end.
  bool poll(Queue& queue, uint64_t position) {
    if (queue.done >= position) return true;
    run(queue, queue.done + 1);
    return false;
  }

  static inline thread_local int device_ = 0;
  std::recursive_mutex mutex_;
  GuardedArena arena_;
  /// The newest first, so that work on the default streams is the last to run.
  std::list<Queue> queues_;
  std::array<Queue*, kDevices> defaults_ = {};
};

EmulatedDriver& emulated_driver() {
  // Never destroyed, as tensors may die during static destruction.
  static auto& driver = *new EmulatedDriver;
  return driver;
}

}  // namespace

runtime::Driver& platform_driver() { return emulated_driver(); }

void queue(std::function<void()> work) {
  emulated_driver().push(runtime::stream_for_launch(), std::move(work));
}

}  // namespace lacuna::gpu
