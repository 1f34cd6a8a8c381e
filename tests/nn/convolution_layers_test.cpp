// What the table of ops cannot show of convolutions, pooling and normalisation: their modules,
// memory formats, errors, and inputs that span several packs and tasks.

#include <cmath>
#include <sstream>

#include "harness/fixture.h"
#include "lacuna/nn/conv.h"
#include "lacuna/nn/normalization.h"
#include "lacuna/nn/pooling.h"

namespace lacuna::test {
namespace {

namespace F = nn::functional;
constexpr MemoryFormat kLast = MemoryFormat::ChannelsLast;
constexpr std::array kFormats = {MemoryFormat::Contiguous, kLast};
using Function = std::function<Tensor(const Tensors&)>;

/// The result of `f` and the gradient of each input, for a cotangent that is the same on every
/// call.
Tensors with_gradients(const Function& f, Tensors inputs, ScalarType dtype) {
  for (Tensor& input : inputs) input = input.to(dtype).detach().requires_grad_();
  const Tensor result = f(inputs);
  const Tensor cotangent = arange(result.numel(), result.device()).remainder(7) - 3;
  Tensors all = autograd::grad({result}, inputs, {cotangent.to(dtype).view(result.sizes())});
  all.push_back(result.detach());
  return all;
}

/// Compares `f` in float32 with `reference` in float64, and with itself on another number of
/// threads.
void expect_agreement(const Function& f, const Function& reference, const Tensors& inputs) {
  const Tensors expected = with_gradients(reference, inputs, kFloat64);
  set_num_threads(1);
  const Tensors serial = with_gradients(f, inputs, kFloat32);
  set_num_threads(3);
  const Tensors actual = with_gradients(f, inputs, kFloat32);
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i].sizes(), expected[i].sizes());
    EXPECT_LE((actual[i] - expected[i]).abs().max().item<double>(),
              2e-5 * expected[i].abs().max().item<double>())
        << "result " << i;
    EXPECT_TRUE(equal(actual[i], serial[i])) << "result " << i;
  }
}

template <class Holder>
std::string printed(const Holder& module) {
  std::ostringstream text;
  text << module;
  return text.str();
}

class ImageLayers : public DeviceTest {
 protected:
  template <class Holder>
  Holder placed(Holder module) const {
    module->to(device(), kFloat64);
    return module;
  }

