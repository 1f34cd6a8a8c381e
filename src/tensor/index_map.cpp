#include "tensor/index_map.h"

#include <utility>

#include "tensor/arguments.h"
#include "tensor/backend.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using kernels::Function;
using kernels::ReduceKind;

constexpr int64_t kWideRow = 16;

constexpr bool is_floating_compute_type(ScalarType dtype) {
  return isFloatingType(dtype) && kernels::compute_type(dtype) == dtype;
}

/// Writes `function(keys[i + 1], keys[i])` into `flags`.
void compare_neighbours(const Tensor& flags, Function function, const Tensor& keys) {
  const int64_t pairs = keys.numel() - 1;
  raw::map_into(flags, function, kernels::compute_type(keys.dtype()),
                {raw::subrange(keys, 1, pairs), raw::subrange(keys, 0, pairs)});
}

IndexMap::Groups group_equal(const Tensor& keys, int64_t largest) {
  const raw::Sorted sorted = sorted_unless_ascending(keys, largest);
  return {sorted.order, run_offsets(sorted.keys), Tensor()};
}

Tensor first_of_each(const IndexMap::Groups& groups) {
  const Tensor starts = raw::subrange(groups.offsets, 0, groups.size());
  return groups.order.defined() ? raw::gather(groups.order, starts) : starts;
}

/// The last step of a write that may be in place.
void write_slices(const Tensor& output, const Tensor& slices, const Tensor& index, int64_t dim,
                  int64_t dims) {
  const auto guard = unless_device_error(output);
  raw::scatter_into(output, slices, index, dim, dims);
}

/// Whether SpMM reads `rows` as they are, and they are wide enough for it to beat a gather and a
/// sum.
bool suits_spmm(const Tensor& rows, int64_t count) {
  return rows.is_floating_point() && rows.dtype() == raw::storage_type(rows) &&
         rows.numel() >= kWideRow * count;
}

/// As a product with a matrix of ones, a sum of rows needs no sorted copy of them.
Tensor sum_by_spmm(const IndexMap::Groups& groups, const Tensor& input,
                   const void* addend = nullptr) {
  Tensor sums =
      raw::empty(joined(groups.size(), input.sizes().slice(1)), input.dtype(), input.device());
  raw::spmm_into(sums, groups.offsets, groups.order,
                 raw::full(input.size(0), 1, kernels::compute_type(input.dtype()), input.device()),
                 raw::contiguous(input), 1, {.addend = addend});
  return sums;
}

/// One row for each group. On an asynchronous device, or in a sum, groups may be empty.
Tensor reduce_groups(ReduceKind reduction, const IndexMap::Groups& groups, const Tensor& input) {
  const bool reorders = groups.order.defined();
  if (reorders && reduction == ReduceKind::Sum && suits_spmm(input, input.size(0)))
    return sum_by_spmm(groups, input);
  return raw::reduce(reduction, reorders ? raw::gather(input, groups.order) : input,
                     raw::SegmentedRows::between(groups.offsets, input.sizes()),
                     joined(groups.size(), input.sizes().slice(1)), input.dtype());
}

}  // namespace

raw::Sorted sorted_unless_ascending(const Tensor& keys, int64_t largest) {
  const int64_t count = keys.numel();
  if (count < 2) return {keys, Tensor()};
  const Tensor falls = raw::empty(count - 1, kBool, keys.device());
  compare_neighbours(falls, Function::lt, keys);
  const int64_t runs = raw::count_flags(falls) + 1;
  if (runs == 1) return {keys, Tensor()};
  if (runs > 2 || count > INT32_MAX || table_of(keys.device()).merge == nullptr)
    return raw::sort(keys, largest);
  // Two runs are what the union of two patterns brings.
  raw::Sorted merged = {raw::empty(count, keys.dtype(), keys.device()),
                        raw::empty(count, kInt32, keys.device())};
  Backend(keys.device())
      ->merge({.dtype = keys.dtype(),
               .count = count,
               .second_run = raw::find_flags(falls, kInt64).item<int64_t>() + 1,
               .keys = raw::data(keys),
               .sorted = raw::data(merged.keys),
               .order = raw::data<int32_t>(merged.order)});
  return merged;
}

Tensor run_offsets(const Tensor& keys) {
  const int64_t count = keys.numel();
  const Tensor starts = raw::full(count + 1, true, kBool, keys.device());
  if (count > 1) compare_neighbours(raw::subrange(starts, 1, count - 1), Function::ne, keys);
  return raw::find_flags(starts, kInt32);
}

