#include <numeric>

#include "distributed/fixture.h"

namespace lacuna::test {
namespace {

class Partitioned : public RankTest {
 protected:
  static constexpr int64_t kNodes = 12;

  /// The ranks' numbers of rows: even ones, and those that leave the first or the last none.
  std::vector<Shape> partitions() const {
    if (ranks == 2) return {{5, 7}, {0, 12}, {12, 0}};
    return {{4, 3, 5}, {0, 7, 5}, {12, 0, 0}};
  }

  Tensor random(const Shape& sizes, int seed) const { return dense(Array::random(sizes, seed)); }
  /// About a third is stored.
  Tensor matrix(int64_t columns = kNodes) const {
    const Tensor all = random({kNodes, columns}, 1);
    return (all * (all.abs() > 0.65)).to_sparse();
  }
  Tensor own(const Tensor& whole, const Shape& runs) const { return whole.split(runs)[rank]; }
  Tensor own_leaf(const Tensor& whole, const Shape& runs) const {
    return own(whole.detach(), runs).clone().requires_grad_();
  }
};
LACUNA_RANK_SUITE(Partitioned);

TEST_P(Partitioned, ProductAndBothGradientsAreThoseOfOneProcess) {
  const Tensor a = matrix().requires_grad_();
  const Tensor x = random({kNodes, 3}, 2).requires_grad_();
  const Tensor y = sparse::mm(a, x);
  y.sin().sum().backward();

  for (const Shape& runs : partitions()) {
    for (const Layout in_layout : {kSparse, kSparseCsr, kSparseCsc}) {
      const Tensor rows = own(a.detach(), runs).to_sparse(in_layout).requires_grad_();
      const Tensor features = own_leaf(x, runs);
      const dist::PartitionedMatrix part(group, rows);

      const Tensor product = part.mm(features);
      product.sin().sum().backward();

      EXPECT_EQ(part.first_row(), std::reduce(runs.begin(), runs.begin() + rank));
      EXPECT_TRUE(alike(product, own(y, runs)));
      EXPECT_TRUE(alike(features.grad(), own(x.grad(), runs)));
      EXPECT_TRUE(alike(rows.grad(), own(a.grad(), runs).to_sparse(in_layout)));
    }
  }
}

TEST_P(Partitioned, HasSecondAndForwardDerivatives) {
  const Shape runs = partitions()[0];
  const Tensor direction = random({kNodes, 2}, 3);
  // The gradients of the gradients' norm, the tangent of the product, and those of the gradients.
  const auto derivatives = [](const auto& multiply, const Tensor& a, const Tensor& x,
                              const Tensor& tangent) {
    const auto gradients = [&](const Tensor& at) {
      return autograd::grad({multiply(at).sin().sum()}, {a, x}, {}, true, true);
    };
    const Tensors first = gradients(x);
    Tensors results = autograd::grad({first[0].square().sum() + first[1].square().sum()}, {a, x});
    const Tensor dual = autograd::forward_ad::make_dual(x, tangent);
    results.push_back(autograd::forward_ad::unpack_dual(multiply(dual)).tangent);
    for (const Tensor& gradient : gradients(dual))
      results.push_back(autograd::forward_ad::unpack_dual(gradient).tangent);
    return results;
  };
  const Tensor a = matrix().requires_grad_();
  const Tensor x = random({kNodes, 2}, 2).requires_grad_();
  const dist::PartitionedMatrix part(group, own_leaf(a, runs));

  const Tensors expected =
      derivatives([&](const Tensor& at) { return sparse::mm(a, at); }, a, x, direction);
  const Tensors actual = derivatives([&](const Tensor& at) { return part.mm(at); }, part.rows(),
                                     own_leaf(x, runs), own(direction, runs));

  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(alike(actual[i], own(expected[i], runs))) << i;
  const Tensor dual =
      autograd::forward_ad::make_dual(part.rows().values(), own(matrix(), runs).values());
  const Tensor moved = part.with_values(dual).mm(own(direction, runs));
  EXPECT_TRUE(
      alike(autograd::forward_ad::unpack_dual(moved).tangent, own(sparse::mm(a, direction), runs)));
}

TEST_P(Partitioned, TakesOtherValuesHeadsAndRectangles) {
  const Shape runs = partitions()[0];
  const Shape columns = ranks == 2 ? Shape{1, 6} : Shape{2, 0, 5};
  const auto by_heads = [](const Tensor& a) { return stack({a.values(), a.values().exp()}, 1); };
  const Tensor a = matrix(7).requires_grad_();
  const Tensor x = random({7, 2, 3}, 2).requires_grad_();
  const Tensor y = sparse::mm(a.with_values(by_heads(a)), x);
  y.sin().sum().backward();
  const Tensor features = own_leaf(x, columns);
  const dist::PartitionedMatrix part(group, own_leaf(a, runs), columns[rank]);

  const Tensor product = part.with_values(by_heads(part.rows())).mm(features);
  product.sin().sum().backward();

  EXPECT_TRUE(alike(product, own(y, runs)));
  EXPECT_TRUE(alike(features.grad(), own(x.grad(), columns)));
  EXPECT_TRUE(alike(part.rows().grad(), own(a.grad(), runs)));
  part.rows()._values().mul_(2);
  EXPECT_TRUE(alike(part.mm(own(x.select(1, 0), columns)),
                    own(2 * sparse::mm(matrix(7), x.select(1, 0)), runs)));
}

TEST_P(Partitioned, ExchangesOnlyTheRowsThatAreNeeded) {
  // A ring, each node with 3 neighbours on either side.
  constexpr int64_t kRing = 600;
  constexpr int64_t kWidth = 256;
  const Tensor targets = arange(kRing, on(kInt64)).repeat_interleave(7);
  const Tensor sources = (targets + arange(-3, 4, on(kInt64)).repeat({kRing})).remainder(kRing);
  const auto part = dist::PartitionedMatrix::split(
      group, graph::from_edge_index(stack({sources, targets}), kRing));
  const Tensor x = ones({kRing / ranks, kWidth}, on(kFloat32)).requires_grad_();
  Tensor y;

  EXPECT_EQ(part.halo_size(), 6);
  EXPECT_NEAR(bytes_received([&] { y = part.mm(x); }), 6 * kWidth * 4, 1024);
  EXPECT_NEAR(bytes_received([&] { y.sum().backward(); }), 6 * kWidth * 4, 1024);
  EXPECT_TRUE((y == 7).all().item<bool>());
  EXPECT_TRUE((x.grad() == 7).all().item<bool>());
}

TEST_P(Partitioned, SplitEvensOutEntries) {
  // The first row is half of the work.
  const Tensor hub = cat({ones({1, kNodes}, on()), zeros({kNodes - 1, kNodes}, on())}).to_sparse();

  const auto part = dist::PartitionedMatrix::split(group, hub);

  EXPECT_EQ(part.rows().size(0) == 1, rank == 0);
  EXPECT_TRUE(alike(cat(group.all_gather(part.rows())).to_sparse().coalesce(), hub));
}

TEST_P(Partitioned, KeepsEachRepeatAsAnEdgeOfItsBlock) {
  const Tensor edges = longs(Array::integers({2, 90}, 0, kNodes - 1, 1));
  const Tensor weights = random({90}, 3).requires_grad_();
  const Tensor x = random({kNodes}, 2);
  const auto part =
      dist::PartitionedMatrix::split(group, sparse_coo_tensor(edges, weights, {kNodes, kNodes}));
  const int64_t first = part.first_row();
  const int64_t end = first + part.rows().size(0);
  const Tensor is_own = (edges[0] >= first) & (edges[0] < end);

  const Tensor block = part.block();
  const Tensor sources = part.sources(x.slice(0, first, end));
  block.sum().backward();

  EXPECT_TRUE(alike(block._values(), weights.masked_select(is_own)));
  EXPECT_TRUE(alike(block._indices()[0] + first, edges[0].masked_select(is_own)));
  EXPECT_TRUE(alike(sources.index_select(0, block._indices()[1]),
                    x.index_select(0, edges[1].masked_select(is_own))));
  EXPECT_TRUE(alike(weights.grad(), is_own.to(kFloat64)));
}

TEST_P(Partitioned, AddsTheRanksSharesInFloat32) {
  const Tensor row = full({1, ranks}, 256, on(kFloat16)).to_sparse();
  const Tensor x = full({1, 1}, is_last ? 1 - 256 * (ranks - 1) : 256, on(kFloat16));

  EXPECT_DENSE(dist::PartitionedMatrix(group, row).mm(x), {{256}}, kExact);
}

TEST_P(Partitioned, TrainsGraphLayersToTheGradientsOfOneProcess) {
  const auto make = [&] {
    manual_seed(0);
    nn::ModuleList layers(nn::SAGEConv(3, 4), nn::Linear(4, 4), nn::Linear(4, 4));
    layers->to(device(), kFloat64);
    return layers;
  };
  const Tensor a = matrix();
  const Tensor x = random({kNodes, 3}, 2);
  for (const Shape& runs : partitions()) {
    const nn::ModuleList single = make();
    const auto linear_at = [](const nn::ModuleList& layers, int i, const Tensor& rows) {
      return layers[i]->as<nn::Linear>()->forward(rows);
    };
    const Tensor mixed = sparse::mm(a, single[0]->as<nn::SAGEConv>()->forward(x, a).tanh()).tanh();
    Tensor loss = dense(0);
    // The ranks end in different layers, so their buckets are complete at different times.
    for (int r = 0; r < ranks; ++r)
      loss = loss + linear_at(single, 1 + r % 2, mixed.split(runs)[r]).square().sum();
    (loss / ranks).backward();

    const nn::ModuleList layers = make();
    const dist::DistributedDataParallel model(
        layers, group, dist::DistributedDataParallelOptions().bucket_cap_mb(0));
    const dist::PartitionedMatrix part(group, own(a, runs));
    const Tensor hidden =
        layers[0]->as<nn::SAGEConv>()->forward(part.sources(own(x, runs)), part.block()).tanh();
    // Backward runs this product again.
    const Tensor own_mixed =
        autograd::checkpoint([&](const Tensor& rows) { return part.mm(rows).tanh(); }, hidden);
    linear_at(layers, 1 + rank % 2, own_mixed).square().sum().backward();

    for (size_t i = 0; i < layers->parameters().size(); ++i)
      EXPECT_TRUE(alike(layers->parameters()[i].grad(), single->parameters()[i].grad())) << i;
  }
}

TEST_P(Partitioned, FailedPassOrUnequalWeightsChangeNoGradient) {
  const Shape runs = partitions()[0];
  const dist::PartitionedMatrix part(group, own(matrix(), runs));
  nn::Linear layer(3, 2);
  layer->to(device(), kFloat64);
  const dist::DistributedDataParallel model(layer, group);
  const Tensor x = own(random({kNodes, 3}, 2), runs);

  for (const bool is_before_transfer : {true, false}) {
    const Tensor hidden = model(x);
    const Tensor y = part.mm(hidden);
    (is_before_transfer ? y : hidden).register_hook([&](const Tensor&) {
      if (is_last) throw Error("bad hook");
    });
    EXPECT_RAISES(y.sum().backward(), "bad hook");
  }
  model.set_weight(x.size(0));
  EXPECT_RAISES(part.mm(model(x)).sum().backward(), "Scale each one's loss");

  EXPECT_FALSE(layer->weight.grad().defined());
}

TEST_P(Partitioned, MisuseOnOneRankRaisesOnAll) {
  const Shape runs = partitions()[0];
  const Tensor rows = own(matrix(), runs).clone();
  const Tensor x = own(random({kNodes, 3}, 2), runs);
  EXPECT_RAISES(dist::PartitionedMatrix(group, is_last ? rows.to_dense() : rows), "sparse matrix");
  EXPECT_RAISES(dist::PartitionedMatrix(group, rows, 1), "own_columns");
  EXPECT_RAISES(dist::PartitionedMatrix(group, own(matrix(is_last ? 13 : 12), runs)), "[*, 13]");
  EXPECT_RAISES(dist::PartitionedMatrix::split(group, is_last ? matrix().t() : matrix()),
                "pattern");
  const dist::PartitionedMatrix part(group, rows);
  const dist::PartitionedMatrix other(group, rows);

  EXPECT_RAISES(part.mm(is_last ? x.slice(0, 1) : x), "feature rows");
  EXPECT_RAISES(part.mm(is_last ? x.slice(1, 1) : x), "[*, 3]", "[*, 2]");
  EXPECT_RAISES(part.mm(is_last ? x.to(kFloat32) : x), "one dtype");
  EXPECT_RAISES(part.mm(x.clone().requires_grad_(is_last)), "requiring grad");
  EXPECT_RAISES((is_last ? other : part).mm(x), "disagree", "of matrix");
  EXPECT_TRUE(alike(part.mm(x), own(sparse::mm(matrix(), random({kNodes, 3}, 2)), runs)));
  if (is_last) rows.zero_();
  EXPECT_RAISES(part.mm(x), "changed its pattern");
}

}  // namespace
}  // namespace lacuna::test
