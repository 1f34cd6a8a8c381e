#pragma once

#include <cuda_runtime_api.h>

#include "runtime/streams.h"

namespace lacuna::gpu {

inline cudaStream_t stream() { return static_cast<cudaStream_t>(runtime::stream_for_launch()); }

/// Raises `Error` unless `status` is success. `action` completes "CUDA failed to ...".
void check(cudaError_t status, const char* action);

}  // namespace lacuna::gpu
