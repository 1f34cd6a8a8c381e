#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(SparseConstruction, devices());

TEST_P(SparseConstruction, InfersOmittedSizes) {
  const Tensor a = sparse_coo_tensor(longs({{0, 2}, {4, 1}}), dense({{1, 2}, {3, 4}}));
  const Tensor b = sparse_csr_tensor(longs({0, 1, 1}), longs({3}), dense({1}));

  EXPECT_EQ(a.sizes(), Shape({3, 5, 2}));
  EXPECT_EQ(a.sparse_dim(), 2);
  EXPECT_EQ(a.dense_dim(), 1);
  EXPECT_EQ(b.sizes(), Shape({2, 4}));
}

TEST_P(SparseConstruction, TakesDtypeDeviceAndRequiresGradFromOptions) {
  const Tensor a = sparse_coo_tensor(tensor({{1}}), tensor({5}), {2}, on().requires_grad(true));

  EXPECT_SPARSE(a.coalesce(), {_, 5});
  EXPECT_EQ(a.dtype(), kFloat64);
  EXPECT_TRUE(a.requires_grad() && a.is_leaf());
}

TEST_P(SparseConstruction, FactoriesGiveNoEntriesOrOnlyTheDiagonal) {
  EXPECT_SPARSE(sparse_coo_tensor({1, 2}, on()), {{_, _}});
  EXPECT_SPARSE(zeros({1, 2}, on().layout(kSparse)), {{_, _}});
  EXPECT_SPARSE(eye(2, on().layout(kSparse)), {{1, _}, {_, 1}});
  EXPECT_EQ(empty({1, 2}, on().layout(kSparseCsr))._nnz(), 0);
  EXPECT_EQ(empty_like(hybrid_y())._values().sizes(), Shape({0, 2}));
  EXPECT_RAISES(ones_like(matrix_a()), "ones_like");
  EXPECT_RAISES(ones({2}, on().layout(kSparse)), "ones");
}

TEST_P(SparseConstruction, NamesAnIndexOutOfRange) {
  EXPECT_RAISES(coo({{0, 1}, {0, 7}}, {1, 1}, {2, 3}), "sparse_coo_tensor", "[1][1]", "7", "3");
  EXPECT_RAISES(coo({{0}, {3}}, {7}, {2, 3}), "sparse_coo_tensor", "3");
  EXPECT_RAISES(coo({{1}, {-1}}, {7}, {2, 3}), "sparse_coo_tensor", "-1");
  EXPECT_RAISES(coo({{1e9}, {0}}, {7}, {2, 2}), "sparse_coo_tensor", "1000000000");
  // Cut to 32 bits, this index would be 1.
  EXPECT_RAISES(coo({{0x1p32 + 1}}, {7}, {2}), "sparse_coo_tensor", "4294967297");
  EXPECT_RAISES(sparse_coo_tensor(longs({{-1}}), dense({7})), "sparse_coo_tensor", "-1");
}

TEST_P(SparseConstruction, RefusesArgumentsThatDoNotFitTogether) {
  constexpr const char* kOp = "sparse_coo_tensor";

  EXPECT_RAISES(coo({{0, 1}, {0, 1}}, {7}, {2, 3}), kOp);
  EXPECT_RAISES(coo({{0}, {0}}, {7}, {2}), kOp);
  EXPECT_RAISES(coo({0}, {7}, {2}), kOp);
  EXPECT_RAISES(coo({{0}}, 7, {2}), kOp);
  EXPECT_RAISES(coo({{0}}, {{7, 8}}, {2, 3}), kOp);
  EXPECT_RAISES(sparse_coo_tensor({2, -3}, on()), kOp, "-3");
  EXPECT_RAISES(sparse_coo_tensor(dense({{0}}), dense({7}), {2}), kOp, "float64");
  EXPECT_RAISES(sparse_coo_tensor(longs({{0}}), dense({7}), {2}, kStrided), kOp, "layout");
}

TEST_P(SparseConstruction, ChecksAClaimToBeCoalesced) {
  EXPECT_RAISES(sparse_coo_tensor(longs({{0, 0}}), dense({9, 16}), {2}, {}, true), "coalesced");
  EXPECT_RAISES(sparse_coo_tensor(longs({{1, 0}}), dense({9, 16}), {2}, {}, true), "coalesced");
}

