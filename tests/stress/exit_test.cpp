// Products and convolutions where their libraries cannot serve: at exit, and under a limit on
// memory.

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <thread>

#include "harness/fixture.h"
#include "support/sanitizers.h"

namespace lacuna::test {
namespace {

/// Each test runs in a new process, in which no library has started yet.
class WithoutLibraries : public testing::Test {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// Whether products of small integers, which are exact, equal those taken in int64.
  static bool multiplies_rightly(ScalarType dtype) {
    const Tensor a = randint(-1, 2, {37, 300});
    const Tensor b = randint(-1, 2, {300, 21});
    const Tensor expected = a.mm(b).to(dtype);
    const auto by_columns = [](const Tensor& matrix) { return matrix.t().contiguous().t(); };
    return equal(a.to(dtype).mm(b.to(dtype)), expected) &&
           equal(by_columns(a.to(dtype)).mm(by_columns(b.to(dtype))), expected);
  }

  static void compute_or_abort() {
    const Tensor square = ones({416, 416}, kBFloat16);
    const Tensor weight = ones({4, 3, 3, 3}).requires_grad_();
    conv2d(ones({2, 3, 8, 8}), weight).sum().backward();
    if (!multiplies_rightly(kFloat32) || !multiplies_rightly(kFloat64) ||
        !equal(square.mm(square), square * 416) || !equal(weight.grad(), full_like(weight, 72)))
      std::abort();
  }

  static void profile_or_abort() {
    autograd::profiler::Profile profile;
    compute_or_abort();
    profile.stop();
    if (profile.table().find("matmul") == std::string::npos) std::abort();
  }
};

TEST_F(WithoutLibraries, AnOlderExitHandlerComputes) {
  EXPECT_EXIT((std::atexit(profile_or_abort), profile_or_abort(), std::exit(0)),
              testing::ExitedWithCode(0), "");
}

TEST_F(WithoutLibraries, OtherThreadsComputeThroughoutTheExit) {
  const auto exit_beside_workers = [](bool from_main_thread) {
    static std::atomic<int> rounds = 0;
    // It runs after the libraries' own handlers, and lets the workers go on meanwhile.
    std::atexit([] {
      for (const int last = rounds + 4; rounds < last;) std::this_thread::yield();
    });
    for (int i = 0; i < 2; ++i) {
      std::thread([] {
        for (;; ++rounds) compute_or_abort();
      }).detach();
    }
    while (rounds < 4) std::this_thread::yield();
    if (from_main_thread) std::exit(0);
    std::thread([] { std::exit(0); }).join();
  };

  EXPECT_EXIT(exit_beside_workers(true), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exit_beside_workers(false), testing::ExitedWithCode(0), "");
}

TEST_F(WithoutLibraries, AFloat64ProductEndsUnderALimitOnAddressSpace) {
  if (kIsSanitized) GTEST_SKIP() << "sanitizers map memory of their own";
  const auto multiply_with_little_room = [] {
    constexpr rlim_t kRoom = 64 << 20;
    constexpr unsigned kSecondsUntilHung = 60;
    set_num_threads(1);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit limit = {pages * getpagesize() + kRoom, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    alarm(kSecondsUntilHung);
    const Tensor square = ones({300, 300}, kFloat64);
    _exit(equal(square.mm(square), square * 300) && multiplies_rightly(kFloat64) ? 0 : 1);
  };

  EXPECT_EXIT(multiply_with_little_room(), testing::ExitedWithCode(0), "");
}

TEST_F(WithoutLibraries, MoreFloat64ProductsAtOnceThanBlasHasBuffersForWaitTheirTurn) {
  const auto multiply_on_many_threads = [] {
    constexpr int kThreads = 200;
    set_num_threads(1);
    const Tensor square = ones({256, 256}, kFloat64);
    std::latch all_started(kThreads);
    std::vector<std::thread> threads(kThreads);
    for (std::thread& thread : threads) {
      thread = std::thread([&] {
        all_started.arrive_and_wait();
        if (!equal(square.mm(square), square * 256)) std::abort();
      });
    }
    for (std::thread& thread : threads) thread.join();
    _exit(0);
  };

  // OpenBLAS prints a warning when its table is full.
  EXPECT_EXIT(multiply_on_many_threads(), testing::ExitedWithCode(0), testing::Eq(""));
}

}  // namespace
}  // namespace lacuna::test
