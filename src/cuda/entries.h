#pragma once

#include "kernels/arguments.h"
#include "kernels/table.h"
#include "runtime/driver.h"

// The entries of `kernels::Table` and `runtime::Gpu` that do not come straight from `platform.h`.

namespace lacuna::gpu {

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

void spmm(const kernels::Spmm& args);
void sddmm(const kernels::Sddmm& args);
void spmm_select(const kernels::SpmmSelect& args);
void spgemm(const kernels::Spgemm& args);
void triangular_solve(const kernels::TriangularSolve& args);

void expand_offsets(const kernels::ExpandOffsets& args);
void compress_ids(const kernels::CompressIds& args);

void guard_indices(const runtime::GuardIndices& args);
void upload(void* to, const void* from, size_t bytes);

const kernels::LayerTable& layers();

}  // namespace lacuna::gpu
