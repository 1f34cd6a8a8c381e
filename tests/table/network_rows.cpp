// Rows for activations, the terms of losses, and embeddings.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

constexpr Traits kElementwise = {.dtypes = Dtypes::Floating, .elementwise = true};
constexpr Traits kFinite = {.dtypes = Dtypes::Floating, .non_finite = false};
constexpr Traits kRoundedTwice = {.dtypes = Dtypes::Floating, .non_finite = false, .roundings = 2};

double softplus_of(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double hard_gate(double x) { return std::clamp(x + 3, 0.0, 6.0) / 6; }

Op activation(const char* name, const Samples& samples, Tensor (*call)(T), double (*f)(double),
              const Traits& traits = kElementwise) {
  return {name, samples, [call](In x) { return call(x[0]); },
          [f](Ref x) { return ref::map(x[0], f); }, traits};
}

Op loss(const char* name, Tensor (*call)(T, T), double (*f)(double, double)) {
  return {name, pairs({{{2, 3}, {2, 3}}, {{}, {}}, {{0, 2}, {0, 2}}}),
          [call](In x) { return call(x[0], x[1]); }, [f](Ref x) { return ref::zip(x[0], x[1], f); },
          kFinite};
}

Array gated_halves(Ref x) {
  const int64_t dim = x.ints[0];
  const int64_t half = x[0].size(dim) / 2;
  return ref::zip(ref::slice(x[0], dim, 0, half), ref::slice(x[0], dim, half, half),
                  [](double value, double gate) { return value * sigmoid_of(gate); });
}

Ops activation_ops() {
  const Samples any = one_of_any_layout();
  const Samples full = one_dense();
  return {
      activation(
          "gelu_tanh", any, [](T x) { return gelu(x, "tanh"); },
          [](double x) {
            return x / 2 *
                   (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
          },
          {.result = floating, .non_finite = false}),
      activation(
          "mish", any, mish, [](double x) { return x * std::tanh(softplus_of(x)); }, kToFloat),
      activation(
          "hardtanh", any, [](T x) { return hardtanh(x, -0.3, 0.7); },
          [](double x) { return std::clamp(x, -0.3, 0.7); }),
      activation("relu6", any, relu6, [](double x) { return std::clamp(x, 0.0, 6.0); }),
      activation("hardsigmoid", full, hardsigmoid, hard_gate),
      activation("hardswish", any, hardswish, [](double x) { return x * hard_gate(x); }),
      activation(
          "selu", any, selu,
          [](double x) {
            return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
          },
          kRoundedTwice),
      activation(
          "celu", any, [](T x) { return celu(x, 2); },
          [](double x) { return x > 0 ? x : 2 * std::expm1(x / 2); }, kRoundedTwice),
      activation("log_sigmoid", full, log_sigmoid, [](double x) { return -softplus_of(-x); }),
      {"prelu", pairs({{{2, 3}, {3}}, {{4}, {1}}, {{0, 2}, {2}}}),
       [](In x) { return prelu(x[0], x[1]); },
       [](Ref x) {
         return ref::zip(x[0], x[1], [](double a, double slope) { return a > 0 ? a : a * slope; });
       },
       kFloatsOnly},
      {"glu",
       each({2, 4}, {{0}, {1}}, {{{dense({0, 2})}, {1}}, {{dense({2, 3})}, {1}, true}}),
       [](In x) { return glu(x[0], x.ints[0]); },
       gated_halves,
       {.result = floating, .non_finite = false, .roundings = 2}},
  };
}

Array class_losses(Ref x) {
  const Array logs = ref::log_softmax(x[0], 1);
  const Array means = ref::reduce(logs, {1}, false, ref::mean);
  return Array::generate(x[1].sizes, [&](const Shape& at) {
    return -0.75 * logs({at[0], static_cast<int64_t>(x[1](at))}) - 0.25 * means(at);
  });
}

Ops network_losses() {
  return {
      loss("logistic_loss", loss_terms::logistic,
           [](double x, double target) { return softplus_of(x) - x * target; }),
      loss("half_squared_error", loss_terms::half_squared_error,
           [](double x, double target) { return (x - target) * (x - target) / 2; }),
      loss(
          "huber", [](T x, T target) { return loss_terms::huber(x, target, 0.6); },
          [](double x, double target) {
            const double gap = std::abs(x - target);
            return gap < 0.6 ? gap * gap / 2 : 0.6 * (gap - 0.3);
          }),
      {"smoothed_cross_entropy",
       {{{dense({3, 4}), index({2, 0, 2})}}, {{dense({0, 2}), index(Array::full({0}, 0))}}},
       [](In x) { return loss_terms::cross_entropy(x[0], x[1], -100, 0.25); },
       class_losses,
       kFinite},
  };
}

/// The rows of the table at a matrix of indices.
Array looked_up(Ref x) {
  return Array::generate(joined(x[1].sizes, {x[0].size(1)}), [&](const Shape& at) {
    return x[0]({static_cast<int64_t>(x[1]({at[0], at[1]})), at[2]});
  });
}

Ops embedding_ops() {
  const Samples samples = {{{dense({4, 3}), index({{2, 0, 1}, {3, 2, 0}})}},
                           {{dense({2, 3}), index(Array::full({0, 2}, 0))}}};
  const auto bags = [&](const char* name, const char* mode, const ref::Fold& fold) -> Op {
    return {name, samples, [mode](In x) { return embedding_bag(x[0], x[1], {}, {.mode = mode}); },
            [fold](Ref x) { return ref::reduce(looked_up(x), {1}, false, fold); }, kRoundedTwice};
  };
  return {{"embedding", samples, [](In x) { return embedding(x[0], x[1]); }, looked_up},
          bags("embedding_bag_sum", "sum", ref::sum),
          bags("embedding_bag_mean", "mean", ref::mean),
          bags("embedding_bag_max", "max", ref::max)};
}

}  // namespace

Ops network_ops() { return activation_ops() + network_losses() + embedding_ops(); }

}  // namespace lacuna::test::table
