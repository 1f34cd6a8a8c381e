#include "ops/nn/dense_attention.h"

#include <cmath>
#include <vector>

#include "autograd/op.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// Where each matrix of a batch begins, in elements.
std::vector<int64_t> matrix_offsets(const Tensor& batch) {
  std::vector<int64_t> offsets = {0};
  for (int64_t dim = batch.dim() - 3; dim >= 0; --dim) {
    const size_t inner = offsets.size();
    for (size_t i = inner; i < inner * batch.size(dim); ++i)
      offsets.push_back(offsets[i - inner] + batch.stride(dim));
  }
  return offsets;
}

/// The operands are contiguous. The bias is a constant with the sizes of the scores, and contiguous
/// rows.
struct TiledAttention {
  static constexpr const char* name = "scaled_dot_product_attention";
  static constexpr size_t differentiable_outputs = 1;
  DenseAttention how;

  /// The output, and the kernel's shifts and factors.
  std::array<Tensor, 3> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                const Tensor& bias) const {
    const IntArrayRef rows = query.sizes().slice(0, query.dim() - 1);
    const auto make = [&](IntArrayRef sizes) {
      return raw::empty(sizes, query.dtype(), query.device());
    };
    const Saved all = {{query, key, value, bias},
                       {make(joined(rows, value.size(-1))), make(rows), make(rows)}};
    std::vector<int64_t> offsets;
    Backend(query.device())->dense_attention(describe(all, offsets));
    return all.outputs;
  }

  static Saves saves(size_t) {
    return Saves::inputs(4) | Saves::output(0) | Saves::output(1) | Saves::output(2);
  }

  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    for (const size_t input : {0, 1, 2}) {
      requests[input].gradient =
          raw::full(saved.input(input).sizes(), 0, grad.dtype(), grad.device());
    }
    std::vector<int64_t> offsets;
    Backend(grad.device())
        ->dense_attention_backward({.forward = describe(saved, offsets),
                                    .grad = raw::data(raw::contiguous(grad)),
                                    .query_grad = raw::data(requests[0].gradient),
                                    .key_grad = raw::data(requests[1].gradient),
                                    .value_grad = raw::data(requests[2].gradient)});
  }

  Tensor composed(TensorList inputs) const {
    return how.attend_by_weights(inputs[0], inputs[1], inputs[2], inputs[3])[0];
  }

  /// The result points into `offsets`.
  kernels::DenseAttention describe(const Saved& saved, std::vector<int64_t>& offsets) const {
    const Tensor& query = saved.input(0);
    const Tensor& value = saved.input(2);
    kernels::DenseAttention::Bias bias;
    if (const Tensor& given = saved.input(3); given.defined()) {
      offsets = matrix_offsets(given);
      bias = {raw::data(given), offsets.data(), given.stride(-2)};
    }
    return {.dtype = query.dtype(),
            .heads = product(query.sizes().slice(0, query.dim() - 2)),
            .queries = query.size(-2),
            .keys = value.size(-2),
            .width = query.size(-1),
            .value_width = value.size(-1),
            .scale = how.scale,
            .is_causal = how.is_causal,
            .query = raw::data(query),
            .key = raw::data(saved.input(1)),
            .value = raw::data(value),
            .bias = bias,
            .output = raw::data(saved.output(0)),
            .shifts = raw::data(saved.output(1)),
            .factors = raw::data(saved.output(2))};
  }
};

bool suits_tiles(const Tensor& query, const Tensor& value, const Tensor& bias) {
  // The kernel puts queries in the lanes of a vector. The scores of a few are small anyway.
  constexpr int64_t kLeastQueries = 4;
  return table_of(query.device()).dense_attention != nullptr && query.size(-2) >= kLeastQueries &&
         query.numel() > 0 && value.numel() > 0 &&
         (!bias.defined() || (!autograd::tracking_of({bias}) && bias.size(-1) == value.size(-2)));
}

}  // namespace

Tensor DenseAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                              const Tensor& bias) const {
  if (!suits_tiles(query, value, bias)) return attend_by_weights(query, key, value, bias)[0];
  const DimVector scores = joined(query.sizes().slice(0, query.dim() - 1), key.size(-2));
  const Tensor expanded =
      bias.defined() ? (bias.stride(-1) == 1 ? bias : bias.contiguous()).expand(scores) : bias;
  return autograd::apply(TiledAttention{*this}, query.contiguous(), key.contiguous(),
                         value.contiguous(), expanded)[0];
}

std::array<Tensor, 2> DenseAttention::attend_by_weights(const Tensor& query, const Tensor& key,
                                                        const Tensor& value, const Tensor& bias,
                                                        double dropout_p,
                                                        bool needs_weights) const {
  Tensor scores = (query * scale).matmul(key.mT());
  Tensor addend = bias;
  if (is_causal) {
    const Tensor future = query.new_full({query.size(-2), key.size(-2)}, -INFINITY).triu(1);
    addend = bias.defined() ? bias + future : future;
  }
  Tensor sees_nothing;
  if (addend.defined()) {
    // Such a row is let through, where it makes no NaN, and is zeroed afterwards.
    sees_nothing = (addend == -INFINITY).all(-1, true);
    scores = scores + addend.masked_fill(sees_nothing, 0);
  }
  const auto cleared = [&](const Tensor& rows) {
    return sees_nothing.defined() ? rows.masked_fill(sees_nothing, 0) : rows;
  };
  const Tensor weights = dropout(scores.softmax(-1), dropout_p, true);
  return {cleared(weights.matmul(value)), needs_weights ? cleared(weights) : Tensor()};
}

}  // namespace lacuna
