#pragma once

#include <optional>

#include "lacuna/core/tensor.h"

namespace lacuna::nn {

/// Attention on checked arguments [batch..., length, width] with equal batches.
struct Attention {
  /// Sparse, or undefined for all pairs.
  Tensor mask;
  /// Dense and added to the scores, or undefined. Beside a sparse mask it is [batch..., 1, keys].
  Tensor bias;
  double dropout = 0;
  std::optional<double> scale;
  bool needs_weights = false;
  /// Whether query i sees no key past i. A sparse mask must already say so.
  bool is_causal = false;

  struct Result {
    Tensor output;
    /// Dense [batch..., queries, keys], or sparse [queries, keys, the whole batch].
    Tensor weights;
  };
  Result operator()(const Tensor& query, const Tensor& key, const Tensor& value) const;
};

/// A floating mask as it is, and a bool one as -inf wherever it equals `hides` and otherwise 0.
/// The result is float32 or wider, like the scores.
Tensor as_bias(const char* op, const Tensor& mask, bool hides, const Tensor& query);
void check_sparse_mask(const char* op, const Tensor& mask, int64_t queries, int64_t keys);

}  // namespace lacuna::nn
