#include "stress/host/heap.h"

#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "harness/shortage.h"

namespace {

std::atomic<int64_t> live = 0;

void* take_counted(size_t bytes, size_t alignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__) {
  using namespace lacuna::test;
  void* const block = grants(Scarce::Everything) ? memalign(alignment, bytes) : nullptr;
  if (block != nullptr) ++live;
  return block;
}

void* or_throw(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void give_back(void* block) {
  if (block != nullptr) --live;
  std::free(block);
}

}  // namespace

void* operator new(size_t bytes) { return or_throw(take_counted(bytes)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return take_counted(bytes); }
void* operator new(size_t bytes, std::align_val_t alignment) {
  return or_throw(take_counted(bytes, static_cast<size_t>(alignment)));
}
void operator delete(void* block) noexcept { give_back(block); }
void operator delete(void* block, size_t) noexcept { give_back(block); }
void operator delete(void* block, std::align_val_t) noexcept { give_back(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { give_back(block); }

int64_t lacuna::test::live_blocks() { return live; }
