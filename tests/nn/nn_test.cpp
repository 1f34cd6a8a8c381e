#include <algorithm>
#include <cmath>
#include <numbers>

#include "autograd/true_derivatives.h"
#include "harness/fixture.h"
#include "harness/reference.h"
#include "lacuna/autograd/inference_mode.h"
#include "lacuna/check.h"
#include "lacuna/nn/containers.h"

namespace lacuna::test {
namespace {

namespace F = nn::functional;

/// A sparse parameter, two buffers, and a layer that is registered twice.
struct NetImpl : nn::Module {
  NetImpl() {
    scale = register_parameter("scale", tensor({{1.0, 0.0}, {0.0, 2.0}}).to_sparse());
    average = register_buffer("average", zeros({2}));
    steps = register_buffer("steps", zeros({}, kInt64));
    register_module("layer", layer);
    register_module("drop", drop);
    register_module("again", layer);
  }

  Tensor forward(const Tensor& x) const { return layer(linear(x, scale)); }

  Tensor scale, average, steps;
  nn::Linear layer{2, 3};
  nn::Dropout drop{0.5};
};
LACUNA_MODULE(Net);

TEST(ModuleTree, ListsEachTensorOnceByItsDottedPath) {
  const Net net;

  EXPECT_EQ(net->named_parameters().keys(),
            (std::vector<std::string>{"scale", "layer.weight", "layer.bias"}));
  EXPECT_EQ(net->named_buffers().keys(), (std::vector<std::string>{"average", "steps"}));
  EXPECT_TRUE(net->parameters().at(1).is_same(net->layer->weight));
  EXPECT_EQ(net->parameters(false).size(), 1U);
  EXPECT_EQ(net->children().at(1), net->drop.ptr());
  EXPECT_TRUE(net->scale.requires_grad());
  EXPECT_FALSE(net->average.requires_grad());
}

TEST(ModuleTree, PassesTheTrainingModeDown) {
  const Net net;

  net->eval();
  EXPECT_FALSE(net->drop->is_training());
  net->train();
  EXPECT_TRUE(net->drop->is_training());
}

TEST(ModuleTree, RefusesBadRegistrations) {
  const Net net;

  EXPECT_RAISES(net->register_parameter("scale", ones({1})), "register_parameter", "scale");
  EXPECT_RAISES(net->register_buffer("a.b", ones({1})), "register_buffer", "a.b");
  EXPECT_RAISES(net->register_module("", nn::Dropout()), "register_module");
  EXPECT_RAISES(net->register_parameter("derived", net->scale * 2), "register_parameter", "detach");
  EXPECT_THROW(nn::Linear(nullptr)->parameters(), Error);
  EXPECT_EQ(net->parameters().size(), 3U);
}

LACUNA_SUITE(Modules, devices());

TEST_P(Modules, ConvertInPlaceWithTheirGradients) {
  const Net net;
  const Tensor weight = net->layer->weight;
  net(tensor({{1.0, 1.0}})).sum().backward();

  net->to(device(), kFloat64);

  EXPECT_EQ(weight.dtype(), kFloat64);
  EXPECT_TRUE(weight.requires_grad() && weight.is_leaf());
  EXPECT_DENSE(weight.grad(), {{1, 2}, {1, 2}, {1, 2}});
  EXPECT_SPARSE(net->scale, {{1, _}, {_, 2}});
  EXPECT_EQ(net->scale.grad().dtype(), kFloat64);
  EXPECT_EQ(net->average.dtype(), kFloat64);
  EXPECT_EQ(net->steps.dtype(), kInt64);
  EXPECT_EQ(net->steps.device(), device());
}

TEST_P(Modules, ZeroGradDropsOrClearsGradients) {
  const Net net;
  net->to(device());
  net(ones({1, 2}, device())).sum().backward();

  net->zero_grad(false);
  EXPECT_DENSE(net->layer->bias.grad(), {0, 0, 0});
  EXPECT_SPARSE(net->scale.grad(), {{0, _}, {_, 0}});

  nn::utils::zero_grad(net->layer->weight);
  EXPECT_FALSE(net->layer->weight.grad().defined());
  net->zero_grad();
  EXPECT_FALSE(net->layer->bias.grad().defined());
}

TEST_P(Modules, LinearTakesDenseAndSparseInputs) {
  const nn::Linear layer(3, 2);
  layer->to(device(), kFloat64);
  layer->weight.data().copy_(matrix_x().t());
  layer->bias.data().copy_(dense({100, 200}));

  EXPECT_DENSE(layer(matrix_a()), {{111, 214}, {109, 212}});
  EXPECT_DENSE(layer(dense({1, 0, 2})), {111, 214});
}

TEST_P(Modules, LinearStartsUniformWithinTheBoundOfItsFanIn) {
  const nn::Linear layer(nn::LinearOptions(100, 50).bias(false));
  const Array weights = read(layer->weight);

  EXPECT_EQ(weights.sizes, Shape({50, 100}));
  EXPECT_NEAR(ref::max(weights.values), 0.0995, 0.0005);
  EXPECT_NEAR(ref::min(weights.values), -0.0995, 0.0005);
  EXPECT_FALSE(layer->bias.defined());
  EXPECT_EQ(layer->parameters().size(), 1U);
}

TEST_P(Modules, DropoutActsOnlyInTraining) {
  const nn::Dropout drop(1.0);

  EXPECT_DENSE(drop(dense({1, 2})), {0, 0});
  EXPECT_DENSE(F::dropout(dense({1, 2}), F::DropoutFuncOptions().p(1)), {0, 0});
  EXPECT_DENSE(F::dropout(dense({1, 2}), F::DropoutFuncOptions().p(1).training(false)), {1, 2});
  drop->eval();
  EXPECT_DENSE(drop(dense({1, 2})), {1, 2});
  EXPECT_RAISES(nn::Dropout(-0.5), "Dropout", "-0.5");
}

TEST_P(Modules, Dropout2dDropsWholeChannels) {
  const nn::Dropout2d drop(0.5);
  const Tensor images = ones({8, 8, 2, 3}, on()).contiguous(MemoryFormat::ChannelsLast);

  const Tensor dropped = drop(images);

  EXPECT_DENSE(unique(dropped.sum({2, 3})), {0, 12});
  EXPECT_TRUE(dropped.is_contiguous(MemoryFormat::ChannelsLast));
  EXPECT_RAISES(drop(images[0]), "Dropout2d", "[batch, channels");
  drop->eval();
  EXPECT_TRUE(equal(drop(images), images));
}

TEST_P(Modules, ActivationsTakeTheirOptions) {
  EXPECT_DENSE(F::leaky_relu(dense({-2, 2})), {-0.02, 2});
  EXPECT_DENSE(F::leaky_relu(dense({-2}), F::LeakyReLUFuncOptions().negative_slope(0.5)), {-1});
  EXPECT_DENSE(F::elu(dense({-std::log(2)}), F::ELUFuncOptions().alpha(3)), {-1.5});
}

TEST_P(Modules, InitialisersGiveTheVarianceOfTheirFans) {
  // Fan in 80, fan out 800. Five standard errors of a variance from 16,000 draws are 6%.
  const Tensor weight = zeros({200, 20, 4}, on()).requires_grad_();
  const auto expect_variance = [](const Tensor& filled, double expected) {
    const Array squares = ref::map(read(filled), [](double x) { return x * x; });
    EXPECT_NEAR(ref::mean(squares.values), expected, 0.06 * expected);
  };

  expect_variance(nn::init::xavier_uniform_(weight, 3), 9 * 2.0 / 880);
  expect_variance(nn::init::xavier_normal_(weight), 2.0 / 880);
  expect_variance(nn::init::kaiming_uniform_(weight, 2), 2.0 / (5 * 80));
  expect_variance(nn::init::kaiming_normal_(weight), 2.0 / 80);
  expect_variance(nn::init::uniform_(weight, -3, 3), 3);
  expect_variance(nn::init::normal_(weight, 0, 2), 4);
  EXPECT_TRUE(weight.is_leaf());
  EXPECT_RAISES(nn::init::xavier_uniform_(dense({1})), "xavier_uniform_");
}

TEST_P(Modules, InitialisersFillWithConstants) {
  EXPECT_DENSE(nn::init::constant_(leaf({5, 6}), 2.5), {2.5, 2.5});
  EXPECT_DENSE(nn::init::zeros_(leaf({5, 6})), {0, 0});
  EXPECT_DENSE(nn::init::ones_(leaf({5, 6})), {1, 1});
}

TEST_P(Modules, InitialisersCountTheStoredEntriesOfASparseTensor) {
  // 40 entries a row, and 80 a column.
  const Tensor weight = (arange(80000, device()) % 5 == 0)
                            .view({400, 200})
                            .to_sparse_csr()
                            .to(kFloat64)
                            .requires_grad_();
  const auto variance = [](const Tensor& filled) {
    return filled.values().square().mean().item<double>();
  };

  EXPECT_NEAR(variance(nn::init::kaiming_normal_(weight)), 2.0 / 40, 0.003);
  EXPECT_NEAR(variance(nn::init::kaiming_uniform_(weight, 0, kFanOut, kTanh)), 25.0 / 9 / 80,
              0.002);
  EXPECT_EQ(weight._nnz(), 16000);
  EXPECT_DENSE(nn::init::constant_(uncoalesced_u(), 2).to_dense(), {2, 2, 0});
  EXPECT_RAISES(nn::init::orthogonal_(weight), "orthogonal_", "dense");
}

TEST_P(Modules, TruncatedNormalsHaveTheMeanOfTheirInterval) {
  const auto density = [](double x) {
    return std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
  };
  const auto above = [](double x) { return std::erfc(x / std::numbers::sqrt2) / 2; };

  for (const auto& [a, b] : {std::pair(-1.0, 3.0), {-0.5, 1.0}, {8.0, kInf}, {-2.0, -1.0}}) {
    const Tensor draws =
        (nn::init::trunc_normal_(empty(10000, on()), 5, 2, 5 + 2 * a, 5 + 2 * b) - 5) / 2;

    EXPECT_NEAR(draws.mean().item<double>(), (density(a) - density(b)) / (above(a) - above(b)),
                5 * draws.std().item<double>() / 100);
    EXPECT_TRUE(((draws > a) & (draws < b)).all().item<bool>());
  }
}

TEST_P(Modules, StructuredInitialisersHaveTheirStructure) {
  const Tensor wide = nn::init::orthogonal_(empty({7, 3, 3}, on()), 2).flatten(1);
  const Tensor tall = nn::init::orthogonal_(empty({9, 5}, on()));

  EXPECT_TRUE(allclose(wide.mm(wide.t()), 4 * eye(7, on()), 0, 1e-13));
  EXPECT_TRUE(allclose(tall.t().mm(tall), eye(5, on()), 0, 1e-13));
  EXPECT_DENSE(nn::init::eye_(matrix_x().requires_grad_()), {{1, 0}, {0, 1}, {0, 0}});
  EXPECT_DENSE(nn::init::dirac_(ones({2, 1, 3}, on()), 2).squeeze(1), {{0, 1, 0}, {0, 1, 0}});
  EXPECT_DENSE(nn::init::sparse_(empty({10, 2}, on()), 0.75).count_nonzero(0), {2, 2});
}

TEST_P(Modules, ActivationsFollowTheirDefinitionsWithTrueDerivatives) {
  using std::exp, std::log1p, std::tanh;
  const auto clamp = [](double x, double low, double high) { return std::clamp(x, low, high); };
  const std::vector<std::pair<nn::AnyModule, std::function<double(double)>>> layers = {
      {nn::AnyModule(nn::ReLU6()), [&](double x) { return clamp(x, 0, 6); }},
      {nn::AnyModule(nn::Hardtanh(nn::HardtanhOptions().max_val(2))),
       [&](double x) { return clamp(x, -1, 2); }},
      {nn::AnyModule(nn::Hardswish()), [&](double x) { return x * clamp(x + 3, 0, 6) / 6; }},
      {nn::AnyModule(nn::GELU(nn::GELUOptions().approximate("tanh"))),
       [](double x) {
         return x / 2 * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
       }},
      {nn::AnyModule(nn::Mish()), [](double x) { return x * tanh(log1p(exp(x))); }},
      {nn::AnyModule(nn::SELU()),
       [](double x) { return x > 0 ? 1.0507009873554805 * x : 1.7580993408473766 * (exp(x) - 1); }},
      {nn::AnyModule(nn::CELU(nn::CELUOptions().alpha(2))),
       [](double x) { return x > 0 ? x : 2 * (exp(x / 2) - 1); }},
      {nn::AnyModule(nn::LogSigmoid()), [](double x) { return -log1p(exp(-x)); }},
      {nn::AnyModule(nn::Softsign()), [](double x) { return x / (1 + std::abs(x)); }}};
  const Array points = {-45, -3.5, -0.7, 0.3, 2.5, 7, 45};

  for (const auto& layer : layers) {
    SCOPED_TRACE(layer.first.ptr()->name());
    EXPECT_DENSE(layer.first.forward(dense(points)), ref::map(points, layer.second));
    expect_true_derivatives([&](const Tensors& x) { return layer.first.forward(x[0]); },
                            {leaf(points)});
  }
}

TEST_P(Modules, PReLULearnsASlopeForEachChannel) {
  const Tensor x = leaf({{-1, -2}, {3, -4}});

  EXPECT_DENSE(prelu(x, dense({10, 100})), {{-10, -200}, {3, -400}});
  expect_true_derivatives([](const Tensors& in) { return prelu(in[0], in[1]); },
                          {x, leaf({0, -2})});
  EXPECT_RAISES(prelu(x, dense({1, 2, 3})), "prelu", "[3]", "2 channels");
}

TEST_P(Modules, ActivationsThroughZeroKeepAPattern) {
  EXPECT_SPARSE(nn::Hardswish()(matrix_a()), {{4.0 / 6, _, 10.0 / 6}, {_, 3, _}});
  EXPECT_SPARSE(nn::ReLU6()(uncoalesced_u()), {5, 6, _});
  EXPECT_RAISES(hardtanh(matrix_a(), 1, 2), "hardtanh", "dense");
}

TEST(UserCode, ChecksStreamTheirMessage) {
  const auto check = [](int64_t size) {
    LACUNA_CHECK(size > 0);
    LACUNA_CHECK(size == 1, "sizes are ", ones(size).sizes());
  };

  check(1);
  EXPECT_RAISES(check(0), "size > 0");
  EXPECT_RAISES(check(2), "sizes are [2]");
}

TEST(UserCode, InferenceModeRecordsNothing) {
  const nn::Linear layer(1, 1);
  {
    const InferenceMode guard;
    EXPECT_TRUE(InferenceMode::is_enabled());
    EXPECT_FALSE(layer(ones(1)).requires_grad());
  }
  EXPECT_FALSE(InferenceMode::is_enabled());
  EXPECT_TRUE(layer(ones(1)).requires_grad());
}

}  // namespace
}  // namespace lacuna::test