Tensor flat_positions(IntArrayRef sizes, int64_t dim, const Tensor& index) {
  const DimVector strides = Geometry::packed("gather", sizes).strides;
  const Tensor positions =
      raw::empty(index.sizes(), raw::index_type(product(sizes)), index.device());
  // Where each line along `dim` starts is a small array, so the index is walked only once.
  Tensor starts = raw::number(0);
  DimVector spanned(index.dim(), 1);
  for (int64_t i = 0; i < index.dim(); ++i) {
    if (i == dim || index.size(i) == 1) continue;
    const Tensor along = raw::reshaped(raw::iota(index.size(i), positions.dtype(), index.device()),
                                       joined(index.size(i), DimVector(index.dim() - 1 - i, 1)));
    spanned[i] = index.size(i);
    const Tensor more = raw::empty(spanned, positions.dtype(), index.device());
    raw::map_into(more, Function::add_scaled, more.dtype(),
                  {starts, along, raw::number(strides[i])});
    starts = more;
  }
  raw::map_into(positions, Function::add_scaled, positions.dtype(),
                {starts, index, raw::number(strides[dim])});
  return raw::reshaped(positions, index.numel());
}

IndexMap::IndexMap(const Tensor& indices, int64_t range, bool distinct,
                   std::optional<AlongDim> along)
    : count_(indices.numel()),
      range_(range),
      distinct_(distinct || count_ <= 1),
      grouped_(false),
      along_(count_ > 0 ? along : std::nullopt),
      indices_(indices) {}

IndexMap::IndexMap(Groups groups, int64_t count)
    : count_(count), range_(groups.size()), distinct_(range_ == count), grouped_(true) {
  groups_.get([&] { return std::move(groups); });
}

IndexMapPtr IndexMap::uncached(const Tensor& indices, int64_t range, bool distinct,
                               std::optional<AlongDim> along) {
  auto map = std::make_shared<IndexMap>(indices, range, distinct, along);
  map->never_waits_ = table_of(indices.device()).asynchronous && map->count_ > 0 &&
                      std::max(map->count_, range) < INT32_MAX;
  return map;
}

IndexMapPtr IndexMap::ranking(const Tensor& keys, int64_t largest) {
  return std::make_shared<IndexMap>(group_equal(keys, largest), keys.numel());
}

Tensor IndexMap::targets_from_lines() const {
  const auto [length, range, width] = *along_;
  return flat_positions({range_ / (range * width), range, width}, 1,
                        raw::reshaped(indices_, {count_ / (length * width), length, width}));
}

const Tensor& IndexMap::targets() const {
  if (!grouped_ && (!along_ || (along_->length == count_ && along_->width == 1))) return indices_;
  return targets_.get([this] {
    if (along_) return targets_from_lines();
    const Groups& known = groups();
    const Tensor in_order = raw::expand_offsets(known.offsets, count_);
    return known.order.defined() ? raw::scatter(in_order, known.order, count_) : in_order;
  });
}

const IndexMap::Groups& IndexMap::groups() const {
  return groups_.get([this] {
    LACUNA_REQUIRE(count_ <= INT32_MAX,
                   "Cannot group {} indices: the limit is 2^31 - 1. Work in batches.", count_);
    Groups found = group_equal(targets(), range_ - 1);
    if (found.size() < range_) found.targets = raw::gather(targets(), first_of_each(found));
    return found;
  });
}

const IndexMap::Groups& IndexMap::all_groups() const {
  return all_groups_.get([this] {
    const auto [keys, order] = raw::sort(raw::contiguous(targets(), kInt32), range_ - 1);
    return Groups{order, raw::compress_ids(keys, range_), Tensor()};
  });
}

const IndexMap::Groups& IndexMap::segments() const {
  return never_waits_ ? all_groups() : groups();
}

const Tensor& IndexMap::inverse_order() const {
  return inverse_order_.get([this] {
    const Tensor& order = segments().order;
    return raw::scatter(raw::iota(count_, kInt32, order.device()), order, count_);
  });
}

Tensor IndexMap::first_sources() const { return first_of_each(groups()); }

Tensor IndexMap::last_sources() const {
  const Groups& known = groups();
  const Tensor ends = known.offsets.slice(0, 1) - 1;
  return known.order.defined() ? raw::gather(known.order, ends) : ends;
}

