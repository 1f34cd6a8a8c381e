// Ops that choose among the entries.

#include <algorithm>
#include <utility>
#include <vector>

#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/shape.h"
#include "sparse/pattern/align.h"
#include "tensor/backend.h"
#include "tensor/ranges.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// The dim of the values that a dense dim of the tensor is.
int64_t value_dim(const CoalescedPattern& form, int64_t dim) {
  return dim - form.pattern->dim() + 1;
}

/// A result in the layout of `form`. `in_order` promises that its entries are sorted and unique.
Tensor assembled(const CoalescedPattern& form, IntArrayRef sizes, std::vector<Tensor> coordinates,
                 const Tensor& values, bool in_order) {
  for (size_t dim = 0; dim < coordinates.size(); ++dim)
    coordinates[dim] = raw::contiguous(coordinates[dim], raw::index_type(sizes[dim]));
  const auto listed = std::make_shared<const PatternImpl>(
      sizes, values.size(0), std::move(coordinates), values.device(), in_order);
  return form.with(sorted(listed),
                   listed->is_coalesced() ? values : segment_sum(values, listed->coalescing().map));
}

/// Whether both dims are sparse. Raises if only one is.
bool both_sparse(const char* op, const CoalescedView& entries, int64_t dim1, int64_t dim2) {
  const int64_t split = entries.pattern->dim();
  LACUNA_REQUIRE(
      (dim1 < split) == (dim2 < split),
      "{}: of dims {} and {}, one is sparse and one dense. Use two of a kind, or to_dense().", op,
      dim1, dim2);
  return dim1 < split;
}

/// The column less the row of each entry.
Tensor offsets_from_diagonal(const PatternImpl& pattern, int64_t rows, int64_t columns) {
  return pattern.coordinates(columns) - pattern.coordinates(rows);
}

IndexMapPtr stepping_within(const Tensor& coordinates, int64_t start, int64_t end, int64_t step) {
  const Tensor within = (coordinates >= start) & (coordinates < end);
  return picks_where(step == 1 ? within : within & ((coordinates - start) % step == 0));
}

/// By bisection once that beats a scan, so that a loop over the rows does not take quadratic time.
IndexMapPtr sorted_within(const Tensor& ascending, int64_t start, int64_t end) {
  const int64_t worth_searching = table_of(ascending.device()).asynchronous ? 1 << 16 : 1 << 13;
  if (ascending.numel() < worth_searching) return stepping_within(ascending, start, end, 1);
  const Tensor below = tensor({start - 1, end - 1}, ascending.device());
  const Tensor found = first_above(ascending, below);
  const Tensor bounds = (found + (raw::gather(ascending, found) <= below)).cpu();
  return std::make_shared<IndexMap>(
      arange(bounds[0].item(), bounds[1].item(), dtype(kInt32).device(ascending.device())),
      ascending.numel(), true);
}

struct Ranking {
  /// The entries line by line, and best first within each line.
  Tensor order;
  /// The place of each of those within its line.
  Tensor places;
};

Ranking rank_within_lines(const char* op, const CoalescedView& entries, int64_t dim, bool largest) {
  LACUNA_REQUIRE(entries.values.dim() == 1,
                 "{}: input has dense dims, whose elements would each choose other entries. Use "
                 "values(), or to_dense().",
                 op);
  const IndexMap& lines =
      *entries.pattern->grouped_by(first_dims(entries.pattern->dim()) & ~only_dim(dim)).map;
  const Tensor by_value = entries.values.argsort(0, largest);
  if (by_value.numel() == 0) return {by_value, by_value};
  const raw::Sorted by_line = raw::sort(raw::gather(lines.targets(), by_value), lines.range() - 1);
  return {raw::gather(by_value, by_line.order),
          raw::iota(lines.count(), kInt32, by_value.device()) -
              raw::gather(lines.groups().offsets, by_line.keys)};
}

}  // namespace

