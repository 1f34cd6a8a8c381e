#pragma once

#include "lacuna/core/tensor.h"

namespace lacuna {

/// A sparse tensor on the entries that its gradient has, each of which is a variable of its own:
/// those of an edge list as they are, and any other's coalesced.
inline Tensor independent_entries(const Tensor& tensor) {
  return tensor.is_edge_list() ? tensor : tensor.coalesce();
}

}  // namespace lacuna
