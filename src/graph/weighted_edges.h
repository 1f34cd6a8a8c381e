#pragma once

#include <string_view>

#include "lacuna/core/tensor.h"
#include "lacuna/ops/products.h"

namespace lacuna::nn {

/// Sorted edges with a weight each, in the dtype that layers compute in.
struct WeightedEdges {
  Tensor aggregate(const Tensor& x, std::string_view reduce) const;
  /// Whether aggregating before a linear layer moves no more numbers along the edges than after it.
  /// Features that need no gradient need not move back.
  bool aggregates_first(const Tensor& x, const Tensor& weight) const;
  /// `linear(aggregate(x, reduce), ...)` for a sum or mean, in the cheaper order.
  Tensor aggregate_and_transform(const Tensor& x, std::string_view reduce, const Tensor& weight,
                                 const Tensor& bias,
                                 Activation activation = Activation::None) const;

  PatternPtr pattern;
  Tensor weights;
};

}  // namespace lacuna::nn
