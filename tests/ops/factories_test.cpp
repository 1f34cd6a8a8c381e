#include <algorithm>
#include <cmath>

#include "harness/fixture.h"
#include "harness/reference.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(Factories, devices());

TEST_P(Factories, InferTheDtypeFromTheKindOfNumber) {
  EXPECT_EQ(tensor({1, 2}, device()).dtype(), kInt64);
  EXPECT_EQ(tensor({1, 2.5}, device()).dtype(), kFloat32);
  EXPECT_EQ(tensor({true, false}, device()).dtype(), kBool);
  EXPECT_EQ(tensor(std::vector<int64_t>(), device()).dtype(), kInt64);
  EXPECT_EQ(full({1}, 2, device()).dtype(), kInt64);
  EXPECT_EQ(full({1}, 2.0, device()).dtype(), kFloat32);
  EXPECT_EQ(arange(3, device()).dtype(), kInt64);
  EXPECT_EQ(arange(0, 3, 0.5, device()).dtype(), kFloat32);
}

TEST_P(Factories, TensorTakesNumbersBracesAndVectors) {
  EXPECT_DENSE(tensor(0.1, on()), 0.1, kExact);
  EXPECT_DENSE(tensor({{1, 2, 3}, {4, 5, 6}}, on()), {{1, 2, 3}, {4, 5, 6}});
  EXPECT_DENSE(tensor(std::vector<float>{1, 2}, on()), {1, 2});
  EXPECT_RAISES(tensor({{1, 2}, {3}}), "tensor");
}

TEST_P(Factories, ArangeStopsShortOfTheEnd) {
  EXPECT_DENSE(arange(2, 5, device()), {2, 3, 4});
  EXPECT_DENSE(arange(5, 0, -2, device()), {5, 3, 1});
  EXPECT_DENSE(arange(0, 1, 0.3, on()), {0, 0.3, 0.6, 0.9});
  EXPECT_EQ(arange(0, device()).numel(), 0);
  EXPECT_RAISES(arange(0, 1, 0, device()), "arange", "step");
}

TEST_P(Factories, ArangeIsExactBeyondTheIntegersOfFloat64) {
  constexpr int64_t kStart = (int64_t{1} << 60) + 1;

  EXPECT_DENSE(arange(kStart, kStart + 3, device()) - kStart, {0, 1, 2});
}

TEST_P(Factories, LinspaceHitsBothEnds) {
  EXPECT_DENSE(linspace(1, 0, 5, on()), {1, 0.75, 0.5, 0.25, 0}, kExact);
  EXPECT_DENSE(linspace(0.1, 1, 4, on())[-1], 1, kExact);
  EXPECT_DENSE(linspace(3, 9, 1, on()), {3});
  EXPECT_RAISES(linspace(0, 1, -1, on()), "linspace", "-1");
}

TEST_P(Factories, AllTakeDtypeDeviceAndRequiresGrad) {
  const TensorOptions options = on(kBFloat16).requires_grad(true);

  for (const Tensor& x :
       {empty({2}, options), zeros({2}, options), ones({2}, options), full({2}, 1, options),
        eye(2, 3, options), scalar_tensor(1, options), tensor({1}, options), arange(2, options),
        linspace(0, 1, 2, options), rand({2}, options), randn({2}, options),
        normal(0, 1, {2}, options), randint(2, {2}, options), randperm(2, options)}) {
    EXPECT_EQ(x.dtype(), kBFloat16);
    EXPECT_EQ(x.device(), device());
    EXPECT_TRUE(x.is_leaf() && x.requires_grad());
  }
}

TEST_P(Factories, CountNoWriteInANewTensor) {
  const Tensor x = ones({2}, on());

  for (const Tensor& y : {x, eye(2, on()), linspace(0, 1, 2, on()), rand({2}, on()), randn_like(x),
                          randint(2, {2}, on()), normal(0, 1, {2}, on()), randperm(2, on())}) {
    EXPECT_EQ(y._version(), 0);
  }
}

LACUNA_SUITE(RandomNumbers, targets());

constexpr int64_t kDraws = 100'000;
/// Five standard errors of the mean of `kDraws` values of variance 1.
const double kSlack = 5 / std::sqrt(kDraws);

double moment(const Array& draws, int order) {
  return ref::mean(ref::map(draws, [order](double x) { return std::pow(x, order); }).values);
}

/// Passes if `kDraws` draws hit each of 0, 1 and so on as often as its probability says.
void expect_frequencies(const Tensor& draws, const Numbers& probabilities) {
  const Numbers values = read(draws).values;
  for (size_t value = 0; value < probabilities.size(); ++value) {
    const double p = probabilities[value];
    EXPECT_NEAR(std::count(values.begin(), values.end(), value), p * kDraws,
                kSlack * kDraws * std::sqrt(p * (1 - p)))
        << value;
  }
}

TEST_P(RandomNumbers, RepeatAfterTheSameSeedOnly) {
  const auto draw = [&] { return read(rand({33}, on())).values; };
  manual_seed(7);
  const Numbers first = draw();

  EXPECT_NE(draw(), first);
  manual_seed(7 + (uint64_t{1} << 32U));
  EXPECT_NE(draw(), first);
  manual_seed(7);
  EXPECT_EQ(draw(), first);
}

