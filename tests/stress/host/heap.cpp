#include "stress/host/heap.h"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> live = 0;
thread_local int64_t successes_left = 0;
thread_local bool is_short = false;

void* take(size_t bytes, size_t alignment) {
  return is_short && successes_left-- <= 0 ? nullptr : memalign(alignment, bytes);
}

void* take_counted(size_t bytes, size_t alignment = __STDCPP_DEFAULT_NEW_ALIGNMENT__) {
  void* const block = take(bytes, alignment);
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

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  void* const taken = take(bytes, alignment);
  if (taken == nullptr) return ENOMEM;
  *block = taken;
  return 0;
}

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

bool lacuna::test::run_short_of_memory(int64_t successes, const std::function<void()>& call) {
  successes_left = successes;
  is_short = true;
  try {
    call();
  } catch (...) {
    is_short = false;
    throw;
  }
  is_short = false;
  return successes_left < 0;
}
