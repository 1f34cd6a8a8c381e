#include "lacuna/nn/normalization.h"

#include <algorithm>
#include <ostream>

#include "lacuna/nn/init.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"
#include "support/recomputation.h"

namespace lacuna::nn {
namespace {

void make_neutral(const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) init::ones_(weight);
  if (bias.defined()) init::zeros_(bias);
}

}  // namespace

LayerNormImpl::LayerNormImpl(LayerNormOptions layer_options)
    : Cloneable("LayerNorm"), options(std::move(layer_options)) {
  LayerNormImpl::reset();
}

void LayerNormImpl::reset() {
  const IntArrayRef sizes = options.normalized_shape();
  LACUNA_REQUIRE(!sizes.empty() && std::ranges::min(sizes) >= 0,
                 "LayerNorm: normalized_shape is {}, but must be one or more sizes.", sizes);
  if (!options.elementwise_affine()) return;
  weight = register_parameter("weight", ones(sizes));
  bias = register_parameter("bias", zeros(sizes));
}

void LayerNormImpl::reset_parameters() const { make_neutral(weight, bias); }

void LayerNormImpl::pretty_print(std::ostream& stream) const {
  stream << message("{}({}, eps={}, elementwise_affine={})", name(),
                    IntArrayRef(options.normalized_shape()), options.eps(),
                    options.elementwise_affine());
}

Tensor LayerNormImpl::forward(const Tensor& input) const {
  return layer_norm(input, options.normalized_shape(), weight, bias, options.eps());
}

template <size_t kDims>
BatchNormImpl<kDims>::BatchNormImpl(const BatchNormOptions& batch_options)
    : Cloneable<BatchNormImpl>(message("BatchNorm{}d", kDims)), options(batch_options) {
  BatchNormImpl::reset();
}

template <size_t kDims>
void BatchNormImpl<kDims>::reset() {
  const int64_t channels = options.num_features();
  LACUNA_REQUIRE(channels >= 0, "{}: num_features is {}, but may not be negative.", this->name(),
                 channels);
  if (options.affine()) {
    weight = this->register_parameter("weight", ones(channels));
    bias = this->register_parameter("bias", zeros(channels));
  }
  if (options.track_running_stats()) {
    running_mean = this->register_buffer("running_mean", zeros(channels));
    running_var = this->register_buffer("running_var", ones(channels));
    num_batches_tracked = this->register_buffer("num_batches_tracked", zeros({}, kInt64));
  }
}

template <size_t kDims>
void BatchNormImpl<kDims>::reset_running_stats() const {
  make_neutral(running_var, running_mean);
  if (num_batches_tracked.defined()) num_batches_tracked.zero_();
}

template <size_t kDims>
void BatchNormImpl<kDims>::reset_parameters() const {
  reset_running_stats();
  make_neutral(weight, bias);
}

template <size_t kDims>
void BatchNormImpl<kDims>::pretty_print(std::ostream& stream) const {
  stream << message("{}({}, eps={}, momentum={}, affine={}, track_running_stats={})", this->name(),
                    options.num_features(), options.eps(),
                    options.momentum() ? message("{}", *options.momentum()) : "None",
                    options.affine(), options.track_running_stats());
}

template <size_t kDims>
Tensor BatchNormImpl<kDims>::forward(const Tensor& input) const {
  LACUNA_REQUIRE(input.defined(), "{}: input is an undefined tensor. Give it a value first.",
                 this->name());
  const bool rank_fits = input.dim() == kDims + 2 || (kDims == 1 && input.dim() == 2);
  LACUNA_REQUIRE(rank_fits && input.size(1) == options.num_features(),
                 "{}: input has sizes {}, but must be [batch, {}, {}.", this->name(), input.sizes(),
                 options.num_features(),
                 kDims == 1 ? "length], or that without the length" : "height, width]");
  const bool tracks = running_mean.defined();
  const bool updates = tracks && this->is_training();
  double momentum = options.momentum().value_or(0);
  if (updates && !options.momentum()) momentum = 1 / (num_batches_tracked.item<double>() + 1);
  Tensor output = batch_norm(input, weight, bias, running_mean, running_var, updates || !tracks,
                             momentum, options.eps());
  if (updates && !is_recomputing) num_batches_tracked.add_(1);
  return output;
}

template class BatchNormImpl<1>;
template class BatchNormImpl<2>;

Tensor functional::layer_norm(const Tensor& input, const LayerNormFuncOptions& options) {
  return lacuna::layer_norm(input, options.normalized_shape(), options.weight(), options.bias(),
                            options.eps());
}

Tensor functional::batch_norm(const Tensor& input, const Tensor& running_mean,
                              const Tensor& running_var, const BatchNormFuncOptions& options) {
  return lacuna::batch_norm(input, options.weight(), options.bias(), running_mean, running_var,
                            options.training(), options.momentum(), options.eps());
}

}  // namespace lacuna::nn
