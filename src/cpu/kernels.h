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
void locate(const kernels::Locate& args);
void scan(const kernels::Scan& args);
void rank(const kernels::Rank& args);
void softmax(const kernels::Softmax& args);
void softmax_backward(const kernels::SoftmaxBackward& args);

void gather(const kernels::MoveRows& args);
void scatter(const kernels::MoveRows& args);
void gather_lines(const kernels::MoveLines& args);
void scatter_lines(const kernels::MoveLines& args);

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
