#pragma once

#include <cstdint>

#include "kernels/entry.h"

namespace lacuna::kernels {

/// output [batches, m, n] = a [batches, m, k] times b [batches, k, n], with k >= 1.
struct Gemm {
  /// Each batch is a row-major matrix or, if `transposed`, the transpose of one.
  struct Matrix {
    const void* data;
    bool transposed;
    /// Between the stored rows; at least their length.
    int64_t row_stride;
    /// May be 0.
    int64_t batch_stride;
  };

  ScalarType dtype;  ///< of the sums and the bias: float32 or float64
  /// Of `a`, `b` and the output. It differs from `dtype` only where `gemm_takes_storage`.
  ScalarType storage;
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix a;
  Matrix b;
  void* output;
  /// If not null, n numbers that are added to every row of the output.
  const void* bias = nullptr;

  // Only a table that `fuses_gemm` takes the rest, which serve a layer with ReLU and its gradients.

  /// Whether ReLU follows the bias.
  bool rectifies = false;
  /// If not null, it is laid out like `a`, which then counts as 0 wherever this is 0 or less.
  const void* gate = nullptr;
  /// If not null, it receives the m sums of the rows of `a`, which has no batches.
  void* row_sums = nullptr;
};

/// Whether a product with two such sides does too little with each element to repay packing it.
constexpr bool is_thin(int64_t m, int64_t n) { return m <= 16 || n <= 16; }

/// Asks whether a `Gemm` of these sizes is faster on operands in a 16-bit `storage` than on float32
/// copies of them.
struct GemmShape {
  ScalarType storage;
  int64_t batches;
  int64_t m;
  int64_t n;
  int64_t k;
};

}  // namespace lacuna::kernels

#define LACUNA_GEMM_KERNELS(ALL, CPU) \
  ALL(void, gemm, Gemm)               \
  CPU(bool, gemm_takes_storage, GemmShape)
LACUNA_DECLARE_KERNELS(LACUNA_GEMM_KERNELS)
