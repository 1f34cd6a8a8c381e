#pragma once

#include <vector>

#include "lacuna/core/tensor.h"

// A sparse gradient in the form that the update kernel takes: see `kernels::SparseRows`.

namespace lacuna {

struct GradientRows {
  /// int64, one for each row of `values`.
  Tensor rows;
  Tensor values;
};

/// Sorted, with duplicates summed.
GradientRows coalesced_rows(const char* op, const Tensor& grad);

/// The same where nothing is faster. For a `lazy` update there may be two parts, with no row in
/// both.
std::vector<GradientRows> gradient_rows(const char* op, const Tensor& grad, bool lazy);

}  // namespace lacuna
