#include "lacuna/nn/attention.h"

#include <algorithm>
#include <cmath>

#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "nn/attention_core.h"
#include "ops/nn/dense_attention.h"
#include "support/check.h"
#include "support/widened.h"

namespace lacuna {
namespace nn {
namespace {

Attention::Result attend_densely(const Attention& how, const Tensor& query, const Tensor& key,
                                 const Tensor& value, double scale) {
  const DenseAttention attention = {scale, how.is_causal};
  if (!how.needs_weights && how.dropout == 0)
    return {attention.attend(query, key, value, how.bias), {}};
  const auto [output, weights] =
      attention.attend_by_weights(query, key, value, how.bias, how.dropout, how.needs_weights);
  return {output, weights};
}

/// The whole batch becomes the heads of one sparse attention.
Tensor as_heads(const Tensor& input) { return input.unsqueeze(0).movedim(-2, 0).flatten(1, -2); }

/// The product of each pair that `mask` stores, or -inf where it stores false.
Tensor masked_scores(const Tensor& mask, const Tensor& query, const Tensor& key) {
  const Tensor entries = mask.to_sparse().coalesce();
  Tensor scores = sparse::sddmm(entries, query, key);
  if (mask.is_floating_point()) return scores;
  return scores.with_values(where(entries.values().unsqueeze(1), scores.values(), -INFINITY));
}

Attention::Result attend_sparsely(const Attention& how, const Tensor& query, const Tensor& key,
                                  const Tensor& value, double scale) {
  const Tensor mask = (how.mask.is_floating_point() ? how.mask : how.mask.to(kBool)).coalesce();
  const Tensor q = as_heads(query), k = as_heads(key), v = as_heads(value);
  Tensor bias = mask.is_floating_point() ? mask.to(query.dtype()) : Tensor();
  if (how.bias.defined() || (bias.defined() && how.needs_weights)) {
    const Tensor entries = (bias.defined() ? bias : mask).to_sparse().coalesce();
    Tensor values = bias.defined() ? entries.values().unsqueeze(1) : query.new_zeros({1, 1});
    if (how.bias.defined())
      values = values + as_heads(how.bias.mT()).squeeze(2).index_select(0, entries.indices()[1]);
    bias = entries.with_values(values.expand({entries._nnz(), q.size(1)}));
  }

  Attention::Result result;
  if (how.needs_weights) {
    const Tensor scores = masked_scores(mask, q * scale, k);
    result.weights =
        dropout(sparse::softmax(bias.defined() ? scores + bias : scores, 1), how.dropout, true);
    result.output = sparse::mm(result.weights, v);
  } else {
    result.output = sparse::attention(
        mask, q, k, v, sparse::AttentionOptions().bias(bias).dropout(how.dropout).scale(scale));
  }
  std::vector<int64_t> sizes = query.movedim(-2, 0).sizes().vec();
  sizes.back() = value.size(-1);
  result.output = result.output.reshape(sizes).movedim(0, -2);
  return result;
}

}  // namespace

Attention::Result Attention::operator()(const Tensor& query, const Tensor& key,
                                        const Tensor& value) const {
  const double factor =
      scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(-1), 1))));
  // In 16 bits, scores would overflow, or round by more than the differences that softmax sees.
  const auto [output, weights] = (mask.defined() ? attend_sparsely : attend_densely)(
      *this, widened(query), widened(key), widened(value), factor);
  return {output.to(query.dtype()), weights.defined() ? weights.to(query.dtype()) : weights};
}

Tensor as_bias(const char* op, const Tensor& mask, bool hides, const Tensor& query) {
  LACUNA_REQUIRE(
      (mask.dtype() == kBool || mask.is_floating_point()) && mask.device() == query.device(),
      "{}: a mask is {} on {}, but must be bool or floating, on {}.", op, mask.dtype(),
      mask.device(), query.device());
  const ScalarType dtype = promote_types(query.dtype(), kFloat32);
  if (mask.is_floating_point()) return mask.to(dtype);
  return zeros(mask.sizes(), query.options().dtype(dtype)).masked_fill_(mask == hides, -INFINITY);
}

void check_sparse_mask(const char* op, const Tensor& mask, int64_t queries, int64_t keys) {
  LACUNA_REQUIRE(mask.sizes() == IntArrayRef({queries, keys}) && mask.dense_dim() == 0,
                 "{}: the sparse attn_mask has sizes {}, but must be [{}, {}], without dense dims.",
                 op, mask.sizes(), queries, keys);
  if (!mask.is_floating_point() || (mask.layout() != kSparseBsr && mask.layout() != kSparseBsc))
    return;
  LACUNA_REQUIRE(
      !(mask._values() == 0).any().item<bool>(),
      "{}: attn_mask is floating and has a 0 in a block, which may be a bias or only pad "
      "the block. Pass a bool mask, or COO or CSR with just the pairs that may attend.",
      op);
}

