// Attention on tiles of rows, in which scores, softmax and dropout meet in the cache. Where it can,
// each walk gathers from one dense operand only, since two would drive each other out of the cache.

#include "sparse/ops/fused_attention.h"

#include <array>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "autograd/op.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/softmax.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/row_tiles.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

using kernels::Function;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// The inputs from `kBias` on are optional. `kDraws` has a number for each entry and head, uniform
/// in [0, 1), and is undefined without dropout.
enum Input : uint8_t { kQuery, kKey, kValue, kBias, kWeight, kMask, kDraws };

/// Writes `function(inputs...)` to `output`, and returns it.
const Tensor& compute(const Tensor& output, Function function, Inputs inputs) {
  raw::map_into(output, function, output.dtype(), inputs);
  return output;
}

Tensor empty_as(const Tensor& model, IntArrayRef sizes) {
  return raw::empty(sizes, model.dtype(), model.device());
}

/// Writes the weighted terms of the additive scores in a tile of `dim`. With the `grad` of those
/// scores it writes the gradient of each term instead, but for the factor `weight`.
void write_terms(const Tensor& terms, const Scoring& scoring, const RowTile& tile, int64_t dim,
                 const Tensor& grad = {}) {
  const Tensor& own = dim == 0 ? scoring.query : scoring.key;
  const Tensor& other = dim == 0 ? scoring.key : scoring.query;
  const auto kernel = table_of(own.device()).additive_terms;
  if (kernel != nullptr && !scoring.bias.defined() &&
      own.size(1) * own.size(2) >= kernels::AdditiveTerms::kShortestRow) {
    const Tensor lines = raw::expand_offsets(tile.offsets, tile.entry_count());
    return kernel({.dtype = own.dtype(),
                   .entries = tile.entry_count(),
                   .rows = raw::data<int32_t>(lines),
                   .columns = raw::data<int32_t>(tile.indices),
                   .column_count = scoring.pattern->nnz() - tile.first_entry,
                   .y_rows = other.size(0),
                   .heads = own.size(1),
                   .width = own.size(2),
                   .slope = *scoring.slope,
                   .x = raw::data(tile.lines_of(own)),
                   .y = raw::data(other),
                   .weight = scoring.weight.defined() ? raw::data(scoring.weight) : nullptr,
                   .grad = grad.defined() ? raw::data(grad) : nullptr,
                   .output = raw::data(terms)});
  }
  const Tensor slope = raw::number(*scoring.slope);
  compute(terms, Function::add, {tile.spread(own), raw::gather(other, tile.indices)});
  if (scoring.bias.defined()) compute(terms, Function::add, {terms, tile.entries_of(scoring.bias)});
  if (grad.defined()) {
    compute(terms, Function::rectify_backward, {grad.unsqueeze(2), terms, slope});
    return;
  }
  compute(terms, Function::leaky_relu, {terms, slope});
  if (scoring.weight.defined()) compute(terms, Function::mul, {terms, scoring.weight});
}

