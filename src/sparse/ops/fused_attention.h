#pragma once

#include <optional>

#include "lacuna/core/tensor.h"
#include "tensor/pattern.h"

namespace lacuna::sparse {

/// How an entry (i, j) of a matrix pattern is scored. Tensors are contiguous, and of one
/// compute type.
struct Scoring {
  PatternPtr pattern;
  /// [m, heads, k] and [n, heads, k].
  Tensor query;
  Tensor key;
  /// Without a slope, the score is `scale * dot(query[i], key[j]) + bias`. With one, it is
  /// `dot(weight, leaky_relu(query[i] + key[j] + bias, slope))`.
  double scale = 1;
  std::optional<double> slope = std::nullopt;
  /// Optional. It broadcasts to [nnz, heads], or with a slope to [nnz, heads, k].
  Tensor bias = {};
  /// [heads, k]. Undefined stands for ones.
  Tensor weight = {};
  /// Optional: bool [nnz, 1], set where the score is -inf instead.
  Tensor hidden = {};
};

/// [nnz, heads], in differentiable ops.
Tensor scores_of(const Scoring& scoring);

/// Each row's mean of `value` [n, heads, v], weighted by the softmax of the scores after dropout.
/// The pattern is sorted, and each repeat of an entry counts on its own.
Tensor attend(const char* op, const Scoring& scoring, const Tensor& value, double dropout);

}  // namespace lacuna::sparse
