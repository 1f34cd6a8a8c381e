#include "sparse/ops/softmax.h"

#include <limits>

#include "autograd/op.h"
#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// The rows that each sum to 1: the groups of `map`, or without a map the lines along `dim`.
struct Rows {
  IndexMapPtr map;
  int64_t dim = 0;
  /// Whether a row that is all -inf gives 0 rather than NaN, as in a sparse tensor.
  bool masked = true;
  /// Whether values come in the order of the map's sources, rather than of its groups.
  bool unsorted = false;

  raw::SegmentedRows runs(IntArrayRef sizes) const {
    return map ? raw::SegmentedRows::between(map->runs().offsets, sizes)
               : raw::SegmentedRows::along(sizes, dim);
  }

  /// Each row's sum, in a shape that broadcasts over the row.
  Tensor total(const Tensor& terms) const {
    if (!map) return terms.sum(dim, true);
    if (unsorted) return gather(segment_sum(terms, map), map);
    return to_group_order(gather(segment_sum(from_group_order(terms, map), map), map), map);
  }
};

struct Softmax {
  const char* name;
  Rows rows;
  bool log;

  Tensor forward_unsorted(const Tensor& input) const {
    const IndexMap& map = *rows.map;
    const auto totals = [&](const Tensor& powers) {
      const Tensor sums = map.reduce_unsorted(powers, false);
      return sums.masked_fill(sums == 0, 1);
    };
    const auto shifted = [&] {
      const Tensor maxima = map.reduce_unsorted(input, true);
      return input -
             map.gather(maxima.masked_fill(maxima == -std::numeric_limits<double>::infinity(), 0),
                        0);
    };
    if (log) {
      const Tensor lowered = shifted();
      return lowered.sub_(map.gather(totals(lowered.exp()).log(), 0));
    }
    // Within this bound no power or sum leaves the range of float32, and so no maximum need be
    // found.
    constexpr double kTame = 40;
    const bool is_tame = input.max().item<double>() < kTame && input.min().item<double>() > -kTame;
    const Tensor powers = is_tame ? input.exp() : shifted().exp_();
    return powers.div_(map.gather(totals(powers), 0));
  }

  Tensor forward(const Tensor& input) const {
    if (rows.unsorted) return forward_unsorted(input);
    Tensor output = raw::empty(input.sizes(), input.dtype(), input.device());
    if (output.numel() == 0) return output;
    const auto [segments, width] = rows.runs(input.sizes());
    Backend(input.device())
        ->softmax({input.dtype(), log, rows.masked, segments, width, raw::data(raw::packed(input)),
                   raw::data(output)});
    return output;
  }

  static Saves saves(size_t) { return Saves::output(); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    const Tensor& y = saved.output();
    if (!rows.unsorted && !autograd::tracking_of({grad, y})) return fused_backward(y, grad);
    if (!log) return y * (grad - rows.total(grad * y));
    const Tensor weights = y.exp();
    return unless_masked(weights, grad - weights * rows.total(grad));
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor& direction = tangents[0];
    if (!log) return backward(saved, direction, 0);
    const Tensor weights = saved.output().exp();
    return unless_masked(weights, direction - rows.total(weights * direction));
  }

  /// A row that is all -inf stays so wherever the input moves.
  Tensor unless_masked(const Tensor& weights, const Tensor& derivative) const {
    return where(rows.total(weights.detach()) == 0, 0, derivative);
  }

  Tensor fused_backward(const Tensor& y, const Tensor& grad) const {
    Tensor result = raw::empty(y.sizes(), y.dtype(), y.device());
    if (result.numel() == 0) return result;
    const auto [segments, width] = rows.runs(y.sizes());
    Backend(y.device())
        ->softmax_backward({y.dtype(), log, segments, width, raw::data(y),
                            raw::data(raw::packed(grad)), raw::data(result)});
    return result;
  }
};

Tensor softmax_over(const Tensor& input, const Rows& rows, bool log) {
  const Softmax op = {log ? "log_softmax" : "softmax", rows, log};
  return autograd::apply(op, input.to(kernels::compute_type(input.dtype()))).to(input.dtype());
}

Tensor softmax_of_entries(const char* op, const Tensor& input, int64_t dim, bool log) {
  check_floating(op, "input", input);
  check_sparse(op, "input", input);
  dim = wrap_dim(op, dim, input.dim());
  // Groups form in any order of the entries, so each layout keeps its own.
  const Tensor unique = without_repeats(input);
  const PatternImpl& pattern = *unique.impl().pattern();
  const Tensor values = values_of(unique);
  if (dim >= pattern.dim() && input.dim() > 0)
    return with_values(unique, softmax_over(values, {nullptr, dim - pattern.dim() + 1}, log));
  return with_values(
      unique, segment_softmax(
                  values, pattern.grouped_by(first_dims(pattern.dim()) & ~only_dim(dim)).map, log));
}

}  // namespace

Tensor segment_softmax(const Tensor& values, const IndexMapPtr& map, bool log) {
  if (map->runs().order.defined() && map->reduces_unsorted(values))
    return softmax_over(values, {.map = map, .unsorted = true}, log);
  return from_group_order(softmax_over(to_group_order(values, map), {map}, log), map);
}

Tensor softmax_along(const Tensor& input, int64_t dim, bool log) {
  return softmax_over(input, {nullptr, dim, false}, log);
}

Tensor softmax(const Tensor& input, int64_t dim) {
  return softmax_of_entries("sparse::softmax", input, dim, false);
}

Tensor log_softmax(const Tensor& input, int64_t dim) {
  return softmax_of_entries("sparse::log_softmax", input, dim, true);
}

}  // namespace lacuna::sparse
