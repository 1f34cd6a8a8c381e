#include "harness/shortage.h"

#include <dlfcn.h>
#include <malloc.h>

#include <cerrno>
#include <optional>

#include "lacuna/core/runtime.h"
#include "support/assigned.h"

namespace lacuna::test {
namespace {

thread_local std::optional<Scarce> scarce;
thread_local int64_t successes_left = 0;

/// Where the program or shared library that holds `code` is loaded.
const void* module_of(const void* code) {
  Dl_info info{};
  dladdr(code, &info);
  return info.dli_fbase;
}

bool grants_block(const void* caller) {
  if (!scarce) return true;
  const bool is_ours = module_of(caller) == module_of(reinterpret_cast<const void*>(&empty_cache));
  return grants(is_ours ? Scarce::Elements : Scarce::Blocks);
}

}  // namespace

bool run_short_of(Scarce what, int64_t successes, const std::function<void()>& call) {
  empty_cache();
  successes_left = successes;
  const Assigned shortage(scarce, std::optional(what));
  call();
  return successes_left < 0;
}

bool grants(Scarce what) {
  // Each kind of shortage includes those before it.
  return !scarce || *scarce < what || successes_left-- > 0;
}

}  // namespace lacuna::test

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  const bool granted = lacuna::test::grants_block(__builtin_return_address(0));
  void* const taken = granted ? memalign(alignment, bytes) : nullptr;
  if (taken == nullptr) return ENOMEM;
  *block = taken;
  return 0;
}
