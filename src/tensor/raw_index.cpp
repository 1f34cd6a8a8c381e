// Moving rows by an index, and the index arithmetic that patterns are built with.

#include <algorithm>
#include <bit>
#include <vector>

#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::raw {
namespace {

DimVector resized(const Tensor& tensor, int64_t dim, int64_t dims, int64_t size) {
  const IntArrayRef sizes = tensor.impl().geometry().sizes;
  return joined(joined(sizes.slice(0, dim), size), sizes.slice(dim + dims));
}

/// `base + stride * steps`, which broadcast to `sizes`.
Tensor advanced(const Tensor& base, const Tensor& steps, int64_t stride, IntArrayRef sizes,
                ScalarType dtype) {
  Tensor result = empty(sizes, dtype, steps.device());
  map_into(result, Function::add_scaled, dtype, {base, steps, number(stride)});
  return result;
}

/// The slices that an index picks from a strided array, as runs of neighbouring elements.
class Slices {
 public:
  Slices(const Geometry& array, int64_t dim, int64_t dims)
      : array_(array), first_(dim), end_(dim + dims), outer_dims_(std::ssize(array.sizes)) {
    while (outer_dims_ > end_ &&
           (array.sizes[outer_dims_ - 1] == 1 || array.strides[outer_dims_ - 1] == run_length_))
      run_length_ *= array.sizes[--outer_dims_];
  }

  int64_t run_length() const { return run_length_; }

  /// How far each run starts from the array's first element.
  Tensor run_starts(const Tensor& index) const {
    Tensor starts = slice_starts(index);
    const auto spread_along = [&](int64_t dim, bool in_front) {
      const int64_t size = array_.sizes[dim];
      if (size == 1) return;
      const int64_t known = starts.numel();
      const Tensor steps = iota(size, starts.dtype(), index.device());
      starts = in_front ? advanced(reshaped(starts, known), reshaped(steps, {size, 1}),
                                   array_.strides[dim], {size, known}, starts.dtype())
                        : advanced(reshaped(starts, {known, 1}), steps, array_.strides[dim],
                                   {known, size}, starts.dtype());
    };
    for (int64_t dim = end_; dim < outer_dims_; ++dim) spread_along(dim, false);
    for (int64_t dim = first_; dim-- > 0;) spread_along(dim, true);
    return starts;
  }

 private:
  Tensor slice_starts(const Tensor& index) const {
    const ScalarType dtype = index_type(
        std::max(array_.extent(), product(IntArrayRef(array_.sizes).slice(first_, end_ - first_))));
    Tensor starts = full(index.numel(), 0, dtype, index.device());
    const Tensor coordinates = empty(index.numel(), dtype, index.device());
    int64_t period = 1;
    for (int64_t dim = end_; dim-- > first_; period *= array_.sizes[dim]) {
      if (array_.sizes[dim] == 1 || array_.strides[dim] == 0) continue;
      if (period > 1) map_into(coordinates, Function::trunc_divide, dtype, {index, number(period)});
      if (dim > first_) {
        map_into(coordinates, Function::fmod, dtype,
                 {period > 1 ? coordinates : index, number(array_.sizes[dim])});
      }
      const bool is_index = period == 1 && dim == first_;
      map_into(starts, Function::add_scaled, dtype,
               {starts, is_index ? index : coordinates, number(array_.strides[dim])});
    }
    return starts;
  }

  const Geometry& array_;
  int64_t first_;
  int64_t end_;
  /// The dims after these lie within a run.
  int64_t outer_dims_;
  int64_t run_length_ = 1;
};

/// Gathers from `indexed` into the contiguous `listed`, or scatters the other way.
void move_slices(bool gathers, const Tensor& indexed, const Tensor& listed, const Tensor& index,
                 int64_t dim, int64_t dims) {
  const Geometry& array = indexed.impl().geometry();
  const int64_t bytes = elementSize(indexed.dtype());
  const auto move = [&](int64_t batches, const Tensor& rows, int64_t range, int64_t row_length,
                        int64_t step) {
    const Backend backend(indexed.device());
    (gathers ? backend->gather : backend->scatter)({.batches = batches,
                                                    .count = rows.numel(),
                                                    .range = range,
                                                    .row_bytes = row_length * bytes,
                                                    .index_dtype = rows.dtype(),
                                                    .index = data(rows),
                                                    .input = data(gathers ? indexed : listed),
                                                    .output = data(gathers ? listed : indexed),
                                                    .step_bytes = step * bytes});
  };
  if (array.is_contiguous()) {
    const IntArrayRef sizes = array.sizes;
    const int64_t width = product(sizes.slice(dim + dims));
    return move(product(sizes.slice(0, dim)), index, product(sizes.slice(dim, dims)), width, width);
  }
  const Slices slices(array, dim, dims);
  move(1, slices.run_starts(index), array.extent(), slices.run_length(), 1);
}

/// In tiles, whose flags never leave a core's cache.
Tensor find_nonzero(const Tensor& numbers, ScalarType dtype) {
  constexpr int64_t kTile = 1 << 17;
  const int64_t count = numbers.numel();
  const auto run_tasks = table_of(numbers.device()).run_tasks;
  if (run_tasks == nullptr || count <= kTile) return find_flags(contiguous(numbers, kBool), dtype);
  std::vector<Tensor> found(kernels::ceil_div(count, kTile));
  const auto find = [&](int64_t tile) {
    const int64_t start = tile * kTile;
    found[tile] = find_nonzero(subrange(numbers, start, std::min(kTile, count - start)), dtype);
  };
  run_tasks({.count = std::ssize(found), .task = find});
  std::vector<int64_t> starts = {0};
  for (const Tensor& part : found) starts.push_back(starts.back() + part.numel());
  Tensor positions = empty(starts.back(), dtype, numbers.device());
  const auto place = [&](int64_t tile) {
    map_into(subrange(positions, starts[tile], found[tile].numel()), Function::add, dtype,
             {found[tile], number(tile * kTile)});
  };
  run_tasks({.count = std::ssize(found), .task = place});
  return positions;
}

}  // namespace

