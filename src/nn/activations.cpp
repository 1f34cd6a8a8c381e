#include "lacuna/nn/activations.h"

#include <ostream>

#include "lacuna/ops/factories.h"
#include "nn/in_place.h"
#include "support/check.h"
#include "support/widened.h"

namespace lacuna::nn {
namespace functional {

Tensor relu(const Tensor& input, const ReLUFuncOptions& options) {
  return options.inplace() ? input.relu_() : relu(input);
}
Tensor relu6(const Tensor& input, const ReLU6FuncOptions& options) {
  return with_inplace_option("relu6", options.inplace(), input,
                             [](const Tensor& x) { return relu6(x); });
}
Tensor selu(const Tensor& input, const SELUFuncOptions& options) {
  return with_inplace_option("selu", options.inplace(), input,
                             [](const Tensor& x) { return selu(x); });
}
Tensor leaky_relu(const Tensor& input, const LeakyReLUFuncOptions& options) {
  return with_inplace_option("leaky_relu", options.inplace(), input, [&](const Tensor& x) {
    return leaky_relu(x, options.negative_slope());
  });
}
Tensor elu(const Tensor& input, const ELUFuncOptions& options) {
  return with_inplace_option("elu", options.inplace(), input,
                             [&](const Tensor& x) { return elu(x, options.alpha()); });
}
Tensor celu(const Tensor& input, const CELUFuncOptions& options) {
  return with_inplace_option("celu", options.inplace(), input,
                             [&](const Tensor& x) { return celu(x, options.alpha()); });
}
Tensor gelu(const Tensor& input, const GELUFuncOptions& options) {
  return gelu(input, options.approximate());
}
Tensor hardtanh(const Tensor& input, const HardtanhFuncOptions& options) {
  return with_inplace_option("hardtanh", options.inplace(), input, [&](const Tensor& x) {
    return hardtanh(x, options.min_val(), options.max_val());
  });
}
Tensor softplus(const Tensor& input, const SoftplusFuncOptions& options) {
  return softplus(input, options.beta(), options.threshold());
}
Tensor softmax(const Tensor& input, const SoftmaxFuncOptions& options) {
  return input.softmax(options.dim());
}
Tensor log_softmax(const Tensor& input, const LogSoftmaxFuncOptions& options) {
  return input.log_softmax(options.dim());
}
Tensor softmin(const Tensor& input, const SoftminFuncOptions& options) {
  return (-input).softmax(options.dim());
}
Tensor glu(const Tensor& input, const GLUFuncOptions& options) { return glu(input, options.dim()); }
Tensor logsigmoid(const Tensor& input) { return log_sigmoid(input); }
Tensor softsign(const Tensor& input) {
  const Tensor x = widened(input);
  return (x / (x.abs() + 1)).to(input.is_floating_point() ? input.dtype() : kFloat32);
}
Tensor tanhshrink(const Tensor& input) {
  const Tensor x = widened(input);
  return (x - x.tanh()).to(input.is_floating_point() ? input.dtype() : kFloat32);
}

}  // namespace functional

namespace F = functional;

/// Defines a layer by its result for `input`, and by the options that it prints.
#define LACUNA_LAYER(Name, result, ...)                                    \
  Tensor Name##Impl::forward(const Tensor& input) const { return result; } \
  void Name##Impl::pretty_print(std::ostream& stream) const {              \
    stream << "lacuna::nn::" #Name "(" << message(__VA_ARGS__) << ')';     \
  }
LACUNA_LAYER(ReLU, F::relu(input, options), "")
LACUNA_LAYER(ReLU6, F::relu6(input, options), "")
LACUNA_LAYER(LeakyReLU, F::leaky_relu(input, options), "negative_slope={}",
             options.negative_slope())
LACUNA_LAYER(ELU, F::elu(input, options), "alpha={}", options.alpha())
LACUNA_LAYER(CELU, F::celu(input, options), "alpha={}", options.alpha())
LACUNA_LAYER(SELU, F::selu(input, options), "")
LACUNA_LAYER(GELU, F::gelu(input, options), "approximate={}", options.approximate())
LACUNA_LAYER(GLU, F::glu(input, options), "dim={}", options.dim())
LACUNA_LAYER(Hardtanh, F::hardtanh(input, options), "min_val={}, max_val={}", options.min_val(),
             options.max_val())
LACUNA_LAYER(Softplus, F::softplus(input, options), "beta={}, threshold={}", options.beta(),
             options.threshold())
LACUNA_LAYER(Softmax, F::softmax(input, options), "dim={}", options.dim())
LACUNA_LAYER(LogSoftmax, F::log_softmax(input, options), "dim={}", options.dim())
LACUNA_LAYER(Softmin, F::softmin(input, options), "dim={}", options.dim())
LACUNA_LAYER(SiLU, silu(input), "")
LACUNA_LAYER(Mish, mish(input), "")
LACUNA_LAYER(Sigmoid, sigmoid(input), "")
LACUNA_LAYER(LogSigmoid, log_sigmoid(input), "")
LACUNA_LAYER(Hardsigmoid, hardsigmoid(input), "")
LACUNA_LAYER(Hardswish, hardswish(input), "")
LACUNA_LAYER(Tanh, tanh(input), "")
LACUNA_LAYER(Tanhshrink, F::tanhshrink(input), "")
LACUNA_LAYER(Softsign, F::softsign(input), "")
LACUNA_LAYER(Flatten, input.flatten(options.start_dim(), options.end_dim()),
             "start_dim={}, end_dim={}", options.start_dim(), options.end_dim())
LACUNA_LAYER(Unflatten, input.unflatten(options.dim(), options.sizes()), "dim={}, sizes={}",
             options.dim(), IntArrayRef(options.sizes()))
LACUNA_LAYER(Identity, input, "")
LACUNA_LAYER(PReLU, prelu(input, weight), "num_parameters={}", options.num_parameters())
#undef LACUNA_LAYER

PReLUImpl::PReLUImpl(const PReLUOptions& prelu_options) : options(prelu_options) {
  PReLUImpl::reset();
}

void PReLUImpl::reset() {
  LACUNA_REQUIRE(options.num_parameters() > 0, "PReLU: num_parameters is {}, but must be above 0.",
                 options.num_parameters());
  weight = register_parameter("weight", full(options.num_parameters(), options.init()));
}

}  // namespace lacuna::nn
