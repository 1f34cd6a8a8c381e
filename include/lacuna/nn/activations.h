#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/nn/module.h"
#include "lacuna/ops/activations.h"

// Each layer applies the op of its name, and takes a sparse input if that does. With `inplace` it
// writes the result into its input, and returns that.

namespace lacuna::nn {

struct ReLUOptions {
  ReLUOptions(bool inplace = false) : inplace_(inplace) {}

  LACUNA_OPTION(bool, inplace);
};
using ReLU6Options = ReLUOptions;
using SELUOptions = ReLUOptions;

struct LeakyReLUOptions {
  LACUNA_OPTION(double, negative_slope) = 0.01;
  LACUNA_OPTION(bool, inplace) = false;
};

struct ELUOptions {
  LACUNA_OPTION(double, alpha) = 1;
  LACUNA_OPTION(bool, inplace) = false;
};
using CELUOptions = ELUOptions;

struct GELUOptions {
  /// "none" or "tanh".
  LACUNA_OPTION(std::string, approximate) = "none";
};

struct HardtanhOptions {
  LACUNA_OPTION(double, min_val) = -1;
  LACUNA_OPTION(double, max_val) = 1;
  LACUNA_OPTION(bool, inplace) = false;
};

struct SoftplusOptions {
  LACUNA_OPTION(double, beta) = 1;
  LACUNA_OPTION(double, threshold) = 20;
};

struct SoftmaxOptions {
  SoftmaxOptions(int64_t dim) : dim_(dim) {}

  LACUNA_OPTION(int64_t, dim);
};
using LogSoftmaxOptions = SoftmaxOptions;
using SoftminOptions = SoftmaxOptions;

struct GLUOptions {
  GLUOptions(int64_t dim = -1) : dim_(dim) {}

  LACUNA_OPTION(int64_t, dim);
};

struct PReLUOptions {
  /// 1, or the number of channels.
  LACUNA_OPTION(int64_t, num_parameters) = 1;
  LACUNA_OPTION(double, init) = 0.25;
};

struct FlattenOptions {
  LACUNA_OPTION(int64_t, start_dim) = 1;
  LACUNA_OPTION(int64_t, end_dim) = -1;
};

struct UnflattenOptions {
  UnflattenOptions(int64_t dim, std::vector<int64_t> sizes) : dim_(dim), sizes_(std::move(sizes)) {}

  LACUNA_OPTION(int64_t, dim);
  LACUNA_OPTION(std::vector<int64_t>, sizes);
};

namespace functional {

using ReLUFuncOptions = ReLUOptions;
using ReLU6FuncOptions = ReLU6Options;
using SELUFuncOptions = SELUOptions;
using LeakyReLUFuncOptions = LeakyReLUOptions;
using ELUFuncOptions = ELUOptions;
using CELUFuncOptions = CELUOptions;
using GELUFuncOptions = GELUOptions;
using HardtanhFuncOptions = HardtanhOptions;
using SoftplusFuncOptions = SoftplusOptions;
using SoftmaxFuncOptions = SoftmaxOptions;
using LogSoftmaxFuncOptions = LogSoftmaxOptions;
using SoftminFuncOptions = SoftminOptions;
using GLUFuncOptions = GLUOptions;

using lacuna::celu, lacuna::elu, lacuna::gelu, lacuna::glu, lacuna::hardsigmoid, lacuna::hardswish,
    lacuna::hardtanh, lacuna::leaky_relu, lacuna::log_softmax, lacuna::mish, lacuna::prelu,
    lacuna::relu, lacuna::relu6, lacuna::selu, lacuna::silu, lacuna::softmax, lacuna::softplus;

Tensor relu(const Tensor& input, const ReLUFuncOptions& options);
Tensor relu6(const Tensor& input, const ReLU6FuncOptions& options);
Tensor selu(const Tensor& input, const SELUFuncOptions& options);
Tensor leaky_relu(const Tensor& input, const LeakyReLUFuncOptions& options);
Tensor elu(const Tensor& input, const ELUFuncOptions& options);
Tensor celu(const Tensor& input, const CELUFuncOptions& options);
Tensor gelu(const Tensor& input, const GELUFuncOptions& options);
Tensor hardtanh(const Tensor& input, const HardtanhFuncOptions& options);
Tensor softplus(const Tensor& input, const SoftplusFuncOptions& options);
Tensor softmax(const Tensor& input, const SoftmaxFuncOptions& options);
Tensor log_softmax(const Tensor& input, const LogSoftmaxFuncOptions& options);
/// `softmax` of `-input`.
Tensor softmin(const Tensor& input, const SoftminFuncOptions& options);
Tensor glu(const Tensor& input, const GLUFuncOptions& options);
Tensor logsigmoid(const Tensor& input);
/// `input / (1 + abs(input))`.
Tensor softsign(const Tensor& input);
/// `input - tanh(input)`.
Tensor tanhshrink(const Tensor& input);

}  // namespace functional

namespace detail {

struct NoOptions {};

/// The base of a layer that holds nothing but its options.
template <class Derived, class Options>
class Stateless : public Cloneable<Derived> {
 public:
  Stateless() requires std::is_default_constructible_v<Options>
  = default;
  explicit Stateless(Options layer_options) : options(std::move(layer_options)) {}

