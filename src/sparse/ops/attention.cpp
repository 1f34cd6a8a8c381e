// The attention ops that users call: checks, and shapes with and without heads.

#include <cmath>

#include "lacuna/sparse.h"
#include "sparse/ops/fused_attention.h"
#include "sparse/ops/products.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/align.h"
#include "tensor/backend.h"

namespace lacuna::sparse {
namespace {

Tensor with_heads(const Tensor& operand) {
  return for_kernel(operand.dim() == 2 ? operand.unsqueeze(1) : operand);
}

Scoring paired(const char* op, const Tensor& mask, const Tensor& query, const Tensor& key) {
  Scoring scoring = {sorted(sampled_pattern(op, mask, "query", query, "key", key)),
                     with_heads(query), with_heads(key)};
  if (mask.dtype() != kBool) return scoring;
  LACUNA_REQUIRE(
      mask.dim() == 2,
      "{}: a bool mask has sizes {}, but must be a matrix. For a mask that differs by head, "
      "pass a bias with -inf.",
      op, mask.sizes());
  const Tensor shown = CoalescedView(op, "mask", mask).values;
  // Asking would make the host wait for a GPU.
  if (table_of(shown.device()).asynchronous || !shown.all().item<bool>())
    scoring.hidden = (~shown).unsqueeze(1);
  return scoring;
}

/// The values of `bias` at the scored entries, shaped to broadcast to [nnz, `full`...]. Its dense
/// sizes are none, or `given`, which is `full` as the user sees it.
Tensor bias_at(const char* op, const Tensor& bias, const Scoring& scoring, IntArrayRef given,
               IntArrayRef full) {
  if (!bias.defined()) return bias;
  check_sparse(op, "bias", bias);
  check_same_device(op, "bias", bias, "query", scoring.query);
  const IntArrayRef sizes = scoring.pattern->sizes();
  LACUNA_REQUIRE(
      pattern_dim(bias) == 2 && (bias.sizes() == sizes || bias.sizes() == joined(sizes, given)),
      "{}: bias has sizes {} and {} sparse dims, but must have the mask's two, {}, and either no "
      "dense sizes or {}.",
      op, bias.sizes(), pattern_dim(bias), sizes, given);
  const Tensor values = stored_at(bias, scoring.pattern).to(scoring.query.dtype());
  return values
      .reshape(
          joined(values.size(0), bias.dim() == 2 ? DimVector(full.size(), 1) : DimVector(full)))
      .contiguous();
}

Scoring additive(const char* op, const Tensor& mask, const Tensor& query, const Tensor& key,
                 const AdditiveAttentionOptions& options) {
  Scoring scoring = paired(op, mask, query, key);
  const IntArrayRef given = query.sizes().slice(1);
  const IntArrayRef full = scoring.query.sizes().slice(1);
  scoring.slope = options.negative_slope();
  scoring.bias = bias_at(op, options.bias(), scoring, given, full);
  if (const Tensor& weight = options.weight(); weight.defined()) {
    check_dense(op, "weight", weight);
    check_pair(op, "query", query, "weight", weight);
    LACUNA_REQUIRE(weight.sizes() == given,
                   "{}: weight has sizes {}, but must have those of one row of query, {}.", op,
                   weight.sizes(), given);
    scoring.weight = for_kernel(weight.reshape(full));
  }
  return scoring;
}

Tensor attend_to(const char* op, const Scoring& scoring, const Tensor& key, const Tensor& value,
                 double dropout) {
  check_dense(op, "value", value);
  check_pair(op, "key", key, "value", value);
  LACUNA_REQUIRE(value.dim() == key.dim() &&
                     value.sizes().slice(0, key.dim() - 1) == key.sizes().slice(0, key.dim() - 1),
                 "{}: key has sizes {} and value {}, but they may differ in the last dim only.", op,
                 key.sizes(), value.sizes());
  LACUNA_REQUIRE(dropout >= 0 && dropout <= 1,
                 "{}: dropout is {}, but a probability must be from 0 to 1.", op, dropout);
  const Tensor output = attend(op, scoring, with_heads(value), dropout).to(value.dtype());
  return value.dim() == 2 ? output.squeeze(1) : output;
}

}  // namespace

Tensor attention(const Tensor& mask, const Tensor& query, const Tensor& key, const Tensor& value,
                 const AttentionOptions& options) {
  constexpr const char* kOp = "sparse::attention";
  Scoring scoring = paired(kOp, mask, query, key);
  scoring.scale = options.scale().value_or(
      1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(-1), 1))));
  scoring.bias = bias_at(kOp, options.bias(), scoring, query.sizes().slice(1, query.dim() - 2),
                         scoring.query.size(1));
  return attend_to(kOp, scoring, key, value, options.dropout());
}

Tensor additive_attention(const Tensor& mask, const Tensor& query, const Tensor& key,
                          const Tensor& value, const AdditiveAttentionOptions& options) {
  constexpr const char* kOp = "sparse::additive_attention";
  return attend_to(kOp, additive(kOp, mask, query, key, options), key, value, options.dropout());
}

Tensor additive_scores(const Tensor& mask, const Tensor& query, const Tensor& key,
                       const AdditiveAttentionOptions& options) {
  constexpr const char* kOp = "sparse::additive_scores";
  const Tensor scores = scores_of(additive(kOp, mask, query, key, options)).to(query.dtype());
  return CoalescedPattern(kOp, "mask", mask).with(query.dim() == 2 ? scores.squeeze(1) : scores);
}

}  // namespace lacuna::sparse