Tensor IndexMap::counts() const {
  const Groups& known = segments();
  const Tensor lengths = run_lengths(known.offsets);
  return known.targets.defined() ? raw::scatter(lengths, known.targets, range_) : lengths;
}

IndexMapPtr IndexMap::compacted() const {
  const auto [keys, order] = raw::sort(targets(), range_ - 1);
  const Tensor rises = raw::full(count_, false, kBool, keys.device());
  compare_neighbours(raw::subrange(rises, 1, count_ - 1), Function::ne, keys);
  return uncached(raw::scatter(rises.cumsum(0).to(kInt32), order, count_), count_);
}

bool IndexMap::moves_along_dim(const Tensor& input, int64_t dims) const {
  return along_ && indices_.dtype() == kInt32 && input.dim() == dims &&
         input.dtype() == raw::storage_type(input);
}

bool IndexMap::scatters_along_dim(const Tensor& input) const {
  // A longer line would drift as a running sum, and be too much for one thread.
  constexpr int64_t kLongest = 1024;
  return moves_along_dim(input) && along_->length <= kLongest && count_ <= INT32_MAX;
}

bool IndexMap::adds_along_dim(const Tensor& output, const Tensor& input) const {
  // A vector often keeps totals over many calls, which would round away terms that came one by one.
  return output.dtype() == input.dtype() && !isReducedFloatingType(input.dtype()) &&
         scatters_along_dim(input) &&
         (along_->range < range_ || distinct_ || !input.is_floating_point());
}

kernels::MoveAlongDim IndexMap::along_dim_arguments(const Tensor& output, const Tensor& input,
                                                    bool accumulate) const {
  const auto [length, range, width] = *along_;
  return {.dtype = input.dtype(),
          .groups = count_ / (length * width),
          .length = length,
          .range = range,
          .width = width,
          .index = raw::data<int32_t>(indices_),
          .input = raw::data(input),
          .output = raw::data(output),
          .accumulate = accumulate};
}

void IndexMap::scatter_along_dim(const Tensor& output, const Tensor& input, bool accumulate) const {
  const Tensor values = raw::contiguous(input);
  Backend(input.device())->scatter_along_dim(along_dim_arguments(output, values, accumulate));
}

Tensor IndexMap::gather(const Tensor& input, int64_t dim, int64_t dims) const {
  // One line alone may be long, and the kernel for rows prefetches.
  if (!moves_along_dim(input, dims) || along_->length == count_ ||
      !(input.is_contiguous() || raw::is_worth_packing(input, count_)))
    return raw::gather(input, targets(), dim, dims);
  Tensor output = raw::empty(count_, input.dtype(), input.device());
  Backend(input.device())
      ->gather_along_dim(along_dim_arguments(output, raw::contiguous(input), false));
  return output;
}

void IndexMap::scatter_into(const Tensor& output, const Tensor& input, int64_t dim,
                            int64_t dims) const {
  if (output.is_contiguous() && scatters_along_dim(input))
    return scatter_along_dim(output, input, false);
  if (distinct_ || groups().size() == count_)
    return write_slices(output, input, targets(), dim, dims);
  const Tensor lasts = last_sources();
  write_slices(output, raw::gather(input, lasts, dim), raw::gather(targets(), lasts), dim, dims);
}

Tensor IndexMap::winners(const Tensor& input) const {
  if (distinct_) return {};
  if (scatters_along_dim(input)) {
    const Tensor sources = raw::iota(count_, kInt32, input.device());
    const Tensor lasts = raw::empty(range_, kInt32, input.device());
    scatter_into(lasts, sources, 0);
    return gather(lasts, 0) == sources;
  }
  if (groups().size() == count_) return {};
  return raw::scatter(raw::full(groups().size(), true, kBool, input.device()), last_sources(),
                      count_);
}

Tensor IndexMap::segment_reduce(ReduceKind reduction, const Tensor& input, int64_t dim) const {
  if (Tensor reduced = reduce_by_scatter(reduction, input, dim); reduced.defined()) return reduced;
  if (dim == 0) return reduce_by_sort(reduction, input);
  return raw::contiguous(reduce_by_sort(reduction, input.transpose(0, dim)).transpose(0, dim));
}

