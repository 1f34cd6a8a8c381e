// Elementwise work: turns the operands' geometries into the fewest dims a kernel must walk.

#include <algorithm>

#include "runtime/streams.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::raw {
namespace {

using kernels::Map;

/// The stride of an operand along `dim` of a result with `rank` dims.
int64_t broadcast_stride(const Geometry& operand, size_t rank, size_t dim) {
  const size_t missing = rank - operand.sizes.size();
  return dim < missing || operand.sizes[dim - missing] == 1 ? 0 : operand.strides[dim - missing];
}

void describe(Map::Array& array, const TensorImpl& impl) {
  array.data = impl.data();
  array.dtype = impl.dtype();
  array.on_host = impl.geometry().sizes.empty() && impl.device().is_cpu();
}

/// The commonest case by far: contiguous arrays of one shape, and single numbers.
bool lay_out_flat(Map& args, const Geometry& output, Inputs inputs) {
  if (!output.is_contiguous()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Geometry& input = inputs[i]->impl().geometry();
    const bool same = input.sizes == output.sizes && input.is_contiguous();
    if (!same && !input.sizes.empty()) return false;
    args.inputs[i].strides[0] = input.sizes.empty() ? 0 : 1;
  }
  args.rank = 1;
  args.sizes[0] = output.numel();
  args.output.strides[0] = 1;
  return true;
}

void lay_out(Map& args, const Geometry& output, Inputs inputs) {
  const size_t rank = output.sizes.size();
  DimVector fastest_first;
  for (size_t dim = rank; dim-- > 0;) {
    if (output.sizes[dim] == 1) continue;
    size_t place = fastest_first.size();
    while (place > 0 && output.strides[fastest_first[place - 1]] > output.strides[dim]) --place;
    fastest_first.insert(place, static_cast<int64_t>(dim));
  }

  args.rank = 0;
  for (const int64_t dim : fastest_first) {
    const int next = args.rank;
    const auto continues = [&](const Map::Array& array) {
      return array.strides[next] == array.strides[next - 1] * args.sizes[next - 1];
    };
    args.output.strides[next] = output.strides[dim];
    bool merges = next > 0 && continues(args.output);
    for (size_t i = 0; i < inputs.size(); ++i) {
      args.inputs[i].strides[next] = broadcast_stride(inputs[i]->impl().geometry(), rank, dim);
      merges = merges && continues(args.inputs[i]);
    }
    if (merges) {
      args.sizes[next - 1] *= output.sizes[dim];
    } else {
      args.sizes[args.rank++] = output.sizes[dim];
    }
  }
  if (args.rank == 0) {
    args.rank = 1;
    args.sizes[0] = args.output.strides[0] = 1;
    for (Map::Array& input : args.inputs) input.strides[0] = 0;
  }
}

/// Sends the bytes of one block between two devices.
void transfer(const Tensor& to, const Tensor& from, bool non_blocking) {
  const size_t bytes = to.impl().geometry().numel() * elementSize(to.dtype());
  if (bytes == 0) return;
  const Tensor& host = to.is_cpu() ? to : from;
  runtime::copy_bytes(data(to), to.device(), data(from), from.device(), bytes,
                      non_blocking && host.is_pinned() ? host.impl().storage()->data() : nullptr);
}

}  // namespace

void map_into(const Tensor& output, Function function, ScalarType compute, Inputs inputs) {
  const TensorImpl& result = output.impl();
  if (result.geometry().numel() == 0) return;
  Map args;
  args.function = function;
  args.compute = compute;
  args.input_count = static_cast<int>(inputs.size());
  describe(args.output, result);
  args.output.on_host = false;
  for (size_t i = 0; i < inputs.size(); ++i) describe(args.inputs[i], inputs[i]->impl());
  if (!lay_out_flat(args, result.geometry(), inputs)) lay_out(args, result.geometry(), inputs);
  Backend(result.device())->map(args);
}

void copy(const Tensor& to, const Tensor& from, bool non_blocking) {
  if (to.device() == from.device() || is_host_number(from)) {
    return map_into(to, Function::copy, kernels::compute_type(to.dtype()), {from});
  }
  const Geometry& target = to.impl().geometry();
  const Geometry& source = from.impl().geometry();
  const Geometry block = target.for_copy("copy_", MemoryFormat::Preserve);
  const bool converts =
      from.dtype() != to.dtype() || source.sizes != block.sizes || source.strides != block.strides;
  if (converts && non_blocking && from.is_pinned() && source.fills_block()) {
    // Converting on the host would leave pinned memory, so the GPU does it.
    const Tensor arrived = allocate({source.sizes, source.strides, 0}, from.dtype(), to.device());
    transfer(arrived, from, true);
    return copy(to, arrived);
  }
  Tensor outgoing = from;
  if (converts) {
    outgoing = allocate(block, to.dtype(), from.device());
    copy(outgoing, from);
  }
  if (target.fills_block()) return transfer(to, outgoing, non_blocking);
  const Tensor arrived = allocate(block, to.dtype(), to.device());
  transfer(arrived, outgoing, non_blocking);
  copy(to, arrived);
}

Tensor copy_of(const Tensor& tensor, ScalarType dtype, Device device) {
  Tensor result = empty(tensor.impl().geometry().sizes, dtype, device);
  copy(result, tensor);
  return result;
}

Tensor contiguous(const Tensor& tensor, ScalarType dtype) {
  if (tensor.dtype() == dtype && tensor.impl().geometry().is_contiguous()) return tensor;
  return copy_of(tensor, dtype, tensor.device());
}

ScalarType storage_type(const Tensor& tensor) {
  const bool as_it_is = tensor.is_floating_point() && table_of(tensor.device()).takes_narrow_floats;
  return as_it_is ? tensor.dtype() : kernels::compute_type(tensor.dtype());
}

void in_tiles(const Tensor& output, const Tensor& input, bool separable,
              FunctionRef<void(const Tensor&, const Tensor&)> work) {
  constexpr int64_t kTileElements = 1 << 16;
  if (!separable || output.numel() <= kTileElements ||
      table_of(output.device()).run_tasks == nullptr)
    return work(output, input);
  const int64_t slices = output.size(0);
  const int64_t step = kTileElements / (output.numel() / slices);
  if (step == 0) return work(output, input);
  const auto work_on_tile = [&](int64_t tile) {
    const int64_t length = std::min(step, slices - tile * step);
    work(subrange(output, tile * step, length), subrange(input, tile * step, length));
  };
  Backend(output.device())
      ->run_tasks({.count = kernels::ceil_div(slices, step), .task = work_on_tile});
}

}  // namespace lacuna::raw
