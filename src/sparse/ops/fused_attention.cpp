// Attention in one walk over the rows: scores, softmax, dropout and the weighted sum meet in the
// cache. Backward walks the rows once and the columns once.

#include "sparse/ops/fused_attention.h"

#include <array>
#include <limits>
#include <utility>

#include "autograd/fused.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/softmax.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/row_tiles.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

using autograd::Node;
using kernels::Function;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

enum Input : uint8_t { kQuery, kKey, kValue, kBias, kWeight };
using Requests = std::span<Node::Request>;

/// Writes `function(inputs...)` to `output`, and returns it.
const Tensor& compute(const Tensor& output, Function function, Inputs inputs) {
  raw::map_into(output, function, output.dtype(), inputs);
  return output;
}

Tensor empty_as(const Tensor& model, IntArrayRef sizes) {
  return raw::empty(sizes, model.dtype(), model.device());
}

/// query[i] + key[j] + bias at the entries of a tile of `dim`.
Tensor summands(const Scoring& scoring, const RowTile& tile, int64_t dim) {
  Tensor sums = tile.spread(dim == 0 ? scoring.query : scoring.key);
  compute(sums, Function::add,
          {sums, raw::gather(dim == 0 ? scoring.key : scoring.query, tile.indices)});
  if (scoring.bias.defined()) compute(sums, Function::add, {sums, tile.entries_of(scoring.bias)});
  return sums;
}

Tensor unmasked_scores_in(const Scoring& scoring, const RowTile& rows) {
  if (!scoring.slope) {
    const Tensor dots = rows.sddmm(scoring.query, scoring.key);
    const Tensor scale = raw::number(scoring.scale);
    return scoring.bias.defined()
               ? compute(dots, Function::add_scaled, {rows.entries_of(scoring.bias), dots, scale})
               : compute(dots, Function::mul, {dots, scale});
  }
  const Tensor terms = summands(scoring, rows, 0);
  compute(terms, Function::leaky_relu, {terms, raw::number(*scoring.slope)});
  if (!scoring.weight.defined()) return terms.size(2) == 1 ? terms.squeeze(2) : terms.sum(2);
  return compute(terms, Function::mul, {terms, scoring.weight}).sum(2);
}

Tensor scores_in(const Scoring& scoring, const RowTile& rows) {
  const Tensor scores = unmasked_scores_in(scoring, rows);
  return scoring.hidden.defined() ? scores.masked_fill_(rows.entries_of(scoring.hidden), kHidden)
                                  : scores;
}

/// The numbers per entry that scoring passes from kernel to kernel.
int64_t width_of(const Scoring& scoring) {
  return scoring.query.size(1) * (scoring.slope ? scoring.query.size(2) : 1);
}

/// Takes the gradient of the scores back to what they are made of: all rows first, then all
/// columns.
class ScoreGradients {
 public:
  ScoreGradients(Scoring scoring, Requests requests)
      : scoring_(std::move(scoring)),
        requests_(requests),
        holds_terms_(scoring_.slope && (scoring_.query.size(2) == 1 || scoring_.bias.defined())) {
    const bool weighs = requests[kWeight].wanted;
    const Tensor& query = scoring_.query;
    if (weighs || requests[kQuery].wanted) per_line_[0] = empty_as(query, query.sizes());
    if (weighs || requests[kKey].wanted) per_line_[1] = empty_as(query, scoring_.key.sizes());
    if (!per_line_[0].defined() && !per_line_[1].defined() && !requests[kBias].wanted) return;
    per_entry_ = empty_as(
        query, joined(scoring_.pattern->nnz(), query.sizes().slice(1, holds_terms_ ? 2 : 1)));
  }

  bool is_wanted() const { return per_entry_.defined(); }

  /// `write(to)` puts the gradient of the tile's scores in an array [entries, heads].
  void add_rows(const RowTile& rows, FunctionRef<void(const Tensor&)> write) const {
    const Tensor held = rows.entries_of(per_entry_);
    const Tensor grad = holds_terms_ ? empty_as(held, held.sizes().slice(0, 2)) : held;
    write(grad);
    if (holds_terms_) gate_into(held, rows, 0, grad);
    add_lines(rows, 0);
  }

