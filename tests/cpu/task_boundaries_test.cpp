// What only a later task, a later tile or a large output of a kernel gets to see.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(LaterTasks, std::vector{devices().front()});

TEST_P(LaterTasks, OfAProductTooLargeForTheCachesWriteWholeAndRaggedRows) {
  constexpr int64_t kRows = 220'000;
  const Tensor rows = arange(kRows);
  const Tensor a = sparse_coo_tensor(stack({rows, rows % 3}), full({kRows}, 2.0), {kRows, 3});
  for (const int64_t width : {20, 32}) {
    const Tensor x = dense(Array::integers({3, width}, -9, 9, 1), kFloat32);

    EXPECT_TRUE(mm(a, x).equal((2 * x).index_select(0, rows % 3))) << width;
  }
}

TEST_P(LaterTasks, OfAUnionStartBetweenTwoEqualEntries) {
  constexpr int64_t kSize = 20'000;
  const Tensor all = arange(1, kSize + 1, on());
  const Tensor but_first = arange(kSize, on());

  EXPECT_TRUE((all.to_sparse() + but_first.to_sparse()).to_dense().equal(all + but_first));
}

TEST_P(LaterTasks, OfADenseProductAddTheBiasOfTheirOwnColumns) {
  const Tensor bias = arange(1024, on());

  const Tensor result = linear(ones({128, 64}, on()), ones({1024, 64}, on()), bias);

  EXPECT_TRUE(result.equal((bias + 64).expand({128, 1024})));
}

TEST_P(LaterTasks, OfASparseStepLeaveNoRowUndecayed) {
  const Tensor parameter = full({3000, 32}, 8, on());
  const Tensor grad = sparse_coo_tensor(longs(Array::of({1, 2}, {5, 2000})), ones({2, 32}, on()),
                                        parameter.sizes());

  sgd_update_(parameter, grad, {}, {.lr = 1, .weight_decay = 0.5});

  EXPECT_TRUE(parameter.equal(4 - grad.to_dense()));
}

TEST_P(LaterTasks, OfARunningSumStartFromTheTotalBeforeThem) {
  const Tensor n = arange(200'001);

  EXPECT_TRUE((2 * n + 1).cumsum(0).equal((n + 1).square()));
}

TEST_P(LaterTasks, OfOneLongSoftmaxAreAllScaled) {
  constexpr int64_t kSize = 1 << 17;

  EXPECT_TRUE(zeros(kSize, on()).softmax(0).equal(full(kSize, 1.0 / kSize, on())));
}

TEST_P(LaterTasks, CheckTheirIndices) {
  const Tensor index = zeros({100'000}, kInt64);
  index[-1].fill_(3);

  EXPECT_RAISES(ones({4}).narrow(0, 0, 3).index_select(0, index), "index[99999] is 3");
}

TEST_P(LaterTasks, OfAnOverlappingCopyReadTheOldElements) {
  const Tensor x = arange(200'000, on());

  x.slice(0, 2, std::nullopt, 2).copy_(x.slice(0, 0, -2, 2));

  EXPECT_TRUE(x.slice(0, 2, std::nullopt, 2).equal(arange(0, 199'998, 2, on())));
}

}  // namespace
}  // namespace lacuna::test
