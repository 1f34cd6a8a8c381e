#pragma once

#include <cstdint>
#include <cstring>

#include "cuda/grid.h"
#include "cuda/native/runtime.h"
#include "cuda/sub_warps.h"
#include "runtime/device_error.h"

namespace lacuna::gpu {

LACUNA_PORTABLE bool claim([[maybe_unused]] int32_t* flag) {
#ifdef __CUDA_ARCH__
  return atomicCAS(flag, 0, 1) == 0;
#else
  return false;  // nvcc compiles bodies for the host too, which never runs them.
#endif
}

/// The `State` of the thread whose place in the warp differs by the bit `distance`.
template <class State>
__device__ __forceinline__ State exchange(const State& state, int distance) {
  constexpr unsigned kWholeWarp = 0xffffffffU;
  static_assert(sizeof(State) % sizeof(uint32_t) == 0);
  uint32_t words[sizeof(State) / sizeof(uint32_t)];
  memcpy(words, &state, sizeof(State));
  for (uint32_t& word : words) word = __shfl_xor_sync(kWholeWarp, word, distance);
  State other;
  memcpy(&other, words, sizeof(State));
  return other;
}

/// `__grid_constant__` lets a body index its own arrays without a copy for each thread.
template <class Body>
__global__ void __launch_bounds__(kThreadsPerBlock)
    run_threads(Grid grid, const int32_t* halt, const __grid_constant__ Body body) {
  const int64_t thread = grid.thread(blockIdx.x, threadIdx.x);
  if (thread < grid.end && (halt == nullptr || *halt == 0)) body(thread);
}

template <class Body>
void launch(int64_t count, const Body& body) {
  static_assert(sizeof(Grid) + sizeof(void*) + sizeof(Body) <= 4096,
                "the limit of a kernel's arguments");
  for_each_grid(count, [&](Grid grid) {
    run_threads<<<grid.blocks(), kThreadsPerBlock, 0, stream()>>>(grid, runtime::halt_flag(), body);
    check(cudaGetLastError(), "launch a kernel");
  });
}

template <class Body>
struct SubWarpThread {
  SubWarps sub_warps;
  Body body;

  /// `SubWarps` fills whole warps and no thread returns early, as the shuffles require.
  __device__ __forceinline__ void operator()(int64_t thread) const {
    using State = typename Body::State;
    const ThreadCoord coord = sub_warps.coord(thread);
    const bool works = sub_warps.has_work(coord);
    State total = works ? body.contribute(coord) : State();
    for (int apart = 1; apart < sub_warps.lanes(); apart *= 2) {
      total = Body::merge(total, gpu::exchange(total, apart * sub_warps.spacing()));
    }
    if (works && coord.lane == 0) body.finish(coord, total);
  }
};

template <class Body>
void launch_sub_warps(const SubWarps& sub_warps, const Body& body) {
  launch(sub_warps.threads(), SubWarpThread<Body>{sub_warps, body});
}

}  // namespace lacuna::gpu