Tensor causal_window_mask(int64_t length, int64_t window, Device device) {
  LACUNA_REQUIRE(length >= 0 && window > 0,
                 "causal_window_mask: length is {} and window is {}. Pass a length from 0 and a "
                 "window from 1.",
                 length, window);
  const int64_t width = std::min(window, length);
  const Tensor columns = arange(length, device).unsqueeze(1) + arange(1 - width, 1, device);
  const Tensor inside = columns >= 0;
  const Tensor kept = columns.masked_select(inside);
  return sparse_csr_tensor(pad(inside.sum(1).cumsum(0), {1, 0}), kept, ones_like(kept, kBool),
                           {length, length});
}

}  // namespace nn

namespace {

constexpr const char* kOp = "scaled_dot_product_attention";

/// Widens `batch` so that the dims of `input` before its last two broadcast to it.
void join_batch(std::vector<int64_t>& batch, const char* name, const Tensor& input) {
  if (input.dim() - 2 > std::ssize(batch))
    batch.insert(batch.begin(), input.dim() - 2 - batch.size(), 1);
  for (int64_t back = 1; back <= input.dim() - 2; ++back) {
    int64_t& size = batch[batch.size() - back];
    const int64_t own = input.size(-2 - back);
    LACUNA_REQUIRE(own == 1 || size == 1 || own == size,
                   "{}: {} has sizes {}, which do not broadcast to the batch {}.", kOp, name,
                   input.sizes(), IntArrayRef(batch));
    if (own != 1) size = own;
  }
}

Tensor with_batch(const Tensor& input, std::vector<int64_t> batch) {
  batch.insert(batch.end(), {input.size(-2), input.size(-1)});
  return input.expand(batch);
}

Tensor shared_by_heads(const Tensor& input, const Tensor& query) {
  LACUNA_REQUIRE(
      input.dim() > 2 && query.dim() > 2 && input.size(-3) > 0 &&
          query.size(-3) % input.size(-3) == 0,
      "{}: with enable_gqa, the heads of key and value {} must divide those of query {}.", kOp,
      input.sizes(), query.sizes());
  return input.repeat_interleave(query.size(-3) / input.size(-3), -3);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& attn_mask, double dropout_p,
                                    bool is_causal, std::optional<double> scale, bool enable_gqa) {
  for (const Tensor& input : {query, key, value}) {
    LACUNA_REQUIRE(input.defined() && input.layout() == kStrided && input.is_floating_point() &&
                       input.dim() >= 2 && input.dtype() == query.dtype() &&
                       input.device() == query.device(),
                   "{}: query, key and value must be dense and floating, with 2 dims or more, and "
                   "share a dtype and a device.",
                   kOp);
  }
  LACUNA_REQUIRE(
      query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
      "{}: query has sizes {}, key {} and value {}. The first two need equal widths, and "
      "the last two equal lengths.",
      kOp, query.sizes(), key.sizes(), value.sizes());
  LACUNA_REQUIRE(dropout_p >= 0 && dropout_p <= 1, "{}: dropout_p is {}, but must be from 0 to 1.",
                 kOp, dropout_p);
  const Tensor keys = enable_gqa ? shared_by_heads(key, query) : key;
  const Tensor values = enable_gqa ? shared_by_heads(value, query) : value;
  std::vector<int64_t> batch;
  join_batch(batch, "query", query);
  join_batch(batch, "key", keys);
  join_batch(batch, "value", values);

  const int64_t rows = query.size(-2);
  const int64_t columns = key.size(-2);
  const Tensor mask = attn_mask.value_or(Tensor());
  nn::Attention attention = {{}, {}, dropout_p, scale};
  if (mask.defined() && mask.layout() != kStrided) {
    nn::check_sparse_mask(kOp, mask, rows, columns);
    attention.mask = is_causal ? mask.tril() : mask;
  } else {
    Tensor& bias = attention.bias;
    if (mask.defined()) {
      bias = nn::as_bias(kOp, mask, false, query);
      while (bias.dim() < 2) bias = bias.unsqueeze(0);
      LACUNA_REQUIRE((bias.size(-2) == 1 || bias.size(-2) == rows) &&
                         (bias.size(-1) == 1 || bias.size(-1) == columns),
                     "{}: attn_mask has sizes {}, but must broadcast to {} queries by {} keys.",
                     kOp, mask.sizes(), rows, columns);
      join_batch(batch, "attn_mask", bias);
    }
    attention.is_causal = is_causal;
  }
  return attention(with_batch(query, batch), with_batch(keys, batch), with_batch(values, batch))
      .output;
}

}  // namespace lacuna
