#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(SparseShape, layouts());

TEST_P(SparseShape, CatShiftsLaterIndicesAlongASparseDim) {
  const Tensor a = matrix_a();

  EXPECT_SPARSE(cat({a, a}, 0), {{1, _, 2}, {_, 3, _}, {1, _, 2}, {_, 3, _}});
  EXPECT_SPARSE(cat({a, a * 2}, -1), {{1, _, 2, 2, _, 4}, {_, 3, _, _, 6, _}});
}

TEST_P(SparseShape, CatPadsBlocksWithZerosAlongADenseDim) {
  EXPECT_SPARSE(cat({hybrid({{1}, {_}}), hybrid({{_}, {2}})}, 1), {{1, 0}, {0, 2}});
}

TEST_P(SparseShape, StackAddsADimAndJoinsAlongIt) {
  EXPECT_TRUE(matches(read(stack({uncoalesced_u(), sparse({_, _, 1})}, 1)),
                      {{5, _}, {7, _}, {_, 1}}, kExact));
}

TEST_P(SparseShape, CatRefusesInputsThatDiffer) {
  const int64_t quarter = int64_t{1} << 62;
  const Tensor longest = coo({{1}}, {1}, {quarter});

  EXPECT_RAISES(cat({matrix_a(), matrix_a().to_dense()}), "cat");
  EXPECT_RAISES(cat({matrix_a().t(), hybrid_y()}), "cat", "sparse dims");
  EXPECT_RAISES(cat({matrix_a(), matrix_a().t()}), "cat", "[2, 3]", "[3, 2]");
  EXPECT_RAISES(cat(Tensors()), "cat");
  EXPECT_RAISES(cat({longest, longest, longest, longest}), "cat");
}

TEST_P(SparseShape, NarrowCopiesTheEntriesInRangeAndRebasesThem) {
  const Tensor a = matrix_a();

  EXPECT_SPARSE(a.narrow_copy(1, 1, 2), {{_, 2}, {3, _}});
  EXPECT_SPARSE(a.narrow_copy(1, 0, 3).mul_(2), {{2, _, 4}, {_, 6, _}});
  EXPECT_SPARSE(a, {{1, _, 2}, {_, 3, _}});
  EXPECT_SPARSE(hybrid_y().narrow(1, 1, 1), {{2}, {_}, {5}});
  EXPECT_RAISES(a.narrow_copy(1, 2, 2), "narrow_copy");
}

TEST_P(SparseShape, UnsqueezeAddsASparseDimUpToTheSplit) {
  const Tensor sparser = hybrid_y().unsqueeze(1);
  const Tensor denser = hybrid_y().unsqueeze(2);

  EXPECT_TRUE(matches(read(sparser), {{{1, 2}}, {{_, _}}, {{3, 5}}}, kExact));
  EXPECT_EQ(sparser.sparse_dim(), 2);
  EXPECT_SPARSE(denser, {{{1}, {2}}, {{_}, {_}}, {{3}, {5}}});
  EXPECT_EQ(denser.sparse_dim(), 1);
}

TEST_P(SparseShape, SelectIsDenseOnceNoSparseDimRemains) {
  EXPECT_SPARSE(matrix_a().select(0, 0), {1, _, 2});
  EXPECT_SPARSE(matrix_a().select(1, -1), {2, _});
  EXPECT_SPARSE(hybrid_y().select(1, 0), {1, _, 3});
  EXPECT_DENSE(uncoalesced_u().select(0, 1), 7);
  EXPECT_DENSE(hybrid_y().select(0, 1), {0, 0});
}

TEST_P(SparseShape, IndexSelectTakesAnyOrderAndRepeats) {
  const Tensor a = matrix_a().requires_grad_();

  const Tensor picked = a.index_select(1, longs({2, 2, 0}));
  picked.sum().backward();

  EXPECT_SPARSE(picked, {{2, 2, 1}, {_, _, _}});
  EXPECT_SPARSE(a.grad(), {{1, _, 2}, {_, 0, _}});
  EXPECT_RAISES(a.index_select(1, longs({3})), "index_select", "3");
  EXPECT_RAISES(a.index_select(1, longs({-1})), "index_select", "-1");
}

TEST_P(SparseShape, TransposeSwapsTwoSparseOrTwoDenseDims) {
  const Array gap = {{_, _}, {_, _}};

  EXPECT_DENSE(matrix_a().t().to_dense(), {{1, 0}, {0, 3}, {2, 0}});
  EXPECT_SPARSE(hybrid({gap, {{1, 2}, {3, 4}}}, 2).transpose(1, 2), {gap, {{1, 3}, {2, 4}}});
}

TEST_P(SparseShape, ReshapeKeepsTheRowMajorOrderButCannotMixKindsOfDim) {
  EXPECT_SPARSE(matrix_a().reshape({6}), {1, _, 2, _, 3, _});
  EXPECT_SPARSE(matrix_a().reshape({3, -1}), {{1, _}, {2, _}, {3, _}});
  EXPECT_RAISES(hybrid_y().reshape({2, 3}), "reshape", "to_dense()");
}

TEST_P(SparseShape, EveryOpHandsBackTheDenseGradientOnThePattern) {
  const Tensor a = matrix_a().requires_grad_();
  const auto gradient = [&](const Tensor& y, const Array& incoming) {
    return autograd::grad({y}, {a}, {dense(incoming)}).at(0);
  };

  EXPECT_SPARSE(gradient(cat({a, a}), {{1, 2, 3}, {4, 5, 6}, {10, 20, 30}, {40, 50, 60}}),
                {{11, _, 33}, {_, 55, _}});
  EXPECT_SPARSE(gradient(a.narrow_copy(1, 1, 2), {{1, 2}, {3, 4}}), {{0, _, 2}, {_, 3, _}});
  EXPECT_SPARSE(gradient(a.unsqueeze(1), {{{1, 2, 3}}, {{4, 5, 6}}}), {{1, _, 3}, {_, 5, _}});
  EXPECT_SPARSE(gradient(a.select(0, 0), {4, 5, 6}), {{4, _, 6}, {_, 0, _}});
  EXPECT_SPARSE(gradient(a.t(), {{1, 2}, {3, 4}, {5, 6}}), {{1, _, 5}, {_, 4, _}});
}

}  // namespace
}  // namespace lacuna::test
