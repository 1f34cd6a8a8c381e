#pragma once

#include "lacuna/core/tensor.h"

// Index arithmetic on integer vectors, composed of kernels and so written once for all devices.

namespace lacuna {

/// Several ranges of positions, written out one after another as int32.
struct Ranges {
  /// Range i has `counts[i]` positions from `starts[i]`. Raises, naming `op`, if there are more in
  /// all than a sparse tensor can store.
  Ranges(const char* op, const Tensor& starts, const Tensor& counts);

  /// The range that each position belongs to.
  Tensor ids;
  Tensor positions;
};

/// For each of `values`, the first position along the last dim of `ascending` whose element is
/// above it, or the last position if there is none. `ascending` is not empty, and has a compute
/// type.
Tensor first_above(const Tensor& ascending, const Tensor& values);

}  // namespace lacuna
