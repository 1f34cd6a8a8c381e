#pragma once

#include "lacuna/core/tensor.h"

namespace lacuna::autograd::forward_ad {

/// A copy of `primal` that carries `tangent`; every op on it carries the directional derivative
/// along. The tangent of a sparse tensor is read at its pattern.
Tensor make_dual(const Tensor& primal, const Tensor& tangent);

struct Dual {
  Tensor primal;
  /// Undefined if the tensor depends on no dual. For a sparse tensor it is on the coalesced
  /// pattern, and for an edge list it has a value for each edge.
  Tensor tangent;
};

/// The value of a tensor and the tangent that it carries.
Dual unpack_dual(const Tensor& tensor);

}  // namespace lacuna::autograd::forward_ad