Tensor slice_entries(const Tensor& input, int64_t dim, int64_t start, int64_t length,
                     int64_t step) {
  const CoalescedPattern form("slice", "input", input);
  if (length <= 1) step = 1;
  const int64_t end = length == 0 ? start : start + (length - 1) * step + 1;
  const bool is_run = dim == 0 && step == 1 && form.pattern->dim() > 0;
  if (!is_run && is_small_part(length, input.size(dim)) && length <= form.pattern->nnz()) {
    const ScalarType type = raw::index_type(input.size(dim));
    return index_select_entries(input, dim,
                                raw::iota(length, type, input.device()).mul_(step).add_(start));
  }
  if (dim >= form.pattern->dim()) {
    const Tensor values = values_of(input).slice(value_dim(form, dim), start, end, step);
    return with_values(input, values.clone()).coalesce();
  }
  const Tensor& along = form.pattern->coordinates(dim);
  const IndexMapPtr picks =
      is_run ? sorted_within(along, start, end) : stepping_within(along, start, end, step);
  std::vector<Tensor> coordinates = form.coordinates_at(*picks);
  coordinates[dim].sub_(start).floor_divide_(step);
  DimVector sizes = form.pattern->sizes();
  sizes[dim] = length;
  return assembled(form, sizes, std::move(coordinates), values_at(input, picks), true);
}

Tensor squeeze_entries(const Tensor& input, int64_t dim) {
  const CoalescedView entries("squeeze", "input", input);
  if (dim >= entries.pattern->dim())
    return entries.with(entries.values.squeeze(value_dim(entries, dim)).clone());
  if (entries.pattern->dim() == 1) return entries.values.sum(0, false, input.dtype());
  std::vector<Tensor> coordinates = entries.pattern->coordinates();
  coordinates.erase(coordinates.begin() + dim);
  return entries.rebuilt(reduced_sizes(entries.pattern->sizes(), only_dim(dim), false),
                         std::move(coordinates), entries.values, true);
}

Tensor index_select_entries(const Tensor& input, int64_t dim, const Tensor& index) {
  const CoalescedPattern form("index_select", "input", input);
  if (dim >= form.pattern->dim()) {
    const IndexMapPtr slices = IndexMap::uncached(index, input.size(dim));
    return with_values(input, gather(input, slices, value_dim(form, dim))).coalesce();
  }
  DimVector sizes = form.pattern->sizes();
  sizes[dim] = index.numel();
  if (form.pattern->nnz() == 0)
    return assembled(form, sizes, form.pattern->coordinates(), values_of(input).clone(), true);

  // The grouping is cached, so that a mini-batch costs what it picks and not the whole tensor.
  const PatternImpl::Grouping& lines = form.pattern->grouped_by(only_dim(dim));
  const IndexMap::Groups& groups = lines.map->groups();
  const Tensor& stored = lines.pattern->coordinates(0);
  const Tensor line = first_above(stored, index.to(kInt64) - 1);
  const Tensor starts = raw::gather(groups.offsets, line);
  const Ranges picked(
      "index_select", starts,
      where(raw::gather(stored, line) == index, raw::gather(groups.offsets, line + 1) - starts, 0));
  const auto picks = std::make_shared<IndexMap>(
      groups.order.defined() ? raw::gather(groups.order, picked.positions) : picked.positions,
      form.pattern->nnz(), index.numel() == 1);
  std::vector<Tensor> coordinates = form.coordinates_at(*picks);
  coordinates[dim] = picked.ids;
  return assembled(form, sizes, std::move(coordinates), values_at(input, picks),
                   dim == 0 || index.numel() == 1);
}

