#include "cpu/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "cpu/loop_runner.h"
#include "cpu/quota.h"
#include "kernels/threads.h"
#include "support/assigned.h"

#ifdef LACUNA_SHOWS_ORDER
#include <sanitizer/tsan_interface.h>
#endif

namespace lacuna {
namespace {

#ifdef LACUNA_SHOWS_ORDER
/// Tells the thread sanitizer, which cannot see into TBB, that tasks start after their caller and
/// end before it goes on. It orders no task after another.
class ForkAndJoin {
 public:
  ForkAndJoin() { __tsan_release(&fork_); }
  ~ForkAndJoin() { __tsan_acquire(&join_); }

  void run(FunctionRef<void(int64_t)> task, int64_t i) {
    __tsan_acquire(&fork_);
    const std::unique_ptr<int64_t, void (*)(void*)> joins(&join_, __tsan_release);
    task(i);
  }

 private:
  int64_t fork_ = 0;
  int64_t join_ = 0;
};
#else
struct ForkAndJoin {
  void run(FunctionRef<void(int64_t)> task, int64_t i) const { task(i); }
};
#endif

/// Arenas are kept for good, so that changing the count cannot pull one from under a running
/// kernel.
tbb::task_arena* arena_of(int threads) {
  static std::mutex mutex;
  static auto* const arenas = new std::map<int, tbb::task_arena>();
  const std::lock_guard lock(mutex);
  // TBB has no workers beyond its limit, and prints a warning when asked for them.
  const auto limit =
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  threads = std::min(threads, static_cast<int>(limit));
  return &arenas->try_emplace(threads, threads).first->second;
}

struct Pool {
  /// TBB heeds the affinity mask, but not a container's quota.
  std::atomic<int> threads = std::min(tbb::info::default_concurrency(), cpu::cpu_quota("/"));
  std::atomic<tbb::task_arena*> arena = arena_of(threads);

  /// A limit that the host program had set when `arena` was chosen may since have ended.
  tbb::task_arena& widest_arena() {
    tbb::task_arena* known = arena;
    if (known->max_concurrency() < threads) arena.compare_exchange_strong(known, arena_of(threads));
    return *arena;
  }
};

thread_local bool keeps_work = false;
thread_local const cpu::LoopRunner* loop_runner = nullptr;

Pool& pool() {
  static Pool instance;
  return instance;
}

}  // namespace

void cpu::run_on_pool(int64_t count, FunctionRef<void(int64_t)> task) {
  if (loop_runner != nullptr && !keeps_work) return (*loop_runner)(count, task);
  if (keeps_work || pool().threads == 1) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  // Tasks round as their caller does, and go on if a loop of the caller's is cancelled.
  using Context = tbb::task_group_context;
  Context context(Context::isolated, Context::fp_settings);
  ForkAndJoin order;
  const auto run = [&](int64_t i) { order.run(task, i); };
  pool().widest_arena().execute([&] {
    // Isolation keeps a waiting thread from picking up a caller's task, which may want a lock that
    // this thread holds.
    tbb::this_task_arena::isolate([&] { tbb::parallel_for(int64_t{0}, count, run, context); });
  });
}

void cpu::run_tasks(const kernels::RunTasks& args) {
  if (args.count == 1) return args.task(0);
  run_on_pool(args.count, [task = args.task](int64_t i) {
    const Assigned scope(keeps_work, true);
    task(i);
  });
}

void cpu::with_loop_runner(LoopRunner runner, FunctionRef<void()> work) {
  const Assigned<const LoopRunner*> scope(loop_runner, &runner);
  work();
}

void kernels::set_cpu_threads(int count) {
  pool().arena = arena_of(count);
  pool().threads = count;
}

int kernels::cpu_threads() { return pool().threads; }

}  // namespace lacuna
