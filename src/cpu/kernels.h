#pragma once

#include "kernels/arguments.h"
#include "kernels/table.h"
#include "runtime/allocator.h"

// The entries of the CPU table. Each picks the best instruction set of the machine it runs on.

namespace lacuna::cpu {

runtime::Allocator& allocator();

void map(const kernels::Map& args);
void iota(const kernels::Iota& args);
void random(const kernels::Random& args);
void update(const kernels::Update& args);

void reduce(const kernels::Reduce& args);
void arg_reduce(const kernels::ArgReduce& args);
void scan(const kernels::Scan& args);
void argsort(const kernels::Argsort& args);
void softmax(const kernels::Softmax& args);
void softmax_backward(const kernels::SoftmaxBackward& args);

void gather(const kernels::MoveRows& args);
void scatter(const kernels::MoveRows& args);
void gather_along_dim(const kernels::MoveAlongDim& args);
void scatter_along_dim(const kernels::MoveAlongDim& args);

void gemm(const kernels::Gemm& args);
void spmm(const kernels::Spmm& args);
void sddmm(const kernels::Sddmm& args);
void spmm_select(const kernels::SpmmSelect& args);
void spgemm(const kernels::Spgemm& args);
void triangular_solve(const kernels::TriangularSolve& args);

void sort(const kernels::Sort& args);
int64_t count_flags(const bool* flags, int64_t count);
void find_flags(const kernels::FindFlags& args);
void expand_offsets(const kernels::ExpandOffsets& args);
void compress_ids(const kernels::CompressIds& args);

const kernels::LayerTable& layers();

}  // namespace lacuna::cpu
