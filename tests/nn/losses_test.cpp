#include <cmath>

#include "autograd/true_derivatives.h"
#include "harness/fixture.h"

namespace lacuna::test {
namespace {

namespace F = nn::functional;
using std::log;

LACUNA_SUITE(Losses, targets());

TEST_P(Losses, CrossEntropyAveragesOverTheBatch) {
  const Tensor scores = leaf({{0, std::log(3)}, {1000, 1000}});

  const Tensor loss = F::cross_entropy(scores, longs({0, 1}));
  loss.backward();

  EXPECT_NEAR(loss.item<double>(), (std::log(4) + std::log(2)) / 2, 1e-12);
  EXPECT_DENSE(scores.grad(), {{-0.375, 0.375}, {0.25, -0.25}});
}

TEST_P(Losses, ClassWeightsScaleTermsAndTheMeansDivisor) {
  const Tensor scores = dense({{-1, -2}, {-3, -4}, {-5, -6}});
  const Tensor targets = longs({0, 1, 1});
  auto options = F::NLLLossFuncOptions().weight(dense({1, 10}));

  EXPECT_DENSE(F::nll_loss(scores, targets, options), 101.0 / 21);
  EXPECT_DENSE(F::nll_loss(scores, targets, options.reduction(kSum)), 101);
  EXPECT_DENSE(F::nll_loss(scores, targets, options.reduction(kNone)), {1, 40, 60});
}

TEST_P(Losses, IgnoredTargetsAddNothingEvenBesideInfinities) {
  const Tensor scores = leaf({{-1, -kInf}, {-kInf, -kInf}, {-5, -6}});

  const Tensor loss = F::nll_loss(scores, longs({0, -100, 1}));
  loss.backward();

  EXPECT_DENSE(loss, 3.5);
  EXPECT_DENSE(scores.grad(), {{-0.5, 0}, {0, 0}, {0, -0.5}});
  EXPECT_DENSE(F::nll_loss(scores, longs({0, 1, 1}), F::NLLLossFuncOptions().ignore_index(1)), 1);
}

TEST_P(Losses, SquaredErrorTakesEachReduction) {
  EXPECT_DENSE(F::mse_loss(dense({1, 5}), dense({2, 2})), 5);
  EXPECT_DENSE(F::mse_loss(dense({1, 5}), dense({2, 2}), kSum), 10);
  EXPECT_DENSE(F::mse_loss(dense({1, 5}), dense({2, 2}), kNone), {1, 9});
  EXPECT_DENSE(F::mse_loss(dense({kInf}, kFloat32), dense({2}, kFloat32)), kInf);
}

TEST_P(Losses, NameABadTarget) {
  const Tensor scores = matrix_x();

  EXPECT_RAISES(F::cross_entropy(scores, longs({0, 7, 1})), "cross_entropy", "7", "2");
  EXPECT_RAISES(F::nll_loss(scores, longs({0, -1, 1})), "nll_loss", "-1");
  EXPECT_RAISES(F::nll_loss(scores.narrow(1, 0, 0), longs({-100, -100, -100})), "nll_loss",
                "no classes");
  EXPECT_RAISES(F::cross_entropy(scores, longs({0, 1})), "cross_entropy", "[3, 2]", "[2]");
  EXPECT_RAISES(F::cross_entropy(scores, dense({0, 1, 1})), "cross_entropy", "float64");
  EXPECT_RAISES(F::nll_loss(scores, longs({0, 1, 1}), F::NLLLossFuncOptions().weight(dense({1}))),
                "nll_loss", "weight");
  EXPECT_RAISES(F::mse_loss(scores, scores[0]), "mse_loss", "[3, 2]", "[2]");
}

TEST_P(Losses, CrossEntropyIsThePickedLogSoftmaxAtAnyWidth) {
  for (const int64_t classes : {1, 10, 16, 41, 5000}) {
    const Tensor scores = (5 * randn({20000 / classes, classes}, device())).requires_grad_();
    const Tensor exact = scores.detach().to(kFloat64).requires_grad_();
    const Tensor targets = randint(classes, scores.size(0), device());
    const Tensor logs = exact.log_softmax(1);

    const Tensor losses = F::cross_entropy(
        scores, targets, F::CrossEntropyFuncOptions().label_smoothing(0.25).reduction(kNone));
    const Tensor expected =
        -0.75 * logs.gather(1, targets.unsqueeze(1)).squeeze(1) - 0.25 * logs.mean(1);
    (losses.sum() + expected.sum()).backward();

    EXPECT_TRUE(allclose(losses.to(kFloat64), expected, 1e-6, 1e-6));
    EXPECT_TRUE(allclose(scores.grad().to(kFloat64), exact.grad(), 0, 1e-6));
  }
}

TEST_P(Losses, CrossEntropySkipsMaskedClassesAndIgnoredRows) {
  const Tensor scores = leaf({{0, -kInf, 0}, {-kInf, -kInf, -kInf}});

  const Tensor loss = F::cross_entropy(scores, longs({0, -100}));
  loss.backward();

  EXPECT_DENSE(loss, log(2));
  EXPECT_DENSE(scores.grad(), {{-0.5, 0, 0.5}, {0, 0, 0}});
  EXPECT_DENSE(F::cross_entropy(scores[0], dense({0.5, 0, 0.5})), log(2));
  EXPECT_TRUE(F::cross_entropy(scores, longs({0, 0})).isnan().item<bool>());
}

TEST_P(Losses, CrossEntropyTakesWeightsSmoothingProbabilitiesAndImages) {
  const Tensor scores = leaf({{0, log(3)}, {0, 0}});
  const auto options = F::CrossEntropyFuncOptions().weight(dense({1, 10})).label_smoothing(0.5);
  const double first = 0.75 * log(4) + 2.5 * log(4.0 / 3);
  const double second = 7.75 * log(2);

  EXPECT_DENSE(F::cross_entropy(scores, longs({0, 1}), options), (first + second) / 11);
  EXPECT_DENSE(F::cross_entropy(scores, dense({{1, 0}, {0, 1}}), options), (first + second) / 2);
  EXPECT_DENSE(F::cross_entropy(scores.t().unsqueeze(0), longs({0, 1}).unsqueeze(0),
                                F::CrossEntropyFuncOptions().reduction(kNone))[0],
               {log(4), log(2)});
  EXPECT_EQ(F::cross_entropy(scores.to(kBFloat16), longs({0, 1})).dtype(), kBFloat16);
}

TEST_P(Losses, RegressionLossesFollowTheirDefinitions) {
  const Tensor x = dense({1, -4});
  const Tensor y = dense({0, 0});

  EXPECT_DENSE(nn::L1Loss()(x, y), 2.5);
  EXPECT_DENSE(nn::HuberLoss(nn::HuberLossOptions(kNone).delta(2))(x, y), {0.5, 6});
  EXPECT_DENSE(nn::SmoothL1Loss(nn::SmoothL1LossOptions(kNone).beta(2))(x, y), {0.25, 3});
  EXPECT_DENSE(nn::SmoothL1Loss(nn::SmoothL1LossOptions(kSum).beta(0))(x, y), 5);
  EXPECT_DENSE(nn::PoissonNLLLoss()(dense({log(2)}), dense({3})), 2 - 3 * log(2));
}

TEST_P(Losses, ProbabilityLossesStayFiniteAtTheEnds) {
  const Tensor sure = leaf({0, 1, 0.25});
  const auto unreduced = F::BinaryCrossEntropyFuncOptions().reduction(kNone);

  F::binary_cross_entropy(sure, dense({0, 1, 1})).backward();

  EXPECT_DENSE(sure.grad(), {0, 0, -4.0 / 3});
  EXPECT_DENSE(F::binary_cross_entropy(sure, dense({1, 1, 1}), unreduced), {100, 0, log(4)});
  EXPECT_DENSE(F::binary_cross_entropy_with_logits(dense({-1000, 1000}), dense({1, 1})), 500);
  EXPECT_DENSE(F::kl_div(dense({{-kInf, log(0.5)}}), dense({{0, 1}}), kBatchMean), log(2));
  EXPECT_RAISES(F::binary_cross_entropy(dense({2}), dense({1})),
                "binary_cross_entropy_with_logits");
}

TEST_P(Losses, AModulesWeightsAreBuffersThatMoveWithIt) {
  const nn::BCEWithLogitsLoss loss(nn::BCEWithLogitsLossOptions().pos_weight(tensor({3.0, 5.0})));

  loss->to(device(), kFloat64);

  EXPECT_DENSE(loss(dense({0, 0}), dense({1, 0})), 2 * log(2));
  EXPECT_EQ(loss->clone()->named_buffers().keys(), std::vector<std::string>{"pos_weight"});
}

TEST_P(Losses, MarginLossesPenaliseOnlyViolations) {
  const Tensor a = dense({{3, 4}, {3, 4}});
  const Tensor b = dense({{1, 0}, {0, 1}});

  EXPECT_DENSE(nn::MarginRankingLoss(nn::MarginRankingLossOptions().margin(1))(
                   dense({5, 5}), dense({3, 3}), dense({1, -1})),
               1.5);
  EXPECT_DENSE(nn::CosineEmbeddingLoss()(a, b, dense({1, -1})), (0.4 + 0.8) / 2);
  EXPECT_DENSE(nn::HingeEmbeddingLoss()(dense({2, 0.25, 9}), dense({1, -1, -1})), 2.75 / 3);
  EXPECT_DENSE(nn::TripletMarginLoss(nn::TripletMarginLossOptions().eps(0))(0 * a, a, b), 5);
  EXPECT_DENSE(nn::SoftMarginLoss()(dense({log(3)}), dense({-1})), log(4));
}

TEST_P(Losses, NormalizeLeavesZerosAndPatternsAlone) {
  EXPECT_DENSE(F::normalize(dense({{3, 4}, {0, 0}})), {{0.6, 0.8}, {0, 0}});
  EXPECT_SPARSE(F::normalize(matrix_a(), F::NormalizeFuncOptions().p(1)),
                {{1.0 / 3, _, 2.0 / 3}, {_, 1, _}});
  EXPECT_DENSE(F::cosine_similarity(dense({{3, 4}, {0, 0}}), dense({{2, 0}})), {0.6, 0});
}

LACUNA_SUITE(LossDerivatives, devices());

TEST_P(LossDerivatives, AreTrueToSecondOrder) {
  const Tensor x = leaf({{0.2, 0.9, 0.5}, {0.7, 0.1, 0.35}, {0.3, 0.6, 0.8}});
  const Tensor y = leaf({{0.3, 0.2, 0.45}, {0.1, 0.8, 0.4}, {0.9, 0.5, 0.1}});
  const auto smooth = F::CrossEntropyFuncOptions().label_smoothing(0.1);
  const std::vector<autograd::TensorFunction> losses = {
      [&](const Tensors& in) {
        return F::cross_entropy(in[0] * in[1], longs({2, -100, 0}), smooth);
      },
      [&](const Tensors& in) { return F::cross_entropy(in[0], in[1], smooth); },
      [](const Tensors& in) {
        return F::huber_loss(in[0], in[1], F::HuberLossFuncOptions().delta(0.25));
      },
      [](const Tensors& in) { return F::binary_cross_entropy(in[0], in[1]); },
      [](const Tensors& in) { return F::binary_cross_entropy_with_logits(in[0] - 0.5, in[1]); },
      [](const Tensors& in) { return F::kl_div(in[0], in[1]); },
      [](const Tensors& in) { return F::mse_loss(in[0], in[1]); }};

  for (const auto& loss : losses) expect_true_derivatives(loss, {x, y});
}

TEST_P(Losses, BinaryCrossEntropyRefusesATargetThatIsNoProbability) {
  EXPECT_RAISES((nn::functional::binary_cross_entropy(dense({0.5, 0.5}), dense({1, -1})).cpu()),
                "binary_cross_entropy", "target");
}

}  // namespace
}  // namespace lacuna::test
