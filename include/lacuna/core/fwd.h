#pragma once

#include "lacuna/core/array_ref.h"

namespace lacuna {

namespace cuda {
class CUDAStream;
}

namespace sparse {
class Pattern;
}

class Tensor;
class Operand;
using TensorList = ArrayRef<Tensor>;

namespace indexing {
struct TensorIndex;
}

}  // namespace lacuna