Tensor diagonal_entries(const Tensor& input, int64_t offset, int64_t dim1, int64_t dim2) {
  const CoalescedView entries("diagonal", "input", input);
  if (!both_sparse("diagonal", entries, dim1, dim2)) {
    return entries.with(
        entries.values.diagonal(offset, value_dim(entries, dim1), value_dim(entries, dim2))
            .clone());
  }
  LACUNA_REQUIRE(entries.values.dim() == 1,
                 "diagonal: the new sparse dim would come after the dense dims of input. Use "
                 "to_dense(), or index_select.");
  const IndexMapPtr picks =
      picks_where(offsets_from_diagonal(*entries.pattern, dim1, dim2) == offset);
  std::vector<Tensor> coordinates = entries.coordinates_at(*picks);
  coordinates.push_back(coordinates[offset >= 0 ? dim1 : dim2]);
  coordinates.erase(coordinates.begin() + std::max(dim1, dim2));
  coordinates.erase(coordinates.begin() + std::min(dim1, dim2));
  const int64_t length = std::min(input.size(dim1) + std::min<int64_t>(offset, 0),
                                  input.size(dim2) - std::max<int64_t>(offset, 0));
  return entries.rebuilt(
      joined(reduced_sizes(input.sizes(), only_dim(dim1) | only_dim(dim2), false),
             std::max<int64_t>(length, 0)),
      std::move(coordinates), gather(entries.values, picks), input.dim() == 2);
}

Tensor triangle_entries(const char* op, const Tensor& input, int64_t diagonal, bool lower) {
  const CoalescedView entries(op, "input", input);
  const int64_t last = input.dim() - 1;
  if (!both_sparse(op, entries, last - 1, last))
    return entries.with(lower ? entries.values.tril(diagonal) : entries.values.triu(diagonal));
  const Tensor offsets = offsets_from_diagonal(*entries.pattern, last - 1, last);
  return entries.where(lower ? offsets <= diagonal : offsets >= diagonal);
}

Tensor topk(const Tensor& input, int64_t k, int64_t dim, bool largest) {
  const CoalescedView entries("sparse::topk", "input", input);
  LACUNA_REQUIRE(k >= 0, "sparse::topk: k is {}, but must not be negative.", k);
  const auto [order, places] = rank_within_lines(
      "sparse::topk", entries, wrap_dim("sparse::topk", dim, input.dim()), largest);
  return entries.where(raw::scatter(places < k, order, order.numel()));
}

std::tuple<Tensor, Tensor> topk_with_zeros(const Tensor& input, int64_t k, int64_t dim,
                                           bool largest) {
  LACUNA_REQUIRE(input.dim() > 0 && input.dense_dim() == 0,
                 "topk: a sparse input needs dims, and only sparse ones. Use to_dense().");
  LACUNA_REQUIRE(k >= 0 && k <= input.size(dim), "topk: k is {}, but dim {} has {} elements.", k,
                 dim, input.size(dim));
  const Tensor turned = input.to_sparse().transpose(dim, -1).coalesce();
  const PatternImpl& pattern = *turned.impl().pattern();
  const int64_t last = pattern.dim() - 1;
  const IntArrayRef line_sizes = pattern.sizes().slice(0, last);
  const DimVector sizes = Geometry::packed("topk", joined(line_sizes, k)).sizes;

  // The first k unstored places of a line lie within its first k + entries, so those stand for all.
  const PatternImpl::Grouping& lines = pattern.grouped_by(first_dims(last));
  const Tensor counts = lines.pattern->positions()->segment_sum(lines.map->counts(), 0);
  const Ranges first("topk", raw::number(0), (counts.to(kInt64) + k).clamp_max(input.size(dim)));
  std::vector<Tensor> coordinates = PatternImpl::at_positions(line_sizes, first.ids)->coordinates();
  coordinates.push_back(raw::contiguous(first.positions, raw::index_type(input.size(dim))));
  const auto fillers = std::make_shared<PatternImpl>(pattern.sizes(), first.ids.numel(),
                                                     std::move(coordinates), input.device(), true);
  const CoalescedView candidates("topk", "input",
                                 widen(turned, from_values(fillers, kSparse, first.ids)));

  const auto [order, places] = rank_within_lines("topk", candidates, last, largest);
  const auto best =
      std::make_shared<IndexMap>(order.masked_select(places < k), order.numel(), true);
  return {gather(candidates.values, best).view(sizes).transpose(dim, -1),
          best->gather(candidates.pattern->coordinates(last), 0)
              .to(kInt64)
              .view(sizes)
              .transpose(dim, -1)};
}

}  // namespace lacuna::sparse
