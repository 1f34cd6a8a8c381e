// If the inputs and the result of an op fit their dtype, so does all between them. Each op runs on
// large and tiny inputs and gradients, and is compared with float64, whose range holds them all.

#include <cmath>
#include <functional>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

namespace F = nn::functional;

/// A function of two tensors [4, 6].
struct RangeCase {
  const char* name;
  std::function<Tensor(const Tensor&, const Tensor&)> function;
};

#define CASE(...)                                                                               \
  RangeCase {                                                                                   \
#__VA_ARGS__,                                                                               \
        [](const Tensor& x, [[maybe_unused]] const Tensor& y) -> Tensor { return __VA_ARGS__; } \
  }

Tensor signs_like(const Tensor& x) { return x.detach().sign(); }
Tensor classes_for(const Tensor& x) { return arange(x.size(0), x.device()); }
Tensor as_image(const Tensor& x) { return x.view({1, 1, 4, 6}); }
Tensor inverse_power_of_two(const Tensor& x) {
  return (-x.detach().to(kFloat64).abs().log2().round()).exp2().to(x.dtype());
}
/// Mostly zeros, so that the mean of a loss is far below its largest term.
Tensor with_outliers(const Tensor& x) { return pad(x, {0, 0, 0, 60}); }

std::vector<RangeCase> elementwise_cases() {
  return {CASE(x / y),
          CASE(x * y[0]),
          CASE(x / y[0]),
          CASE((x.to_sparse() * y[0]).to_dense()),
          CASE(x.reciprocal()),
          CASE(x.pow(3)),
          CASE(x.pow(-2)),
          CASE(x.abs().pow(0.3)),
          CASE(x.abs().sqrt()),
          CASE(x.abs().rsqrt()),
          CASE(x.abs().log2()),
          CASE(x.abs().log10()),
          CASE(x.abs().log1p()),
          CASE(x.expm1()),
          CASE(x.erf()),
          CASE(x.asinh()),
          CASE(x.atan()),
          CASE(x.abs().clamp_min(2).acosh()),
          CASE(atan2(x, y)),
          CASE(lerp(x, y, 0.25)),
          CASE(addcmul(x.detach(), x, y, 1e-3)),
          CASE(addcdiv(y.detach(), x, y, 4)),
          CASE(selu(x)),
          CASE(celu(x, 0.01)),
          CASE(gelu(x, "tanh")),
          CASE(silu(x)),
          CASE(mish(x)),
          CASE(softplus(x)),
          CASE(log_sigmoid(x)),
          CASE(hardswish(x)),
          CASE(prelu(x, y[0]))};
}

std::vector<RangeCase> reduction_cases() {
  return {CASE(x.abs().mean()),
          CASE(x.abs().mean(1)),
          CASE(x.norm()),
          CASE(x.norm(2, {1})),
          CASE(with_outliers(x).norm(2, {1})),
          CASE(x.norm(3, {0})),
          CASE(x.norm(7)),
          CASE(x.norm(-2, {1})),
          CASE(x.var(1)),
          CASE(x.std(1)),
          CASE(x.std()),
          CASE(x.logsumexp({1})),
          CASE(x.log_softmax(1)),
          CASE(x.to_sparse().norm()),
          CASE(x.to_sparse().norm(2, {1}).to_dense()),
          CASE(x.to_sparse().norm(3, {1}).to_dense()),
          CASE(x.abs().to_sparse().mean(1).to_dense()),
          CASE(sparse::mean(x.abs().to_sparse(), {1}).to_dense()),
          CASE(cat({x, inverse_power_of_two(y)}).prod(0)),
          CASE(F::normalize(x)),
          CASE(F::normalize(x.to_sparse()).to_dense()),
          CASE(F::cosine_similarity(x, y)),
          CASE(F::pairwise_distance(x, y)),
          CASE(layer_norm(x, {6})),
          CASE(layer_norm(x, {6}, {}, {}, 0)),
          CASE(batch_norm(x, {}, {}, {}, {}, true, 0.1, 1e-5, false)),
          CASE(avg_pool2d(as_image(x.abs()), 2)),
          CASE(adaptive_avg_pool2d(as_image(x.abs()), 1))};
}