Tensor unmasked_scores_in(const Scoring& scoring, const RowTile& rows) {
  if (!scoring.slope) {
    const Tensor dots = rows.sddmm(scoring.query, scoring.key);
    const Tensor scale = raw::number(scoring.scale);
    return scoring.bias.defined()
               ? compute(dots, Function::add_scaled, {rows.entries_of(scoring.bias), dots, scale})
               : compute(dots, Function::mul, {dots, scale});
  }
  const Tensor& query = scoring.query;
  const Tensor terms = empty_as(query, joined(rows.entry_count(), query.sizes().slice(1)));
  write_terms(terms, scoring, rows, 0);
  return terms.size(2) == 1 ? terms.squeeze(2) : terms.sum(2);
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
    if (holds_terms_) write_terms(held, scoring_, rows, 0, grad);
    if (scoring_.slope && per_line_[0].defined()) add_lines(rows, 0);
  }

  void finish() const {
    for (int64_t dim = scoring_.slope ? 1 : 0; dim < 2; ++dim) {
      if (!per_line_[dim].defined()) continue;
      for_each_row_tile(*scoring_.pattern, dim, width_of(scoring_),
                        [&](const RowTile& tile) { add_lines(tile, dim); });
    }
    if (requests_[kWeight].wanted) requests_[kWeight].gradient = weight_gradient();
    const auto weighted = [this](const Tensor& grad) {
      return scoring_.weight.defined() ? compute(grad, Function::mul, {grad, scoring_.weight})
                                       : grad;
    };
    if (requests_[kQuery].wanted) requests_[kQuery].gradient = weighted(per_line_[0]);
    if (requests_[kKey].wanted) requests_[kKey].gradient = weighted(per_line_[1]);
    if (requests_[kBias].wanted) requests_[kBias].gradient = weighted(per_entry_);
  }

 private:
  /// leaky_relu(z) is z times its slope there, and z is a sum, so this needs no third walk.
  Tensor weight_gradient() const {
    const auto share = [](const Tensor& summand, const Tensor& grad) {
      // An entry that -inf has masked adds nothing.
      const Tensor products = empty_as(grad, grad.sizes());
      compute(products, Function::where, {grad, summand, grad});
      return compute(products, Function::mul, {products, grad}).sum(0);
    };
    const Tensor total = share(scoring_.query, per_line_[0]) + share(scoring_.key, per_line_[1]);
    return scoring_.bias.defined() ? total + share(scoring_.bias, per_entry_) : total;
  }

  void add_lines(const RowTile& tile, int64_t dim) const {
    const Tensor held = tile.entries_of(per_entry_);
    if (holds_terms_) return tile.sum_into(per_line_[dim], held);
    if (!scoring_.slope) {
      const Tensor scaled =
          compute(empty_as(held, held.sizes()), Function::mul, {held, raw::number(scoring_.scale)});
      return tile.spmm_into(per_line_[dim], scaled, dim == 0 ? scoring_.key : scoring_.query);
    }
    const Tensor terms = empty_as(held, joined(held.sizes(), scoring_.query.size(2)));
    write_terms(terms, scoring_, tile, dim, held);
    tile.sum_into(per_line_[dim], terms);
  }

  Scoring scoring_;
  Requests requests_;
  /// Whether the gradients of the terms are held for the columns, rather than found again.
  bool holds_terms_;
  /// By rows, for the query, and by columns, for the key.
  std::array<Tensor, 2> per_line_;
  Tensor per_entry_;
};

/// Returns the output, and for the gradient the softmax before dropout.
struct Attention {
  static constexpr size_t differentiable_outputs = 1;
  const char* name;
  PatternPtr pattern;
  double scale;
  std::optional<double> slope;
  double dropout;
  /// Without a backward pass to come, the softmax is held for one tile at a time.
  bool keeps_softmax;

  Tensor composed(TensorList inputs) const {
    Tensor weights =
        segment_softmax(scores_of(scoring_of(inputs)), pattern->grouped_by(only_dim(0)).map, false);
    if (inputs[kDraws].defined())
      weights = where(inputs[kDraws].to(weights.dtype()) < dropout, 0, weights * boost());
    return spmm(pattern, false, weights, inputs[kValue]);
  }

