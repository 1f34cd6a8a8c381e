// Reductions: arranges a strided tensor as the runs that the kernel reduces.

#include <algorithm>

#include "kernels/host.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::raw {
namespace {

using kernels::ceil_div;
using kernels::ReduceKind;

/// A block of terms stays in a core's cache between being made and being reduced.
constexpr int64_t kBlockBytes = 1 << 16;
/// With fewer rows in a block, its result would be hardly smaller than its terms.
constexpr int64_t kFewestRows = 8;

int64_t block_terms(ScalarType type) {
  return kBlockBytes / static_cast<int64_t>(elementSize(type));
}

/// A strided tensor as the runs that reduce some of its dims.
struct Arrangement {
  SegmentedRows runs;
  /// Of the dims longer than 1.
  DimVector order;

  bool is_in_place(const Tensor& tensor) const {
    return tensor.impl().geometry().is_contiguous() && std::is_sorted(order.begin(), order.end());
  }
};

Arrangement arrange(const Geometry& geometry, DimSet dims) {
  // The reduced dims must lie together, between kept dims in their own order. Putting them where
  // the fastest of them lies in memory spares most tensors, transposed ones too, a copy.
  DimVector reduced;
  DimVector order;
  int64_t length = 1;
  for (int64_t dim = 0; dim < std::ssize(geometry.sizes); ++dim) {
    if (geometry.sizes[dim] == 1) continue;
    (contains(dims, dim) ? reduced : order).push_back(dim);
    if (contains(dims, dim)) length *= geometry.sizes[dim];
  }
  std::sort(reduced.begin(), reduced.end(),
            [&](int64_t a, int64_t b) { return geometry.strides[a] > geometry.strides[b]; });
  size_t split = order.size();
  int64_t width = 1;
  while (split > 0 && !reduced.empty() &&
         geometry.strides[order[split - 1]] < geometry.strides[reduced[reduced.size() - 1]]) {
    width *= geometry.sizes[order[--split]];
  }
  for (const int64_t dim : reduced) order.insert(split++, dim);

  const int64_t count = geometry.numel() / length / width;
  return {{{count, count * length, nullptr, length}, width}, order};
}

/// Writes `function` of some consecutive elements of contiguous `inputs` to `terms`.
void make_terms(const Backend& backend, Function function, Inputs inputs, int64_t first,
                int64_t count, ScalarType type, void* terms) {
  kernels::Map args = {
      function, type, 1, static_cast<int>(inputs.size()), {count}, {terms, type, false, {1}}, {}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    args.inputs[i] = {data<char>(input) + first * input.element_size(), input.dtype(), false, {1}};
  }
  backend->map(args);
}

/// On the CPU, for runs of equal length. A block holds some whole runs, or a tile of one.
Tensor reduce_in_blocks(ReduceKind reduction, Function function, Inputs inputs,
                        const SegmentedRows& runs, IntArrayRef sizes, ScalarType dtype) {
  const ScalarType type = reduce_type(dtype);
  const int64_t count = runs.segments.count;
  const int64_t length = runs.segments.length;
  const int64_t width = runs.width;
  const int64_t block_rows = block_terms(type) / width;
  const int64_t tiles = ceil_div(length, block_rows);
  const int64_t runs_per_block = std::max<int64_t>(1, block_rows / length);
  const Tensor partial = empty(count * tiles * width, type, kCPU);
  const Backend backend(kCPU);
  kernels::run_cpu_tasks(ceil_div(count, runs_per_block) * tiles, [&](int64_t block) {
    const int64_t run = block / tiles * runs_per_block;
    const int64_t tile = block % tiles;
    const int64_t held = std::min(runs_per_block, count - run);
    const int64_t rows = std::min(block_rows, length - tile * block_rows);
    alignas(64) std::array<char, kBlockBytes> terms;
    make_terms(backend, function, inputs, (run * length + tile * block_rows) * width,
               held * rows * width, type, terms.data());
    backend->reduce({reduction,
                     type,
                     {held, held * rows, nullptr, rows},
                     width,
                     terms.data(),
                     data<char>(partial) + (run * tiles + tile) * width * elementSize(type)});
  });
  if (tiles == 1) return packed(reshaped(partial, sizes), dtype);
  return reduce(reduction, partial, {{count, count * tiles, nullptr, tiles}, width}, sizes, dtype);
}

/// Whether the CPU's kernel can make the terms of a sum as it goes.
bool sums_as_read(Function function, Inputs inputs, const SegmentedRows& runs, ScalarType type) {
  const auto all_are = [&](ScalarType dtype) {
    return std::ranges::all_of(inputs, [=](const Tensor& input) { return input.dtype() == dtype; });
  };
  if (function == Function::mul || function == Function::square)
    return isFloatingType(type) && all_are(type);
  // A part of a pack is slow to widen, so lines must be long.
  constexpr int64_t kLongLine = 128;
  return function == Function::copy && type == kFloat32 && all_are(kBFloat16) &&
         (runs.width > 1 ? runs.width : runs.segments.length) >= kLongLine;
}

}  // namespace

