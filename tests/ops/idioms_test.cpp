// Spellings that libtorch programs use, and numbers that do not fit their type.

#include <cmath>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(Idioms, devices());

TEST_P(Idioms, AStableFlagIsNotReadAsTheDim) {
  const Tensor x = dense({{3, 1, 2}, {0, 5, 4}});

  EXPECT_DENSE(x.argsort(true, 1), {{1, 2, 0}, {0, 2, 1}});
  EXPECT_DENSE(std::get<0>(sort(x, true, 0, true)), {{3, 5, 4}, {0, 1, 2}});
  EXPECT_DENSE(x.argsort(1, true), {{0, 2, 1}, {1, 2, 0}});
}

TEST_P(Idioms, ALiteralZeroIsTheOrderOfANorm) {
  EXPECT_DENSE(dense({3, 0, 4}).norm(0), 2);
  EXPECT_DENSE(dense({4, 0, 9}).norm(0.5), 25);
}

TEST_P(Idioms, CatStartsFromAnEmptyVector) {
  EXPECT_DENSE(cat({empty(0, on()), matrix_x()}), {{1, 2}, {3, 4}, {5, 6}});
}

TEST_P(Idioms, ATensorIndexesOrFillsAsANumberDoes) {
  EXPECT_DENSE(matrix_x()[longs(2)], {5, 6});
  EXPECT_DENSE(zeros(2, on()).fill_(dense(7)), {7, 7});
}

TEST_P(Idioms, LossesTakeTheirOptionsAsArguments) {
  const Tensor target = longs({1, 0, 1});

  EXPECT_DENSE(lacuna::nll_loss(matrix_x(), target), -11.0 / 3);
  EXPECT_DENSE(lacuna::nll_loss(matrix_x(), target, {}, Reduction::Sum), -11);
  EXPECT_DENSE(lacuna::nll_loss(matrix_x(), target, dense({1, 10}), Reduction::Sum, 0), -80);
  EXPECT_DENSE(lacuna::mse_loss(dense({1, 2}), dense({0, 5}), Reduction::Sum), 10);
  // Each row's logits differ by 1, and smoothing moves a quarter of the target to the smaller.
  EXPECT_DENSE(cross_entropy_loss(matrix_x(), target, {}, Reduction::Sum, 0, 0.5),
               2 * (std::log1p(std::exp(-1.0)) + 0.25));
}

TEST_P(Idioms, AnOptionCanBeChangedThroughItsGetter) {
  optim::SGDOptions options(0.5);

  options.lr() *= 0.5;

  EXPECT_EQ(options.get_lr(), 0.25);
}

TEST_P(Idioms, ANumberBeyondItsIntegerTypeRaises) {
  EXPECT_RAISES(longs(300).item<uint8_t>(), "item", "300");
  EXPECT_RAISES(dense(1e20).item<int>(), "item", "1e+20");
  EXPECT_RAISES(full(1, 300, on(kUInt8)), "full", "300", "uint8");
  EXPECT_RAISES(zeros(1, on(kInt8)).fill_(128), "fill_", "128", "int8");
  EXPECT_EQ(dense(255.9).item<uint8_t>(), 255);
}

TEST_P(Idioms, WideRowsWithRepeatedIndicesAddUp) {
  const Tensor rows = dense({{1}, {2}, {4}, {8}}).expand({4, 40}) * arange(40, on());

  const Tensor sums = zeros({3, 40}, on()).index_add(0, longs({2, 0, 2, 0}), rows);

  EXPECT_TRUE(equal(sums, dense({{10}, {0}, {5}}) * arange(40, on())));
}

TEST_P(Idioms, ScatterAddsAlikeAlongShortAndLongLines) {
  for (const int64_t length : {999, 3000}) {
    const Tensor index = (arange(length, device()) % 3).unsqueeze(1).repeat({1, 70});

    const Tensor counts = zeros({3, 70}, on()).scatter_add(0, index, ones({length, 70}, on()));

    EXPECT_TRUE(equal(counts, full({3, 70}, length / 3, on())));
  }
}

}  // namespace
}  // namespace lacuna::test