TEST_P(RandomNumbers, AreThoseOfTheCpuOnOneThread) {
  const auto draw = [](const TensorOptions& options, int threads) {
    constexpr int64_t kCount = kDraws + 1;
    set_num_threads(threads);
    manual_seed(7);
    const Tensor odds = rand({kCount}, options);
    return Tensors{odds,
                   randint(1000, {kCount}, options),
                   randperm(kCount, options),
                   randn({kCount}, options),
                   dropout(odds, 0.5, true),
                   bernoulli(odds),
                   empty_like(odds).bernoulli_(0.3),
                   empty_like(odds).random_(-5, 5),
                   multinomial(odds, 100),
                   multinomial(odds.narrow(0, 0, 9), kCount, true)};
  };
  const Tensors expected = draw({}, 1);

  const Tensors actual = draw(device(), 3);

  for (size_t i = 0; i < actual.size(); ++i) EXPECT_DENSE(actual[i], read(expected[i])) << i;
}

TEST_P(RandomNumbers, DoNotDependOnTheMemoryFormat) {
  const Tensor expected = randn({2, 3, 4, 5}, on());

  manual_seed(0);

  EXPECT_DENSE(randn_like(expected, MemoryFormat::ChannelsLast), read(expected), kExact);
}

TEST_P(RandomNumbers, UniformsFillTheHalfOpenUnitInterval) {
  for (const ScalarType dtype : kFloatingDtypes) {
    SCOPED_TRACE(dtype);
    const Array draws = read(rand({kDraws}, on(dtype)));

    EXPECT_GE(ref::min(draws.values), 0);
    EXPECT_LT(ref::max(draws.values), 1);
    EXPECT_NEAR(moment(draws, 1), 1.0 / 2, kSlack * std::sqrt(1.0 / 12));
    EXPECT_NEAR(moment(draws, 2), 1.0 / 3, kSlack * std::sqrt(4.0 / 45));
  }
}

TEST_P(RandomNumbers, NormalsHaveTheirMomentsAndNoCorrelation) {
  for (const ScalarType dtype : {kFloat64, kFloat32}) {
    SCOPED_TRACE(dtype);
    const Array draws = read(randn({kDraws + 1}, on(dtype)));
    const Array neighbours = ref::zip(ref::slice(draws, 0, 0, kDraws),
                                      ref::slice(draws, 0, 1, kDraws), std::multiplies());

    EXPECT_NEAR(moment(draws, 1), 0, kSlack);
    EXPECT_NEAR(moment(draws, 2), 1, kSlack * std::sqrt(2));
    EXPECT_NEAR(moment(draws, 4), 3, kSlack * std::sqrt(96));
    EXPECT_NEAR(moment(neighbours, 1), 0, kSlack);
  }
}

TEST_P(RandomNumbers, InPlaceFormsShiftScaleAndFollowStrides) {
  const Tensor columns = zeros({kDraws, 3}, on());

  const Array uniform = read(columns.select(1, 0).uniform_(2, 4));
  const Array normal = read(columns.select(1, 2).normal_(5, 3) - 5);

  EXPECT_NEAR(ref::min(uniform.values), 2.001, 0.001);
  EXPECT_NEAR(ref::max(uniform.values), 3.999, 0.001);
  EXPECT_NEAR(moment(normal, 2), 9, 9 * kSlack * std::sqrt(2));
  EXPECT_DENSE(columns.select(1, 1), Array::full({kDraws}, 0));
}

TEST_P(RandomNumbers, IntegersCoverTheirRangeEvenly) {
  const Numbers draws = read(randint(-2, 3, {kDraws}, device())).values;

  EXPECT_EQ(ref::min(draws), -2);
  EXPECT_EQ(ref::max(draws), 2);
  for (int value = -2; value < 3; ++value) {
    EXPECT_NEAR(std::count(draws.begin(), draws.end(), value), 0.2 * kDraws, 0.4 * kSlack * kDraws);
  }
  EXPECT_RAISES(randint(3, 3, {1}, device()), "randint");
}

TEST_P(RandomNumbers, NormalTakesAMeanAndADeviation) {
  const Array draws = read(normal(-2, 0.5, {kDraws}, on()) + 2);

  EXPECT_NEAR(moment(draws, 1), 0, 0.5 * kSlack);
  EXPECT_NEAR(moment(draws, 2), 0.25, 0.25 * kSlack * std::sqrt(2));
}

TEST_P(RandomNumbers, IntegersFillAnyDtypeThatHoldsThem) {
  const Tensor bytes = empty({kDraws}, on(kUInt8));

  expect_frequencies(bytes.random_(1, 3), {0, 0.5, 0.5});
  expect_frequencies(randint_like(bytes, 2, kBool), {0.5, 0.5});
  EXPECT_RAISES(bytes.random_(0, 257), "random_", "uint8");
  EXPECT_RAISES(randint(2050, {1}, on(kFloat16)), "randint", "float16");
  EXPECT_RAISES(randperm(200, on(kInt8)), "randperm", "int8");
}

