#include "lacuna/nn/pooling.h"

#include <ostream>

#include "support/check.h"

namespace lacuna::nn {
namespace {

/// The first of two functions for one dim, and the second for two.
template <size_t kDims, class First, class Second>
auto for_dims(First first, Second second) {
  return std::get<kDims - 1>(std::pair(first, second));
}

template <class Op, size_t kDims>
auto with_options(Op op, const Tensor& input, const MaxPoolOptions<kDims>& options) {
  return op(input, options.kernel_size(), options.stride(), options.padding(), options.dilation(),
            options.ceil_mode());
}

template <size_t kDims>
DimVector output_size(const Tensor& input, const AdaptiveAvgPoolOptions<kDims>& options) {
  // The op reports an input that is unfit.
  const bool fit = input.defined() && input.dim() > static_cast<int64_t>(kDims);
  DimVector sizes;
  for (const std::optional<int64_t>& size : *options.output_size())
    sizes.push_back(size.value_or(fit ? input.size(input.dim() - kDims + sizes.size()) : 1));
  return sizes;
}

template <class Options>
std::string describe_windows(const Options& options) {
  return message("kernel_size={}, stride={}, padding={}, ceil_mode={}",
                 IntArrayRef(options.kernel_size()), IntArrayRef(options.stride()),
                 IntArrayRef(options.padding()), options.ceil_mode());
}

}  // namespace

namespace functional {

Tensor max_pool1d(const Tensor& input, const MaxPool1dFuncOptions& options) {
  return with_options(lacuna::max_pool1d, input, options);
}

Tensor max_pool2d(const Tensor& input, const MaxPool2dFuncOptions& options) {
  return with_options(lacuna::max_pool2d, input, options);
}

std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input,
                                                   const MaxPool1dFuncOptions& options) {
  return with_options(lacuna::max_pool1d_with_indices, input, options);
}

std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input,
                                                   const MaxPool2dFuncOptions& options) {
  return with_options(lacuna::max_pool2d_with_indices, input, options);
}

Tensor avg_pool1d(const Tensor& input, const AvgPool1dFuncOptions& options) {
  LACUNA_REQUIRE(!options.divisor_override(),
                 "avg_pool1d: divisor_override is for two dims only. Scale the result instead.");
  return lacuna::avg_pool1d(input, options.kernel_size(), options.stride(), options.padding(),
                            options.ceil_mode(), options.count_include_pad());
}

Tensor avg_pool2d(const Tensor& input, const AvgPool2dFuncOptions& options) {
  return lacuna::avg_pool2d(input, options.kernel_size(), options.stride(), options.padding(),
                            options.ceil_mode(), options.count_include_pad(),
                            options.divisor_override());
}

Tensor adaptive_avg_pool1d(const Tensor& input, const AdaptiveAvgPool1dFuncOptions& options) {
  return lacuna::adaptive_avg_pool1d(input, output_size(input, options));
}

Tensor adaptive_avg_pool2d(const Tensor& input, const AdaptiveAvgPool2dFuncOptions& options) {
  return lacuna::adaptive_avg_pool2d(input, output_size(input, options));
}

}  // namespace functional

template <size_t kDims>
MaxPoolImpl<kDims>::MaxPoolImpl(const MaxPoolOptions<kDims>& pool_options)
    : Cloneable<MaxPoolImpl>(message("MaxPool{}d", kDims)), options(pool_options) {}

template <size_t kDims>
void MaxPoolImpl<kDims>::pretty_print(std::ostream& stream) const {
  stream << message("{}({}, dilation={})", this->name(), describe_windows(options),
                    IntArrayRef(options.dilation()));
}

template <size_t kDims>
Tensor MaxPoolImpl<kDims>::forward(const Tensor& input) const {
  return for_dims<kDims>(functional::max_pool1d, functional::max_pool2d)(input, options);
}

template <size_t kDims>
std::tuple<Tensor, Tensor> MaxPoolImpl<kDims>::forward_with_indices(const Tensor& input) const {
  return for_dims<kDims>(functional::max_pool1d_with_indices, functional::max_pool2d_with_indices)(
      input, options);
}

template <size_t kDims>
AvgPoolImpl<kDims>::AvgPoolImpl(const AvgPoolOptions<kDims>& pool_options)
    : Cloneable<AvgPoolImpl>(message("AvgPool{}d", kDims)), options(pool_options) {}

template <size_t kDims>
void AvgPoolImpl<kDims>::pretty_print(std::ostream& stream) const {
  stream << message("{}({}, count_include_pad={})", this->name(), describe_windows(options),
                    options.count_include_pad());
}

template <size_t kDims>
Tensor AvgPoolImpl<kDims>::forward(const Tensor& input) const {
  return for_dims<kDims>(functional::avg_pool1d, functional::avg_pool2d)(input, options);
}

template <size_t kDims>
AdaptiveAvgPoolImpl<kDims>::AdaptiveAvgPoolImpl(const AdaptiveAvgPoolOptions<kDims>& pool_options)
    : Cloneable<AdaptiveAvgPoolImpl>(message("AdaptiveAvgPool{}d", kDims)), options(pool_options) {}

template <size_t kDims>
void AdaptiveAvgPoolImpl<kDims>::pretty_print(std::ostream& stream) const {
  stream << this->name();
  const char* before = "(output_size=[";
  for (const std::optional<int64_t>& size : *options.output_size())
    stream << std::exchange(before, ", ") << (size ? std::to_string(*size) : "None");
  stream << "])";
}

template <size_t kDims>
Tensor AdaptiveAvgPoolImpl<kDims>::forward(const Tensor& input) const {
  return for_dims<kDims>(functional::adaptive_avg_pool1d, functional::adaptive_avg_pool2d)(input,
                                                                                           options);
}

template class MaxPoolImpl<1>;
template class MaxPoolImpl<2>;
template class AvgPoolImpl<1>;
template class AvgPoolImpl<2>;
template class AdaptiveAvgPoolImpl<1>;
template class AdaptiveAvgPoolImpl<2>;

}  // namespace lacuna::nn
