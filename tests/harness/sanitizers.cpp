#include "harness/sanitizers.h"

#include <dlfcn.h>

bool lacuna::test::is_sanitized() {
  return dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") != nullptr;
}

// The sanitizers call these by name.

// Some tests ask for more memory than there is, and expect an error. Allocating takes most of the
// time, hence the short traces; ASAN_OPTIONS=malloc_context_size=30 gives whole ones.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:malloc_context_size=2:quarantine_size_mb=16";
}

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }
