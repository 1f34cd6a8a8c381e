#include <ostream>

#include "lacuna/nn/attention.h"
#include "lacuna/nn/init.h"
#include "lacuna/ops/factories.h"
#include "nn/attention_core.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

constexpr const char* kOp = "MultiheadAttention";

struct Extent {
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  /// Keys that the module appends.
  int64_t extra;
};

/// A sparse mask that also lets every query see the extra keys.
Tensor with_extra_keys(const Tensor& mask, const Extent& extent) {
  if (extent.extra == 0) return mask;
  const Tensor open = ones({extent.queries, extent.extra}, mask.device()).to_sparse();
  const Tensor values = full_like(open.values(), mask.is_floating_point() ? 0 : 1, mask.dtype());
  return cat({mask.to_sparse(), open.with_values(values)}, 1);
}

void set_masks(Attention& attention, const Tensor& attn_mask, const Tensor& padding,
               const Extent& extent, const Tensor& query) {
  const auto [batch, heads, queries, keys, extra] = extent;
  Tensor& bias = attention.bias;
  if (padding.defined()) {
    LACUNA_REQUIRE(
        padding.layout() == kStrided &&
            (query.dim() == 3 ? padding.sizes() == IntArrayRef({batch, keys})
                              : padding.sizes() == keys),
        "{}: key_padding_mask has sizes {}, but must be dense, with {} keys for each of a "
        "batch of {}.",
        kOp, padding.sizes(), keys, batch);
    bias = as_bias(kOp, padding, true, query).reshape({batch, 1, 1, keys});
  }
  if (attn_mask.defined() && attn_mask.layout() != kStrided) {
    check_sparse_mask(kOp, attn_mask, queries, keys);
    attention.mask = with_extra_keys(attn_mask, extent);
    if (bias.defined()) bias = bias.expand({batch, heads, 1, keys});
  } else if (attn_mask.defined()) {
    const bool is_shared = attn_mask.sizes() == IntArrayRef({queries, keys});
    LACUNA_REQUIRE(is_shared || attn_mask.sizes() == IntArrayRef({batch * heads, queries, keys}),
                   "{0}: attn_mask has sizes {1}, but must be [{2}, {3}] or [{4}, {2}, {3}].", kOp,
                   attn_mask.sizes(), queries, keys, batch * heads);
    Tensor own = as_bias(kOp, attn_mask, true, query);
    if (!is_shared) own = own.unflatten(0, {batch, heads});
    bias = bias.defined() ? bias + own : own;
  }
  if (bias.defined() && extra > 0) bias = pad(bias, {0, extra});
}

Tensor shaped_weights(const Tensor& weights, const Extent& extent, bool average, bool is_batched) {
  const auto shaped = [&](const Tensor& by_head) {
    const Tensor kept = average ? by_head.mean(by_head.dim() == 4 ? 1 : 2) : by_head;
    return is_batched ? kept : kept.squeeze(by_head.dim() == 4 ? 0 : 1);
  };
  if (weights.layout() == kStrided) return shaped(weights);
  return weights.with_values(shaped(weights.values().unflatten(1, {extent.batch, extent.heads})));
}

}  // namespace

MultiheadAttentionImpl::MultiheadAttentionImpl(const MultiheadAttentionOptions& attention_options)
    : options(attention_options) {
  MultiheadAttentionImpl::reset();
}

void MultiheadAttentionImpl::reset() {
  const int64_t width = options.embed_dim();
  LACUNA_REQUIRE(width > 0 && options.num_heads() > 0 && width % options.num_heads() == 0,
                 "{}: embed_dim is {} and num_heads is {}, but both must be above 0, and the heads "
                 "must divide the width.",
                 kOp, width, options.num_heads());
  LACUNA_REQUIRE(options.kdim() > 0 && options.vdim() > 0,
                 "{}: kdim is {} and vdim is {}, but both must be above 0.", kOp, options.kdim(),
                 options.vdim());
  LACUNA_REQUIRE(options.dropout() >= 0 && options.dropout() <= 1,
                 "{}: dropout is {}, but must be from 0 to 1.", kOp, options.dropout());
  const auto weight = [&](const char* key, int64_t rows, int64_t columns) {
    return register_parameter(key, init::xavier_uniform_(empty({rows, columns})));
  };
  if (options.kdim() == width && options.vdim() == width) {
    in_proj_weight = weight("in_proj_weight", 3 * width, width);
  } else {
    q_proj_weight = weight("q_proj_weight", width, width);
    k_proj_weight = weight("k_proj_weight", width, options.kdim());
    v_proj_weight = weight("v_proj_weight", width, options.vdim());
  }
  if (options.bias()) in_proj_bias = register_parameter("in_proj_bias", zeros(3 * width));
  if (options.add_bias_kv()) {
    bias_k = register_parameter("bias_k", init::xavier_normal_(empty({1, 1, width})));
    bias_v = register_parameter("bias_v", init::xavier_normal_(empty({1, 1, width})));
  }
  out_proj = register_module("out_proj", Linear(LinearOptions(width, width).bias(options.bias())));
  if (options.bias()) init::zeros_(out_proj->bias);
}

