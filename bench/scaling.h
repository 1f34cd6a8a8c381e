#pragma once

#include <cstdint>
#include <functional>

namespace bench {

/// How a step is cut into tasks. Times are in seconds.
struct Scaling {
  int64_t loops = 0;
  int64_t tasks = 0;
  /// On one thread.
  double total = 0;
  /// The part of that outside any parallel loop.
  double serial = 0;
  /// If each task went to the first free core. It leaves out the cost of starting a loop, and that
  /// cores share caches and memory, so real cores are slower.
  double estimate = 0;
};

/// Runs `step` once, on this thread alone.
Scaling scaling_of(const std::function<void()>& step, int cores);

}  // namespace bench
