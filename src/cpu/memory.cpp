#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>

#include "cpu/memory.h"
#include "support/sanitizers.h"

namespace lacuna::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20U;
/// About what the second-level TLB covers with small pages.
constexpr size_t kTlbReach = size_t{8} << 20U;

void* allocate_aligned(size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kCacheLine, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  // Sparse kernels read rows at random, and on small pages nearly every read misses the TLB.
  // A smaller block gains little, and in a virtual machine a fresh huge page can take milliseconds.
  if (bytes >= kTlbReach) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void release_aligned(void* block) noexcept {
  // The C library would keep the pages of a large block, though the point is to give them back.
  const size_t whole_pages = malloc_usable_size(block) / kHugePage * kHugePage;
  if (whole_pages > 0) madvise(block, whole_pages, MADV_DONTNEED);
  std::free(block);
}

/// Neither keeps nor pads blocks, so that a sanitizer sees overruns, stale pointers and leaks. It
/// counts bytes as the cache does, and takes no lock, which would order threads and hide a race.
class ExactAllocator final : public runtime::Allocator {
 public:
  ExactAllocator() : Allocator(kCPU) {}

  void* allocate(size_t bytes) override {
    if (bytes == 0) return nullptr;
    void* block = allocate_aligned(bytes);
    if (block == nullptr) raise_exhausted(bytes);
    const size_t counted = runtime::CachingAllocator::block_size(bytes);
    const size_t held = allocated_.fetch_add(counted, kRelaxed) + counted;
    size_t peak = peak_.load(kRelaxed);
    while (peak < held && !peak_.compare_exchange_weak(peak, held, kRelaxed)) {
    }
    return block;
  }

  void release(void* block, size_t bytes) noexcept override {
    if (block == nullptr) return;
    allocated_.fetch_sub(runtime::CachingAllocator::block_size(bytes), kRelaxed);
    std::free(block);
  }

  void empty_cache() override {}
  void reset_peak() override { peak_ = allocated_.load(); }
  MemoryStats stats() const override { return {.allocated = allocated_, .peak = peak_}; }

 private:
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  std::atomic<size_t> allocated_ = 0;
  std::atomic<size_t> peak_ = 0;
};

runtime::Allocator* new_allocator() {
  if (kIsSanitized) return new ExactAllocator();
  static auto* const cache =
      new runtime::CachingAllocator(kCPU, {allocate_aligned, release_aligned});
  // A child of `fork` would wait forever for a lock that another thread held.
  pthread_atfork([] { cache->lock(); }, [] { cache->unlock(); }, [] { cache->unlock(); });
  return cache;
}

}  // namespace

runtime::Allocator& allocator() {
  // Never destroyed, because static tensors may outlive it.
  static runtime::Allocator* const instance = new_allocator();
  return *instance;
}

}  // namespace lacuna::cpu
