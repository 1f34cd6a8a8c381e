#pragma once

#include <cstdint>

#include "kernels/entry.h"

namespace lacuna::kernels {

/// For each head, output = softmax(query times the transpose of key * scale + bias) times value,
/// without ever holding all the scores. No array is empty.
struct DenseAttention {
  /// [queries, keys] for each head. With it, a query whose scores are all -inf gives zeros.
  struct Bias {
    /// Null for none.
    const void* data = nullptr;
    /// Where each head's begins.
    const int64_t* offsets = nullptr;
    int64_t row_stride = 0;
  };

  ScalarType dtype;  ///< float32 or float64
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  double scale;
  /// Whether query i sees no key past i.
  bool is_causal;
  const void* query;  ///< [heads, queries, width]
  const void* key;    ///< [heads, keys, width]
  const void* value;  ///< [heads, keys, value_width]
  Bias bias;
  void* output;  ///< [heads, queries, value_width]
  /// [heads, queries] each. A weight is exp(score - shift) * factor. One logarithm for both would
  /// lose the factor beside a large score.
  void* shifts;
  void* factors;
};

/// Adds the gradients of an earlier `DenseAttention` to three arrays like its operands.
struct DenseAttentionBackward {
  DenseAttention forward;
  const void* grad;
  void* query_grad;
  void* key_grad;
  void* value_grad;
};

}  // namespace lacuna::kernels

#define LACUNA_DENSE_ATTENTION_KERNELS(ALL, CPU) \
  CPU(void, dense_attention, DenseAttention)     \
  CPU(void, dense_attention_backward, DenseAttentionBackward)
LACUNA_DECLARE_KERNELS(LACUNA_DENSE_ATTENTION_KERNELS)
