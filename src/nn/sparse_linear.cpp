#include "lacuna/nn/sparse_linear.h"

#include <cmath>
#include <mutex>
#include <ostream>
#include <utility>

#include "lacuna/nn/init.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

double density_of(const Tensor& weight) {
  const auto stored = static_cast<double>(weight._values().numel());
  return stored == 0 ? 0 : stored / static_cast<double>(weight.numel());
}

SparseLinearOptions options_of(const Tensor& weight, const Tensor& bias) {
  LACUNA_REQUIRE(
      weight.defined() && weight.layout() != kStrided && weight.dim() == 2 &&
          weight.dense_dim() == 0,
      "SparseLinear: the weight must be a sparse matrix [out, in]. Use to_sparse_csr(), or "
      "SparseLinear::from_dense.");
  LACUNA_REQUIRE(!bias.defined() || (bias.layout() == kStrided && bias.dim() == 1 &&
                                     bias.size(0) == weight.size(0)),
                 "SparseLinear: bias has sizes {}, but must be a dense vector for {} outputs.",
                 bias.sizes(), weight.size(0));
  const Tensor merged = weight.detach().coalesce();
  const Tensor values = merged._values();
  return SparseLinearOptions(weight.size(1), weight.size(0), density_of(merged))
      .bias(bias.defined())
      .layout(weight.layout())
      .blocksize(values.sizes().slice(1).vec());
}

/// [..., features] as [batch, features].
Tensor as_rows(const Tensor& tensor) {
  return tensor.dim() == 1 ? tensor.unsqueeze(0) : tensor.flatten(0, -2);
}

}  // namespace

SparseLinearImpl::SparseLinearImpl(SparseLinearOptions layer_options)
    : options(std::move(layer_options)) {
  SparseLinearImpl::reset();
}

SparseLinearImpl::SparseLinearImpl(const Tensor& sparse_weight, const Tensor& dense_bias)
    : options(options_of(sparse_weight, dense_bias)),
      weight(register_parameter("weight", sparse_weight.detach().coalesce().clone())) {
  if (options.bias()) bias = register_parameter("bias", dense_bias.detach().clone());
}

void SparseLinearImpl::reset() {
  recording_.reset();
  weight = register_parameter(
      "weight", pruning::random_pattern(options.out_features(), options.in_features(),
                                        options.density(), options.layout(), options.blocksize()));
  if (options.bias()) bias = register_parameter("bias", empty(options.out_features()));
  reset_parameters();
}

void SparseLinearImpl::reset_parameters() const {
  const double fan_in = density_of(weight) * static_cast<double>(weight.size(1));
  const double bound = 1 / std::sqrt(std::max(fan_in, 1.0));
  init::uniform_(weight._values(), -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

void SparseLinearImpl::pretty_print(std::ostream& stream) const {
  stream << message(
      "lacuna::nn::SparseLinear(in_features={}, out_features={}, density={:.3g}, layout={}, "
      "bias={})",
      weight.size(1), weight.size(0), density_of(weight), weight.layout(), bias.defined());
}

std::shared_ptr<const SparseLinearImpl::Uses> SparseLinearImpl::record_uses() {
  auto uses = std::make_shared<Uses>();
  recording_ = uses;
  return uses;
}

Tensor SparseLinearImpl::forward(const Tensor& input) const {
  Tensor output = linear(input, weight, bias);
  if (recording_.expired() || !output.requires_grad()) return output;
  output.register_hook(
      [recording = recording_, rows = as_rows(input.detach().clone())](const Tensor& grad) {
        const auto uses = recording.lock();
        if (!uses) return;
        const Tensor grad_rows = as_rows(grad.detach().to_dense().clone());
        // Threads may run backward passes at once.
        static std::mutex mutex;
        const std::lock_guard lock(mutex);
        uses->push_back({rows, grad_rows});
      });
  return output;
}

SparseLinear SparseLinear::from_dense(const Linear& dense, double density, Layout layout,
                                      IntArrayRef blocksize) {
  return SparseLinear(pruning::by_magnitude(dense->weight, density, layout, blocksize),
                      dense->bias);
}

}  // namespace lacuna::nn
