#include <cmath>
#include <ostream>

#include "lacuna/nn/dropout.h"
#include "lacuna/nn/functional.h"
#include "lacuna/nn/init.h"
#include "lacuna/nn/linear.h"
#include "lacuna/ops/factories.h"
#include "nn/in_place.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

void check_probability(const char* layer, double p) {
  LACUNA_REQUIRE(p >= 0 && p <= 1, "{}: p is {}, but a probability must be from 0 to 1.", layer, p);
}

}  // namespace

LinearImpl::LinearImpl(const LinearOptions& linear_options) : options(linear_options) {
  LinearImpl::reset();
}

void LinearImpl::reset() {
  LACUNA_REQUIRE(options.in_features() >= 0 && options.out_features() >= 0,
                 "Linear: in_features is {} and out_features is {}, but neither may be negative.",
                 options.in_features(), options.out_features());
  weight = register_parameter("weight", empty({options.out_features(), options.in_features()}));
  if (options.bias()) bias = register_parameter("bias", empty(options.out_features()));
  reset_parameters();
}

void LinearImpl::pretty_print(std::ostream& stream) const {
  stream << message("lacuna::nn::Linear(in_features={}, out_features={}, bias={})",
                    options.in_features(), options.out_features(), options.bias());
}

void LinearImpl::reset_parameters() const {
  const double bound =
      options.in_features() > 0 ? 1 / std::sqrt(static_cast<double>(options.in_features())) : 0;
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

Tensor LinearImpl::forward(const Tensor& input) const { return linear(input, weight, bias); }

DropoutImpl::DropoutImpl(const DropoutOptions& dropout_options) : options(dropout_options) {
  DropoutImpl::reset();
}

void DropoutImpl::reset() { check_probability("Dropout", options.p()); }

void DropoutImpl::pretty_print(std::ostream& stream) const {
  stream << message("lacuna::nn::Dropout(p={})", options.p());
}

Tensor DropoutImpl::forward(const Tensor& input) const {
  return functional::dropout(input, functional::DropoutFuncOptions()
                                        .p(options.p())
                                        .training(is_training())
                                        .inplace(options.inplace()));
}

Dropout2dImpl::Dropout2dImpl(const Dropout2dOptions& dropout_options) : options(dropout_options) {
  Dropout2dImpl::reset();
}

void Dropout2dImpl::reset() { check_probability("Dropout2d", options.p()); }

void Dropout2dImpl::pretty_print(std::ostream& stream) const {
  stream << message("lacuna::nn::Dropout2d(p={})", options.p());
}

Tensor Dropout2dImpl::forward(const Tensor& input) const {
  LACUNA_REQUIRE(input.defined() && input.layout() == kStrided && input.dim() == 4,
                 "Dropout2d: input must be dense, [batch, channels, height, width]. For single "
                 "elements use Dropout.");
  if (!is_training() || options.p() == 0) return input;
  return with_inplace_option("Dropout2d", options.inplace(), input, [&](const Tensor& x) {
    return x * dropout(x.new_ones({x.size(0), x.size(1), 1, 1}), options.p(), true);
  });
}

}  // namespace lacuna::nn
