#include "lacuna/nn/conv.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "lacuna/nn/init.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

using functional::ConvFuncOptions;

const char* name_of(PaddingRule rule) { return rule == kSame ? "same" : "valid"; }

template <size_t kDims>
Tensor convolve(const Tensor& input, const Tensor& weight, const ConvFuncOptions<kDims>& options) {
  const auto with = [&](const auto& padding) {
    return kDims == 1 ? conv1d(input, weight, options.bias(), options.stride(), padding,
                               options.dilation(), options.groups())
                      : conv2d(input, weight, options.bias(), options.stride(), padding,
                               options.dilation(), options.groups());
  };
  const auto* rule = std::get_if<PaddingRule>(&options.padding());
  return rule != nullptr ? with(name_of(*rule)) : with(IntArrayRef(get<0>(options.padding())));
}

/// The padding as `pad` takes it: before and after each dim, from the last.
template <size_t kDims>
std::vector<int64_t> pad_amounts(const ConvOptions<kDims>& options) {
  std::vector<int64_t> amounts;
  for (size_t i = kDims; i-- > 0;) {
    int64_t total = 0;
    if (const auto* given = std::get_if<0>(&options.padding())) {
      total = 2 * (**given)[i];
    } else if (get<PaddingRule>(options.padding()) == kSame) {
      total = ((*options.kernel_size())[i] - 1) * (*options.dilation())[i];
    }
    amounts.insert(amounts.end(), {total / 2, total - total / 2});
  }
  return amounts;
}

template <size_t kDims>
void check_options(const std::string& name, const ConvOptions<kDims>& options) {
  const auto check_least = [&](const char* option, IntArrayRef values, int64_t least) {
    LACUNA_REQUIRE(std::ranges::min(values) >= least, "{}: {} is {}, but must be at least {}.",
                   name, option, values, least);
  };
  check_least("in_channels", options.in_channels(), 0);
  check_least("out_channels", options.out_channels(), 0);
  check_least("kernel_size", options.kernel_size(), 1);
  check_least("stride", options.stride(), 1);
  check_least("dilation", options.dilation(), 1);
  const int64_t groups = options.groups();
  LACUNA_REQUIRE(
      groups > 0 && options.in_channels() % groups == 0 && options.out_channels() % groups == 0,
      "{}: groups is {}, but must divide in_channels, {}, and out_channels, {}.", name, groups,
      options.in_channels(), options.out_channels());
  if (const auto* given = std::get_if<0>(&options.padding())) {
    check_least("padding", *given, 0);
  } else {
    LACUNA_REQUIRE(
        get<PaddingRule>(options.padding()) == kValid || std::ranges::max(*options.stride()) == 1,
        "{}: stride is {}, but padding kSame needs 1. Give the padding in numbers.", name,
        IntArrayRef(options.stride()));
  }
}

}  // namespace

template <size_t kDims>
ConvImpl<kDims>::ConvImpl(const ConvOptions<kDims>& conv_options)
    : Cloneable<ConvImpl>(message("Conv{}d", kDims)), options(conv_options) {
  ConvImpl::reset();
}

template <size_t kDims>
void ConvImpl<kDims>::reset() {
  check_options(this->name(), options);
  DimVector sizes = {options.out_channels(), options.in_channels() / options.groups()};
  sizes.append(options.kernel_size());
  weight = this->register_parameter("weight", empty(sizes));
  if (options.bias()) bias = this->register_parameter("bias", empty(options.out_channels()));
  reset_parameters();
}

template <size_t kDims>
void ConvImpl<kDims>::reset_parameters() const {
  const double bound =
      weight.numel() > 0 ? std::sqrt(static_cast<double>(weight.size(0)) / weight.numel()) : 0;
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

template <size_t kDims>
void ConvImpl<kDims>::pretty_print(std::ostream& stream) const {
  stream << message("{}({}, {}, kernel_size={}, stride={}", this->name(), options.in_channels(),
                    options.out_channels(), IntArrayRef(options.kernel_size()),
                    IntArrayRef(options.stride()));
  if (const auto* rule = std::get_if<PaddingRule>(&options.padding())) {
    stream << ", padding=" << name_of(*rule);
  } else if (std::ranges::max(*get<0>(options.padding())) > 0) {
    stream << ", padding=" << IntArrayRef(get<0>(options.padding()));
  }
  if (std::ranges::max(*options.dilation()) > 1)
    stream << ", dilation=" << IntArrayRef(options.dilation());
  if (options.groups() > 1) stream << ", groups=" << options.groups();
  if (!options.bias()) stream << ", bias=false";
  constexpr std::array kModes = {"zeros", "reflect", "replicate", "circular"};
  if (options.padding_mode() != kZeros)
    stream << ", padding_mode=" << kModes[static_cast<size_t>(options.padding_mode())];
  stream << ")";
}

template <size_t kDims>
Tensor ConvImpl<kDims>::forward(const Tensor& input) const {
  ConvFuncOptions<kDims> settings;
  settings.bias(bias)
      .stride(options.stride())
      .dilation(options.dilation())
      .groups(options.groups());
  if (options.padding_mode() == kZeros)
    return convolve(input, weight, settings.padding(options.padding()));
  const auto padding =
      functional::PadFuncOptions(pad_amounts(options)).mode(options.padding_mode());
  return convolve(functional::pad(input, padding), weight, settings);
}

template class ConvImpl<1>;
template class ConvImpl<2>;

Tensor functional::conv1d(const Tensor& input, const Tensor& weight,
                          const Conv1dFuncOptions& options) {
  return convolve(input, weight, options);
}

Tensor functional::conv2d(const Tensor& input, const Tensor& weight,
                          const Conv2dFuncOptions& options) {
  return convolve(input, weight, options);
}

}  // namespace lacuna::nn
