// Once a pattern's caches are filled, a few lines of a sparse tensor cost their own entries.

#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

class SparseLookups : public DeviceTest {
 protected:
  static constexpr int64_t kSide = 1000;

  /// Uncoalesced, with many duplicates. Its values are small integers, so sums are exact.
  Tensor listed(int64_t count, IntArrayRef dense_sizes = {}) const {
    std::vector<int64_t> sizes = {kSide, kSide};
    std::vector<int64_t> value_sizes = {count};
    for (auto* all : {&sizes, &value_sizes})
      all->insert(all->end(), dense_sizes.begin(), dense_sizes.end());
    return sparse_coo_tensor(randint(kSide, {2, count}), randint(1, 9, value_sizes).to(kFloat64),
                             sizes)
        .to(device());
  }
};
INSTANTIATE_TEST_SUITE_P(, SparseLookups, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(SparseLookups, CostTheirEntriesInEveryLayout) {
  const Tensor all = listed(100'000);
  const Tensor as_dense = all.to_dense();
  const Tensor picks = longs({999, 3, 3});
  const Tensor mask =
      as_dense.slice(0, 0, 1).ne(5).mul(arange(kSide, device()).view({-1, 1}) == 8).to_sparse();
  const std::vector<std::function<Tensor(const Tensor&)>> lookups = {
      [](const Tensor& a) { return a[7]; },
      [](const Tensor& a) { return a.select(1, 999); },
      [](const Tensor& a) { return a[7][11]; },
      [](const Tensor& a) { return a.narrow(0, 997, 3); },
      [](const Tensor& a) { return a.narrow(1, 0, 3); },
      [](const Tensor& a) { return a.slice(0, 1, {}, 400); },
      [](const Tensor& a) { return a.slice(1, 1, {}, 400); },
      [](const Tensor& a) { return a.t()[7]; },
      [&](const Tensor& a) { return a.index_select(0, picks); },
      [&](const Tensor& a) { return a.index_select(1, picks); },
      [&](const Tensor& a) { return a.sparse_mask(mask); }};
  std::vector<Tensor> tensors = {all};
  for (const Layout layout : kSparseLayouts) tensors.push_back(in_layout(all, layout, {1, 2}));
  for (const Tensor& a : tensors) {
    for (size_t i = 0; i < lookups.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "lookup " << i << " in " << a.layout());
      EXPECT_TRUE(equal(lookups[i](a).to_dense(), lookups[i](as_dense).to_dense()));
      // Transposing blocks moves their values.
      if (i == 7 && has_blocks(a.layout())) continue;
      EXPECT_LT(peak_bytes(device(), [&] { lookups[i](a); }), 90'000U);
    }
  }
}

TEST_P(SparseLookups, AlongADenseDimSumOnlyTheDuplicatesThatTheyRead) {
  const Tensor all = listed(2000, {200});
  const Tensor expected = all.coalesce().values().select(1, 7);
  Tensor part;

  EXPECT_LT(peak_bytes(device(), [&] { part = all.select(2, 7); }), 200'000U);
  EXPECT_TRUE(equal(part.values(), expected));
}

TEST_P(SparseLookups, GiveEachDuplicateItsGradient) {
  const Tensor all = listed(30'000).requires_grad_();
  const auto loss = [](const Tensor& a) {
    return a[7].square().sum() + a.select(1, 9).square().sum() + a.narrow(1, 8, 3).sum();
  };

  EXPECT_TRUE(equal(autograd::grad({loss(all)}, {all})[0],
                    autograd::grad({loss(all.to_dense())}, {all})[0]));
}

TEST_P(SparseLookups, JoiningManyAlongADenseDimCostsTheResult) {
  const Tensor all = listed(500, {100}).coalesce();
  const Tensors pieces = all.split(1, 2);
  Tensor joined;

  EXPECT_LT(peak_bytes(device(), [&] { joined = cat(pieces, 2); }), 10U * 500 * 100 * 8);
  EXPECT_TRUE(equal(joined, all));
}

LACUNA_SUITE(PatternCaches, devices());

TEST_P(PatternCaches, KeepALargeResultForReuseButNotPastEmptyCache) {
  constexpr int64_t kSide = 512;
  const Tensor a =
      (eye(kSide, on()) + (arange(kSide, on()) == 0) + (arange(kSide, on()) == 0).view({-1, 1}))
          .to_sparse();
  const std::vector<std::function<Tensor()>> makers = {[&] { return mm(a, a); },
                                                       [&] {
                                                         return a.to_sparse_bsr({kSide, kSide});
                                                       }};
  for (const auto& make : makers) {
    const size_t before = memory_stats(device()).allocated;
    const Tensor expected = make().sum();
    const size_t kept = memory_stats(device()).allocated - before;
    EXPECT_GE(kept, size_t{8} * kSide * kSide);
    const Tensor again = make().sum();
    EXPECT_LT(memory_stats(device()).allocated - before, kept + 1000);

    empty_cache(device());

    EXPECT_LT(memory_stats(device()).allocated - before, 100'000U);
    EXPECT_TRUE(equal(make().sum(), expected));
    empty_cache(device());
  }
}

TEST_P(PatternCaches, AProductOutlivesTheEmptyingOfItsCache) {
  const Tensor a = sparse({{1, 2}, {_, 3}}).requires_grad_();
  const Tensor product = mm(a, a);

  empty_cache(device());
  product.sum().backward();

  EXPECT_EQ(mm(a, a).impl().pattern(), product.impl().pattern());
  EXPECT_SPARSE(product.detach(), {{1, 8}, {_, 9}});
  EXPECT_SPARSE(a.grad(), {{4, 4}, {_, 8}});
}

}  // namespace
}  // namespace lacuna::test
