#include "runtime/allocator.h"

#include <algorithm>
#include <bit>
#include <new>

#include "support/check.h"

namespace lacuna::runtime {
namespace {

constexpr size_t kSmallestStep = 64;
constexpr size_t kClassesPerDoubling = 8;
/// A cache below this size is never worth trimming.
constexpr size_t kCacheFloor = size_t{64} << 20U;
/// All that is held, cached or not, stays within this multiple of the most that tensors have held.
constexpr size_t kLargestFootprint = 2;

struct SizeClass {
  size_t index;
  size_t bytes;
};

SizeClass size_class(size_t bytes) {
  const size_t step = std::max(std::bit_floor(bytes - 1) / kClassesPerDoubling, kSmallestStep);
  const size_t steps = (bytes - 1) / step + 1;
  return {std::countr_zero(step / kSmallestStep) * kClassesPerDoubling + steps - 1, steps * step};
}

}  // namespace

void Allocator::raise_exhausted(size_t bytes) const {
  fail<OutOfMemoryError>(
      "Out of memory on {}: asked for {} bytes while tensors hold {}. Free some tensors, or use "
      "smaller ones.",
      device_, bytes, stats().allocated);
}

size_t CachingAllocator::block_size(size_t bytes) { return size_class(bytes).bytes; }

void* CachingAllocator::take(Shelf& shelf) {
  shelf.last_request = ++requests_;
  if (shelf.blocks.empty()) return nullptr;
  void* block = shelf.blocks.back();
  shelf.blocks.pop_back();
  stats_.cached -= shelf.block_size;
  return block;
}

// The unused end of a borrowed block still counts as cached. Those ends are rationed, because a
// tensor that is kept for good would otherwise pin several times its size.
void* CachingAllocator::borrow(size_t size_class) {
  const size_t last = std::min(size_class + 2 * kClassesPerDoubling, kClassCount);
  for (size_t larger = size_class + 1; larger < last; ++larger) {
    Shelf& shelf = shelves_[larger];
    if (shelf.blocks.empty()) continue;
    const size_t unused = shelf.block_size - shelves_[size_class].block_size;
    size_t all_unused = stats_.cached + unused;
    for (const Shelf& each : shelves_) all_unused -= each.blocks.size() * each.block_size;
    if (all_unused > high_water_ / 2) return nullptr;
    borrowed_[shelf.blocks.back()] = &shelf;
    stats_.cached += unused;
    return take(shelf);
  }
  return nullptr;
}

void* CachingAllocator::try_allocate(size_t bytes) {
  const SizeClass size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  Shelf& shelf = shelves_[size.index];
  void* block = take(shelf);
  if (block == nullptr && shelf.trimmed > 0) block = borrow(size.index);
  if (block == nullptr) {
    shelf.block_size = size.bytes;
    if (shelf.trimmed > 0) {
      --shelf.trimmed;
      missed_ += size.bytes;
    }
    if (trims_) trim(size.bytes);
    block = source_.allocate(size.bytes);
    if (block == nullptr) return nullptr;
  }
  stats_.allocated += size.bytes;
  stats_.peak = std::max(stats_.peak, stats_.allocated);
  high_water_ = std::max(high_water_, stats_.allocated);
  return block;
}

void* CachingAllocator::allocate(size_t bytes) {
  if (bytes == 0) return nullptr;
  if (void* block = try_allocate(bytes)) return block;
  empty_cache();
  if (void* block = try_allocate(bytes)) return block;
  raise_exhausted(bytes);
}

void CachingAllocator::release(void* block, size_t bytes) noexcept {
  if (block == nullptr) return;
  const SizeClass size = size_class(bytes);
  const std::lock_guard lock(mutex_);
  stats_.allocated -= size.bytes;
  const auto loan = borrowed_.empty() ? decltype(borrowed_)::node_type() : borrowed_.extract(block);
  Shelf& shelf = loan ? *loan.mapped() : shelves_[size.index];
  stats_.cached += size.bytes;
  try {
    shelf.blocks.push_back(block);
  } catch (const std::bad_alloc&) {
    stats_.cached -= shelf.block_size;
    source_.release(block);
  }
}

void CachingAllocator::trim(size_t incoming) {
  const size_t held = stats_.allocated + incoming;
  const size_t peak = std::max({high_water_, held, kCacheFloor});
  const size_t limit = std::min(std::max(peak + peak / 8 - held, kCacheFloor) + missed_,
                                kLargestFootprint * peak - held);
  while (stats_.cached > limit) {
    Shelf& stalest = *std::ranges::min_element(shelves_, {}, [](const Shelf& shelf) {
      return shelf.blocks.empty() ? UINT64_MAX : shelf.last_request;
    });
    if (stalest.blocks.empty()) return;
    for (; stats_.cached > limit && !stalest.blocks.empty(); stalest.blocks.pop_back()) {
      source_.release(stalest.blocks.back());
      stats_.cached -= stalest.block_size;
      ++stalest.trimmed;
    }
  }
}

void CachingAllocator::empty_cache() {
  const std::lock_guard lock(mutex_);
  for (Shelf& shelf : shelves_) {
    for (void* block : shelf.blocks) source_.release(block);
    stats_.cached -= shelf.blocks.size() * shelf.block_size;
    shelf.blocks.clear();
    shelf.trimmed = 0;
  }
  missed_ = 0;
}

void CachingAllocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  stats_.peak = stats_.allocated;
}

MemoryStats CachingAllocator::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

}  // namespace lacuna::runtime