  void add_lines(const RowTile& tile, int64_t dim) const {
    if (!per_line_[dim].defined()) return;
    const Tensor held = tile.entries_of(per_entry_);
    if (holds_terms_) return tile.sum_into(per_line_[dim], held);
    if (!scoring_.slope) {
      const Tensor scaled =
          compute(empty_as(held, held.sizes()), Function::mul, {held, raw::number(scoring_.scale)});
      return tile.spmm_into(per_line_[dim], scaled, dim == 0 ? scoring_.key : scoring_.query);
    }
    const Tensor terms = empty_as(held, joined(held.sizes(), scoring_.query.size(2)));
    gate_into(terms, tile, dim, held);
    tile.sum_into(per_line_[dim], terms);
  }

  void finish() const {
    const auto weighted = [this](const Tensor& grad) {
      return scoring_.weight.defined() ? grad * scoring_.weight : grad;
    };
    if (requests_[kQuery].wanted) requests_[kQuery].gradient = weighted(per_line_[0]);
    if (requests_[kKey].wanted) requests_[kKey].gradient = weighted(per_line_[1]);
    if (requests_[kBias].wanted) requests_[kBias].gradient = weighted(per_entry_);
    if (!requests_[kWeight].wanted) return;
    // leaky_relu(z) is z times its slope there, and z is a sum, so this needs no third walk.
    const auto share = [](const Tensor& summand, const Tensor& grad) {
      // An entry that -inf has masked adds nothing.
      return (summand * grad).masked_fill_(grad == 0, 0).sum(0);
    };
    Tensor& total = requests_[kWeight].gradient;
    total = share(scoring_.query, per_line_[0]) + share(scoring_.key, per_line_[1]);
    if (scoring_.bias.defined()) total = total + share(scoring_.bias, per_entry_);
  }

 private:
  /// The gradient of each term of an additive score, but for the factor `weight`.
  void gate_into(const Tensor& terms, const RowTile& tile, int64_t dim, const Tensor& grad) const {
    compute(terms, Function::rectify_backward,
            {grad.unsqueeze(2), summands(scoring_, tile, dim), raw::number(*scoring_.slope)});
  }

  Scoring scoring_;
  Requests requests_;
  /// Whether the gradients of the terms are held for the columns, rather than found again.
  bool holds_terms_;
  /// By rows, for the query, and by columns, for the key.
  std::array<Tensor, 2> per_line_;
  Tensor per_entry_;
};

class Attention final : public autograd::FusedOp {
 public:
  Attention(const char* name, const Scoring& scoring, double dropout)
      : name_(name),
        pattern_(scoring.pattern),
        scale_(scoring.scale),
        slope_(scoring.slope),
        hidden_(scoring.hidden),
        dropout_(dropout) {
    if (dropout > 0)
      draws_ = raw::random({pattern_->nnz(), scoring.query.size(1)}, kFloat32, pattern_->device());
  }

  const char* name() const override { return name_; }

  Tensor composed(Tensors inputs) const override {
    Tensor weights = segment_softmax(scores_of(scoring_of(inputs)),
                                     pattern_->grouped_by(only_dim(0)).map, false);
    if (draws_.defined())
      weights = where(draws_.to(weights.dtype()) < dropout_, 0, weights * boost());
    return spmm(pattern_, false, weights, inputs[kValue]);
  }

  Tensor forward(Tensors inputs, bool for_backward) override {
    const Scoring scoring = scoring_of(inputs);
    const Tensor& value = inputs[kValue];
    const int64_t heads = value.size(1);
    if (for_backward) weights_ = empty_as(value, {pattern_->nnz(), heads});
    Tensor output = empty_as(value, joined(scoring.query.size(0), value.sizes().slice(1)));
    for_each_row_tile(*pattern_, 0, width_of(scoring), [&](const RowTile& rows) {
      const Tensor scores = scores_in(scoring, rows);
      const Tensor weights =
          for_backward ? rows.entries_of(weights_) : empty_as(scores, scores.sizes());
      raw::segment_softmax_into(weights, scores, {rows.segments(), heads}, false, true);
      rows.spmm_into(output, dropped(weights, rows), value);
    });
    return output;
  }