std::vector<RangeCase> loss_cases() {
  return {
      CASE(F::mse_loss(with_outliers(x), with_outliers(y))),
      CASE(F::l1_loss(x, y)),
      CASE(F::smooth_l1_loss(x, y)),
      CASE(F::huber_loss(with_outliers(x), with_outliers(y), nn::HuberLossOptions().delta(500))),
      CASE(F::cross_entropy(x, classes_for(x))),
      CASE(F::nll_loss(x.abs(), classes_for(x))),
      CASE(F::binary_cross_entropy_with_logits(x, signs_like(y).relu())),
      CASE(F::soft_margin_loss(x, signs_like(y))),
      CASE(F::kl_div(-x.abs(), y.abs())),
      CASE(F::poisson_nll_loss(-x.abs(), y.abs(), nn::PoissonNLLLossOptions().full(true))),
      CASE(F::hinge_embedding_loss(x.abs(), signs_like(y))),
      CASE(F::margin_ranking_loss(x, y, signs_like(y))),
      CASE(F::cosine_embedding_loss(x, y, signs_like(y).select(1, 0))),
      CASE(F::triplet_margin_loss(x, y, y.flip({0}), nn::TripletMarginLossOptions().eps(0)))};
}
#undef CASE

/// The magnitudes that a dtype holds with all its digits, and the error that it may have.
struct FloatRange {
  ScalarType dtype;
  double smallest;
  double largest;
  double tolerance;
  std::vector<double> scales;
};

class Range : public DeviceTest {
 protected:
  /// The result, and the gradients for an incoming one of about `weight`.
  static Tensors results(const RangeCase& op, const Tensors& inputs, ScalarType dtype,
                         double weight) {
    const Tensors leaves = {inputs[0].detach().to(dtype).requires_grad_(),
                            inputs[1].detach().to(dtype).requires_grad_()};
    const Tensor output = op.function(leaves[0], leaves[1]);
    const Tensor uneven = 1 + arange(output.numel(), output.device()).remainder(4) / 4;
    Tensors all = autograd::grad(
        {output}, leaves, {(uneven * weight).to(dtype).view(output.sizes())}, false, false, true);
    all.insert(all.begin(), output.detach());
    return all;
  }

  void compare(const RangeCase& op, const FloatRange& range, double scale, double weight) const {
    const auto input = [&](double phase) {
      const Tensor waves = (arange(24, on()) * phase + 1).sin().view({4, 6});
      return ((0.6 * waves + 0.4 * waves.sign()) * scale).to(range.dtype);
    };
    const Tensors inputs = {input(1.7), input(2.9)};
    const Tensors expected = results(op, inputs, kFloat64, weight);
    const Tensors actual = results(op, inputs, range.dtype, weight);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!expected[i].defined()) continue;
      const auto peak = expected[i].abs().max().item<double>();
      const bool fits = peak >= range.smallest && peak <= range.largest;
      if (!fits && i == 0) return;
      if (!fits) continue;
      EXPECT_EQ(actual[i].dtype(), range.dtype) << op.name;
      EXPECT_LE((actual[i].to(kFloat64) - expected[i]).abs().max().item<double>() / peak,
                range.tolerance)
          << op.name << ", result " << i << " in " << range.dtype << " at scale " << scale
          << " and weight " << weight;
    }
  }

  void sweep(const std::vector<RangeCase>& cases, const std::vector<FloatRange>& ranges) const {
    for (const RangeCase& op : cases) {
      for (const FloatRange& range : ranges) {
        for (const double scale : range.scales) {
          for (const double weight : {0x1p-10, 1.0, 0x1p12}) compare(op, range, scale, weight);
        }
      }
    }
  }

  const FloatRange half_ = {kFloat16, 0x1p-14, 65504, 0x1p-9, {1e-4, 5e-3, 8, 400, 6e4}};

  /// A GPU cannot see a sum overflow in time to take it again, so there scales stop at `gpu_limit`.
  std::vector<FloatRange> all_ranges(double gpu_limit = INFINITY) const {
    std::vector<double> scales = {1e-30, 1e-21, 1e-10, 8, 1e10, 2e19, 1e30, 5e37};
    if (device().is_cuda()) std::erase_if(scales, [=](double scale) { return scale > gpu_limit; });
    return {half_,
            {kBFloat16, 0x1p-126, 3e38, 0x1p-6, scales},
            {kFloat32, 0x1p-126, 3e38, 1e-4, scales}};
  }
};
INSTANTIATE_TEST_SUITE_P(, Range, testing::ValuesIn(devices()), testing::PrintToStringParamName());

