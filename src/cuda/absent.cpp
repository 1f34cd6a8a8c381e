// Stands in for the back end in a build without CUDA.

#include "kernels/table.h"
#include "runtime/driver.h"

namespace lacuna {

const kernels::Table* kernels::cuda_table() { return nullptr; }
runtime::Driver* runtime::cuda_driver() { return nullptr; }

}  // namespace lacuna
