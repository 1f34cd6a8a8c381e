#include "sparse/ops/segments.h"

#include "autograd/op.h"
#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/softmax.h"
#include "sparse/pattern/handles.h"
#include "tensor/backend.h"
#include "tensor/ranges.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

using kernels::ReduceKind;

struct Extreme {
  const char* name;
  ReduceKind reduction;
  IndexMapPtr map;
  Tensor zeros;

  Tensor forward(const Tensor& values) const {
    Tensor stored = map->segment_reduce(reduction, values, 0);
    if (!zeros.defined()) return stored;
    return stored.masked_fill(
        per_row(zeros > 0, stored) & (reduction == ReduceKind::Max ? stored < 0 : stored > 0), 0);
  }

  static Saves saves(size_t) { return Saves::input(0) | Saves::output(); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    const auto [winners, count] = ties(saved);
    return where(winners, gather(grad / count, map), 0);
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const auto [winners, count] = ties(saved);
    return segment_sum(tangents[0]->masked_fill(~winners, 0), map) / count;
  }

  /// Which rows attain the result, and how many elements do for each target, at least 1.
  std::array<Tensor, 2> ties(const Saved& saved) const {
    const Tensor& values = saved.input(0);
    const Tensor result = saved.output().detach();
    const Tensor winners = (values == map->gather(result, 0)) | values.isnan();
    const Tensor count = map->segment_sum(winners.to(kernels::compute_type(values.dtype())), 0);
    return {winners,
            (zeros.defined() ? count + where(result == 0, per_row(zeros, result), 0) : count)
                .clamp_min(1)};
  }
};

IndexMapPtr picking(const Tensor& rows, int64_t range) {
  return std::make_shared<IndexMap>(rows, range, false);
}

/// For one call, so that a GPU need not wait to learn how the rows fall.
Segments used_once(const char* op, const Tensor& index, int64_t count) {
  return Segments(std::make_shared<Segments::Impl>(
      IndexMap::uncached(checked_segment_index(op, index, count), count)));
}

/// The map from the rows of `values` to their segments, checked.
const IndexMapPtr& map_for(const char* op, const Tensor& values, const Segments& segments) {
  const IndexMapPtr& map = segments.impl().map;
  check_dense(op, "values", values);
  check_same_device(op, "values", values, "index", map->targets());
  LACUNA_REQUIRE(values.dim() > 0 && map->count() == values.size(0),
                 "{}: values has sizes {} and index {}. Give one segment per row of values.", op,
                 values.sizes(), map->targets().sizes());
  return map;
}

}  // namespace

Tensor segment_extreme(const char* op, ReduceKind reduction, const Tensor& values,
                       const IndexMapPtr& map, const Tensor& zeros) {
  return autograd::apply(Extreme{op, reduction, map, zeros}, values);
}

Tensor segment_prod(const Tensor& values, const IndexMapPtr& map) {
  // Neighbours are multiplied in pairs, round after round, which unlike dividing the result by each
  // element gives derivatives that hold at zeros.
  Tensor rows = sort_by_segment(values, map);
  Tensor lengths = map->counts();
  while (rows.size(0) > map->range()) {
    const Tensor ends = lengths.cumsum(0, kInt32);
    const Tensor halves = (lengths + 1).floor_divide(2);
    const Ranges pairs("prod", raw::number(0), halves);
    const Tensor left = raw::gather(ends - lengths, pairs.ids).add_(pairs.positions, 2);
    const Tensor paired = left + 1 < raw::gather(ends, pairs.ids);
    rows = gather(rows, picking(left, rows.size(0))) *
           where(per_row(paired, rows), gather(rows, picking(left + paired, rows.size(0))), 1);
    lengths = halves;
  }
  return rows.is_same(values) ? values.clone() : rows;
}

Tensor segment_logsumexp(const Tensor& values, const IndexMapPtr& map, const Tensor& zeros) {
  const Tensor largest = segment_extreme("logsumexp", ReduceKind::Max, values.detach(), map, zeros)
                             .nan_to_num(0, 0, 0);
  Tensor total = segment_sum((values - map->gather(largest, 0)).exp(), map);
  // Where there are zeros the maximum is not negative; elsewhere the clamp avoids 0 * inf.
  if (zeros.defined())
    total = total + (per_row(zeros, largest) * (-largest.clamp_min(0)).exp()).to(total.dtype());
  return total.log() + largest;
}

Tensor segment_sum(const Tensor& values, const Segments& segments) {
  const IndexMapPtr& map = map_for("sparse::segment_sum", values, segments);
  return segment_sum(values.is_floating_point() ? values : values.to(kInt64), map);
}

Tensor segment_mean(const Tensor& values, const Segments& segments) {
  const IndexMapPtr& map = map_for("sparse::segment_mean", values, segments);
  check_floating("sparse::segment_mean", "values", values);
  return (segment_sum(values.to(kernels::compute_type(values.dtype())), map) /
          per_row(map->counts().clamp_min(1), values))
      .to(values.dtype());
}

Tensor segment_max(const Tensor& values, const Segments& segments) {
  constexpr const char* kOp = "sparse::segment_max";
  return segment_extreme(kOp, ReduceKind::Max, values, map_for(kOp, values, segments));
}

Tensor segment_min(const Tensor& values, const Segments& segments) {
  constexpr const char* kOp = "sparse::segment_min";
  return segment_extreme(kOp, ReduceKind::Min, values, map_for(kOp, values, segments));
}

Tensor segment_softmax(const Tensor& values, const Segments& segments) {
  const IndexMapPtr& map = map_for("sparse::segment_softmax", values, segments);
  check_floating("sparse::segment_softmax", "values", values);
  if (table_of(values.device()).asynchronous && map->range() <= 16 * map->count())
    return segment_softmax(values, map, false);
  // Segments without rows play no part, and should cost nothing however many there are.
  const IndexMapPtr& occupied = segments.impl().onto_occupied.get([&] {
    const IndexMap::Groups& groups = map->groups();
    return std::make_shared<IndexMap>(IndexMap::Groups{groups.order, groups.offsets, Tensor()},
                                      map->count());
  });
  return segment_softmax(values, occupied, false);
}

Tensor segment_gather(const Tensor& per_segment, const Segments& segments) {
  constexpr const char* kOp = "sparse::segment_gather";
  const IndexMapPtr& map = segments.impl().map;
  check_dense(kOp, "per_segment", per_segment);
  check_same_device(kOp, "per_segment", per_segment, "index", map->targets());
  LACUNA_REQUIRE(per_segment.dim() > 0 && per_segment.size(0) == map->range(),
                 "{}: per_segment has sizes {}, but there are {} segments. Give a row for each.",
                 kOp, per_segment.sizes(), map->range());
  return gather(per_segment, map);
}

Tensor segment_sum(const Tensor& values, const Tensor& index, int64_t segments) {
  return segment_sum(values, used_once("sparse::segment_sum", index, segments));
}

Tensor segment_mean(const Tensor& values, const Tensor& index, int64_t segments) {
  return segment_mean(values, used_once("sparse::segment_mean", index, segments));
}

Tensor segment_max(const Tensor& values, const Tensor& index, int64_t segments) {
  return segment_max(values, used_once("sparse::segment_max", index, segments));
}

Tensor segment_min(const Tensor& values, const Tensor& index, int64_t segments) {
  return segment_min(values, used_once("sparse::segment_min", index, segments));
}

Tensor segment_softmax(const Tensor& values, const Tensor& index, int64_t segments) {
  return segment_softmax(values, used_once("sparse::segment_softmax", index, segments));
}

}  // namespace lacuna::sparse
