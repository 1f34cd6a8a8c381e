#include "scaling.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "cpu/loop_runner.h"

namespace bench {
namespace {

using lacuna::FunctionRef;

double seconds_of(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Scaling scaling_of(const std::function<void()>& step, int cores) {
  Scaling result;
  // Sums over the finished loops, in which a loop replaces those that it holds.
  double in_loops = 0;
  double saved = 0;
  const auto run_loop = [&](int64_t count, FunctionRef<void(int64_t)> task) {
    ++result.loops;
    result.tasks += count;
    const double in_loops_before = in_loops;
    const double saved_before = saved;
    std::vector<double> busy(cores);
    double work = 0;
    for (int64_t i = 0; i < count; ++i) {
      saved = 0;
      const double seconds = seconds_of([&] { task(i); });
      work += seconds;
      *std::ranges::min_element(busy) += seconds - saved;
    }
    in_loops = in_loops_before + work;
    // Nested loops cannot all have every core.
    saved = saved_before + work - std::max(std::ranges::max(busy), work / cores);
  };
  result.total = seconds_of([&] { lacuna::cpu::with_loop_runner(run_loop, step); });
  result.serial = result.total - in_loops;
  result.estimate = result.total - saved;
  return result;
}

}  // namespace bench
