#include <functional>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(InplaceOption, devices());

/// Applies a layer with the given `inplace` option, and always the same random numbers.
using OptionalWrite = std::function<Tensor(const Tensor&, bool)>;

template <class Layer, class Options>
OptionalWrite layer_with(Options options) {
  return [options](const Tensor& input, bool inplace) {
    manual_seed(1);
    return Layer(Options(options).inplace(inplace))(input);
  };
}

std::vector<OptionalWrite> layers_with_inplace() {
  return {layer_with<nn::ReLU>(nn::ReLUOptions()),
          layer_with<nn::ReLU6>(nn::ReLU6Options()),
          layer_with<nn::SELU>(nn::SELUOptions()),
          layer_with<nn::LeakyReLU>(nn::LeakyReLUOptions().negative_slope(-0.5)),
          layer_with<nn::ELU>(nn::ELUOptions().alpha(2)),
          layer_with<nn::CELU>(nn::CELUOptions().alpha(2)),
          layer_with<nn::Hardtanh>(nn::HardtanhOptions()),
          layer_with<nn::Dropout>(nn::DropoutOptions()),
          layer_with<nn::Dropout2d>(nn::Dropout2dOptions())};
}

TEST_P(InplaceOption, WritesTheInputAndReturnsIt) {
  const Tensor original = linspace(-8, 8, 24, on()).view({2, 3, 2, 2});
  for (const OptionalWrite& layer : layers_with_inplace()) {
    const Tensor input = original.clone();
    const Tensor expected = layer(input, false);
    ASSERT_TRUE(equal(input, original));

    EXPECT_TRUE(layer(input, true).is_same(input));
    EXPECT_TRUE(equal(input, expected));
  }
}

TEST_P(InplaceOption, KeepsTheGradientAndRefusesATrainedLeaf) {
  const Tensor x = linspace(-8, 8, 24, on()).view({2, 3, 2, 2}).clone().requires_grad_();
  const auto gradient = [&](const Tensor& y) { return autograd::grad({y.square().sum()}, {x})[0]; };
  for (const OptionalWrite& layer : layers_with_inplace()) {
    const Tensor hidden = x + 0;

    layer(hidden, true);

    EXPECT_TRUE(allclose(gradient(hidden), gradient(layer(x, false))));
    EXPECT_RAISES(layer(x, true), "leaf");
  }
}

TEST_P(InplaceOption, WritesASparseInput) {
  const Tensor a = coo({{0, 0, 2}}, {3, -5, 1}, {3});

  nn::functional::leaky_relu(a, nn::LeakyReLUOptions().negative_slope(0.5).inplace(true));

  EXPECT_DENSE(a.to_dense(), {-1, 0, 1});
}

}  // namespace
}  // namespace lacuna::test
