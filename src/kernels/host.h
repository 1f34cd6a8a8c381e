#pragma once

#include <cstdint>

#include "kernels/arguments.h"
#include "support/function_ref.h"

// What pays on a CPU alone, where a thread has a large cache to itself. Other devices take a route
// composed of the table's kernels.

namespace lacuna::kernels {

/// Calls `task(i)` for each i below `count` on the CPU table's threads. Kernels that a task calls
/// stay on its thread, and so find each other's results in its cache.
void run_cpu_tasks(int64_t count, FunctionRef<void(int64_t)> task);

/// Whether `Gemm` takes bfloat16, which it does where that is faster than float32.
bool multiplies_bfloat16_on_cpu();

/// As a `Reduce` that sums, for terms that need not be written out first. With `factors`, an array
/// like the input, they are the products of the two. Without, the input is bfloat16 and the output
/// float32.
void sum_terms_on_cpu(const Reduce& args, const void* factors);

/// Copies int32 or int64 indices, and tells whether each is in [0, size).
struct CopyIndices {
  int64_t count;
  int64_t size;
  ScalarType input_dtype;
  const void* input;
  ScalarType output_dtype;
  void* output;
};
bool copy_indices_on_cpu(const CopyIndices& args);

/// As `Sort`, for keys that ascend up to `second_run`, and again from there.
void merge_on_cpu(const Sort& args, int64_t second_run);

/// output[t] = the sum of input[i] over the i with targets[i] = t, or with `largest` their maximum,
/// which ignores NaN and is -inf for none. Threads reduce into copies of the output, so it should
/// be short beside the input.
struct ScatterReduce {
  ScalarType dtype;  ///< float32 or float64
  bool largest;
  int64_t count;
  const int32_t* targets;
  int64_t range;
  const void* input;
  void* output;
};
void scatter_reduce_on_cpu(const ScatterReduce& args);

/// The pattern of left times right, where the product has `rows` and `columns`. It takes a bit for
/// each column in each of a few dozen tasks.
struct ProductPattern {
  int64_t rows;
  int64_t columns;
  Csr left;
  Csr right;
};
int64_t count_product_on_cpu(const ProductPattern& args);
/// For fewer than 2^31 entries. Writes the rows' `offsets`, and their ascending columns to the
/// array that `make_indices` gives for the number of entries.
void list_product_on_cpu(const ProductPattern& args, int32_t* offsets,
                         FunctionRef<int32_t*(int64_t)> make_indices);

}  // namespace lacuna::kernels