  void backward(Tensors inputs, const Tensor& incoming, Requests requests) const override {
    const Scoring scoring = scoring_of(inputs);
    const Tensor& value = inputs[kValue];
    const Tensor grad = raw::packed(incoming);
    const ScoreGradients scores(scoring, requests);
    if (scores.is_wanted()) {
      for_each_row_tile(*pattern_, 0, width_of(scoring), [&](const RowTile& rows) {
        scores.add_rows(rows, [&](const Tensor& to) {
          raw::segment_softmax_backward_into(to, rows.entries_of(weights_),
                                             dropped(rows.sddmm(grad, value), rows),
                                             {rows.segments(), value.size(1)}, false);
        });
      });
    }
    if (requests[kValue].wanted) requests[kValue].gradient = empty_as(value, value.sizes());
    if (requests[kValue].wanted || requests[kKey].wanted || requests[kWeight].wanted) {
      for_each_row_tile(*pattern_, 1, width_of(scoring), [&](const RowTile& columns) {
        scores.add_lines(columns, 1);
        if (requests[kValue].wanted)
          columns.spmm_into(requests[kValue].gradient,
                            dropped(columns.entries_of(weights_), columns), grad);
      });
    }
    scores.finish();
  }

 private:
  Scoring scoring_of(Tensors inputs) const {
    return {pattern_, inputs[kQuery], inputs[kKey],    scale_,
            slope_,   inputs[kBias],  inputs[kWeight], hidden_};
  }

  double boost() const { return dropout_ < 1 ? 1 / (1 - dropout_) : 0; }

  Tensor dropped(const Tensor& values, const RowTile& tile) const {
    if (!draws_.defined()) return values;
    return compute(empty_as(values, values.sizes()), Function::drop,
                   {values, tile.entries_of(draws_), raw::number(dropout_), raw::number(boost())});
  }

  const char* name_;
  PatternPtr pattern_;
  double scale_;
  std::optional<double> slope_;
  Tensor hidden_;
  double dropout_;
  /// One for each entry and head, uniform in [0, 1). Undefined without dropout.
  Tensor draws_;
  /// The softmax, before dropout.
  Tensor weights_;
};

Tensor unmasked_scores_of(const Scoring& scoring) {
  const Tensor& bias = scoring.bias;
  if (!scoring.slope) {
    const Tensor dots = sddmm(scoring.pattern, scoring.query, scoring.key);
    return bias.defined() ? add(bias, dots, scoring.scale) : dots * scoring.scale;
  }
  const Tensor sums = gather(scoring.query, coordinate_map(*scoring.pattern, 0)) +
                      gather(scoring.key, coordinate_map(*scoring.pattern, 1));
  const Tensor terms = leaky_relu(bias.defined() ? sums + bias : sums, *scoring.slope);
  if (!scoring.weight.defined()) return terms.sum(2);
  // An infinite term has no derivative in the weight, and must not spoil that of the others.
  const Tensor infinite = terms.isinf();
  return where(infinite, terms * scoring.weight.detach(),
               terms.masked_fill(infinite, 0) * scoring.weight)
      .sum(2);
}

}  // namespace

Tensor scores_of(const Scoring& scoring) {
  const Tensor scores = unmasked_scores_of(scoring);
  return scoring.hidden.defined() ? scores.masked_fill(scoring.hidden, kHidden) : scores;
}

Tensor attend(const char* op, const Scoring& scoring, const Tensor& value, double dropout) {
  const std::vector<Tensor> inputs = {scoring.query, scoring.key, value, scoring.bias,
                                      scoring.weight};
  auto attention = std::make_shared<Attention>(op, scoring, dropout);
  if (scoring.pattern->nnz() == 0 || scoring.key.numel() == 0 || value.numel() == 0)
    return attention->composed(inputs);
  return autograd::apply_fused(std::move(attention), inputs);
}

}  // namespace lacuna::sparse
