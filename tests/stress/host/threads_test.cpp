#include <gtest/gtest.h>
#include <omp.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <thread>

#include "stress/workload.h"
#include "support/sanitizers.h"

namespace lacuna::test {
namespace {

constexpr int kThreads = 8;

/// `loop` calls its argument eight times at once. They share a new pattern and a leaf.
void expect_right_results(const std::function<void(const std::function<void()>&)>& loop) {
  const std::vector<Tensor> expected = use_every_library(new_graph());
  const Tensor graph = new_graph();
  const Tensor leaf = ones({100'000}).requires_grad_();
  std::atomic<int> right = 0;

  loop([&] {
    right += same(use_every_library(graph), expected) ? 1 : 0;
    (leaf * 2).sum().backward();
  });

  EXPECT_EQ(right, kThreads);
  EXPECT_TRUE((leaf.grad() == 2 * kThreads).all().item<bool>());
}

TEST(HostLoops, OfTbbMayCallLacuna) {
  const tbb::global_control workers(tbb::global_control::max_allowed_parallelism, kThreads);
  tbb::task_arena arena(kThreads);
  expect_right_results([&](const std::function<void()>& body) {
    arena.execute([&] { tbb::parallel_for(0, kThreads, [&](int) { body(); }); });
  });
}

TEST(HostLoops, OfOpenMpMayCallLacuna) {
  expect_right_results([](const std::function<void()>& body) {
#pragma omp parallel for num_threads(kThreads)
    for (int i = 0; i < kThreads; ++i) body();
  });
}

TEST(HostLoops, ThatAreCancelledCutNoKernelShort) {
  tbb::task_group_context context;
  Tensor result;

  tbb::parallel_for(
      0, 1,
      [&](int) {
        context.cancel_group_execution();
        result = full({1'000'000}, 7, kFloat32);
      },
      context);

  EXPECT_TRUE((result == 7).all().item<bool>());
}

TEST(HostLoops, KeepTheirOpenMpSettings) {
  omp_set_num_threads(5);
  omp_set_dynamic(1);
  omp_set_max_active_levels(3);

  use_every_library(new_graph());

  EXPECT_EQ(omp_get_max_threads(), 5);
  EXPECT_EQ(omp_get_dynamic(), 1);
  EXPECT_EQ(omp_get_max_active_levels(), 3);
  omp_set_dynamic(0);
}

TEST(HostLoops, LendTheirRoundingModeToEveryTask) {
  const Tensor one = ones({1'000'000});
  const Tensor tiny = one * 1e-20;

  std::fesetround(FE_UPWARD);
  const Tensor sums = one + tiny;
  std::fesetround(FE_TONEAREST);

  EXPECT_TRUE((sums > 1).all().item<bool>());
  EXPECT_TRUE((one + tiny).equal(one));
}

/// Each test starts a fresh process, in which OpenMP and OpenBLAS would take eight threads.
class ThreadCount : public testing::Test {
 protected:
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    setenv("OMP_NUM_THREADS", "8", 1);
    setenv("OPENBLAS_NUM_THREADS", "8", 1);
  }

  [[noreturn]] static void exit_with_threads_started() {
    use_every_library(new_graph());
    _exit(static_cast<int>(
        std::distance(std::filesystem::directory_iterator("/proc/self/task"), {})));
  }

  static void keep_to_one_cpu() {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
  }
};

TEST_F(ThreadCount, ThatIsSetBindsEveryLibrary) {
  EXPECT_EXIT((set_num_threads(1), exit_with_threads_started()), testing::ExitedWithCode(1), "");
  const auto at_most_two = [](int status) { return WIFEXITED(status) && WEXITSTATUS(status) <= 2; };
  EXPECT_EXIT((set_num_threads(2), exit_with_threads_started()), at_most_two, "");
}

TEST_F(ThreadCount, RecoversWhenALimitOfTheHostEnds) {
  const auto start_under_a_limit = [] {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, 1);
    set_num_threads(2);
    use_every_library(new_graph());
  };
  if (tbb::info::default_concurrency() < 2) GTEST_SKIP() << "needs two CPUs";

  EXPECT_EXIT((start_under_a_limit(), exit_with_threads_started()), testing::ExitedWithCode(2), "");
}

TEST_F(ThreadCount, FollowsTheAffinityMaskInEveryLibrary) {
  EXPECT_EXIT((keep_to_one_cpu(), exit_with_threads_started()), testing::ExitedWithCode(1), "");
}

TEST(Fork, AChildAllocatesAlthoughAnotherThreadWasAllocating) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer's own allocator may hang after a fork";
  const std::jthread allocator([](const std::stop_token& stop) {
    while (!stop.stop_requested()) empty(1000);
  });
  for (int attempt = 0; attempt < 100; ++attempt) {
    const pid_t child = fork();
    if (child == 0) {
      // A child that waits for a lock ends by this signal.
      alarm(10);
      _exit(empty(1000).defined() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace lacuna::test
