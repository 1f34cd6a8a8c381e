#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <type_traits>
#include <utility>

#include "cuda/emulated/queue.h"
#include "cuda/sub_warps.h"
#include "runtime/device_error.h"

namespace lacuna::gpu {

inline bool claim(int32_t* flag) { return std::exchange(*flag, 1) == 0; }

/// Steps through `warps` warps in an order that changes from run to run, so that a result which
/// depends on the order fails to repeat.
struct WarpOrder {
  explicit WarpOrder(int64_t warps) : first(runs++ % warps), step(warps / 2 + first + 1) {
    while (std::gcd(step, warps) != 1) ++step;
  }

  static inline int64_t runs = 0;
  int64_t first;
  int64_t step;
};

/// Queues a call of `run_warp(first thread)` for each warp.
template <class RunWarp>
void run_warps(int64_t threads, const RunWarp& run_warp) {
  const int64_t warps = kernels::ceil_div(threads, kWarpSize);
  if (warps == 0) return;
  queue([warps, run_warp, halt = runtime::halt_flag()] {
    if (halt != nullptr && *halt != 0) return;
    const WarpOrder order(warps);
    for (int64_t done = 0, warp = order.first; done < warps; ++done) {
      run_warp(warp * kWarpSize);
      warp = (warp + order.step) % warps;
    }
  });
}

template <class Body>
void launch(int64_t count, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body>);
  run_warps(count, [=](int64_t first) {
    // Backwards, so that a thread cannot lean on its predecessor.
    for (int64_t thread = std::min(first + kWarpSize, count) - 1; thread >= first; --thread) {
      body(thread);
    }
  });
}

template <class Body>
void launch_sub_warps(const SubWarps& sub_warps, const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body>);
  using State = typename Body::State;
  run_warps(sub_warps.threads(), [=](int64_t first) {
    std::array<State, kWarpSize> totals;
    for (int i = 0; i < kWarpSize; ++i) {
      const ThreadCoord coord = sub_warps.coord(first + i);
      totals[i] = sub_warps.has_work(coord) ? body.contribute(coord) : State();
    }
    for (int apart = 1; apart < sub_warps.lanes(); apart *= 2) {
      const std::array<State, kWarpSize> before = totals;
      for (int i = 0; i < kWarpSize; ++i) {
        totals[i] = Body::merge(before[i], before.at(i ^ (apart * sub_warps.spacing())));
      }
    }
    for (int i = 0; i < kWarpSize; ++i) {
      const ThreadCoord coord = sub_warps.coord(first + i);
      if (sub_warps.has_work(coord) && coord.lane == 0) body.finish(coord, totals[i]);
    }
  });
}

}  // namespace lacuna::gpu
