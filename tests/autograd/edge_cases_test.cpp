// Derivatives and values where smooth samples near 1 never go: ties, masks, padding and far tails.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

using autograd::forward_ad::make_dual;
using autograd::forward_ad::unpack_dual;

LACUNA_SUITE(EdgeCases, devices());

TEST_P(EdgeCases, TiedMaximaShareTheTangent) {
  const Tensor x = make_dual(dense({2, 2, 1}), dense({1, 3, 5}));

  EXPECT_DENSE(unpack_dual(x.amax(0)).tangent, 2);
}

TEST_P(EdgeCases, ClampBetweenEqualBoundsFollowsThemEvenWhereTheInputMeetsThem) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor bound = leaf({2, 2, 2});

  x.clamp(bound, bound).sum().backward();

  EXPECT_DENSE(x.grad(), {0, 0, 0});
  EXPECT_DENSE(bound.grad(), {1, 1, 1});
}

TEST_P(EdgeCases, AMaskedRowOfLogSoftmaxHasNoTangent) {
  const Tensor a = make_dual(sparse({{-kInf, -kInf}, {0, 0}}), dense({{1, 3}, {1, 3}}));

  EXPECT_SPARSE(unpack_dual(sparse::log_softmax(a, 1)).tangent, {{0, 0}, {-1, 1}});
}

TEST_P(EdgeCases, ThePaddingRowOfAnEmbeddingHasNoTangent) {
  const Tensor table = make_dual(dense({{1, 2}, {3, 4}}), dense({{5, 6}, {7, 8}}));

  EXPECT_DENSE(unpack_dual(embedding(table, longs({1, 0}), 0)).tangent, {{7, 8}, {0, 0}});
}

TEST_P(EdgeCases, TheGradientOfANormalisationHasATangentFromItsWeightAlone) {
  const Tensor x = leaf({1, 2, 4});
  const Tensor direction = dense({3, -1, 2});
  const auto gradient = [&](const Tensor& weight) {
    return autograd::grad({layer_norm(x, {3}, weight)}, {x}, {dense({1, 5, 2})})[0];
  };

  const Tensor dual = gradient(make_dual(dense({1, 2, 3}), direction));

  // The gradient is linear in the weight.
  EXPECT_DENSE(unpack_dual(dual).tangent, read(gradient(direction)));
}

TEST_P(EdgeCases, ActivationsHaveTheirSlopeFarFromZeroInATrackedPassToo) {
  const Tensor x = leaf({-25, -7, -4, 4, 7, 25});
  using Activation = Tensor (*)(const Tensor&);
  for (const Activation f :
       std::initializer_list<Activation>{hardswish, hardsigmoid, relu6, mish, silu, selu,
                                         log_sigmoid, [](const Tensor& in) { return gelu(in); },
                                         [](const Tensor& in) { return gelu(in, "tanh"); },
                                         [](const Tensor& in) { return softplus(in); }}) {
    const Array differences = read((f(x + 1e-5) - f(x - 1e-5)) / 2e-5);
    for (const bool tracked : {false, true}) {
      EXPECT_DENSE(autograd::grad({f(x).sum()}, {x}, {}, false, tracked)[0], differences,
                   kSixDecimals);
    }
  }
}

TEST_P(EdgeCases, SoftmaxOfUnsortedSegmentsSurvivesScoresFarBelowZero) {
  const Tensor scores = dense({-1000, -2000, -1000, -2000});

  EXPECT_DENSE(sparse::segment_softmax(scores, longs({1, 0, 1, 0}), 2), {0.5, 0.5, 0.5, 0.5});
}

TEST_P(EdgeCases, ALongSumInAProductOfTwoSparseMatricesDoesNotDrift) {
  const Tensor row = full({1, 20'000}, 0.1, on(kFloat32)).to_sparse();
  const Tensor column = ones({20'000, 1}, on(kFloat32)).to_sparse();

  EXPECT_NEAR(mm(row, column).to_dense().item<double>(), 2000, 0.01);
}

}  // namespace
}  // namespace lacuna::test