SegmentedRows SegmentedRows::along(IntArrayRef sizes, int64_t dim) {
  if (sizes.empty()) return {{1, 1, nullptr, 1}, 1};
  const int64_t count = product(sizes.slice(0, dim));
  return {{count, count * sizes[dim], nullptr, sizes[dim]}, product(sizes.slice(dim + 1))};
}

SegmentedRows SegmentedRows::between(const Tensor& offsets, IntArrayRef sizes) {
  return {{offsets.sizes()[0] - 1, sizes[0], data<int32_t>(offsets), 0}, product(sizes.slice(1))};
}

Tensor reduce(ReduceKind reduction, const Tensor& input, const SegmentedRows& runs,
              IntArrayRef sizes, ScalarType dtype) {
  const ScalarType type = reduce_type(dtype);
  const Tensor result = empty(sizes, type, input.device());
  if (result.numel() > 0) {
    const Tensor rows = packed(input, type);
    Backend(input.device())
        ->reduce({reduction, type, runs.segments, runs.width, data(rows), data(result)});
  }
  return packed(result, dtype);
}

Tensor reduce(ReduceKind reduction, const Tensor& input, DimSet dims, bool keepdim,
              ScalarType dtype) {
  return reduce_mapped(reduction, Function::copy, {input}, dims, keepdim, dtype);
}

Tensor reduce_mapped(ReduceKind reduction, Function function, Inputs inputs, DimSet dims,
                     bool keepdim, ScalarType dtype) {
  const Tensor& input = inputs[0];
  const Geometry& geometry = input.impl().geometry();
  const DimVector sizes = reduced_sizes(geometry.sizes, dims, keepdim);
  if (geometry.numel() == 0) return full(sizes, 0, dtype, input.device());

  const Arrangement arranged = arrange(geometry, dims);
  const auto is_in_place = [&](const Tensor& tensor) { return arranged.is_in_place(tensor); };
  const ScalarType type = reduce_type(dtype);
  const bool is_copy = function == Function::copy;
  if (input.is_cpu() && std::ranges::all_of(inputs, is_in_place)) {
    if (is_copy && reduction == ReduceKind::Sum && input.dtype() == kBool && product(sizes) == 1)
      return full(sizes, count_flags(input), dtype, kCPU);
    if (reduction == ReduceKind::Sum && sums_as_read(function, inputs, arranged.runs, type)) {
      const Tensor sums = empty(sizes, type, kCPU);
      kernels::sum_terms_on_cpu(
          {reduction, type, arranged.runs.segments, arranged.runs.width, data(input), data(sums)},
          is_copy ? nullptr : data(inputs[inputs.size() - 1]));
      return packed(sums, dtype);
    }
    if ((!is_copy || input.dtype() != type) && geometry.numel() > block_terms(type) &&
        arranged.runs.width <= block_terms(type) / kFewestRows)
      return reduce_in_blocks(reduction, function, inputs, arranged.runs, sizes, dtype);
  }
  if (!is_copy) {
    const Tensor terms =
        allocate(geometry.for_copy("sum", MemoryFormat::Preserve), type, input.device());
    map_into(terms, function, type, inputs);
    return reduce(reduction, terms, dims, keepdim, dtype);
  }
  return reduce(reduction,
                is_in_place(input) ? input : alias(input, geometry.permuted(arranged.order)),
                arranged.runs, sizes, dtype);
}

}  // namespace lacuna::raw
