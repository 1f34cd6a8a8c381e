#include "kernels/table.h"

#include <utility>

#include "cuda/memory.h"
#include "cuda/native_first.h"
#include "cuda/platform.h"
#include "runtime/stream_allocator.h"

namespace lacuna::gpu {

/// A row-major matrix read as column-major is its transpose, and (a b)' = b' a'.
void gemm(const kernels::Gemm& args) {
  kernels::Gemm transposed = args;
  std::swap(transposed.m, transposed.n);
  std::swap(transposed.a, transposed.b);
  column_major_gemm(transposed);
  if (args.bias == nullptr) return;
  const kernels::Map::Array rows = {args.output, args.dtype, false, {1, args.n}};
  const kernels::Map::Array bias = {const_cast<void*>(args.bias), args.dtype, false, {1, 0}};
  map({.function = kernels::Function::add,
       .compute = args.dtype,
       .rank = 2,
       .input_count = 2,
       .sizes = {args.n, args.batches * args.m},
       .output = rows,
       .inputs = {rows, bias}});
}

void sort(const kernels::Sort& args) {
  const auto positions = scratch<int32_t>(args.count);
  iota({.dtype = kInt32, .count = args.count, .output = positions.data()});
  sort_pairs(args, positions.data());
}

void count_flags(const kernels::CountFlags& args) {
  const auto total = scratch<int64_t>(1);
  sum_flags(args.flags, args.count, total.data());
  runtime::copy_bytes(args.found, kCPU, total.data(), {kCUDA, current_device()}, sizeof(int64_t));
}

runtime::Allocator& allocator(int index) { return runtime::gpu_allocator(index); }

namespace {

#define LACUNA_ENTRY(Result, name, Args) .name = gpu::name,
constexpr kernels::Table kPortable = {.allocator = allocator,
                                      .asynchronous = true,
                                      .mixes_memory_formats = false,
                                      LACUNA_KERNELS(LACUNA_ENTRY, LACUNA_SKIP_KERNEL)};
#undef LACUNA_ENTRY

constexpr kernels::Table kTable = native_first<NativeKernels, kPortable>();

}  // namespace
}  // namespace lacuna::gpu

namespace lacuna {

const kernels::Table* kernels::cuda_table() { return &gpu::kTable; }
runtime::Driver* runtime::cuda_driver() { return &gpu::platform_driver(); }

}  // namespace lacuna
