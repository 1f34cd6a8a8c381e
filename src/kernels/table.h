#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/arguments.h"
#include "runtime/allocator.h"

namespace lacuna::kernels {

struct LayerTable;
struct Update;

/// All that a kind of device provides. Entries act on its current device, and may return before
/// their work is done as long as later entries see the result.
struct Table {
  runtime::Allocator& (*allocator)(int index);

  void (*map)(const Map&);
  void (*iota)(const Iota&);
  void (*random)(const Random&);
  void (*update)(const Update&);

  void (*reduce)(const Reduce&);
  void (*arg_reduce)(const ArgReduce&);
  void (*scan)(const Scan&);
  void (*argsort)(const Argsort&);
  void (*softmax)(const Softmax&);
  void (*softmax_backward)(const SoftmaxBackward&);

  void (*gather)(const MoveRows&);
  void (*scatter)(const MoveRows&);
  void (*gather_along_dim)(const MoveAlongDim&);
  void (*scatter_along_dim)(const MoveAlongDim&);

  void (*gemm)(const Gemm&);
  void (*spmm)(const Spmm&);
  void (*sddmm)(const Sddmm&);
  void (*spmm_select)(const SpmmSelect&);
  void (*spgemm)(const Spgemm&);
  void (*triangular_solve)(const TriangularSolve&);

  void (*sort)(const Sort&);
  /// How many of `count` >= 1 flags are set.
  int64_t (*count_flags)(const bool* flags, int64_t count);
  void (*find_flags)(const FindFlags&);
  void (*expand_offsets)(const ExpandOffsets&);
  void (*compress_ids)(const CompressIds&);

  /// The kernels of convolutions, pooling and normalisation.
  const LayerTable& (*layers)();
};

const Table& cpu_table();
/// Null in a build without CUDA.
const Table* cuda_table();

/// The size of the CPU table's thread pool.
void set_cpu_threads(int count);
int cpu_threads();

}  // namespace lacuna::kernels
