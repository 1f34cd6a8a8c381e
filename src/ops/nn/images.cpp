#include "ops/nn/images.h"

#include "tensor/raw.h"

namespace lacuna {

MemoryFormat format_of(const Tensor& tensor) {
  if (tensor.dim() != 4 || tensor.size(2) * tensor.size(3) <= 1) return MemoryFormat::Contiguous;
  const Geometry& geometry = tensor.impl().geometry();
  // One channel is packed in both formats, so only its stride tells which was meant.
  const bool channels_last =
      geometry.strides[1] == 1 &&
      geometry.for_copy("", MemoryFormat::Preserve).is_contiguous(MemoryFormat::ChannelsLast);
  return channels_last ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous;
}

Tensor packed_as(const Tensor& tensor, MemoryFormat format) {
  if (tensor.is_contiguous(format)) return tensor;
  Tensor copy =
      raw::allocate(Geometry::packed("", tensor.sizes(), format), tensor.dtype(), tensor.device());
  raw::copy(copy, tensor);
  return copy;
}

Tensor Sliding::to_images(const Tensor& input) const {
  check_dense(op, "input", input);
  check_floating(op, "input", input);
  LACUNA_REQUIRE(
      input.dim() == dims + 1 || input.dim() == dims + 2,
      "{}: input has sizes {}, but must be [batch, channels, {}], or that without the batch.", op,
      input.sizes(), dims == 1 ? "length" : "height, width");
  LACUNA_REQUIRE(product(input.sizes().slice(input.dim() - dims)) > 0,
                 "{}: input has sizes {}, but only the batch and the channels may be empty.", op,
                 input.sizes());
  const Tensor batch = input.dim() == dims + 1 ? input.unsqueeze(0) : input;
  return dims == 1 ? batch.unsqueeze(2) : batch;
}

Tensor Sliding::from_images(const Tensor& result, const Tensor& input) const {
  const Tensor batch = dims == 1 ? result.squeeze(2).contiguous() : result;
  return input.dim() == dims + 1 ? batch.squeeze(0) : batch;
}

std::array<int64_t, 2> Sliding::pair(const char* name, IntArrayRef values, int64_t least) const {
  LACUNA_REQUIRE(values.size() == 1 || std::ssize(values) == dims,
                 "{}: {} is {}, but must be one number{}.", op, name, values,
                 dims == 1 ? "" : ", or a height and a width");
  for (const int64_t value : values) {
    LACUNA_REQUIRE(value >= least && value <= INT32_MAX, "{}: {} is {}, but must be from {} to {}.",
                   op, name, values, least, INT32_MAX);
  }
  return {dims == 1 ? least : values.front(), values.back()};
}

std::array<kernels::Axis, 2> Sliding::axes(const Tensor& images, IntArrayRef kernel_size,
                                           IntArrayRef stride, IntArrayRef padding,
                                           IntArrayRef dilation, bool ceil_mode) const {
  const auto kernels = pair("kernel_size", kernel_size, 1);
  const auto strides = pair("stride", stride, 1);
  const auto paddings = pair("padding", padding, 0);
  const auto dilations = pair("dilation", dilation, 1);
  const auto lay = [&](size_t i) {
    kernels::Axis axis = {images.size(2 + i), 0, kernels[i], strides[i], paddings[i], dilations[i]};
    const int64_t room =
        axis.input + 2 * axis.padding - axis.extent() + (ceil_mode ? axis.stride - 1 : 0);
    LACUNA_REQUIRE(
        room >= 0,
        "{}: a kernel of size {} with dilation {} does not fit in an input of size {} with "
        "padding {}. Use a smaller kernel or more padding.",
        op, kernel_size, dilation, images.sizes().slice(4 - dims), padding);
    axis.output = room / axis.stride + 1;
    if (ceil_mode && axis.start(axis.output - 1) >= axis.input) --axis.output;
    return axis;
  };
  return {lay(0), lay(1)};
}

}  // namespace lacuna
