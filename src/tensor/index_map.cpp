#include "tensor/index_map.h"

#include <utility>

#include "kernels/host.h"
#include "tensor/arguments.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using kernels::Function;

constexpr int64_t kWideRow = 16;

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

/// As a product with a matrix of ones, a sum of rows needs no sorted copy of them.
Tensor sum_as_product(const IndexMap::Groups& groups, const Tensor& input,
                      const void* addend = nullptr) {
  const IntArrayRef sizes = input.sizes();
  const raw::SegmentedRows runs = raw::SegmentedRows::between(groups.offsets, sizes);
  Tensor sums = raw::empty(joined(groups.size(), sizes.slice(1)), input.dtype(), input.device());
  const Tensor ones = raw::full(sizes[0], 1, input.dtype(), input.device());
  const Tensor rows = raw::packed(input);
  Backend(input.device())
      ->spmm({.dtype = input.dtype(),
              .rows = runs.segments,
              .columns = raw::data<int32_t>(groups.order),
              .dense_rows = sizes[0],
              .heads = 1,
              .width = runs.width,
              .values = raw::data(ones),
              .dense = raw::data(rows),
              .output = raw::data(sums),
              .addend = addend});
  return sums;
}

/// One row for each group. On a GPU, or in a sum, groups may be empty.
Tensor reduce_runs(kernels::ReduceKind reduction, const IndexMap::Groups& groups,
                   const Tensor& input) {
  const raw::SegmentedRows runs = raw::SegmentedRows::between(groups.offsets, input.sizes());
  const bool reorders = groups.order.defined();
  if (reorders && reduction == kernels::ReduceKind::Sum && runs.width >= kWideRow &&
      input.dtype() >= kFloat32)
    return sum_as_product(groups, input);
  return raw::reduce(reduction, reorders ? raw::gather(input, groups.order) : input, runs,
                     joined(groups.size(), input.sizes().slice(1)), input.dtype());
}

/// The same without empty groups; `input` itself if it has one row for each, in order.
Tensor reduce_groups(kernels::ReduceKind reduction, const IndexMap::Groups& groups,
                     const Tensor& input) {
  if (groups.size() < input.sizes()[0]) return reduce_runs(reduction, groups, input);
  return groups.order.defined() ? raw::gather(input, groups.order) : input;
}

}  // namespace

raw::Sorted sorted_unless_ascending(const Tensor& keys, int64_t largest) {
  const int64_t count = keys.numel();
  if (count < 2) return {keys, Tensor()};
  const Tensor falls = raw::empty(count - 1, kBool, keys.device());
  compare_neighbours(falls, Function::lt, keys);
  const int64_t runs = raw::count_flags(falls) + 1;
  if (runs == 1) return {keys, Tensor()};
  if (runs > 2 || !keys.is_cpu() || count > INT32_MAX) return raw::sort(keys, largest);
  // Two runs are what the union of two patterns brings.
  raw::Sorted merged = {raw::empty(count, keys.dtype(), kCPU), raw::empty(count, kInt32, kCPU)};
  kernels::merge_on_cpu({keys.dtype(), count, 0, raw::data(keys), raw::data(merged.keys),
                         raw::data<int32_t>(merged.order)},
                        raw::find_flags(falls, kInt64).item<int64_t>() + 1);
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

IndexMap::IndexMap(const Tensor& picks, int64_t range, bool distinct, std::optional<AlongDim> along)
    : count_(picks.numel()),
      range_(range),
      distinct_(distinct || count_ <= 1),
      grouped_(false),
      along_(count_ > 0 ? along : std::nullopt),
      picks_(picks) {}

IndexMap::IndexMap(Groups groups, int64_t count)
    : count_(count), range_(groups.size()), distinct_(range_ == count), grouped_(true) {
  groups_.get([&] { return std::move(groups); });
}

IndexMapPtr IndexMap::uncached(const Tensor& picks, int64_t range, bool distinct,
                               std::optional<AlongDim> along) {
  auto map = std::make_shared<IndexMap>(picks, range, distinct, along);
  map->uncached_ = picks.is_cuda() && map->count_ > 0 && std::max(map->count_, range) < INT32_MAX;
  return map;
}

IndexMapPtr IndexMap::ranking(const Tensor& keys, int64_t largest) {
  return std::make_shared<IndexMap>(group_equal(keys, largest), keys.numel());
}

Tensor IndexMap::targets_from_lines() const {
  const auto [length, range, width] = *along_;
  return flat_positions({range_ / (range * width), range, width}, 1,
                        raw::reshaped(picks_, {count_ / (length * width), length, width}));
}

const Tensor& IndexMap::targets() const {
  if (!grouped_ && (!along_ || (along_->length == count_ && along_->width == 1))) return picks_;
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
    const auto [keys, order] = raw::sort(raw::packed(targets(), kInt32), range_ - 1);
    return Groups{order, raw::compress_ids(keys, range_), Tensor()};
  });
}

const IndexMap::Groups& IndexMap::runs() const { return uncached_ ? all_groups() : groups(); }

const Tensor& IndexMap::places() const {
  return places_.get([this] {
    const Tensor& order = runs().order;
    return raw::scatter(raw::iota(count_, kInt32, order.device()), order, count_);
  });
}

Tensor IndexMap::first_sources() const { return first_of_each(groups()); }

bool IndexMap::moves_by_lines(const Tensor& input, int64_t dims) const {
  return along_ && picks_.dtype() == kInt32 && input.dim() == dims &&
         input.dtype() == kernels::compute_type(input.dtype());
}

