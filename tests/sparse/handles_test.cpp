// sparse::Pattern and sparse::Segments, as someone who writes a kernel uses them.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(PatternHandle, layouts());

TEST_P(PatternHandle, ShowsRowsAndColumnsWithTheirValues) {
  const Tensor a = matrix_a().coalesce();  // [[1, ., 2], [., 3, .]]
  const Tensor values = sparse::stored_values(a);
  const auto in_order = [&](const sparse::CsrView& view) {
    return view.permutation.defined() ? values.index_select(0, view.permutation) : values;
  };
  const sparse::CsrView rows = a.pattern().csr();
  const sparse::CsrView columns = a.pattern().csc();

  EXPECT_DENSE(rows.offsets, {0, 2, 3});
  EXPECT_DENSE(rows.indices, {0, 2, 1});
  EXPECT_DENSE(in_order(rows), {1, 2, 3});
  EXPECT_DENSE(columns.offsets, {0, 1, 2, 3});
  EXPECT_DENSE(columns.indices, {0, 1, 0});
  EXPECT_DENSE(in_order(columns), {1, 3, 2});
  EXPECT_EQ(a.pattern().csc().indices.impl().data(), columns.indices.impl().data());
}

TEST_P(PatternHandle, TakesOtherValuesAndSoDoesItsTranspose) {
  const Tensor a = matrix_a().coalesce().requires_grad_();
  const sparse::Pattern pattern = a.pattern();
  const Tensor doubled = sparse::stored_values(a) * 2;

  const Tensor transpose = pattern.transposed().with_values(doubled);
  transpose.square().sum().backward();

  EXPECT_TRUE(matches(read(transpose), {{2, _}, {_, 6}, {4, _}}, kExact));
  EXPECT_SPARSE(a.grad(), {{8, _, 16}, {_, 24, _}});
  EXPECT_TRUE(pattern.with_values(doubled).pattern() == pattern);
  EXPECT_EQ(pattern.with_values(doubled).layout(), a.layout());
  EXPECT_FALSE(pattern.transposed() == pattern);
  EXPECT_RAISES(pattern.with_values(doubled.slice(0, 1)), "Pattern::with_values", "3 entries");
}

TEST_P(PatternHandle, RefusesWritesToItsIndicesForGood) {
  const Tensor a = matrix_a();
  const sparse::Segments columns = a.pattern().segments(1);
  nn::Module module;

  for (const Tensor& indices :
       {a.pattern().csr().offsets, a.pattern().csr().indices, columns.index(), columns.offsets()})
    EXPECT_RAISES(indices.fill_(9), "fill_", "never change", "clone()");
  EXPECT_RAISES(module.register_buffer("index", columns.index()).fill_(9), "never change");
  EXPECT_RAISES(columns.index().resize_({100}), "resize_");
  EXPECT_SPARSE(a, {{1, _, 2}, {_, 3, _}});
}

TEST_P(PatternHandle, KeepsOnePlanOfEachTypeForAsLongAsItLives) {
  struct Counted {
    explicit Counted(const sparse::Pattern& pattern)
        : nnz(std::make_shared<int64_t>(pattern.nnz())) {}
    std::shared_ptr<int64_t> nnz;
  };
  struct Other : Counted {
    using Counted::Counted;
  };
  Tensor a = matrix_a().coalesce();
  const std::weak_ptr<int64_t> first = a.pattern().plan<Counted>().nnz;

  EXPECT_EQ(*first.lock(), 3);
  EXPECT_EQ(a.sqrt().pattern().plan<Counted>().nnz, first.lock());
  EXPECT_NE(a.pattern().plan<Other>().nnz, first.lock());
  a.reset();
  EXPECT_TRUE(first.expired());
}

LACUNA_SUITE(SegmentsHandle, devices());

TEST_P(SegmentsHandle, ListsTheRowsOfEachSegment) {
  const Tensor index = longs({2, 0, 2, 0, 3});
  const sparse::Segments segments(index, 5);
  index.zero_();

  EXPECT_EQ(segments.count(), 5);
  EXPECT_DENSE(segments.index(), {2, 0, 2, 0, 3});
  EXPECT_DENSE(segments.permutation(), {1, 3, 0, 2, 4});
  EXPECT_DENSE(segments.offsets(), {0, 2, 2, 4, 5, 5});
  EXPECT_FALSE(sparse::Segments(longs({0, 0, 2}), 3).permutation().defined());
  EXPECT_DENSE(sparse::Segments(index.slice(0, 0, 0), 2).offsets(), {0, 0, 0});
}

