#pragma once

#include "kernels/dense_attention.h"
#include "kernels/elementwise.h"
#include "kernels/gemm.h"
#include "kernels/indexing.h"
#include "kernels/layers.h"
#include "kernels/reductions.h"
#include "kernels/softmax.h"
#include "kernels/sorting.h"
#include "kernels/sparse_products.h"
#include "kernels/threads.h"
#include "kernels/update.h"
#include "runtime/allocator.h"

/// Every entry of the table; see `entry.h`.
#define LACUNA_KERNELS(ALL, CPU)           \
  LACUNA_DENSE_ATTENTION_KERNELS(ALL, CPU) \
  LACUNA_ELEMENTWISE_KERNELS(ALL, CPU)     \
  LACUNA_GEMM_KERNELS(ALL, CPU)            \
  LACUNA_INDEXING_KERNELS(ALL, CPU)        \
  LACUNA_LAYER_KERNELS(ALL, CPU)           \
  LACUNA_REDUCTION_KERNELS(ALL, CPU)       \
  LACUNA_SOFTMAX_KERNELS(ALL, CPU)         \
  LACUNA_SORTING_KERNELS(ALL, CPU)         \
  LACUNA_SPARSE_PRODUCT_KERNELS(ALL, CPU)  \
  LACUNA_THREAD_KERNELS(ALL, CPU)          \
  LACUNA_UPDATE_KERNELS(ALL, CPU)

namespace lacuna::kernels {

/// All that a kind of device provides. Entries act on its current device.
struct Table {
  runtime::Allocator& (*allocator)(int index) = nullptr;

  /// Whether entries return before their work is done. Later entries see the result, but the host
  /// must wait to read it, so callers avoid sizes and branches that depend on data.
  bool asynchronous = false;
  /// Whether the arrays that are marked "may be narrow" can hold float16 or bfloat16.
  bool takes_narrow_floats = false;
  /// Whether `convolve` takes a weight whose memory format is not the input's.
  bool mixes_memory_formats = false;
  /// Whether `gemm` takes an activation, a gate and sums of rows.
  bool fuses_gemm = false;

  // NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member
#define LACUNA_MEMBER(Result, name, Args) Result (*name)(const Args&) = nullptr;
  LACUNA_KERNELS(LACUNA_MEMBER, LACUNA_MEMBER)
#undef LACUNA_MEMBER
};

const Table& cpu_table();
/// Null in a build without CUDA.
const Table* cuda_table();

}  // namespace lacuna::kernels