kernels::MoveAlongDim IndexMap::line_arguments(const Tensor& output, const Tensor& input) const {
  const auto [length, range, width] = *along_;
  return {input.dtype(), count_ / (length * width),  length,           range,
          width,         raw::data<int32_t>(picks_), raw::data(input), raw::data(output)};
}

Tensor IndexMap::gather(const Tensor& input, int64_t dim, int64_t dims) const {
  // One line alone may be long, and the kernel for rows prefetches.
  if (!moves_by_lines(input, dims) || along_->length == count_ ||
      !(input.is_contiguous() || raw::is_worth_packing(input, count_)))
    return raw::gather(input, targets(), dim, dims);
  Tensor output = raw::empty(count_, input.dtype(), input.device());
  Backend(input.device())->gather_along_dim(line_arguments(output, raw::packed(input)));
  return output;
}

bool IndexMap::places_in_order(const Tensor& input) const {
  // A longer line would drift as a running sum, and be too much for one thread.
  constexpr int64_t kLongest = 1024;
  return moves_by_lines(input) && along_->length <= kLongest && count_ <= INT32_MAX;
}

bool IndexMap::adds_in_order(const Tensor& input) const {
  // A vector often keeps totals over many calls, which would round away terms that came one by one.
  return places_in_order(input) &&
         (along_->range < range_ || distinct_ || !input.is_floating_point());
}

void IndexMap::place_in_order(const Tensor& output, const Tensor& input, bool accumulate) const {
  const Tensor values = raw::packed(input);
  kernels::MoveAlongDim args = line_arguments(output, values);
  args.accumulate = accumulate;
  Backend(input.device())->scatter_along_dim(args);
}

bool IndexMap::sums_as_product(const Tensor& input) const {
  return !grouped_ && count_ > 0 && range_ <= std::min<int64_t>(4 * count_, INT32_MAX - 1) &&
         input.numel() >= kWideRow * count_ && input.dtype() >= kFloat32;
}

Tensor IndexMap::added_to(const Tensor& base, const Tensor& input, int64_t dim) const {
  if (base.dtype() == input.dtype() && adds_in_order(input)) {
    Tensor sums = raw::copy_of(base, base.dtype(), base.device());
    place_in_order(sums, input, true);
    return sums;
  }
  if (base.dtype() == input.dtype() && dim == 0 && sums_as_product(input))
    return sum_as_product(all_groups(), input, raw::data(raw::packed(base)));
  return raw::packed(base) + segment_sum(input, dim);
}

bool IndexMap::reduces_unsorted(const Tensor& input) const {
  // Groups that are known make reordering cheap. Others would first cost a sort.
  const bool pays =
      grouped_ ? groups().order.defined() && count_ >= 2 * range_ : count_ >= range_ / 4;
  return pays && input.is_cpu() && input.dim() == 1 && input.dtype() >= kFloat32 && count_ > 0 &&
         range_ <= INT32_MAX;
}

Tensor IndexMap::reduce_unsorted(const Tensor& input, bool largest) const {
  Tensor output = raw::empty(range_, input.dtype(), kCPU);
  kernels::scatter_reduce_on_cpu({input.dtype(), largest, count_,
                                  raw::data<int32_t>(raw::packed(targets(), kInt32)), range_,
                                  raw::data(raw::packed(input)), raw::data(output)});
  return output;
}

IndexMapPtr IndexMap::compacted() const {
  const auto [keys, order] = raw::sort(targets(), range_ - 1);
  const Tensor rises = raw::full(count_, false, kBool, keys.device());
  compare_neighbours(raw::subrange(rises, 1, count_ - 1), Function::ne, keys);
  return uncached(raw::scatter(rises.cumsum(0).to(kInt32), order, count_), count_);
}

Tensor IndexMap::counts() const {
  const Groups& known = runs();
  const Tensor lengths = run_lengths(known.offsets);
  return known.targets.defined() ? raw::scatter(lengths, known.targets, range_) : lengths;
}

Tensor IndexMap::segment_reduce(kernels::ReduceKind reduction, const Tensor& input,
                                int64_t dim) const {
  if (reduction == kernels::ReduceKind::Sum && places_in_order(input)) {
    Tensor sums = raw::full(range_, 0, input.dtype(), input.device());
    place_in_order(sums, input, !distinct_);
    return sums;
  }
  if (distinct_ && !grouped_) return raw::scatter(input, targets(), range_, dim);
  if (reduction == kernels::ReduceKind::Sum && reduces_unsorted(input))
    return reduce_unsorted(input, false);
  // Sorting gives each target one writer, so the sum needs no atomics and always rounds alike.
  if (dim != 0)
    return raw::packed(segment_reduce(reduction, input.transpose(0, dim), 0).transpose(0, dim));
  if (uncached_) {
    Tensor reduced = reduce_runs(reduction, runs(), input);
    if (reduction == kernels::ReduceKind::Sum) return reduced;
    return reduced.masked_fill((counts() == 0).view(joined(range_, DimVector(input.dim() - 1, 1))),
                               0);
  }
  if (reduction == kernels::ReduceKind::Sum && sums_as_product(input))
    return sum_as_product(all_groups(), input);
  const Groups& known = groups();
  Tensor sums = reduce_groups(reduction, known, input);
  if (known.targets.defined()) return raw::scatter(sums, known.targets, range_);
  return sums.is_same(input) ? raw::copy_of(input, input.dtype(), input.device()) : sums;
}

}  // namespace lacuna
