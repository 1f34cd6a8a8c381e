#pragma once

#include "lacuna/core/tensor.h"

// For the layers that are written on the public API, whose ops see only the sums of duplicates.

namespace lacuna {

/// Whether `tensor` is COO and may list a position more than once, or out of order.
inline bool is_uncoalesced(const Tensor& tensor) {
  return tensor.is_sparse() && !tensor.is_coalesced();
}

/// A sparse tensor on the entries that its gradient has, each of which is a variable of its own:
/// those of an edge list as they are, and any other's coalesced.
inline Tensor independent_entries(const Tensor& tensor) {
  return tensor.is_edge_list() ? tensor : tensor.coalesce();
}

/// The numbers in a tensor: a dense one itself, or the values of `independent_entries`.
inline Tensor elements_of(const Tensor& tensor) {
  return tensor.layout() == kStrided ? tensor : independent_entries(tensor).values();
}

/// Whether `independent_entries` has to sort or merge anything.
inline bool needs_coalesce(const Tensor& tensor) {
  return is_uncoalesced(tensor) && !tensor.is_edge_list();
}

/// A dense or sparse `gradient` on the entries of the sparse `tensor`, as that stores them.
Tensor gradient_on(const Tensor& tensor, const Tensor& gradient);

/// A COO tensor with at least one sparse dim as an edge list, on the same values.
Tensor as_edge_list(const Tensor& coo);

/// A dense or sparse tensor in float32 or wider. Duplicates stay apart, since their sum may not fit
/// a narrow dtype.
Tensor upcast_entries(const Tensor& tensor);

/// Writes the values of a COO tensor so that those of its `coalesce()` become `sums`. Duplicates
/// share each change equally, and so keep their differences. Call it under `NoGradGuard`.
void distribute_to_duplicates(const Tensor& coo, const Tensor& sums);

}  // namespace lacuna
