#include "runtime/stream_allocator.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "support/capture_stamp.h"
#include "support/check.h"

namespace lacuna::runtime {

void* StreamAllocator::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  const Stream stream = device().is_cuda() ? current_stream(device().index()) : Stream();
  std::unique_lock lock(mutex_);
  const Hold* capture = own_capture();
  if (capture == nullptr) collect(false);
  std::shared_ptr<CachingAllocator>& usual = by_stream_[stream.id];
  if (!usual) usual = new_cache(true);
  const std::shared_ptr<CachingAllocator>& cache = capture != nullptr ? capture->cache_ : usual;

  void* data = cache->try_allocate(bytes);
  // Releasing waits for the device. A capture has begun with empty caches anyway.
  if (data == nullptr && capture == nullptr) {
    release_unused();
    data = cache->try_allocate(bytes);
  }
  if (data == nullptr) {
    lock.unlock();
    raise_exhausted(bytes);
  }
  live_.emplace(data, Block{data, bytes, cache, allocations_++, stream, {}});
  allocated_ += CachingAllocator::block_size(bytes);
  peak_ = std::max(peak_, allocated_);
  return data;
}

void StreamAllocator::release(void* data, size_t bytes) noexcept {
  if (data == nullptr) return;
  const std::lock_guard lock(mutex_);
  allocated_ -= CachingAllocator::block_size(bytes);
  Block block = std::move(live_.extract(data).mapped());
  const Hold* capture = own_capture();
  // A copy from pinned memory reads it at each replay, so the host must not write there again.
  if (capture != nullptr && block.cache == capture->cache_ &&
      (device().is_cuda() || block.visitors.empty())) {
    return block.cache->release(data, bytes);
  }
  put_back(std::move(block));
}

void StreamAllocator::record_stream(void* data, const Stream& stream) {
  const std::lock_guard lock(mutex_);
  Block& block = live_.at(data);
  if (stream != block.home && std::ranges::count(block.visitors, stream) == 0)
    block.visitors.push_back(stream);
}

void StreamAllocator::empty_cache() {
  note_wait();
  const std::lock_guard lock(mutex_);
  release_unused();
}

void StreamAllocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  peak_ = allocated_;
}

MemoryStats StreamAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  size_t reserved = 0;
  for (const std::weak_ptr<CachingAllocator>& known : caches_) {
    if (const auto cache = known.lock())
      reserved += cache->stats().allocated + cache->stats().cached;
  }
  return {.allocated = allocated_, .peak = peak_, .cached = reserved - allocated_};
}

std::shared_ptr<CachingAllocator> StreamAllocator::new_cache(bool trims) {
  const Device place = device();
  const auto allocate = [place](size_t bytes) {
    const OnGpu on(place.is_cuda() ? place.index() : driver().current_device());
    return driver().allocate(bytes, place.is_cpu());
  };
  const auto release = [place](void* block) { driver().release(block, place.is_cpu()); };
  auto cache =
      std::make_shared<CachingAllocator>(place, CachingAllocator::Source{allocate, release}, trims);
  std::erase_if(caches_, [](const auto& known) { return known.expired(); });
  caches_.push_back(cache);
  return cache;
}

StreamAllocator::Hold* StreamAllocator::own_capture() const {
  if (CaptureStamp::current == 0) return nullptr;
  const auto found = std::ranges::find(holds_, CaptureStamp::current, &Hold::capture_);
  return found != holds_.end() ? *found : nullptr;
}

void StreamAllocator::put_back(Block block) noexcept {
  try {
    for (Hold* hold : holds_) {
      if (block.age < hold->end_) return hold->kept_.push_back(std::move(block));
    }
    if (block.visitors.empty()) return block.cache->release(block.data, block.bytes);
    std::list<Event> events;
    for (const Stream& stream : block.visitors) events.emplace_back().record(stream);
    waiting_.push_back({std::move(block), std::move(events)});
  } catch (const std::exception&) {
    // The runtime has shut down, or the host has no memory. Losing the block is the safe way out.
  }
}

void StreamAllocator::collect(bool waits) {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto& [block, visitors_done] = *next;
    if (waits) std::ranges::for_each(visitors_done, &Event::finish);
    const bool is_free = std::ranges::all_of(visitors_done, &Event::has_happened);
    if (is_free) block.cache->release(block.data, block.bytes);
    next = is_free ? waiting_.erase(next) : std::next(next);
  }
}

void StreamAllocator::release_unused() {
  collect(true);
  for (const std::weak_ptr<CachingAllocator>& known : caches_) {
    const auto cache = known.lock();
    if (cache && std::ranges::count(holds_, cache, &Hold::cache_) == 0) cache->empty_cache();
  }
}

StreamAllocator::Hold::Hold(StreamAllocator& allocator)
    : allocator_(allocator), capture_(CaptureStamp::current) {
  const std::lock_guard lock(allocator.mutex_);
  cache_ = allocator.new_cache(false);
  allocator.holds_.push_back(this);
}

StreamAllocator::Hold::~Hold() {
  const std::lock_guard lock(allocator_.mutex_);
  std::erase(allocator_.holds_, this);
  for (Block& block : kept_) allocator_.put_back(std::move(block));
}

void StreamAllocator::Hold::end_capture() {
  const std::lock_guard lock(allocator_.mutex_);
  end_ = allocator_.allocations_;
}

// These are never destroyed, as tensors may die during static destruction.

StreamAllocator& gpu_allocator(int device) {
  static const auto& allocators = *new std::vector([] {
    std::vector<StreamAllocator*> all(driver().device_count());
    for (int i = 0; i < std::ssize(all); ++i) all[i] = new StreamAllocator({kCUDA, i});
    return all;
  }());
  return *allocators[device];
}

StreamAllocator& pinned_allocator() {
  static auto& allocator = *new StreamAllocator(kCPU);
  return allocator;
}

}  // namespace lacuna::runtime
