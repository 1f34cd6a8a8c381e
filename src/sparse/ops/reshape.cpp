// Shape ops that keep every entry.

#include <algorithm>
#include <utility>
#include <vector>

#include "sparse/ops/index_ops.h"
#include "sparse/ops/shape.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/construct.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// How many of `sizes` are sparse, if the rest are to hold the input's dense block.
int64_t split_for(const char* op, const Tensor& input, IntArrayRef sizes) {
  const IntArrayRef block = input.sizes().slice(pattern_dim(input));
  const auto rank = std::ssize(sizes);
  if (rank >= std::ssize(block) && sizes.slice(rank - block.size()) == block)
    return rank - std::ssize(block);
  for (int64_t split = rank; split >= 0; --split) {
    if (checked_product(sizes.slice(split)) == product(block)) return split;
  }
  fail(
      "{}: sizes {} would mix the dense sizes {} of input with its sparse dims. End in sizes that "
      "hold just as many, or use to_dense().",
      op, sizes, block);
}

/// Stretches a sparse dim of size 1.
Tensor repeat_along(const char* op, const Tensor& input, int64_t dim, int64_t count) {
  const CoalescedView entries(op, "input", input);
  const int64_t nnz = entries.pattern->nnz();
  LACUNA_REQUIRE(checked_product({nnz, count}).value_or(INT64_MAX) <= PatternImpl::kMaxEntries,
                 "{}: repeating {} entries {} times passes the limit of 2^31 - 1. Work in parts.",
                 op, nnz, count);
  const Tensor places = raw::iota(nnz * count, kInt32, input.device());
  const int64_t period = std::clamp<int64_t>(count, 1, INT32_MAX);
  const auto picks = std::make_shared<IndexMap>(places.floor_divide(period), nnz, false);
  std::vector<Tensor> coordinates = entries.coordinates_at(*picks);
  coordinates[dim] = places % period;
  DimVector sizes = entries.pattern->sizes();
  sizes[dim] = count;
  return entries.rebuilt(sizes, std::move(coordinates), gather(entries.values, picks),
                         dim == entries.pattern->dim() - 1);
}

}  // namespace

Tensor reshape_entries(const char* op, const Tensor& input, IntArrayRef sizes) {
  const CoalescedView entries(op, "input", input);
  const int64_t split = split_for(op, input, sizes);
  const IntArrayRef sparse_sizes = sizes.slice(0, split);
  LACUNA_REQUIRE(checked_product(sparse_sizes) == checked_product(entries.pattern->sizes()),
                 "{}: the sparse sizes {} cannot become {}, which hold another number of entries.",
                 op, entries.pattern->sizes(), sparse_sizes);
  const Tensor values =
      entries.values.reshape(joined(entries.pattern->nnz(), sizes.slice(split))).clone();
  if (sparse_sizes == entries.pattern->sizes()) return entries.with(values);
  return entries.with(
      PatternImpl::at_positions(sparse_sizes, entries.pattern->positions()->targets()), values);
}

Tensor permute_entries(const char* op, const Tensor& input, IntArrayRef order) {
  const int64_t split = pattern_dim(input);
  DimVector sparse_order = order.slice(0, split);
  LACUNA_REQUIRE(
      std::ranges::all_of(sparse_order, [split](int64_t dim) { return dim < split; }),
      "{}: the order {} mixes the {} sparse dims of input with its dense ones. Move each "
      "among its kind, or use to_dense().",
      op, order, split);
  DimVector value_order = {0};
  for (const int64_t dim : order.slice(split)) value_order.push_back(dim - split + 1);
  const Tensor values = values_of(input).permute(value_order);
  if (std::ranges::is_sorted(sparse_order)) return with_values(input, values);
  std::swap(sparse_order[split - 2], sparse_order[split - 1]);
  if (!input.is_sparse() && std::ranges::is_sorted(sparse_order))
    return transposed_lines(with_values(input, values));

  // Each swap is cached, so a loop that permutes one tensor again and again sorts only once.
  PatternPtr pattern = input.impl().pattern();
  DimVector present_order;
  for (int64_t dim = 0; dim < split; ++dim) present_order.push_back(dim);
  for (int64_t dim = 0; dim < split; ++dim) {
    const int64_t from = std::ranges::find(present_order, order[dim]) - present_order.begin();
    if (from == dim) continue;
    pattern = PatternPtr(pattern->transposed(dim, from));
    std::swap(present_order[dim], present_order[from]);
  }
  Tensor result = from_values(pattern, kSparse, values);
  if (input.is_sparse()) return result;
  const CoalescedView entries(op, "input", result.clone());
  return CoalescedPattern(op, "input", input).with(entries.pattern, entries.values);
}

