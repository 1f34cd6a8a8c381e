#pragma once

#include <cstdint>

#include "kernels/functions.h"
#include "lacuna/core/scalar_type.h"

namespace lacuna::cpu {

/// The size of the widest pack.
inline constexpr int64_t kRepeatedBytes = 64;

struct RowInput {
  const void* data;
  /// Whether it is the same all along the row. It then holds just `kRepeatedBytes` of copies.
  bool repeats;
};

/// Applies an elementwise function to contiguous arrays of one dtype. That is its compute type, or
/// else bfloat16, which it computes in float32. An input that repeats has the compute type.
using RowFunction = void (*)(void* output, const RowInput* inputs, int64_t count);

RowFunction row_function(kernels::Function function, ScalarType dtype);

/// Whether the lowest byte of an integer result follows from the lowest bytes of the inputs.
constexpr bool is_modular(kernels::Function function) {
  using enum kernels::Function;
  return function == add || function == sub || function == mul || function == bit_and ||
         function == bit_or || function == bit_xor;
}

/// Whether the function can also compute in uint8 or bool.
constexpr bool takes_bytes(kernels::Function function) {
  using enum kernels::Function;
  return is_modular(function) || function == eq || function == ne;
}

}  // namespace lacuna::cpu
