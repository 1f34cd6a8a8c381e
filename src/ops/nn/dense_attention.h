#pragma once

#include <array>

#include "lacuna/core/tensor.h"

namespace lacuna {

/// Attention of every query to every key. The operands are [batch..., length, width] with equal
/// batches, in float32 or float64. A bias may be undefined, and otherwise broadcasts to the scores.
struct DenseAttention {
  double scale;
  /// Whether query i sees no key past i.
  bool is_causal;

  /// Where a kernel serves, its memory is linear in the lengths.
  Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
                const Tensor& bias) const;

  /// In ordinary ops, which hold all the scores. Returns the output and, if needed, the weights.
  std::array<Tensor, 2> attend_by_weights(const Tensor& query, const Tensor& key,
                                          const Tensor& value, const Tensor& bias,
                                          double dropout_p = 0, bool needs_weights = false) const;
};

}  // namespace lacuna
