// Stands in for the back end in a build without CUDA.

#include "kernels/table.h"
#include "runtime/driver.h"

namespace lacuna {

const kernels::Table* kernels::cuda_table() { return nullptr; }
const runtime::Gpu* runtime::cuda_gpu() { return nullptr; }

}  // namespace lacuna
