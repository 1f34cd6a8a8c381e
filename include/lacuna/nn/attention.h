#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "lacuna/nn/linear.h"

// A sparse mask [queries, keys] lists the keys that each query attends to, and time and memory then
// follow its entries. A stored false hides its key. If the mask is floating, its values are added
// to the scores as a dense one's are, and in BSR or BSC a zero raises, since it may only pad a
// block.
//
// With any mask, a query that may attend to nothing gives zeros. Scores are float32 or wider.

namespace lacuna {

/// `softmax(query @ key.mT() * scale + attn_mask) @ value` over the last two dims. `scale` is by
/// default 1 / sqrt(width).
///
/// A dense mask broadcasts to the scores, and if it is bool, true means attend. With `is_causal`,
/// query i sees no key past i. With `enable_gqa`, groups of query heads along dim -3 share a key
/// head.
///
/// On the CPU, the output and its gradients take memory linear in the lengths, unless there is
/// dropout, or a dense mask that requires grad or has several rows.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask = std::nullopt,
                                    double dropout_p = 0, bool is_causal = false,
                                    std::optional<double> scale = std::nullopt,
                                    bool enable_gqa = false);

namespace nn {

/// A sparse bool mask [length, length] under which each position attends to itself and the
/// `window - 1` before it.
Tensor causal_window_mask(int64_t length, int64_t window, Device device = kCPU);

namespace functional {
using lacuna::scaled_dot_product_attention;
}

struct MultiheadAttentionOptions {
  MultiheadAttentionOptions(int64_t embed_dim, int64_t num_heads)
      : embed_dim_(embed_dim), num_heads_(num_heads), kdim_(embed_dim), vdim_(embed_dim) {}

  LACUNA_OPTION(int64_t, embed_dim);
  LACUNA_OPTION(int64_t, num_heads);
  LACUNA_OPTION(int64_t, kdim);
  LACUNA_OPTION(int64_t, vdim);
  LACUNA_OPTION(double, dropout) = 0;
  LACUNA_OPTION(bool, bias) = true;
  /// These append a key and a value, learned or zero, that every query attends to.
  LACUNA_OPTION(bool, add_bias_kv) = false;
  LACUNA_OPTION(bool, add_zero_attn) = false;
  LACUNA_OPTION(bool, batch_first) = false;
};

/// Projects queries, keys and values, attends with each head, and projects the joined heads.
class MultiheadAttentionImpl : public Cloneable<MultiheadAttentionImpl> {
 public:
  MultiheadAttentionImpl(int64_t embed_dim, int64_t num_heads)
      : MultiheadAttentionImpl(MultiheadAttentionOptions(embed_dim, num_heads)) {}
  explicit MultiheadAttentionImpl(const MultiheadAttentionOptions& attention_options);

  void reset() override;
  void pretty_print(std::ostream& stream) const override;

  /// Inputs are [length, batch, width], the first two swapped with `batch_first`, or [length,
  /// width].
  ///
  /// `key_padding_mask` is dense, [batch, keys]. A dense `attn_mask` is [queries, keys] or
  /// [batch * heads, queries, keys]. In a dense bool mask, true means do not attend.
  ///
  /// Returns the output and, if needed, the weights: [batch, queries, keys], with heads after the
  /// batch unless they are averaged. Under a sparse mask they are sparse, [queries, keys, batch] or
  /// [queries, keys, batch, heads]. It is faster not to need them.
  std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const Tensor& key_padding_mask = {}, bool need_weights = true,
                                     const Tensor& attn_mask = {},
                                     bool average_attn_weights = true) const;

  MultiheadAttentionOptions options;
  /// The next three, stacked. It is defined in their place if `kdim` and `vdim` are `embed_dim`.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  Tensor in_proj_bias;
  Tensor bias_k;
  Tensor bias_v;
  Linear out_proj = nullptr;

 private:
  void check_inputs(const Tensor& query, const Tensor& key, const Tensor& value) const;
  /// 0 for queries, 1 for keys and 2 for values.
  Tensor project(const Tensor& input, int64_t role) const;
};
LACUNA_MODULE(MultiheadAttention);

}  // namespace nn
}  // namespace lacuna
