// A convolution and its two gradients are the three derivatives of one trilinear form (see
// `kernels::Convolve`), so one op serves every order.

#include "lacuna/ops/convolution.h"

#include "autograd/op.h"
#include "lacuna/ops/shape.h"
#include "ops/nn/images.h"
#include "ops/nn/patches.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using Role = kernels::Convolve::Operand;
using enum kernels::Convolve::Operand;

/// The operand that `shape` wants, from the other two in their order.
struct Convolution {
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;
  const char* name;
  /// Without its pointers.
  kernels::Convolve shape;

  Tensor forward(const Tensor& first, const Tensor& second, const Tensor& bias = {}) const {
    std::array<Tensor, 3> operands;
    operands[shape.wanted] =
        raw::allocate(Geometry::packed(name, sizes(shape.wanted), format(shape.wanted)),
                      first.dtype(), first.device());
    operands[operand(0)] = packed_as(first, format(operand(0)));
    operands[operand(1)] = packed_as(second, format(operand(1)));

    kernels::Convolve args = shape;
    args.input = raw::data(operands[kInput]);
    args.weight = raw::data(operands[kWeight]);
    args.output = raw::data(operands[kOutput]);
    args.bias = bias.defined() ? raw::data(bias) : nullptr;
    const bool filled = operands[kInput].numel() > 0 && operands[kOutput].numel() > 0;
    if (!filled || !Backend(first.device())->convolve(args)) {
      convolve_by_patches(shape, operands);
      if (bias.defined()) operands[kOutput].add_(by_channel(bias));
    }
    return operands[shape.wanted];
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }

  void backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    const Tensor grad = incoming.contiguous(format(shape.wanted));
    for (const size_t input : {0, 1}) {
      if (!requests[input].wanted) continue;
      Convolution next = *this;
      next.shape.wanted = operand(input);
      const Tensor& other = saved.input(1 - input);
      requests[input].gradient = shape.wanted < operand(1 - input)
                                     ? autograd::apply(next, grad, other)
                                     : autograd::apply(next, other, grad);
    }
  }

  Role operand(size_t input) const {
    return static_cast<Role>(input + (input >= shape.wanted ? 1 : 0));
  }

  DimVector sizes(Role of) const {
    const auto& [height, width] = std::tie(shape.height, shape.width);
    if (of == kInput) return {shape.batch, shape.in_channels, height.input, width.input};
    if (of == kOutput) return {shape.batch, shape.out_channels, height.output, width.output};
    return {shape.out_channels, shape.in_channels / shape.groups, height.kernel, width.kernel};
  }

  MemoryFormat format(Role of) const {
    const bool last = of == kWeight ? shape.weight_channels_last : shape.channels_last;
    return last ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous;
  }

  static Tensor by_channel(const Tensor& bias) { return bias.reshape({bias.size(0), 1, 1}); }
};

/// Adding the bias within the kernel saves a pass over the output.
struct ConvolveAndAdd {
  const char* name;
  Convolution plain;

  Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias) const {
    return plain.forward(input, weight, raw::contiguous(bias));
  }

  static Saves saves(size_t input) { return input < 2 ? Convolution::saves(input) : Saves(); }

  void backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    const Tensor grad = incoming.contiguous(plain.format(kOutput));
    plain.backward(saved, grad, requests);
    if (!requests[2].wanted) return;
    // Dims that lie together in memory are summed without a copy.
    requests[2].gradient =
        plain.shape.channels_last ? grad.sum({0, 2, 3}) : grad.sum({2, 3}).sum(0);
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor& input = tangents[0];
    const Tensor& weight = tangents[1];
    return autograd::apply(plain, input, saved.input(1)) +
           autograd::apply(plain, saved.input(0), weight) + Convolution::by_channel(tangents[2]);
  }
};

void check_operand(const char* op, const char* name, const Tensor& operand, const Tensor& input) {
  check_dense(op, name, operand);
  check_same_device(op, "input", input, name, operand);
  check_same_dtype(op, "input", input, name, operand);
}

IntArrayRef kernel_size_of(const Sliding& sliding, const Tensor& input, const Tensor& weight) {
  check_operand(sliding.op, "weight", weight, input);
  LACUNA_REQUIRE(weight.dim() == sliding.dims + 2,
                 "{}: weight has sizes {}, but must be [out_channels, in_channels / groups, {}].",
                 sliding.op, weight.sizes(), sliding.dims == 1 ? "length" : "height, width");
  return weight.sizes().slice(2);
}

