#include "cuda/platform.h"
#include "kernels/layers.h"

namespace lacuna::gpu {

bool convolve(const kernels::Convolve& /*args*/) { return false; }

}  // namespace lacuna::gpu
