#pragma once

#include "kernels/gemm.h"

namespace lacuna::cpu {

/// One product, without batches, on this thread. The output is in `dtype`, and its rows lie
/// `output_stride` apart.
void packed_gemm(const kernels::Gemm& args, int64_t output_stride);

}  // namespace lacuna::cpu
