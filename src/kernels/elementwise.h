#pragma once

#include <array>
#include <cstdint>

#include "kernels/entry.h"
#include "kernels/functions.h"
#include "lacuna/core/dim_vector.h"

namespace lacuna::kernels {

inline constexpr int kMaxInputs = 4;

/// output = function(inputs...) at each position of a strided index space.
///
/// Inputs are converted to `compute` on loading and the result to the output's dtype on storing, so
/// operands may have any dtypes. The output may be the very same array as an input.
struct Map {
  struct Array {
    void* data;
    ScalarType dtype;
    /// A single number in host memory, whatever the device. Its strides are all 0.
    bool on_host;
    /// In elements, and 0 where the array is broadcast. An input's may be negative.
    std::array<int64_t, kMaxDims> strides;
  };

  Function function;
  /// One of the four compute types, within the function's domain.
  ScalarType compute;
  /// At least 1. Dim 0 varies fastest in the output, and dims that could merge have merged.
  int rank;
  int input_count;
  std::array<int64_t, kMaxDims> sizes;
  Array output;
  std::array<Array, kMaxInputs> inputs;
};

/// output[i] = i.
struct Iota {
  ScalarType dtype;  ///< int32 or int64
  int64_t count;
  void* output;
};

/// The first `count` draws of a random stream; see `draw_block`.
struct Random {
  ScalarType dtype;  ///< float32 or float64 for [0, 1); int64 for [0, 2^63)
  int64_t count;
  uint64_t seed;
  uint64_t stream;
  void* output;
  /// In a CUDA graph, the seed and the stream of each replay, on the device.
  const std::array<uint64_t, 2>* replayed = nullptr;
};

}  // namespace lacuna::kernels

#define LACUNA_ELEMENTWISE_KERNELS(ALL, CPU) \
  ALL(void, map, Map)                        \
  ALL(void, iota, Iota)                      \
  ALL(void, random, Random)
LACUNA_DECLARE_KERNELS(LACUNA_ELEMENTWISE_KERNELS)