TEST_P(SparseConstruction, ValidatesCompressedRows) {
  const auto csr = [&](const Array& offsets, const Array& columns) {
    return sparse_csr_tensor(longs(offsets), longs(columns), dense({1, 2}), {2, 3});
  };

  EXPECT_TRUE(matches(read(csr({0, 1, 2}, {2, 0})), {{_, _, 1}, {2, _, _}}, kExact));
  EXPECT_RAISES(csr({1, 1, 2}, {0, 1}), "sparse_csr_tensor", "crow_indices");
  EXPECT_RAISES(csr({0, 3, 2}, {0, 1}), "sparse_csr_tensor", "crow_indices");
  EXPECT_RAISES(csr({0, 1, 1}, {0, 1}), "sparse_csr_tensor", "crow_indices");
  EXPECT_RAISES(csr({0, 2}, {0, 1}), "sparse_csr_tensor", "crow_indices");
  EXPECT_RAISES(csr({0, 1, 2}, {0, 3}), "sparse_csr_tensor", "col_indices", "3");
  EXPECT_RAISES(csr({0, 1, 2}, {-1, 0}), "sparse_csr_tensor", "col_indices", "-1");
  EXPECT_RAISES(csr({0, 2, 2}, {1, 0}), "sparse_csr_tensor", "col_indices");
  EXPECT_RAISES(csr({0, 2, 2}, {1, 1}), "sparse_csr_tensor", "col_indices");
  EXPECT_RAISES(csr({0, 1, 1}, {1}), "sparse_csr_tensor");
}

TEST_P(SparseConstruction, KeepsItsOwnCopyOfTheIndices) {
  for (const ScalarType dtype : {kInt64, kInt32}) {
    const Tensor indices = dense({{0, 1}}, dtype);
    const Tensor a = sparse_coo_tensor(indices, dense({1, 2}), {3}).coalesce();

    indices[0][0] = 2;
    a.indices().cpu().data_ptr<int64_t>()[0] = 1;
    a._indices().cpu().data_ptr<int64_t>()[1] = 0;

    EXPECT_DENSE(a.indices(), {{0, 1}});
    EXPECT_EQ(a.indices().dtype(), kInt64);
    EXPECT_SPARSE(a.sqrt(), {1, 1.414214, _}, kSixDecimals);
  }
}

TEST_P(SparseConstruction, HandsOutCopiesOfCompressedIndices) {
  const Tensor a = matrix_a().to_sparse_csr();

  a.crow_indices().cpu().data_ptr<int64_t>()[1] = 0;
  a.col_indices().cpu().data_ptr<int64_t>()[1] = 0;

  EXPECT_DENSE(a.crow_indices(), {0, 2, 3});
  EXPECT_DENSE(a.col_indices(), {0, 2, 1});
}

TEST_P(SparseConstruction, SharesTheElementsOfItsValuesButNotTheirShape) {
  const Tensor values = dense({{1, 2}, {3, 4}});
  const Tensor a = sparse_coo_tensor(longs({{0, 2}}), values, {3, 2}, {}, true);

  values.mul_(10).transpose_(0, 1).as_strided_({1}, {1}, 2).resize_({100}).set_(dense({0}));
  a.values().t_();
  a._values().resize_({1});

  EXPECT_SPARSE(a, {{10, 20}, {_, _}, {30, 40}});
}

TEST_P(SparseConstruction, OpsThatKeepTheEntriesShareThePattern) {
  const Tensor a = matrix_a().requires_grad_();
  sparse::mm(a, matrix_x()).sum().backward();

  for (const Tensor& b :
       {a.clone(), a.detach(), a.coalesce(), a.tanh(), a * 2, a + a, a.to(kFloat32),
        sparse::softmax(a, 0), a.with_values(dense({4, 5, 6})), a.grad()}) {
    EXPECT_EQ(b.impl().pattern(), a.impl().pattern());
  }
}

TEST_P(SparseConstruction, OnlyUnderscoreAccessorsWorkBeforeCoalescing) {
  const Tensor u = uncoalesced_u().requires_grad_();

  EXPECT_FALSE(u.is_coalesced());
  EXPECT_RAISES(u.indices(), "indices", "coalesce");
  EXPECT_RAISES(u.values(), "values", "coalesce");
  EXPECT_FALSE(u._values().requires_grad());
  EXPECT_TRUE(u.coalesce().values().requires_grad());
  EXPECT_RAISES(matrix_x().values(), "values");
}

TEST_P(SparseConstruction, CoalesceSortsAndSumsButLeavesItsInputAlone) {
  const Tensor u = uncoalesced_u();

  EXPECT_SPARSE(u.coalesce(), {5, 7, _});
  EXPECT_EQ(u._nnz(), 3);
  EXPECT_DENSE(u._indices(), {{1, 1, 0}});
  EXPECT_DENSE(u._values(), {3, 4, 5});
  EXPECT_SPARSE(coo({{1, 1}}, {2, -2}, {2}).coalesce(), {_, 0});
}

TEST_P(SparseConstruction, WithValuesSharesThemAndMayChangeTheDenseSizes) {
  const Tensor values = dense({{1, 2}, {3, 4}});
  const Tensor a = sparse({1, _, 1}).with_values(values);

  values.mul_(2);

  EXPECT_SPARSE(a, {{2, 4}, {_, _}, {6, 8}});
  EXPECT_RAISES(a.with_values(dense({1, 2, 3})), "with_values", "2", "3");
}

TEST_P(SparseConstruction, ZeroEmptiesThePattern) {
  EXPECT_SPARSE(matrix_a().zero_(), {{_, _, _}, {_, _, _}});
}

