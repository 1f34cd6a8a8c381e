#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>

#include "cpu/kernels.h"

namespace lacuna::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20U;

void* allocate_aligned(size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  if (posix_memalign(&block, huge ? kHugePage : kCacheLine, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  // Sparse kernels read rows at random, and on small pages nearly every read misses the TLB.
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

void release_aligned(void* block) noexcept {
  // The C library would keep the pages of a large block, though the point is to give them back.
  const size_t whole_pages = malloc_usable_size(block) / kHugePage * kHugePage;
  if (whole_pages > 0) madvise(block, whole_pages, MADV_DONTNEED);
  std::free(block);
}

}  // namespace

kernels::CachingAllocator& allocator() {
  // Never destroyed, because static tensors may outlive it.
  static auto* const instance =
      new kernels::CachingAllocator(kCPU, {allocate_aligned, release_aligned});
  return *instance;
}

}  // namespace lacuna::cpu
