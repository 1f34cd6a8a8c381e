#pragma once

#include "lacuna/core/tensor.h"

// For the layers that are written on the public API, whose ops see only the sums of duplicates.

namespace lacuna {

/// Whether `tensor` is COO and may list a position more than once, or out of order.
inline bool is_uncoalesced(const Tensor& tensor) {
  return tensor.is_sparse() && !tensor.is_coalesced();
}

/// A differentiable view of the values of a COO tensor, in their stored order.
Tensor stored_values(const Tensor& coo);

/// A dense or sparse tensor in float32 or wider. Duplicates stay apart, since their sum may not fit
/// a narrow dtype.
Tensor widened_entries(const Tensor& tensor);

/// Writes the values of a COO tensor so that those of its `coalesce()` become `sums`. Duplicates
/// share each change equally, and so keep their differences. Call it under `NoGradGuard`.
void write_sums(const Tensor& coo, const Tensor& sums);

}  // namespace lacuna