Tensor convolve(const Sliding& sliding, const Tensor& input, const Tensor& weight,
                const Tensor& bias, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                int64_t groups) {
  const char* op = sliding.op;
  const Tensor images = sliding.to_images(input);
  const auto [height, width] =
      sliding.axes(images, kernel_size_of(sliding, input, weight), stride, padding, dilation);
  LACUNA_REQUIRE(groups > 0 && weight.size(0) % groups == 0,
                 "{}: groups is {}, but must be a divisor of the {} output channels of weight.", op,
                 groups, weight.size(0));
  LACUNA_REQUIRE(
      images.size(1) % groups == 0 && images.size(1) / groups == weight.size(1),
      "{}: input of sizes {} has {} channels, but weight of sizes {} takes {} in each of {} "
      "groups.",
      op, input.sizes(), images.size(1), weight.sizes(), weight.size(1), groups);
  if (bias.defined()) {
    check_operand(op, "bias", bias, input);
    LACUNA_REQUIRE(bias.dim() == 1 && bias.size(0) == weight.size(0),
                   "{}: bias has sizes {}, but must be [{}], one for each output channel.", op,
                   bias.sizes(), weight.size(0));
  }

  const ScalarType dtype = kernels::compute_type(input.dtype());
  const Tensor filters = sliding.dims == 1 ? weight.unsqueeze(2) : weight;
  const bool weight_last = format_of(filters) == MemoryFormat::ChannelsLast;
  const bool last = weight_last || format_of(images) == MemoryFormat::ChannelsLast;
  const Convolution plain = {
      op,
      {.dtype = dtype,
       .wanted = kOutput,
       .batch = images.size(0),
       .groups = groups,
       .in_channels = images.size(1),
       .out_channels = weight.size(0),
       .height = height,
       .width = width,
       .channels_last = last,
       .weight_channels_last = table_of(input.device()).mixes_memory_formats ? weight_last : last}};
  const Tensor output = bias.defined()
                            ? autograd::apply(ConvolveAndAdd{op, plain}, images.to(dtype),
                                              filters.to(dtype), bias.to(dtype))
                            : autograd::apply(plain, images.to(dtype), filters.to(dtype));
  return sliding.from_images(output.to(input.dtype()), input);
}

Tensor convolve(const Sliding& sliding, const Tensor& input, const Tensor& weight,
                const Tensor& bias, IntArrayRef stride, PaddingName padding, IntArrayRef dilation,
                int64_t groups) {
  if (padding.name == "valid")
    return convolve(sliding, input, weight, bias, stride, 0, dilation, groups);
  LACUNA_REQUIRE(padding.name == "same", R"({}: padding is "{}". Pass "same", "valid" or numbers.)",
                 sliding.op, padding.name);
  LACUNA_REQUIRE((sliding.pair("stride", stride, 1) == std::array<int64_t, 2>{1, 1}),
                 R"({}: stride is {}, but padding "same" needs 1. Give the padding in numbers.)",
                 sliding.op, stride);
  const auto kernel =
      sliding.pair("kernel_size", kernel_size_of(sliding, sliding.to_images(input), weight), 1);
  const auto spacing = sliding.pair("dilation", dilation, 1);
  // An odd total leaves one cell over, which goes after the input.
  DimVector halves;
  DimVector left_over;
  bool uneven = false;
  for (size_t i = 2 - sliding.dims; i < 2; ++i) {
    const int64_t total = (kernel[i] - 1) * spacing[i];
    halves.push_back(total / 2);
    left_over = joined({0, total % 2}, left_over);
    uneven = uneven || total % 2 == 1;
  }
  return convolve(sliding, uneven ? constant_pad_nd(input, left_over) : input, weight, bias, stride,
                  halves, dilation, groups);
}

}  // namespace

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntArrayRef stride,
              IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return convolve({"conv1d", 1}, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntArrayRef stride,
              IntArrayRef padding, IntArrayRef dilation, int64_t groups) {
  return convolve({"conv2d", 2}, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntArrayRef stride,
              PaddingName padding, IntArrayRef dilation, int64_t groups) {
  return convolve({"conv1d", 1}, input, weight, bias, stride, padding, dilation, groups);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, IntArrayRef stride,
              PaddingName padding, IntArrayRef dilation, int64_t groups) {
  return convolve({"conv2d", 2}, input, weight, bias, stride, padding, dilation, groups);
}

}  // namespace lacuna