  void reset() override {}

  Options options;
};

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): a class name cannot be parenthesised
#define LACUNA_LAYER(Name, Options)                                  \
  class Name##Impl : public detail::Stateless<Name##Impl, Options> { \
   public:                                                           \
    using Stateless::Stateless;                                      \
    void pretty_print(std::ostream& stream) const override;          \
    Tensor forward(const Tensor& input) const;                       \
  };                                                                 \
  LACUNA_MODULE(Name)
// NOLINTEND(bugprone-macro-parentheses)
LACUNA_LAYER(ReLU, ReLUOptions);
LACUNA_LAYER(ReLU6, ReLU6Options);
LACUNA_LAYER(LeakyReLU, LeakyReLUOptions);
LACUNA_LAYER(ELU, ELUOptions);
LACUNA_LAYER(CELU, CELUOptions);
LACUNA_LAYER(SELU, SELUOptions);
LACUNA_LAYER(GELU, GELUOptions);
LACUNA_LAYER(GLU, GLUOptions);
LACUNA_LAYER(Hardtanh, HardtanhOptions);
LACUNA_LAYER(Softplus, SoftplusOptions);
LACUNA_LAYER(Softmax, SoftmaxOptions);
LACUNA_LAYER(LogSoftmax, LogSoftmaxOptions);
LACUNA_LAYER(Softmin, SoftminOptions);
LACUNA_LAYER(SiLU, detail::NoOptions);
LACUNA_LAYER(Mish, detail::NoOptions);
LACUNA_LAYER(Sigmoid, detail::NoOptions);
LACUNA_LAYER(LogSigmoid, detail::NoOptions);
LACUNA_LAYER(Hardsigmoid, detail::NoOptions);
LACUNA_LAYER(Hardswish, detail::NoOptions);
LACUNA_LAYER(Tanh, detail::NoOptions);
LACUNA_LAYER(Tanhshrink, detail::NoOptions);
LACUNA_LAYER(Softsign, detail::NoOptions);
LACUNA_LAYER(Flatten, FlattenOptions);
LACUNA_LAYER(Identity, detail::NoOptions);
#undef LACUNA_LAYER

class UnflattenImpl : public detail::Stateless<UnflattenImpl, UnflattenOptions> {
 public:
  using Stateless::Stateless;
  UnflattenImpl(int64_t dim, std::vector<int64_t> sizes)
      : Stateless(UnflattenOptions(dim, std::move(sizes))) {}

  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;
};
LACUNA_MODULE(Unflatten);

/// `prelu` with learned slopes.
class PReLUImpl : public Cloneable<PReLUImpl> {
 public:
  explicit PReLUImpl(const PReLUOptions& prelu_options = {});

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& input) const;

  PReLUOptions options;
  Tensor weight;
};
LACUNA_MODULE(PReLU);

}  // namespace lacuna::nn