  std::array<Tensor, 2> forward(Inputs given) const {
    // The threads that take the tiles would track what requires grad.
    std::vector<Tensor> inputs(given.size());
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i]->defined()) inputs[i] = raw::elements(given[i]);
    }
    const Scoring scoring = scoring_of(inputs);
    const Tensor& value = inputs[kValue];
    const int64_t heads = value.size(1);
    const Tensor softmax = keeps_softmax ? empty_as(value, {pattern->nnz(), heads}) : Tensor();
    const Tensor output = empty_as(value, joined(scoring.query.size(0), value.sizes().slice(1)));
    const auto sum_values = [&](const RowTile& rows, const Tensor& weights) {
      rows.spmm_into(output, dropped(weights, inputs[kDraws], rows), value);
    };
    const bool walks_twice = keeps_softmax && !slope;
    for_each_row_tile(*pattern, 0, width_of(scoring), [&](const RowTile& rows) {
      const Tensor scores = scores_in(scoring, rows);
      const Tensor weights =
          keeps_softmax ? rows.entries_of(softmax) : empty_as(scores, scores.sizes());
      raw::segment_softmax_into(weights, scores, {rows.segments(), heads}, false, true);
      if (!walks_twice) sum_values(rows, weights);
    });
    if (walks_twice) {
      for_each_row_tile(*pattern, 0, width_of(scoring),
                        [&](const RowTile& rows) { sum_values(rows, rows.entries_of(softmax)); });
    }
    return {output, softmax};
  }

  static Saves saves(size_t) { return Saves::inputs() | Saves::output(1); }

  void fused_backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    const Scoring scoring = scoring_of(saved.inputs);
    const Tensor& value = saved.input(kValue);
    const Tensor& draws = saved.input(kDraws);
    const Tensor& softmax = saved.output(1);
    const Tensor grad = raw::contiguous(raw::elements(incoming));
    const ScoreGradients scores(scoring, requests);
    Tensor& of_value = requests[kValue].gradient;
    Tensor of_weights;
    if (scores.is_wanted() && requests[kValue].wanted && has_joint_backward(*pattern, value)) {
      std::tie(of_weights, of_value) =
          spmm_backward(*pattern, false, dropped(softmax, draws), value, grad);
    } else if (requests[kValue].wanted) {
      of_value = empty_as(value, value.sizes());
      for_each_row_tile(*pattern, 1, width_of(scoring), [&](const RowTile& columns) {
        columns.spmm_into(of_value, dropped(columns.entries_of(softmax), draws, columns), grad);
      });
    }
    if (scores.is_wanted()) {
      for_each_row_tile(*pattern, 0, width_of(scoring), [&](const RowTile& rows) {
        scores.add_rows(rows, [&](const Tensor& to) {
          const Tensor dots =
              of_weights.defined() ? rows.entries_of(of_weights) : rows.sddmm(grad, value);
          raw::segment_softmax_backward_into(to, rows.entries_of(softmax),
                                             dropped(dots, draws, rows),
                                             {rows.segments(), value.size(1)}, false);
        });
      });
    }
    scores.finish();
  }

  Scoring scoring_of(TensorList inputs) const {
    return {.pattern = pattern,
            .query = inputs[kQuery],
            .key = inputs[kKey],
            .scale = scale,
            .slope = slope,
            .bias = inputs[kBias],
            .weight = inputs[kWeight],
            .hidden = inputs[kMask]};
  }

  double boost() const { return dropout < 1 ? 1 / (1 - dropout) : 0; }

  Tensor dropped(const Tensor& values, const Tensor& draws) const {
    if (!draws.defined()) return values;
    return compute(empty_as(values, values.sizes()), Function::drop,
                   {values, draws, raw::number(dropout), raw::number(boost())});
  }
  Tensor dropped(const Tensor& values, const Tensor& draws, const RowTile& tile) const {
    return draws.defined() ? dropped(values, tile.entries_of(draws)) : values;
  }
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
  const PatternImpl& pattern = *scoring.pattern;
  const Tensor draws =
      dropout > 0 ? raw::random({pattern.nnz(), scoring.query.size(1)}, kFloat32, pattern.device())
                  : Tensor();
  const std::array<TensorRef, 7> inputs = {scoring.query,  scoring.key,    value, scoring.bias,
                                           scoring.weight, scoring.hidden, draws};
  const Attention attention = {.name = op,
                               .pattern = scoring.pattern,
                               .scale = scoring.scale,
                               .slope = scoring.slope,
                               .dropout = dropout,
                               .keeps_softmax = autograd::tracking_of(inputs).gradients};
  if (pattern.nnz() == 0 || scoring.key.numel() == 0 || value.numel() == 0)
    return attention.composed(std::vector<Tensor>(inputs.begin(), inputs.end()));
  return autograd::apply_to_list(attention, inputs)[0];
}

}  // namespace lacuna::sparse
