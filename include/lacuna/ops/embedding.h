#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lacuna/core/tensor.h"

// Lookups in a dense table `weight` [rows, width], by int32 or int64 `indices` on its device.
//
// With `sparse`, a `weight` that is a leaf gets a COO gradient, perhaps uncoalesced, of the rows
// seen. Neither pass then costs anything for the other rows, whatever the table's strides and
// dtype.

namespace lacuna {

/// The row at each index: [sizes of indices..., width].
///
/// The row `padding_idx`, unless that is -1, counts as a constant. `scale_grad_by_freq` divides
/// each row's gradient by the number of times that `indices` lists it.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1,
                 bool scale_grad_by_freq = false, bool sparse = false);

struct BagSettings {
  /// "sum", "mean" or "max".
  std::string_view mode = "mean";
  /// Only for "sum": a factor for each index.
  Tensor per_sample_weights = {};
  /// Whether `offsets` ends with the number of indices.
  bool include_last_offset = false;
  /// An index that is skipped, and does not count in a mean; -1 for none.
  int64_t padding_idx = -1;
  bool scale_grad_by_freq = false;
  bool sparse = false;
  /// For `embedding_renorm_`, which then runs first.
  std::optional<double> max_norm = std::nullopt;
  double norm_type = 2;
};

/// Reduces the rows of each bag of indices: [bags, width], with zeros for an empty bag.
///
/// Bags are the rows of a matrix of `indices`, or the runs of a vector that start at `offsets`.
/// Of tied maxima the first gets the gradient.
Tensor embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                     const BagSettings& settings);

/// Scales the listed rows whose norm is above `max_norm` down to it, unseen by autograd.
const Tensor& embedding_renorm_(const Tensor& weight, const Tensor& indices, double max_norm,
                                double norm_type);

}  // namespace lacuna
