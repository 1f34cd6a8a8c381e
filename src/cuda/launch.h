#pragma once

// The two ways to run a kernel. A body is a struct that is copied to the device.
//
// launch(count, body)
//   Calls `body(thread)` for each thread in [0, count), in no particular order.
//
// launch_sub_warps(sub_warps, body)
//   Calls `body.contribute(coord)` on each thread that has work, combines each sub_warp's
//   `Body::State`s in a fixed tree with `Body::merge`, and passes the total to `body.finish(coord,
//   total)` on the sub_warp's first thread.
//
// Neither runs the body if it was launched under `runtime::halts_at_device_error` and an error is
// flagged.
//
// In a body, `claim(&flag)` sets a flag from 0 to 1, and is true for the one thread that does so.

#ifdef __CUDACC__
#include "cuda/native/launch.cuh"
#else
#include "cuda/emulated/launch.h"
#endif

// Unrolling a loop keeps the arrays that it indexes in registers. A loop with a run-time step is
// better left rolled, since its trip count would cost a 64-bit division.
#ifdef __CUDA_ARCH__
#define LACUNA_UNROLL _Pragma("unroll")
#define LACUNA_NO_UNROLL _Pragma("unroll 1")
#else
#define LACUNA_UNROLL
#define LACUNA_NO_UNROLL
#endif