void MultiheadAttentionImpl::pretty_print(std::ostream& stream) const {
  stream << message("lacuna::nn::MultiheadAttention(embed_dim={}, num_heads={})",
                    options.embed_dim(), options.num_heads());
}

void MultiheadAttentionImpl::check_inputs(const Tensor& query, const Tensor& key,
                                          const Tensor& value) const {
  for (const Tensor& input : {query, key, value}) {
    LACUNA_REQUIRE(
        input.defined() && input.layout() == kStrided && input.dim() == query.dim() &&
            (input.dim() == 2 || input.dim() == 3),
        "{}: query, key and value must be dense, and all have 3 dims, or 2 without a batch.", kOp);
  }
  const int64_t batch_dim = options.batch_first() ? 0 : 1;
  LACUNA_REQUIRE(query.size(-1) == options.embed_dim() && key.size(-1) == options.kdim() &&
                     value.size(-1) == options.vdim() && key.size(0) == value.size(0) &&
                     key.size(-2) == value.size(-2) &&
                     (query.dim() == 2 || query.size(batch_dim) == key.size(batch_dim)),
                 "{}: query has sizes {}, key {} and value {}. They need the widths {}, {} and {} "
                 "and one batch along dim {}, and the last two one length.",
                 kOp, query.sizes(), key.sizes(), value.sizes(), options.embed_dim(),
                 options.kdim(), options.vdim(), batch_dim);
}

Tensor MultiheadAttentionImpl::project(const Tensor& input, int64_t role) const {
  const int64_t width = options.embed_dim();
  const auto third = [&](const Tensor& stacked) {
    return stacked.defined() ? stacked.narrow(0, role * width, width) : stacked;
  };
  const Tensor& own = role == 0 ? q_proj_weight : role == 1 ? k_proj_weight : v_proj_weight;
  Tensor result = linear(input, own.defined() ? own : third(in_proj_weight), third(in_proj_bias));
  if (input.dim() == 2) result = result.unsqueeze(1);
  if (input.dim() == 3 && options.batch_first()) result = result.transpose(0, 1);
  if (role > 0 && options.add_bias_kv())
    result = cat({result, (role == 1 ? bias_k : bias_v).expand({1, result.size(1), width})});
  if (role > 0 && options.add_zero_attn()) result = pad(result, {0, 0, 0, 0, 0, 1});
  return result.unflatten(2, {options.num_heads(), width / options.num_heads()})
      .permute({1, 2, 0, 3});
}

std::tuple<Tensor, Tensor> MultiheadAttentionImpl::forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& key_padding_mask,
    bool need_weights, const Tensor& attn_mask, bool average_attn_weights) const {
  check_inputs(query, key, value);
  const Tensor q = project(query, 0), k = project(key, 1), v = project(value, 2);
  const int64_t extra = (options.add_bias_kv() ? 1 : 0) + (options.add_zero_attn() ? 1 : 0);
  const Extent extent = {q.size(0), q.size(1), q.size(2), k.size(2) - extra, extra};
  Attention attention = {{}, {}, is_training() ? options.dropout() : 0, std::nullopt, need_weights};
  set_masks(attention, attn_mask, key_padding_mask, extent, query);

  const auto [heads, weights] = attention(q, k, v);
  const Tensor joined =
      (options.batch_first() ? heads.permute({0, 2, 1, 3}) : heads.permute({2, 0, 1, 3}))
          .reshape(query.sizes());
  return {out_proj(joined),
          need_weights ? shaped_weights(weights, extent, average_attn_weights, query.dim() == 3)
                       : Tensor()};
}

}  // namespace lacuna::nn