  /// With the taps 1, 10, 100 and so on, each digit of a result shows one cell.
  Tensor digits(const nn::Conv1dOptions& options) const {
    const nn::Conv1d layer = placed(nn::Conv1d(nn::Conv1dOptions(options).bias(false)));
    layer->weight.detach().copy_(dense(10).pow(arange(layer->weight.numel(), on())));
    return layer(dense({{1, 2, 3}}));
  }
};
INSTANTIATE_TEST_SUITE_P(, ImageLayers, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(ImageLayers, ConvolutionsPadInEachMode) {
  auto options = nn::Conv1dOptions(1, 1, 3).padding(1);

  EXPECT_DENSE(digits(options), {{210, 321, 32}});
  EXPECT_DENSE(digits(options.padding_mode(kReflect)), {{212, 321, 232}});
  EXPECT_DENSE(digits(options.padding_mode(kReplicate)), {{211, 321, 332}});
  EXPECT_DENSE(digits(options.padding_mode(kCircular)), {{213, 321, 132}});
}

TEST_P(ImageLayers, SamePaddingPutsAnOddCellAfterTheInput) {
  auto options = nn::Conv1dOptions(1, 1, 2);
  const auto tall = placed(nn::Conv2d(nn::Conv2dOptions(2, 3, {4, 3}).padding(kSame)));
  const Tensor images = dense(Array::random({1, 2, 3, 5}, 1));

  EXPECT_DENSE(digits(options.padding(kValid)), {{21, 32}});
  EXPECT_DENSE(digits(options.padding(kSame)), {{21, 32, 3}});
  EXPECT_DENSE(digits(options.padding_mode(kCircular)), {{21, 32, 13}});
  EXPECT_DENSE(tall(images), read(conv2d(pad(images, {1, 1, 1, 2}), tall->weight, tall->bias)));
}

TEST_P(ImageLayers, ResultsAndGradientsKeepTheMemoryFormat) {
  const std::vector<std::function<Tensor(const Tensor&)>> layers = {
      placed(nn::Conv2d(nn::Conv2dOptions(3, 4, 2).padding({1, 0}))), nn::MaxPool2d(2),
      nn::AvgPool2d(2), nn::AdaptiveAvgPool2d(2), placed(nn::BatchNorm2d(3))};
  const Tensor plain = dense(Array::random({2, 3, 4, 5}, 1));

  for (const auto& layer : layers) {
    for (const MemoryFormat format : kFormats) {
      const Tensor images = plain.clone(format).requires_grad_();
      const Tensor result = layer(images);
      EXPECT_TRUE(result.is_contiguous(format));
      EXPECT_TRUE(autograd::grad({result.sum()}, {images})[0].is_contiguous(format));
      EXPECT_DENSE(result, read(layer(plain)));
    }
  }
}

TEST_P(ImageLayers, TheBatchMayBeLeftOut) {
  const std::vector<std::function<Tensor(const Tensor&)>> layers = {
      placed(nn::Conv2d(3, 4, 2)), nn::MaxPool2d(2), nn::AvgPool2d(2),
      nn::AdaptiveAvgPool2d(nn::AdaptiveAvgPool2dOptions({std::nullopt, 2}))};
  const Tensor image = dense(Array::random({3, 4, 5}, 1));

  for (const auto& layer : layers) EXPECT_DENSE(layer(image), read(layer(image.unsqueeze(0))[0]));
  EXPECT_EQ(layers.back()(image).sizes(), IntArrayRef({3, 4, 2}));
}

TEST_P(ImageLayers, AveragesCountPaddingButNeverAnOverhang) {
  const Tensor line = dense({{3, 6, 9, 12}});
  auto options = nn::AvgPool1dOptions(3).stride(2).padding(1).ceil_mode(true);

  EXPECT_DENSE(F::avg_pool1d(line, options), {{3, 9, 6}});
  EXPECT_DENSE(F::avg_pool1d(line, options.count_include_pad(false)), {{4.5, 9, 12}});
  EXPECT_DENSE(F::avg_pool2d(line.unsqueeze(0), nn::AvgPool2dOptions({1, 2}).divisor_override(3)),
               {{{3, 7}}});
}

TEST_P(ImageLayers, TheFirstOfTiedMaximaGetsTheGradientAndNaNWins) {
  const Tensor line = leaf({{2, 2, -kInf, -kInf, kNaN, 5}});

  const auto [values, indices] = nn::MaxPool1d(2)->forward_with_indices(line);
  values.backward(dense({{1, 2, 3}}));

  EXPECT_DENSE(values, {{2, -kInf, kNaN}});
  EXPECT_DENSE(indices, {{0, 2, 4}});
  EXPECT_DENSE(line.grad(), {{1, 0, 2, 0, 3, 0}});
}

TEST_P(ImageLayers, BatchNormTracksUnbiasedStatisticsInTrainingAndUsesThemAfter) {
  const auto norm = placed(nn::BatchNorm1d(nn::BatchNorm1dOptions(1).momentum(0.5).eps(0)));

  EXPECT_DENSE(norm(dense({{2}, {6}})), {{-1}, {1}});
  norm->eval();
  EXPECT_DENSE(norm(dense({{5}})), {{3 / std::sqrt(4.5)}});

  EXPECT_DENSE(norm->running_mean, {2});
  EXPECT_DENSE(norm->running_var, {4.5});
  EXPECT_EQ(norm->num_batches_tracked.item<int64_t>(), 1);
}

TEST_P(ImageLayers, BatchNormWithoutMomentumAveragesAllBatches) {
  const auto norm = placed(nn::BatchNorm1d(nn::BatchNorm1dOptions(1).momentum(std::nullopt)));

  for (const double mean : {1, 2, 9}) norm(dense({{mean - 1}, {mean + 1}}));

  EXPECT_DENSE(norm->running_mean, {4});
  EXPECT_DENSE(norm->running_var, {2});
}

TEST_P(ImageLayers, BatchNormWithoutRunningStatisticsAlwaysUsesTheBatch) {
  const nn::BatchNorm1d norm(
      nn::BatchNorm1dOptions(1).affine(false).track_running_stats(false).eps(0));
  norm->eval();

  EXPECT_DENSE(norm(dense({{2}, {6}})), {{-1}, {1}});
  EXPECT_TRUE(norm->parameters().empty() && norm->buffers().empty());
}

TEST_P(ImageLayers, ALaterTrainingPassLeavesTheGradientOfAnEarlierEvaluation) {
  const auto norm = placed(nn::BatchNorm1d(nn::BatchNorm1dOptions(1).eps(0)));
  const Tensor x = leaf({{2}, {60}});
  norm->eval();
  const Tensor early = norm(x);
  norm->train();
  norm(x);

  EXPECT_DENSE(autograd::grad({early.sum()}, {x})[0], {{1}, {1}});
}

TEST_P(ImageLayers, NormalisationIsPreciseAroundALargeMean) {
  const Tensor x = dense({{1e6 - 1, 1e6 + 1}}, kFloat32);

  EXPECT_DENSE(F::layer_norm(x, F::LayerNormFuncOptions({2}).eps(0)), {{-1, 1}});
  EXPECT_DENSE(F::batch_norm(x.t(), {}, {}, F::BatchNormFuncOptions().training(true).eps(0)),
               {{-1}, {1}});
}

TEST_P(ImageLayers, BadArgumentsRaiseAndChangeNothing) {
  const Tensor images = zeros({1, 4, 3, 3}, on());
  const Tensor weight = zeros({2, 4, 2, 2}, on());
  const auto norm = placed(nn::BatchNorm1d(2));

  EXPECT_RAISES(conv2d(images, weight, {}, 1, 0, 1, 2), "conv2d", "4 channels", "2 groups");
  EXPECT_RAISES(conv2d(images, weight, {}, 1, 0, 3), "conv2d", "does not fit");
  EXPECT_RAISES(conv2d(images, weight, {}, 0), "conv2d", "stride");
  EXPECT_RAISES(conv2d(images, weight, {}, 2, "same"), "conv2d", "stride", "same");
  EXPECT_RAISES(conv2d(images, weight, zeros(3, on())), "conv2d", "bias");
  EXPECT_RAISES(conv2d(images, weight.to(kFloat32)), "conv2d", "float32");
  EXPECT_RAISES(conv1d(images, weight), "conv1d", "[1, 4, 3, 3]");
  EXPECT_RAISES(nn::Conv2d(nn::Conv2dOptions(4, 3, 1).groups(2)), "Conv2d", "groups");
  EXPECT_RAISES(nn::Conv2dOptions(4, 3, {1, 2, 3}), "2 dims", "3 numbers");
  EXPECT_RAISES(max_pool2d(images, 2, 1, 2), "max_pool2d", "padding", "half");
  EXPECT_RAISES(layer_norm(images, 4), "layer_norm", "normalized_shape");
  EXPECT_RAISES(norm(zeros({4, 3}, on())), "BatchNorm1d", "[4, 3]");
  EXPECT_RAISES(norm(ones({1, 2}, on())), "batch_norm", "more than one value");
  EXPECT_DENSE(norm->running_mean, {0, 0});
  EXPECT_EQ(norm->num_batches_tracked.item<int64_t>(), 0);
}

TEST_P(ImageLayers, ClonesHaveTheirOwnState) {
  const auto norm = placed(nn::BatchNorm1d(1));
  const auto conv = placed(nn::Conv1d(1, 2, 1));
  const Tensor x = dense({{2, 6}});

  norm->clone()->as<nn::BatchNorm1d>()->forward(x.t());

  EXPECT_DENSE(norm->running_mean, {0});
  EXPECT_DENSE(conv->clone()->as<nn::Conv1d>()->forward(x), read(conv(x)));
}

TEST(ImageModules, PrintTheirOptions) {
  EXPECT_EQ(printed(nn::Conv2d(nn::Conv2dOptions(2, 4, {3, 1}).padding(kSame).groups(2))),
            "Conv2d(2, 4, kernel_size=[3, 1], stride=[1, 1], padding=same, groups=2)");
  EXPECT_EQ(printed(nn::MaxPool1d(2)),
            "MaxPool1d(kernel_size=[2], stride=[2], padding=[0], ceil_mode=false, dilation=[1])");
  EXPECT_EQ(printed(nn::LayerNorm(nn::LayerNormOptions({4}))),
            "LayerNorm([4], eps=1e-05, elementwise_affine=true)");
}

LACUNA_SUITE(LayerKernels, targets());

TEST_P(LayerKernels, NormalisationAgreesWithItsDefinition) {
  const auto definition = [](const Tensor& x, IntArrayRef dims) {
    return (x - x.mean(dims, true)) / (x.var(dims, false, true) + 1e-5).sqrt();
  };
  manual_seed(0);
  const Tensor images = randn({3, 37, 18, 19}, on(kFloat32)) + 2;
  for (const MemoryFormat format : kFormats) {
    expect_agreement(
        [](const Tensors& x) { return batch_norm(x[0], x[1], x[2], {}, {}, true); },
        [&](const Tensors& x) {
          return definition(x[0], {0, 2, 3}) * x[1].view({-1, 1, 1}) + x[2].view({-1, 1, 1});
        },
        {images.contiguous(format), randn(37, on(kFloat32)), randn(37, on(kFloat32))});
  }
  expect_agreement(
      [](const Tensors& x) { return layer_norm(x[0], 1111, x[1], x[2]); },
      [&](const Tensors& x) { return definition(x[0], 1) * x[1] + x[2]; },
      {randn({33, 1111}, on(kFloat32)), randn(1111, on(kFloat32)), randn(1111, on(kFloat32))});
}

TEST_P(LayerKernels, PoolingAgreesWithReducingBlocks) {
  manual_seed(0);
  const Tensor images = randn({3, 37, 18, 20}, on(kFloat32));
  const auto blocks = [](const Tensors& x) { return x[0].reshape({3, 37, 6, 3, 10, 2}); };

  expect_agreement(
      [](const Tensors& x) {
        return max_pool2d(x[0], {3, 2});
      },
      [&](const Tensors& x) {
        return blocks(x).amax({3, 5});
      },
      {images});
  expect_agreement(
      [](const Tensors& x) {
        return avg_pool2d(x[0], {3, 2});
      },
      [&](const Tensors& x) {
        return blocks(x).mean({3, 5});
      },
      {images});
}

std::vector<Setting> on_cpu(std::vector<Setting> settings) {
  std::erase_if(settings, [](const Setting& setting) { return setting.device != kCPU; });
  return settings;
}

LACUNA_SUITE(Winograd, on_cpu(targets()));

// Float32 takes Winograd's route here. The table of ops checks the one that float64 takes.
TEST_P(Winograd, WideThreeByThreeConvolutionsAgreeWithFloat64) {
  const Function convolve = [](const Tensors& x) { return conv2d(x[0], x[1], x[2], 1, {0, 3}); };
  manual_seed(0);
  // Odd sizes leave tiles half empty; the first has many tiles, and the second many channels.
  for (const auto& [images, filters] : {std::pair<Shape, Shape>{{3, 32, 27, 25}, {32, 32, 3, 3}},
                                        {{4, 96, 11, 7}, {128, 96, 3, 3}}}) {
    for (const MemoryFormat format : kFormats) {
      expect_agreement(
          convolve, convolve,
          {randn(images).contiguous(format), randn(filters).contiguous(format), randn(filters[0])});
    }
  }
}

LACUNA_SUITE(ConvolutionTiles, on_cpu(devices()));

// The table of ops checks float64, which takes the other route.
TEST_P(ConvolutionTiles, AgreeWithProductsOfPatches) {
  struct Case {
    Shape input;
    Shape weight;
    int64_t stride;
    int64_t groups;
  };
  // Several chunks of images with a short last one; slices of channels; groups; one image; a
  // 1x1 kernel, which is a matrix product.
  const std::vector<Case> cases = {{{7, 19, 30, 31}, {21, 19, 3, 2}, 1, 1},
                                   {{3, 128, 9, 8}, {256, 128, 3, 3}, 2, 1},
                                   {{5, 32, 40, 40}, {32, 8, 3, 3}, 1, 4},
                                   {{1, 64, 17, 17}, {64, 64, 3, 3}, 1, 1},
                                   {{3, 19, 9, 11}, {35, 19, 1, 1}, 1, 1}};
  manual_seed(0);
  for (const Case& c : cases) {
    const Function convolve = [&](const Tensors& x) {
      return conv2d(x[0], x[1], x[2], c.stride, c.weight[2] / 2, 1, c.groups);
    };
    for (const auto& [images, weight] :
         {std::pair(kFormats[0], kFormats[0]), {kLast, kFormats[0]}, {kLast, kLast}}) {
      SCOPED_TRACE(IntArrayRef(c.weight));
      expect_agreement(convolve, convolve,
                       {randn(c.input).contiguous(images), randn(c.weight).contiguous(weight),
                        randn(c.weight[0])});
    }
  }
}

}  // namespace
}  // namespace lacuna::test