TEST_P(SegmentsHandle, ServesEverySegmentOpAgainAndAgain) {
  const sparse::Segments segments(longs({2, 0, 2, 0, 3}), 5);
  const Tensor x = dense({1, 2, 3, 2, -4});

  for (int step = 0; step < 2; ++step) {
    EXPECT_DENSE(sparse::segment_sum(x, segments), {4, 0, 4, -4, 0});
    EXPECT_DENSE(sparse::segment_mean(x, segments), {2, 0, 2, -4, 0});
    EXPECT_DENSE(sparse::segment_max(x, segments), {2, 0, 3, -4, 0});
    EXPECT_DENSE(sparse::segment_min(x, segments), {2, 0, 1, -4, 0});
    EXPECT_DENSE(sparse::segment_softmax(x, segments), {0.119203, 0.5, 0.880797, 0.5, 1},
                 kSixDecimals);
    EXPECT_DENSE(sparse::segment_gather(x, segments), {3, 1, 3, 1, 2});
  }
  EXPECT_DENSE(sparse::segment_min(x, segments.index(), 5), {2, 0, 1, -4, 0});
  EXPECT_RAISES(sparse::segment_sum(x.slice(0, 1), segments), "segment_sum", "one segment per row");
  EXPECT_RAISES(sparse::segment_gather(x.slice(0, 1), segments), "segment_gather", "5 segments");
}

TEST_P(SegmentsHandle, GivesDerivativesOfEveryOrder) {
  const sparse::Segments segments(longs({2, 0, 2, 0, 3}), 5);
  const auto centred = [&](const Tensors& in) {
    return sparse::segment_softmax(in[0], segments) *
           sparse::segment_gather(sparse::segment_min(in[0], segments), segments);
  };
  const Tensor x = leaf({1, 2, 3, 2.5, -4});

  EXPECT_TRUE(autograd::gradcheck(centred, {x}, {.check_forward_ad = true}));
  EXPECT_TRUE(autograd::gradgradcheck(centred, {x}));
}

TEST_P(SegmentsHandle, NeedAnEdgeListToGiveDuplicatesGradientsOfTheirOwn) {
  const Tensor ends = longs({{1, 1}, {0, 0}});
  const Tensor weights = leaf({1, 3});

  EXPECT_RAISES(sparse::stored_values(sparse_coo_tensor(ends, weights)), "duplicates",
                "coalesce()");
  const Tensor edges = graph::from_edge_index(ends, 2, weights);
  edges.register_hook([](const Tensor& grad) { return grad; });
  sparse::stored_values(edges).square().sum().backward();

  EXPECT_DENSE(weights.grad(), {2, 6});
}

TEST(SavedData, TakesObjectsEnumsAndNumbers) {
  EXPECT_EQ(IValue(sparse::Segments(tensor({0, 2}), 3)).to<sparse::Segments>().count(), 3);
  EXPECT_EQ(IValue(kBFloat16).to<ScalarType>(), kBFloat16);
  EXPECT_EQ(IValue(3).to<int64_t>(), 3);
  EXPECT_EQ(IValue(0.5).to<double>(), 0.5);
  EXPECT_TRUE(IValue(true).to<bool>());
  EXPECT_RAISES(IValue(3).to<Layout>(), "saved_data", "type");
}

TEST_P(SegmentsHandle, OfAnEdgeListOrOfBlocksHoldEachStoredValue) {
  const Tensor edges = graph::from_edge_index(longs({{1, 0, 1}, {2, 1, 2}}), 3, dense({2, 3, 5}));
  const Tensor blocks = dense({{0, 0, 1, 2}, {0, 0, 3, 0}}).to_sparse_bsr({2, 2});
  const auto sums = [](const Tensor& a, int64_t dim) {
    return sparse::segment_sum(sparse::stored_values(a), a.pattern().segments(dim));
  };

  EXPECT_DENSE(sums(edges, 0), {0, 3, 7});
  EXPECT_DENSE(edges.pattern().csr().offsets, {0, 0, 1, 3});
  EXPECT_DENSE(sums(blocks, -1), {0, 0, 4, 2});
  EXPECT_EQ(blocks.pattern().nnz(), 4);
  EXPECT_RAISES(blocks.to_sparse().unsqueeze(0).pattern().csr(), "Pattern::csr", "one matrix");
  EXPECT_RAISES(dense({1}).pattern(), "pattern", "sparse");
}

}  // namespace
}  // namespace lacuna::test
