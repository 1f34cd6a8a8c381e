#include "host_threads.h"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <exception>

#include "cpu/loop_runner.h"

namespace lacuna::python {
namespace {

using Task = FunctionRef<void(int64_t)>;

/// A child of `fork` lacks OpenMP's threads, and would wait for them forever.
constinit bool is_forked = false;
[[maybe_unused]] const int kNoticesForks =
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

/// An exception must not leave an OpenMP construct.
class FirstException {
 public:
  void run(Task task, int64_t i) noexcept {
    try {
      if (!is_set_) task(i);
    } catch (...) {
      if (!is_set_.exchange(true)) exception_ = std::current_exception();
    }
  }
  void rethrow() const {
    if (exception_) std::rethrow_exception(exception_);
  }

 private:
  std::atomic<bool> is_set_ = false;
  std::exception_ptr exception_;
};

/// A loop within a task, which the threads that have run out of work help with.
void run_nested(int64_t count, Task task) {
  FirstException failure;
#pragma omp taskloop default(none) shared(failure, task) firstprivate(count)
  for (int64_t i = 0; i < count; ++i) failure.run(task, i);
  failure.rethrow();
}

void run_in_team(int threads, int64_t count, Task task) {
  FirstException failure;
  const auto share = [&] {
#pragma omp for schedule(guided)
    for (int64_t i = 0; i < count; ++i) failure.run(task, i);
  };
  const auto nested = [](int64_t inner_count, Task inner) { run_nested(inner_count, inner); };
#pragma omp parallel num_threads(threads) default(none) shared(nested, share)
  cpu::with_loop_runner(nested, share);
  failure.rethrow();
}

}  // namespace

void on_host_threads(int threads, FunctionRef<void()> work) {
  const auto run = [threads](int64_t count, Task task) {
    if (threads > 1 && count > 1 && !is_forked) return run_in_team(threads, count, task);
    for (int64_t i = 0; i < count; ++i) task(i);
  };
  cpu::with_loop_runner(run, work);
}

}  // namespace lacuna::python