Tensor IndexMap::reduce_by_scatter(ReduceKind reduction, const Tensor& input, int64_t dim) const {
  if (reduction == ReduceKind::Sum && scatters_along_dim(input)) {
    const ScalarType dtype = distinct_ ? input.dtype() : kernels::compute_type(input.dtype());
    const Tensor sums = raw::full(range_, 0, dtype, input.device());
    scatter_along_dim(sums, raw::contiguous(input, dtype), !distinct_);
    return raw::contiguous(sums, input.dtype());
  }
  if (distinct_ && !grouped_) return raw::scatter(input, targets(), range_, dim);
  // Groups that are known make reordering cheap. Others would first cost a sort.
  const bool pays =
      grouped_ ? groups().order.defined() && count_ >= 2 * range_ : count_ >= range_ / 4;
  if (!pays || reduction != ReduceKind::Sum || input.dim() != 1 ||
      !is_floating_compute_type(input.dtype()) || count_ == 0 || range_ > INT32_MAX ||
      table_of(input.device()).scatter_sum == nullptr)
    return {};
  Tensor sums = raw::empty(range_, input.dtype(), input.device());
  const Tensor ids = raw::contiguous(targets(), kInt32);
  Backend(input.device())
      ->scatter_sum(
          {.dtype = input.dtype(),
           .segments = {.count = range_, .elements = count_, .ids = raw::data<int32_t>(ids)},
           .input = raw::data(raw::contiguous(input)),
           .output = raw::data(sums)});
  return sums;
}

Tensor IndexMap::reduce_by_sort(ReduceKind reduction, const Tensor& input) const {
  // Sorting gives each target one writer, so the sum needs no atomics and always rounds alike.
  const bool sums = reduction == ReduceKind::Sum;
  if (never_waits_ || (sums && sums_by_spmm(input))) {
    Tensor reduced = reduce_groups(reduction, all_groups(), input);
    return sums ? reduced : reduced.masked_fill(per_row(counts() == 0, reduced), 0);
  }
  const Groups& known = groups();
  Tensor reduced = known.size() < count_   ? reduce_groups(reduction, known, input)
                   : known.order.defined() ? raw::gather(input, known.order)
                                           : input;
  if (known.targets.defined()) return raw::scatter(reduced, known.targets, range_);
  return reduced.is_same(input) ? raw::copy_of(input, input.dtype(), input.device()) : reduced;
}

bool IndexMap::sums_by_spmm(const Tensor& input) const {
  return !grouped_ && count_ > 0 && range_ <= std::min<int64_t>(4 * count_, INT32_MAX - 1) &&
         suits_spmm(input, count_);
}

void IndexMap::add_into(const Tensor& output, const Tensor& input, int64_t dim,
                        int64_t dims) const {
  if (output.is_contiguous() && adds_along_dim(output, input))
    return scatter_along_dim(output, input, true);
  Tensor index = targets();
  Tensor sums = input;
  if (!distinct_ && never_waits_) {
    // Dropping repeats would make the host wait, so they stay, and each gets the sum of them all.
    const IndexMapPtr ranks = compacted();
    sums = ranks->gather(ranks->segment_sum(input.to(raw::reduce_type(input.dtype())), dim), dim);
  } else if (!distinct_ && groups().size() < count_) {
    index = raw::gather(index, first_sources());
    sums = IndexMap({groups().order, groups().offsets, Tensor()}, count_)
               .segment_sum(input.to(raw::reduce_type(input.dtype())), dim);
  }
  write_slices(output, (raw::gather(output, index, dim, dims) + sums).to(output.dtype()), index,
               dim, dims);
}

Tensor IndexMap::added_to(const Tensor& base, const Tensor& input, int64_t dim) const {
  // Where most slices change, adding zeros to the rest costs less than picking those out.
  const bool adds_to_all = 2 * count_ > range_ || (never_waits_ && !distinct_) ||
                           (scatters_along_dim(input) && !isReducedFloatingType(input.dtype()));
  if (!adds_to_all || adds_along_dim(base, input)) {
    Tensor sums = raw::copy_of(base, base.dtype(), base.device());
    add_into(sums, input, dim);
    return sums;
  }
  if (base.dtype() == input.dtype() && dim == 0 && sums_by_spmm(input))
    return sum_by_spmm(all_groups(), input, raw::data(raw::contiguous(base)));
  const Tensor terms = base.is_floating_point() ? input.to(raw::reduce_type(base.dtype())) : input;
  return (raw::contiguous(base) + segment_sum(terms, dim)).to(base.dtype());
}

}  // namespace lacuna