TEST_P(Range, HoldsInElementwiseOps) { sweep(elementwise_cases(), all_ranges()); }
TEST_P(Range, HoldsInReductionsAndNormalisations) { sweep(reduction_cases(), all_ranges(1e30)); }
TEST_P(Range, HoldsInLosses) { sweep(loss_cases(), all_ranges(1e10)); }

TEST_P(Range, OfFloat16HoldsInOpsThatFloat32HasRoomFor) {
  using In = const Tensor&;
  sweep(
      {{"softsign", [](In x, In) { return F::softsign(x); }},
       {"einsum of three",
        [](In x, In y) {
          return einsum("ij,kj,k->i", {x, y, full_like(y.select(1, 0), 0x1p-14)});
        }},
       {"einsum that sums ahead",
        [](In x, In y) {
          return einsum("ij,k->k", {x.abs(), full_like(y[0], 0x1p-4)});
        }},
       {"addmm", [](In x, In y) { return addmm(x.slice(1, 0, 4).detach(), x, y.t(), 0.5, 1e-5); }},
       {"broadcast matmul",
        [](In x, In y) {
          return matmul(x.unsqueeze(0), y.view({2, 6, 2}));
        }},
       {"attention",
        [](In x, In y) { return scaled_dot_product_attention(x.detach(), x.detach(), y); }},
       {"embedding_bag",
        [](In x, In) {
          return F::embedding_bag(classes_for(x).view({1, 4}), x.abs());
        }}},
      {half_});
}

TEST_P(Range, ARunningVarianceTakesItsShareOfOneThatWouldNotFit) {
  const Tensor variance = zeros(1, on(kFloat16));

  batch_norm(dense({{-256}, {256}}, kFloat16), {}, {}, zeros_like(variance), variance, true, 0.125,
             1e-5, false);

  EXPECT_DENSE(variance, {2 * 256 * 256 / 8});
}

TEST_P(Range, TheMeanOfNothingIsNaN) {
  const Tensor nothing = zeros({2, 0}, on(kFloat32));
  const auto all_nan = [](const Tensor& x) { return x.to_dense().isnan().all().item<bool>(); };

  for (const Tensor& x :
       {nothing, nothing.to_sparse(), nothing.to_sparse(1), nothing.to_sparse_csr()}) {
    EXPECT_TRUE(all_nan(x.mean()));
    EXPECT_TRUE(all_nan(x.mean(1)));
    EXPECT_TRUE(all_nan(x.mean(1, true)));
    EXPECT_EQ(x.mean(1, true).layout(), x.sum(1, true).layout());
  }
  EXPECT_TRUE(all_nan(zeros({2, 2, 0}, on()).to_sparse(kSparseBsr, {2, 1}, 1).mean(2)));
  EXPECT_TRUE(all_nan(nothing.var(1)));
  EXPECT_TRUE(all_nan(nothing.std(1)));
  EXPECT_TRUE(all_nan(F::mse_loss(nothing, nothing)));
  EXPECT_TRUE(all_nan(F::cross_entropy(nothing.t(), zeros(0, on(kInt64)))));
}

TEST_P(Range, AFastConvolutionGivesTheInfinitiesOfTheDirectOne) {
  const Tensors operands = {ones({8, 32, 8, 8}, on()), ones({32, 32, 3, 3}, on()),
                            ones({8, 32, 6, 6}, on())};
  // The result and both gradients, with one odd element in the images, weight or incoming gradient.
  const auto convolve = [&](ScalarType dtype, size_t odd, double value) {
    Tensors all;
    for (const Tensor& operand : operands) all.push_back(operand.to(dtype, false, true));
    all[odd][0][0][2].slice(0, 1, 3).fill_(value);
    if (std::isfinite(value)) all[(odd + 1) % 3].mul_(0x1p-20);
    const Tensor output = conv2d(all[0].requires_grad_(), all[1].requires_grad_());
    const Tensors gradients = autograd::grad({output}, {all[0], all[1]}, {all[2]});
    return Tensors{output, gradients[0], gradients[1]};
  };

  for (size_t odd = 0; odd < 3; ++odd) {
    const Tensors expected = convolve(kFloat64, odd, INFINITY);
    const Tensors actual = convolve(kFloat32, odd, INFINITY);
    for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(equal(actual[i], expected[i])) << odd << ' ' << i;
  }
  // The sum of two such cells overflows.
  EXPECT_TRUE(allclose(convolve(kFloat32, 0, 3e38)[0], convolve(kFloat64, 0, 3e38)[0]));
}

}  // namespace
}  // namespace lacuna::test
