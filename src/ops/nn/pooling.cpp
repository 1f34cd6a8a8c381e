// Averaging is linear, and so is taking the maximum once the cells are chosen. Each has a
// transpose, and those four maps serve every order.

#include "lacuna/ops/pooling.h"

#include "autograd/op.h"
#include "ops/nn/images.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using Step = kernels::Pool::Step;
using Axes = std::array<kernels::Axis, 2>;

struct Pool {
  const char* name;
  Step step;
  Axes axes;
  /// Of the results.
  MemoryFormat format;
  bool counts_padding = false;
  int64_t divisor = 0;
  /// Channels-last. `Step::FindMax` fills them in.
  Tensor marks = {};

  /// Moving the channels last and back costs less than pooling without them in the lanes.
  Tensor forward(const Tensor& input) const {
    const Tensor source = packed_as(input, MemoryFormat::ChannelsLast);
    kernels::Pool args = {.dtype = input.dtype(),
                          .step = step,
                          .batch = input.size(0),
                          .channels = input.size(1),
                          .height = axes[0],
                          .width = axes[1],
                          .counts_padding = counts_padding,
                          .divisor = divisor,
                          .input = raw::data(source),
                          .output = nullptr,
                          .marks = marks.defined() ? raw::data(marks) : nullptr};
    const Tensor output = empty_images(input, args.output_height(), args.output_width());
    args.output = raw::data(output);
    if (output.numel() > 0) Backend(input.device())->pool(args);
    if (!output.is_contiguous(format)) return packed_as(output, format);
    return raw::alias(output, Geometry::packed(name, output.sizes(), format));
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    if (marks.defined()) return run(step == Step::Unpick ? Step::Pick : Step::Unpick, grad);
    return run(step == Step::Average ? Step::Unaverage : Step::Average, grad);
  }

  Tensor tangent(const Saved&, Inputs tangents) const {
    return run(step == Step::FindMax ? Step::Pick : step, tangents[0]);
  }

  Tensor run(Step other_step, const Tensor& input) const {
    Pool other = *this;
    other.step = other_step;
    return autograd::apply(other, input);
  }

  Tensor empty_images(const Tensor& like, int64_t height, int64_t width) const {
    return raw::allocate(Geometry::packed(name, {like.size(0), like.size(1), height, width},
                                          MemoryFormat::ChannelsLast),
                         like.dtype(), like.device());
  }
};

Axes pooling_axes(const Sliding& sliding, const Tensor& images, IntArrayRef kernel_size,
                  IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  const Axes axes = sliding.axes(images, kernel_size, stride.empty() ? kernel_size : stride,
                                 padding, dilation, ceil_mode);
  for (const kernels::Axis& axis : axes) {
    LACUNA_REQUIRE(axis.padding <= axis.kernel / 2,
                   "{}: padding is {}, but may be at most half of kernel_size, {}.", sliding.op,
                   padding, kernel_size);
  }
  return axes;
}

/// The positions in their channel of the cells that `op` has marked.
Tensor indices_of(const Pool& op) {
  const auto starts = [&](const kernels::Axis& axis) {
    return raw::iota(axis.output, kInt64, op.marks.device()) * axis.stride - axis.padding;
  };
  const Tensor origins = starts(op.axes[0]).unsqueeze(1) * op.axes[1].input + starts(op.axes[1]);
  return packed_as(op.marks.to(kInt64) + origins, op.format);
}

std::tuple<Tensor, Tensor> max_pool(const Sliding& sliding, const Tensor& input,
                                    IntArrayRef kernel_size, IntArrayRef stride,
                                    IntArrayRef padding, IntArrayRef dilation, bool ceil_mode,
                                    bool with_indices) {
  Tensor images = sliding.to_images(input);
  const Axes axes =
      pooling_axes(sliding, images, kernel_size, stride, padding, dilation, ceil_mode);
  Pool op = {sliding.op, Step::FindMax, axes, format_of(images)};
  const int64_t largest_mark = (axes[0].extent() - 1) * axes[1].input + axes[1].extent();
  const bool marks_fit = largest_mark <= int64_t{1} << std::numeric_limits<float>::digits;
  images = images.to(marks_fit ? kernels::compute_type(input.dtype()) : kFloat64);
  op.marks = op.empty_images(images, axes[0].output, axes[1].output);
  Tensor values = sliding.from_images(autograd::apply(op, images).to(input.dtype()), input);
  return {std::move(values), with_indices ? sliding.from_images(indices_of(op), input) : Tensor()};
}

Tensor average(const Pool& op, const Tensor& images) {
  return autograd::apply(op, images.to(kernels::compute_type(images.dtype()))).to(images.dtype());
}

Tensor avg_pool(const Sliding& sliding, const Tensor& input, IntArrayRef kernel_size,
                IntArrayRef stride, IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor) {
  const Tensor images = sliding.to_images(input);
  LACUNA_REQUIRE(divisor != 0, "{}: divisor_override is 0. Pass another number, or nullopt.",
                 sliding.op);
  const Axes axes = pooling_axes(sliding, images, kernel_size, stride, padding, 1, ceil_mode);
  const Pool op = {sliding.op,        Step::Average,     axes,
                   format_of(images), count_include_pad, divisor.value_or(0)};
  return sliding.from_images(average(op, images), input);
}

Tensor adaptive_avg_pool(const Sliding& sliding, const Tensor& input, IntArrayRef output_size) {
  const Tensor images = sliding.to_images(input);
  const auto [height, width] = sliding.pair("output_size", output_size, 1);
  // Unlike a window's sum, that of `mean` is pairwise.
  if (height * width == 1) return sliding.from_images(images.mean({2, 3}, true), input);
  const Axes axes = {{{.input = images.size(2), .output = height, .adaptive = true},
                      {.input = images.size(3), .output = width, .adaptive = true}}};
  return sliding.from_images(average({sliding.op, Step::Average, axes, format_of(images)}, images),
                             input);
}

}  // namespace

Tensor max_pool1d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride,
                  IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  return get<0>(
      max_pool({"max_pool1d", 1}, input, kernel_size, stride, padding, dilation, ceil_mode, false));
}

Tensor max_pool2d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride,
                  IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  return get<0>(
      max_pool({"max_pool2d", 2}, input, kernel_size, stride, padding, dilation, ceil_mode, false));
}

std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input, IntArrayRef kernel_size,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, bool ceil_mode) {
  return max_pool({"max_pool1d_with_indices", 1}, input, kernel_size, stride, padding, dilation,
                  ceil_mode, true);
}

std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input, IntArrayRef kernel_size,
                                                   IntArrayRef stride, IntArrayRef padding,
                                                   IntArrayRef dilation, bool ceil_mode) {
  return max_pool({"max_pool2d_with_indices", 2}, input, kernel_size, stride, padding, dilation,
                  ceil_mode, true);
}

Tensor avg_pool1d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride,
                  IntArrayRef padding, bool ceil_mode, bool count_include_pad) {
  return avg_pool({"avg_pool1d", 1}, input, kernel_size, stride, padding, ceil_mode,
                  count_include_pad, std::nullopt);
}

Tensor avg_pool2d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride,
                  IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return avg_pool({"avg_pool2d", 2}, input, kernel_size, stride, padding, ceil_mode,
                  count_include_pad, divisor_override);
}

Tensor adaptive_avg_pool1d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_avg_pool({"adaptive_avg_pool1d", 1}, input, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_avg_pool({"adaptive_avg_pool2d", 2}, input, output_size);
}

}  // namespace lacuna