Tensor gather(const Tensor& input, const Tensor& index, int64_t dim, int64_t dims) {
  Tensor result = empty(resized(input, dim, dims, index.numel()), input.dtype(), input.device());
  if (result.numel() == 0) return result;
  const Geometry& geometry = input.impl().geometry();
  if (dims == 1 && geometry.strides[dim] == 0) {
    // All slices are the same, as in the gradient of a sum, so none needs spelling out.
    copy(result, alias(input, {result.sizes(), geometry.strides, geometry.offset}));
    return result;
  }
  constexpr int64_t kLongRun = 16;
  const bool packs = !geometry.is_contiguous() && is_worth_packing(input, result.numel()) &&
                     Slices(geometry, dim, dims).run_length() < kLongRun;
  move_slices(true, packs ? contiguous(input) : input, result, index, dim, dims);
  return result;
}

Tensor scatter(const Tensor& input, const Tensor& index, int64_t range, int64_t dim) {
  Tensor result = empty(resized(input, dim, 1, range), input.dtype(), input.device());
  if (index.numel() < range) copy(result, number(0));
  scatter_into(result, input, index, dim);
  return result;
}

void scatter_into(const Tensor& output, const Tensor& input, const Tensor& index, int64_t dim,
                  int64_t dims) {
  if (input.impl().geometry().numel() > 0)
    move_slices(false, output, contiguous(input), index, dim, dims);
}

Sorted sort(const Tensor& keys, int64_t largest) {
  const int64_t count = keys.numel();
  LACUNA_REQUIRE(count <= INT32_MAX,
                 "Cannot sort {} indices: the limit is 2^31 - 1. Work in batches.", count);
  Sorted sorted = {empty(count, keys.dtype(), keys.device()), empty(count, kInt32, keys.device())};
  const int bits = std::max<int>(1, std::bit_width(static_cast<uint64_t>(largest)));
  Backend(keys.device())
      ->sort({.dtype = keys.dtype(),
              .count = count,
              .bits = bits,
              .keys = data(keys),
              .sorted = data(sorted.keys),
              .order = data<int32_t>(sorted.order)});
  return sorted;
}

int64_t count_flags(const Tensor& flags) {
  int64_t found = 0;
  if (flags.numel() > 0)
    Backend(flags.device())
        ->count_flags({.count = flags.numel(), .flags = data<bool>(flags), .found = &found});
  return found;
}

Tensor find_flags(const Tensor& flags, ScalarType dtype) {
  if (flags.dtype() != kBool) return find_nonzero(reshaped(flags, flags.numel()), dtype);
  const int64_t found = count_flags(flags);
  Tensor positions = empty(found, dtype, flags.device());
  if (found > 0)
    Backend(flags.device())
        ->find_flags({.count = flags.numel(),
                      .flags = data<bool>(flags),
                      .found = found,
                      .dtype = dtype,
                      .positions = data(positions)});
  return positions;
}

Tensor expand_offsets(const Tensor& offsets, int64_t rows) {
  Tensor ids = empty(rows, kInt32, offsets.device());
  if (rows > 0)
    Backend(ids.device())
        ->expand_offsets({.segments = SegmentedRows::between(offsets, rows).segments,
                          .ids = data<int32_t>(ids)});
  return ids;
}

Tensor compress_ids(const Tensor& ids, int64_t segments) {
  if (ids.numel() == 0) return full(segments + 1, 0, kInt32, ids.device());
  Tensor offsets = empty(segments + 1, kInt32, ids.device());
  Backend(ids.device())
      ->compress_ids({.count = ids.numel(),
                      .ids = data<int32_t>(ids),
                      .segments = segments,
                      .offsets = data<int32_t>(offsets)});
  return offsets;
}

}  // namespace lacuna::raw
