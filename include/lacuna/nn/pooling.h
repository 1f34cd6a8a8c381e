#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

#include "lacuna/core/expanding_array.h"
#include "lacuna/core/option.h"
#include "lacuna/nn/module.h"
#include "lacuna/ops/pooling.h"

// `lacuna/ops/pooling.h` says what the options mean.

namespace lacuna::nn {

template <size_t kDims>
struct MaxPoolOptions {
  MaxPoolOptions(ExpandingArray<kDims> kernel_size)
      : kernel_size_(kernel_size), stride_(kernel_size) {}

  LACUNA_OPTION(ExpandingArray<kDims>, kernel_size);
  LACUNA_OPTION(ExpandingArray<kDims>, stride);
  LACUNA_OPTION(ExpandingArray<kDims>, padding) = 0;
  LACUNA_OPTION(ExpandingArray<kDims>, dilation) = 1;
  LACUNA_OPTION(bool, ceil_mode) = false;
};
using MaxPool1dOptions = MaxPoolOptions<1>;
using MaxPool2dOptions = MaxPoolOptions<2>;

/// `max_pool1d` or `max_pool2d` as a layer.
template <size_t kDims>
class MaxPoolImpl : public Cloneable<MaxPoolImpl<kDims>> {
 public:
  MaxPoolImpl(ExpandingArray<kDims> kernel_size)
      : MaxPoolImpl(MaxPoolOptions<kDims>(kernel_size)) {}
  explicit MaxPoolImpl(const MaxPoolOptions<kDims>& pool_options);

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;
  std::tuple<Tensor, Tensor> forward_with_indices(const Tensor& input) const;

  MaxPoolOptions<kDims> options;
};
using MaxPool1dImpl = MaxPoolImpl<1>;
using MaxPool2dImpl = MaxPoolImpl<2>;
LACUNA_MODULE(MaxPool1d);
LACUNA_MODULE(MaxPool2d);

template <size_t kDims>
struct AvgPoolOptions {
  AvgPoolOptions(ExpandingArray<kDims> kernel_size)
      : kernel_size_(kernel_size), stride_(kernel_size) {}

  LACUNA_OPTION(ExpandingArray<kDims>, kernel_size);
  LACUNA_OPTION(ExpandingArray<kDims>, stride);
  LACUNA_OPTION(ExpandingArray<kDims>, padding) = 0;
  LACUNA_OPTION(bool, ceil_mode) = false;
  LACUNA_OPTION(bool, count_include_pad) = true;
  /// For two dims only.
  LACUNA_OPTION(std::optional<int64_t>, divisor_override);
};
using AvgPool1dOptions = AvgPoolOptions<1>;
using AvgPool2dOptions = AvgPoolOptions<2>;

/// `avg_pool1d` or `avg_pool2d` as a layer.
template <size_t kDims>
class AvgPoolImpl : public Cloneable<AvgPoolImpl<kDims>> {
 public:
  AvgPoolImpl(ExpandingArray<kDims> kernel_size)
      : AvgPoolImpl(AvgPoolOptions<kDims>(kernel_size)) {}
  explicit AvgPoolImpl(const AvgPoolOptions<kDims>& pool_options);

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;

  AvgPoolOptions<kDims> options;
};
using AvgPool1dImpl = AvgPoolImpl<1>;
using AvgPool2dImpl = AvgPoolImpl<2>;
LACUNA_MODULE(AvgPool1d);
LACUNA_MODULE(AvgPool2d);

template <size_t kDims>
struct AdaptiveAvgPoolOptions {
  /// A dim with `std::nullopt` keeps its size.
  using Sizes = ExpandingArray<kDims, std::optional<int64_t>>;

  AdaptiveAvgPoolOptions(Sizes output_size) : output_size_(output_size) {}

  LACUNA_OPTION(Sizes, output_size);
};
using AdaptiveAvgPool1dOptions = AdaptiveAvgPoolOptions<1>;
using AdaptiveAvgPool2dOptions = AdaptiveAvgPoolOptions<2>;

/// `adaptive_avg_pool1d` or `adaptive_avg_pool2d` as a layer.
template <size_t kDims>
class AdaptiveAvgPoolImpl : public Cloneable<AdaptiveAvgPoolImpl<kDims>> {
 public:
  AdaptiveAvgPoolImpl(typename AdaptiveAvgPoolOptions<kDims>::Sizes output_size)
      : AdaptiveAvgPoolImpl(AdaptiveAvgPoolOptions<kDims>(output_size)) {}
  explicit AdaptiveAvgPoolImpl(const AdaptiveAvgPoolOptions<kDims>& pool_options);

  void reset() override {}
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;

  AdaptiveAvgPoolOptions<kDims> options;
};
using AdaptiveAvgPool1dImpl = AdaptiveAvgPoolImpl<1>;
using AdaptiveAvgPool2dImpl = AdaptiveAvgPoolImpl<2>;
LACUNA_MODULE(AdaptiveAvgPool1d);
LACUNA_MODULE(AdaptiveAvgPool2d);

namespace functional {

using MaxPool1dFuncOptions = MaxPool1dOptions;
using MaxPool2dFuncOptions = MaxPool2dOptions;
Tensor max_pool1d(const Tensor& input, const MaxPool1dFuncOptions& options);
Tensor max_pool2d(const Tensor& input, const MaxPool2dFuncOptions& options);
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input,
                                                   const MaxPool1dFuncOptions& options);
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input,
                                                   const MaxPool2dFuncOptions& options);

using AvgPool1dFuncOptions = AvgPool1dOptions;
using AvgPool2dFuncOptions = AvgPool2dOptions;
Tensor avg_pool1d(const Tensor& input, const AvgPool1dFuncOptions& options);
Tensor avg_pool2d(const Tensor& input, const AvgPool2dFuncOptions& options);

using AdaptiveAvgPool1dFuncOptions = AdaptiveAvgPool1dOptions;
using AdaptiveAvgPool2dFuncOptions = AdaptiveAvgPool2dOptions;
Tensor adaptive_avg_pool1d(const Tensor& input, const AdaptiveAvgPool1dFuncOptions& options);
Tensor adaptive_avg_pool2d(const Tensor& input, const AdaptiveAvgPool2dFuncOptions& options);

}  // namespace functional
}  // namespace lacuna::nn