TEST_P(RandomNumbers, BernoulliDrawsFollowEachProbability) {
  const Numbers probabilities = {0, 0.2, 1};

  const Tensor draws = bernoulli(dense({{0}, {0.2}, {1}}, kFloat32).expand({3, kDraws}));

  for (int64_t row = 0; row < 3; ++row) {
    const double p = probabilities[row];
    expect_frequencies(draws[row], {1 - p, p});
    expect_frequencies(empty({kDraws}, on(kBool)).bernoulli_(p), {1 - p, p});
  }
}

TEST_P(RandomNumbers, MultinomialWithReplacementFollowsEachRowsWeights) {
  const Tensor draws = multinomial(dense({{0, 1, 0, 3, 0}, {5, 1, 1, 1, 2}}), kDraws, true);

  expect_frequencies(draws[0], {0, 0.25, 0, 0.75, 0});
  expect_frequencies(draws[1], {0.5, 0.1, 0.1, 0.1, 0.2});
  EXPECT_DENSE(multinomial(dense({3}), 2, true), {0, 0});
}

TEST_P(RandomNumbers, MultinomialNeverDrawsAWeightOfZeroAtTheEndsOfFloat64) {
  EXPECT_DENSE(unique(multinomial(dense({1e308, 1e308, 0}), 200, true)), {0, 1});
  EXPECT_DENSE(multinomial(dense({0, 1e-320, 0}), 2, true), {1, 1});
  EXPECT_DENSE(multinomial(dense({0, 1e-320, 1e308}), 2), {2, 1});
}

TEST_P(RandomNumbers, MultinomialWithoutReplacementDrawsOneByOne) {
  const Tensors draws = multinomial(dense({1, 0, 1, 2}).expand({kDraws, 4}), 2).unbind(1);

  expect_frequencies(draws[0], {0.25, 0, 0.25, 0.5});
  // Position 0 follows position 2 a third of the time, and position 3 half of the time.
  expect_frequencies(draws[1], {1.0 / 3, 0, 1.0 / 3, 1.0 / 3});
  expect_frequencies(draws[0] == draws[1], {1, 0});
}

TEST_P(RandomNumbers, NameABadParameter) {
  const Tensor x = dense({7});

  EXPECT_RAISES(x.uniform_(2, 1), "uniform_", "2", "1");
  EXPECT_RAISES(x.normal_(0, -1), "normal_", "-1");
  EXPECT_RAISES(x.bernoulli_(1.5), "bernoulli_", "1.5");
  EXPECT_RAISES(bernoulli(dense({kNaN})), "bernoulli", "NaN");
  EXPECT_RAISES(multinomial(dense({1, -1}), 1), "multinomial", "negative");
  EXPECT_RAISES(multinomial(dense({1, 0}), 2), "multinomial", "replacement");
  EXPECT_RAISES(multinomial(dense({0, 0}), 1, true), "multinomial", "above 0");
  EXPECT_DENSE(x, {7});
}

TEST_P(RandomNumbers, APermutationHoldsEachNumberOnceInNoOrder) {
  Numbers order = read(randperm(kDraws, device())).values;
  int64_t rises = 0;
  for (int64_t i = 1; i < kDraws; ++i) rises += order[i] > order[i - 1] ? 1 : 0;
  std::sort(order.begin(), order.end());

  EXPECT_EQ(order, Array::generate({kDraws}, [](const Shape& at) { return at[0]; }).values);
  EXPECT_NEAR(rises, kDraws / 2.0, kSlack * kDraws * std::sqrt(1.0 / 12));
  EXPECT_EQ(randperm(0, device()).numel(), 0);
}

TEST_P(RandomNumbers, DropoutZeroesAShareAndScalesTheRestAndItsGradient) {
  const Tensor x = ones({kDraws}, on()).requires_grad_();

  const Tensor y = dropout(x, 0.75, true);
  y.sum().backward();

  const Numbers values = read(y).values;
  const int64_t kept = std::count(values.begin(), values.end(), 4);
  EXPECT_EQ(std::count(values.begin(), values.end(), 0), kDraws - kept);
  EXPECT_NEAR(kept, 0.25 * kDraws, kSlack * kDraws * std::sqrt(3.0 / 16));
  EXPECT_DENSE(x.grad(), read(y));
}

TEST_P(RandomNumbers, SparseDropoutKeepsThePatternAndDropsDuplicatesTogether) {
  const Array indices = Array::generate({1, 200}, [](const Shape& at) { return at[1] % 100; });

  const Tensor y = dropout(coo(indices, Array::full({200}, 1), {500}), 0.5, true);

  const Numbers values = read(y.values()).values;
  const int64_t kept = std::count(values.begin(), values.end(), 4);
  EXPECT_EQ(std::count(values.begin(), values.end(), 0), 100 - kept);
  EXPECT_NEAR(kept, 50, 25);
}

}  // namespace
}  // namespace lacuna::test