TEST_P(SparseConstruction, ResizingGrowsAnyDimAndKeepsTheEntries) {
  EXPECT_SPARSE(hybrid_y().sparse_resize_({4, 3}, 1, 1),
                {{1, 2, 0}, {_, _, _}, {3, 5, 0}, {_, _, _}});
  EXPECT_SPARSE(matrix_a().resize_as_(zeros({3, 3}, on().layout(kSparse))),
                {{1, _, 2}, {_, 3, _}, {_, _, _}});
  EXPECT_DENSE(uncoalesced_u().sparse_resize_({4}, 1, 0).to_dense(), {5, 7, 0, 0});
  EXPECT_DENSE(matrix_a().to_sparse_csr().sparse_resize_({3, 3}, 2, 0).crow_indices(),
               {0, 2, 3, 3});
  EXPECT_DENSE(uncoalesced_u().sparse_resize_({int64_t{1} << 40}, 1, 0).coalesce().values(),
               {5, 7});
}

TEST_P(SparseConstruction, OnlyATensorWithoutEntriesShrinksOrChangesItsSplit) {
  const Tensor a = matrix_a();

  EXPECT_RAISES(a.sparse_resize_({2, 2}, 2, 0), "sparse_resize_", "grow");
  EXPECT_RAISES(a.sparse_resize_({2, 3}, 1, 1), "sparse_resize_", "sparse_resize_and_clear_");
  EXPECT_RAISES(a.sparse_resize_and_clear_({2, 3}, 1, 0), "sparse_resize_and_clear_", "add up");
  EXPECT_RAISES(matrix_a().requires_grad_().sparse_resize_({3, 3}, 2, 0), "sparse_resize_", "grad");
  EXPECT_SPARSE(a, {{1, _, 2}, {_, 3, _}});

  EXPECT_SPARSE(a.sparse_resize_and_clear_({2}, 1, 0), {_, _});
  EXPECT_SPARSE(a.sparse_resize_({1, 2}, 1, 1), {{_, _}});
  EXPECT_EQ(a.dense_dim(), 1);
}

TEST_P(SparseConstruction, MarkingATensorCoalescedIsChecked) {
  const Tensor a = coo({{0, 2}}, {1, 2}, {3});

  EXPECT_SPARSE(a._coalesced_(true), {1, _, 2});
  EXPECT_FALSE(a._coalesced_(false).is_coalesced());
  EXPECT_RAISES(uncoalesced_u()._coalesced_(true), "_coalesced_", "coalesce()");
}

TEST_P(SparseConstruction, AScalarSumsItsDuplicates) {
  const Tensor a = coo(Array::full({0, 2}, 0), {1, 2}, {});

  EXPECT_DENSE(a.to_dense(), 3);
  EXPECT_EQ(a.item<double>(), 3);
  EXPECT_SPARSE(sparse::softmax(a, 0), 1);
}

TEST_P(SparseConstruction, ToSparseStoresNaNButNotNegativeZero) {
  EXPECT_SPARSE(dense({kNaN, -0.0, 2}).to_sparse(), {kNaN, _, 2});
  EXPECT_SPARSE(dense({{0, 0}, {0, 5}}).to_sparse(1), {{_, _}, {0, 5}});
  EXPECT_RAISES(matrix_x().to_sparse(0), "to_sparse", "sparse_dim");
  EXPECT_RAISES(matrix_x().to_sparse(3), "to_sparse", "sparse_dim");
}

TEST_P(SparseConstruction, AScalarToSparseHasAnEntryUnlessZero) {
  EXPECT_EQ(dense(3).to_sparse()._nnz(), 1);
  EXPECT_EQ(dense(0).to_sparse()._nnz(), 0);
  EXPECT_EQ(dense(3).nonzero().sizes(), Shape({1, 0}));
  EXPECT_EQ(dense(0).nonzero().sizes(), Shape({0, 0}));
}

TEST_P(SparseConstruction, CastsSumDuplicatesFirst) {
  EXPECT_DENSE(coo({{0, 0}}, {0.6, 0.6}, {1}).to(kInt64).to_dense(), {1});
  EXPECT_DENSE(coo({{0, 0}}, {1, -1}, {1}).to(kBool).to_dense(), {0});
}

TEST_P(SparseConstruction, TransposeRefusesOneSparseAndOneDenseDim) {
  EXPECT_RAISES(hybrid_y().transpose(0, 1), "transpose");
}

TEST_P(SparseConstruction, ComparisonIgnoresStorageOrderAndExplicitZeros) {
  EXPECT_TRUE(equal(uncoalesced_u(), sparse({5, 7, 0})));
  EXPECT_TRUE(allclose(uncoalesced_u(), sparse({5, 7, 1e-9})));
  EXPECT_FALSE(equal(uncoalesced_u(), sparse({5, _, 7})));
  EXPECT_FALSE(equal(uncoalesced_u(), sparse({5, 7, _, _})));
  EXPECT_FALSE(allclose(uncoalesced_u(), sparse({5, 7, 1e-3})));
}

}  // namespace
}  // namespace lacuna::test
