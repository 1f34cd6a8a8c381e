// Exit handlers and the destructors of statics run last to first, and oneDNN makes its statics as
// it needs them. So `close_gate` is registered again and again, to stay ahead of them.

#include "cpu/exit_gate.h"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <thread>

namespace lacuna::cpu {
namespace {

constinit std::atomic<bool> gate_is_closed = false;
constinit std::atomic<int> calls_under_way = 0;
constinit std::atomic<uint64_t> calls_made = 0;
/// A signal handler may call `exit` in the midst of one.
constinit thread_local int own_calls = 0;

void close_gate() {
  gate_is_closed = true;
  while (calls_under_way > own_calls) std::this_thread::yield();
}

/// `exit` starts with the thread-locals of its thread, so what they register runs before all else.
void close_gate_first_if_this_thread_exits() {
  struct AtThreadEnd {
    ~AtThreadEnd() { std::atexit(close_gate); }
  };
  thread_local const AtThreadEnd registration;
}

[[maybe_unused]] const bool kMainThreadClosesGate = [] {
  close_gate_first_if_this_thread_exits();
  // A child has none of the other threads, and so must not wait for them.
  pthread_atfork(nullptr, nullptr, [] { calls_under_way = own_calls; });
  return true;
}();

class LibraryCall {
 public:
  LibraryCall() {
    ++own_calls;
    ++calls_under_way;
  }
  LibraryCall(const LibraryCall&) = delete;
  LibraryCall& operator=(const LibraryCall&) = delete;
  ~LibraryCall() {
    --calls_under_way;
    --own_calls;
  }
};

/// The libraries would start an OpenMP team inside each of our tasks. The setting is per thread.
class SingleOpenMpThread {
 public:
  SingleOpenMpThread() : previous_(omp_get_max_threads()) { omp_set_num_threads(1); }
  SingleOpenMpThread(const SingleOpenMpThread&) = delete;
  SingleOpenMpThread& operator=(const SingleOpenMpThread&) = delete;
  ~SingleOpenMpThread() { omp_set_num_threads(previous_); }

 private:
  int previous_;
};

}  // namespace

bool call_unless_exiting(FunctionRef<void()> call) {
  const LibraryCall counted;
  if (gate_is_closed) return false;
  close_gate_first_if_this_thread_exits();
  const SingleOpenMpThread single_thread;
  call();
  // For an exit from a thread that never came here. Each registration is kept, so they get rarer.
  if (std::has_single_bit(++calls_made)) std::atexit(close_gate);
  return true;
}

}  // namespace lacuna::cpu
