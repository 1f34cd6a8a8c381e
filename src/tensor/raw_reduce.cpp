// Reductions and softmax: arranges a strided tensor as the segments that the kernels take.

#include <algorithm>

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

/// A strided tensor as the segments that reduce some of its dims.
struct Arrangement {
  SegmentedRows rows;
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
  kernels::Map args = {.function = function,
                       .compute = type,
                       .rank = 1,
                       .input_count = static_cast<int>(inputs.size()),
                       .sizes = {count},
                       .output = {terms, type, false, {1}},
                       .inputs = {}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& input = inputs[i];
    const int64_t stride = is_host_number(input) ? 0 : 1;
    args.inputs[i] = {data<char>(input) + first * stride * input.element_size(),
                      input.dtype(),
                      stride == 0,
                      {stride}};
  }
  backend->map(args);
}

void run_segment_reduce(const Backend& backend, ReduceKind reduction, ScalarType type,
                        const SegmentedRows& rows, const void* input, void* output) {
  backend->segment_reduce({.reduction = reduction,
                           .dtype = type,
                           .segments = rows.segments,
                           .width = rows.width,
                           .input = input,
                           .output = output});
}

/// For segments of equal length. A block holds some whole segments, or a tile of one.
Tensor reduce_in_blocks(ReduceKind reduction, Function function, Inputs inputs,
                        const SegmentedRows& all, IntArrayRef sizes, ScalarType dtype) {
  const ScalarType type = reduce_type(dtype);
  const int64_t count = all.segments.count;
  const int64_t length = all.segments.length;
  const int64_t width = all.width;
  const int64_t block_rows = block_terms(type) / width;
  const int64_t tiles = ceil_div(length, block_rows);
  const int64_t segments_per_block = std::max<int64_t>(1, block_rows / length);
  const Tensor partial = empty(count * tiles * width, type, inputs[0]->device());
  const Backend backend(partial.device());
  const auto reduce_block = [&](int64_t block) {
    const int64_t first = block / tiles * segments_per_block;
    const int64_t tile = block % tiles;
    const int64_t held = std::min(segments_per_block, count - first);
    const int64_t rows = std::min(block_rows, length - tile * block_rows);
    alignas(64) std::array<char, kBlockBytes> terms;
    make_terms(backend, function, inputs, (first * length + tile * block_rows) * width,
               held * rows * width, type, terms.data());
    run_segment_reduce(backend, reduction, type, SegmentedRows::along({held, rows, width}, 1),
                       terms.data(),
                       data<char>(partial) + (first * tiles + tile) * width * elementSize(type));
  };
  backend->run_tasks({.count = ceil_div(count, segments_per_block) * tiles, .task = reduce_block});
  if (tiles == 1) return contiguous(reshaped(partial, sizes), dtype);
  return reduce(reduction, partial, SegmentedRows::along({count, tiles, width}, 1), sizes, dtype);
}

/// Reduces `function` of contiguous `inputs`, or gives undefined if no kernel fuses the two.
Tensor fused_reduce(ReduceKind reduction, Function function, Inputs inputs,
                    const SegmentedRows& rows, IntArrayRef sizes, ScalarType type) {
  const Tensor& first = inputs[0];
  const Tensor& last = inputs[inputs.size() - 1];
  const bool multiplies = function == Function::mul || function == Function::square;
  const bool widens = function == Function::copy && first.dtype() != type;
  if (!(multiplies || widens) || !first.is_floating_point() || !isFloatingType(type) ||
      first.dtype() != last.dtype() || table_of(first.device()).fused_segment_reduce == nullptr)
    return {};
  const Tensor totals = empty(sizes, type, first.device());
  const bool done = Backend(first.device())
                        ->fused_segment_reduce({.reduction = reduction,
                                                .dtype = type,
                                                .storage = first.dtype(),
                                                .segments = rows.segments,
                                                .width = rows.width,
                                                .input = data(first),
                                                .factors = multiplies ? data(last) : nullptr,
                                                .output = data(totals)});
  return done ? totals : Tensor();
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

Tensor reduce(ReduceKind reduction, const Tensor& input, const SegmentedRows& rows,
              IntArrayRef sizes, ScalarType dtype) {
  const Tensor result = empty(sizes, reduce_type(dtype), input.device());
  if (result.numel() > 0) reduce_into(result, reduction, contiguous(input, result.dtype()), rows);
  return contiguous(result, dtype);
}

void reduce_into(const Tensor& output, ReduceKind reduction, const Tensor& input,
                 const SegmentedRows& rows) {
  run_segment_reduce(Backend(input.device()), reduction, input.dtype(), rows, data(input),
                     data(output));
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
  if ((!is_copy || input.dtype() != type) && std::ranges::all_of(inputs, is_in_place)) {
    const kernels::Table& table = table_of(input.device());
    if (reduction == ReduceKind::Sum && is_copy && input.dtype() == kBool && product(sizes) == 1 &&
        !table.asynchronous)
      return full(sizes, count_flags(input), dtype, input.device());
    if (const Tensor totals = fused_reduce(reduction, function, inputs, arranged.rows, sizes, type);
        totals.defined())
      return contiguous(totals, dtype);
    if (table.run_tasks != nullptr && geometry.numel() > block_terms(type) &&
        arranged.rows.width <= block_terms(type) / kFewestRows)
      return reduce_in_blocks(reduction, function, inputs, arranged.rows, sizes, dtype);
  }
  if (!is_copy) {
    const Tensor terms =
        allocate(geometry.for_copy("sum", MemoryFormat::Preserve), type, input.device());
    map_into(terms, function, type, inputs);
    return reduce(reduction, terms, dims, keepdim, dtype);
  }
  return reduce(reduction,
                is_in_place(input) ? input : alias(input, geometry.permuted(arranged.order)),
                arranged.rows, sizes, dtype);
}

void segment_softmax_into(const Tensor& output, const Tensor& input, const SegmentedRows& rows,
                          bool log, bool masked) {
  Backend(input.device())
      ->segment_softmax({.dtype = kernels::compute_type(input.dtype()),
                         .log = log,
                         .masked = masked,
                         .segments = rows.segments,
                         .width = rows.width,
                         .input = data(input),
                         .output = data(output),
                         .input_dtype = input.dtype(),
                         .output_dtype = output.dtype()});
}

void scatter_softmax_into(const Tensor& output, const Tensor& input, const Tensor& segment_ids,
                          int64_t segments, bool log) {
  const Tensor ids = contiguous(segment_ids, kInt32);
  Backend(input.device())
      ->scatter_softmax(
          {.dtype = input.dtype(),
           .log = log,
           .segments = {.count = segments, .elements = ids.numel(), .ids = data<int32_t>(ids)},
           .input = data(input),
           .output = data(output)});
}

void segment_softmax_backward_into(const Tensor& output, const Tensor& y, const Tensor& grad,
                                   const SegmentedRows& rows, bool log) {
  Backend(y.device())
      ->segment_softmax_backward({.dtype = y.dtype(),
                                  .log = log,
                                  .segments = rows.segments,
                                  .width = rows.width,
                                  .y = data(y),
                                  .grad = data(grad),
                                  .output = data(output),
                                  .output_dtype = output.dtype()});
}

}  // namespace lacuna::raw
