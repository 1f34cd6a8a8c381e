#include "kernels/table.h"

#include <utility>

#include "cuda/entries.h"
#include "cuda/memory.h"
#include "cuda/platform.h"
#include "runtime/stream_allocator.h"

namespace lacuna::gpu {
namespace {

/// A row-major matrix read as column-major is its transpose, and (a b)' = b' a'.
void gemm(const kernels::Gemm& args) {
  kernels::Gemm transposed = args;
  std::swap(transposed.m, transposed.n);
  std::swap(transposed.a, transposed.b);
  column_major_gemm(transposed);
  if (args.bias == nullptr) return;
  const kernels::Map::Array rows = {args.output, args.dtype, false, {1, args.n}};
  const kernels::Map::Array bias = {const_cast<void*>(args.bias), args.dtype, false, {1, 0}};
  map({kernels::Function::add,
       args.dtype,
       2,
       2,
       {args.n, args.batches * args.m},
       rows,
       {rows, bias}});
}

void sort(const kernels::Sort& args) {
  const auto positions = scratch<int32_t>(args.count);
  iota({kInt32, args.count, positions.data()});
  sort_pairs(args, positions.data());
}

int64_t count_flags(const bool* flags, int64_t count) {
  const auto total = scratch<int64_t>(1);
  sum_flags(flags, count, total.data());
  int64_t found = 0;
  runtime::copy_bytes(&found, kCPU, total.data(), {kCUDA, current_device()}, sizeof(found));
  return found;
}

constexpr kernels::Table kTable = {
    .allocator = allocator,
    .map = map,
    .iota = iota,
    .random = random,
    .update = update,
    .reduce = reduce,
    .arg_reduce = arg_reduce,
    .scan = scan,
    .argsort = argsort,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .gather = gather,
    .scatter = scatter,
    .gather_along_dim = gather_along_dim,
    .scatter_along_dim = scatter_along_dim,
    .gemm = gemm,
    .spmm = spmm,
    .sddmm = sddmm,
    .spmm_select = spmm_select,
    .spgemm = spgemm,
    .triangular_solve = triangular_solve,
    .sort = sort,
    .count_flags = count_flags,
    .find_flags = find_flags,
    .expand_offsets = expand_offsets,
    .compress_ids = compress_ids,
    .layers = layers,
};

}  // namespace

runtime::Allocator& allocator(int index) { return runtime::gpu_allocator(index); }

}  // namespace lacuna::gpu

namespace lacuna {

const kernels::Table* kernels::cuda_table() { return &gpu::kTable; }

const runtime::Gpu* runtime::cuda_gpu() {
  static const Gpu kGpu = {gpu::platform_driver(), gpu::guard_indices, gpu::upload};
  return &kGpu;
}

}  // namespace lacuna