Tensor unsqueeze_entries(const Tensor& input, int64_t dim) {
  const CoalescedView entries("unsqueeze", "input", input);
  const int64_t split = entries.pattern->dim();
  if (dim > split) return entries.with(entries.values.unsqueeze(dim - split + 1).clone());
  DimVector sizes = entries.pattern->sizes();
  sizes.insert(dim, 1);
  std::vector<Tensor> coordinates = entries.pattern->coordinates();
  coordinates.insert(coordinates.begin() + dim,
                     raw::full(entries.pattern->nnz(), 0, kInt32, input.device()));
  return entries.rebuilt(sizes, std::move(coordinates), entries.values, true);
}

Tensor expand_entries(const char* op, const Tensor& input, IntArrayRef sizes) {
  check_sizes(op, sizes);
  Tensor result = input;
  while (result.dim() < std::ssize(sizes)) result = unsqueeze_entries(result, 0);
  const int64_t split = pattern_dim(result);
  for (int64_t dim = 0; dim < split; ++dim) {
    if (result.size(dim) != sizes[dim]) result = repeat_along(op, result, dim, sizes[dim]);
  }
  if (result.sizes() == sizes && !result.is_same(input)) return result;
  const Tensor values = values_of(result);
  return with_values(result, values.expand(joined(values.size(0), sizes.slice(split))).clone());
}

Tensor cat_entries(const char* op, TensorList tensors, int64_t dim, IntArrayRef sizes) {
  const CoalescedView first(op, "a tensor", tensors[0]);
  const int64_t split = first.pattern->dim();
  std::vector<std::vector<Tensor>> coordinates(split);
  std::vector<Tensor> values;
  int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    const CoalescedView entries(op, "a tensor among sparse ones", tensor);
    LACUNA_REQUIRE(entries.pattern->dim() == split,
                   "{}: one tensor has {} sparse dims and another {}. Give them all the same.", op,
                   split, entries.pattern->dim());
    for (int64_t i = 0; i < split; ++i) {
      const Tensor& along = entries.pattern->coordinates(i);
      coordinates[i].push_back(i == dim ? along.to(raw::index_type(sizes[dim])) + start : along);
    }
    values.push_back(entries.values);
    start += tensor.size(dim);
  }
  std::vector<Tensor> all;
  all.reserve(split);
  for (const std::vector<Tensor>& parts : coordinates) all.push_back(cat(parts));
  if (dim < split)
    return first.rebuilt(sizes.slice(0, split), std::move(all), cat(values), dim == 0);

  // Along a dense dim each tensor is spread over the entries of all, and their values are joined.
  int64_t count = 0;
  for (const Tensor& part : values) count += part.size(0);
  const PatternImpl listed(sizes.slice(0, split), count, std::move(all), first.pattern->device(),
                           false);
  const PatternImpl::Grouping& merged = listed.coalescing();
  int64_t next = 0;
  for (Tensor& part : values) {
    const Tensor places = raw::subrange(merged.map->targets(), next, part.size(0));
    next += part.size(0);
    part = segment_sum(part, std::make_shared<IndexMap>(places, merged.map->range(), true));
  }
  return first.with(merged.pattern, cat(values, dim - split + 1));
}

}  // namespace lacuna::sparse
