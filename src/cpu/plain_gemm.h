#pragma once

#include "kernels/gemm.h"

namespace lacuna::cpu {

/// One product, without batches or bias, on this thread. It needs no library and no memory but
/// the stack. The rows of the output lie `output_stride` apart.
void plain_gemm(const kernels::Gemm& args, int64_t output_stride);

}  // namespace lacuna::cpu
