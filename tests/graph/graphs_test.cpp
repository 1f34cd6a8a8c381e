#include <cmath>

#include "harness/fixture.h"
#include "lacuna/graph.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(Adjacency, layouts());

TEST_P(Adjacency, FromAnEdgeListHasTargetsAsRows) {
  const Tensor edges = longs({{0, 2, 0}, {1, 1, 1}});

  EXPECT_DENSE(graph::from_edge_index(edges, 3).to_dense(), {{0, 0, 0}, {2, 0, 1}, {0, 0, 0}});
  EXPECT_DENSE(graph::from_edge_index(edges, 3, dense({{1, 2}, {3, 4}, {5, 6}})).values(),
               {{1, 2}, {3, 4}, {5, 6}});
  EXPECT_RAISES(graph::from_edge_index(edges, 2), "from_edge_index", "holds 2", "nodes is 2");
  EXPECT_RAISES(graph::from_edge_index(edges.t(), 3), "from_edge_index", "[3, 2]", "t()");
  EXPECT_RAISES(graph::from_edge_index(edges, 3, dense({1, 2})), "from_edge_index", "3 edges");
}

TEST_P(Adjacency, SelfLoopsAreAddedOnlyWhereMissing) {
  const Tensor a = sparse({{5, 1, _}, {2, _, 3}});

  EXPECT_SPARSE(graph::add_self_loops(a, 7), {{5, 1, _}, {2, 7, 3}});
  EXPECT_SPARSE(graph::add_self_loops(sparse({{0, _}, {1, 2}})), {{0, _}, {1, 2}});
  EXPECT_SPARSE(graph::add_self_loops(sparse({{_, _}, {_, _}})), {{1, _}, {_, 1}});
  EXPECT_SPARSE(graph::remove_self_loops(a), {{_, 1, _}, {2, _, 3}});
  EXPECT_EQ(graph::add_self_loops(a).impl().pattern(),
            graph::add_self_loops(a * 2).impl().pattern());
  EXPECT_RAISES(graph::add_self_loops(a.to_dense()), "add_self_loops", "to_sparse");
}

TEST_P(Adjacency, NormalisationDividesByRowSumsAndSparesEmptyOnes) {
  const Tensor a = sparse({{1, 3, _, _}, {9, _, _, _}, {_, _, _, _}, {_, 2, 4, -6}});

  EXPECT_SPARSE(graph::normalize_rows(a),
                {{0.25, 0.75, _, _}, {1, _, _, _}, {_, _, _, _}, {_, 0, 0, 0}});
  EXPECT_SPARSE(graph::normalize_symmetric(a),
                {{0.25, 0.5, _, _}, {1.5, _, _, _}, {_, _, _, _}, {_, 0, 0, 0}});
  EXPECT_RAISES(graph::normalize_symmetric(matrix_a()), "normalize_symmetric", "square");
}

TEST_P(Adjacency, WeightsGetFiniteRightGradients) {
  const Tensor a = sparse({{_, 3, 1}, {2, 4, _}, {_, _, _}}).requires_grad_();
  const auto prepared = [](const Tensors& x) {
    return graph::normalize_symmetric(x[0]) + graph::normalize_rows(graph::add_self_loops(x[0]));
  };

  EXPECT_TRUE(autograd::gradcheck(prepared, {a}, {.check_forward_ad = true}));
  EXPECT_TRUE(autograd::gradgradcheck(prepared, {a}));
}

TEST_P(Adjacency, ABatchIsBlockDiagonal) {
  const Tensor first = sparse({{_, 1}, {2, _}}).requires_grad_();
  const Tensor none = sparse(Array::unstored({0, 0}, 2));
  const Tensor x = matrix_x();

  const graph::Batch batch =
      graph::batch({first, none, sparse(Array::unstored({1, 1}, 2)),
                    sparse(Array::full({1, 1}, 3)).to_sparse_csc()},
                   {x.slice(0, 0, 2), x.slice(0, 0, 0), x.slice(0, 2), x.slice(0, 0, 1)});
  batch.adjacency.square().sum().backward();

  EXPECT_SPARSE(batch.adjacency, {{_, 1, _, _}, {2, _, _, _}, {_, _, _, _}, {_, _, _, 3}});
  EXPECT_DENSE(batch.x, {{1, 2}, {3, 4}, {5, 6}, {1, 2}});
  EXPECT_DENSE(batch.batch, {0, 0, 2, 3});
  EXPECT_DENSE(batch.ptr, {0, 2, 2, 3, 4});
  EXPECT_SPARSE(first.grad(), {{_, 2}, {4, _}});
  EXPECT_RAISES(graph::batch({first}, {x}), "graph::batch", "graph 0 has 2 nodes", "[3, 2]");
  EXPECT_RAISES(graph::batch({}), "graph::batch", "at least one");
}

LACUNA_SUITE(NeighborSampling, devices());

/// Each weight names its own edge, and degrees run from 0 to about 30.
Tensor labelled_graph(int64_t nodes, const TensorOptions& options) {
  manual_seed(2);
  const Tensor keep = rand({nodes, nodes}) < linspace(0, 30.0 / nodes, nodes).unsqueeze(1);
  return ((arange(nodes * nodes) + 1).view({nodes, nodes}) * keep).to(options);
}

TEST_P(NeighborSampling, TakesTrueEdgesUpToEachFanoutInEveryLayout) {
  const Tensor whole = labelled_graph(400, on());
  const Tensor seeds = longs({399, 0, 57, 399, 200});
  const std::vector<int64_t> fanouts = {4, -1, 3};
  for (const Tensor& adjacency : {whole.to_sparse(), whole.to_sparse_csc()}) {
    const graph::Sample sample = graph::NeighborSampler(adjacency, fanouts).sample(seeds);

    EXPECT_TRUE(equal(sample.nodes.slice(0, 0, 5), seeds));
    // Only the seed that was given twice repeats.
    EXPECT_EQ(zeros(400, on()).index_fill(0, sample.nodes, 1).sum().item<int64_t>(),
              sample.nodes.numel() - 1);
    int64_t sources = sample.nodes.numel();
    for (size_t layer = 0; layer < 3; ++layer) {
      const Tensor block = sample.blocks[layer].to_dense();
      ASSERT_EQ(block.size(1), sources);
      const Tensor rows = whole.index_select(0, sample.nodes.slice(0, 0, block.size(0)));
      const Tensor part = rows.index_select(1, sample.nodes.slice(0, 0, sources));
      const int64_t fanout = fanouts[2 - layer];
      EXPECT_TRUE(equal(block, part * (block != 0)));
      EXPECT_TRUE(equal(block.count_nonzero(1),
                        rows.count_nonzero(1).clamp_max(fanout < 0 ? 400 : fanout)));
      sources = block.size(0);
    }
    EXPECT_EQ(sources, 5);
  }
}

TEST_P(NeighborSampling, NumbersAndSortsTheNeighboursOfManyTargetsAndOfHubs) {
  constexpr int64_t kNodes = 3000;
  const Tensor nodes = arange(kNodes, on(kInt64));
  // Node 1 is in every row, and the row of every 500th node is full.
  const Tensor rows = nodes.unsqueeze(1);
  const Tensor keep = ((rows * 7 + nodes * 13) % 211 == 0) | (nodes == 1) | (rows % 500 == 0);
  const Tensor whole = ((rows * kNodes + nodes + 1) * keep).to(kFloat64);
  const Tensor seeds = cat({arange(0, kNodes, 2, on(kInt64)).flip(0), ones(1, on(kInt64))});

  const graph::Sample sample = graph::NeighborSampler(whole.to_sparse(), {-1}).sample(seeds);

  EXPECT_TRUE(equal(sample.nodes, cat({seeds, arange(3, kNodes, 2, on(kInt64))})));
  const Tensor expected =
      whole.index_select(0, seeds).index_select(1, sample.nodes).to_sparse_csr();
  EXPECT_TRUE(equal(sample.blocks[0].col_indices(), expected.col_indices()));
  EXPECT_TRUE(equal(sample.blocks[0].values(), expected.values()));
}

TEST_P(NeighborSampling, ChoosesEveryPairOfNeighboursEquallyOften) {
  constexpr int64_t kDraws = 20000;
  const Tensor star = coo({{0, 0, 0, 0}, {1, 2, 3, 4}}, {1, 2, 4, 8}, {5, 5});

  const graph::Sample sample =
      graph::NeighborSampler(star, {2}).sample(zeros(kDraws, on(kInt64)), 1);

  const Tensor pairs = sample.blocks[0].sum(1).to_dense();
  for (const int pair : {3, 5, 6, 9, 10, 12}) {
    // Five standard deviations.
    EXPECT_NEAR((pairs == pair).sum().item<double>(), kDraws / 6.0,
                5 * std::sqrt(kDraws * 5 / 36.0));
  }
}

TEST_P(NeighborSampling, FollowsItsSeedOnAnyNumberOfThreads) {
  const graph::NeighborSampler sampler(labelled_graph(600, on()).to_sparse_csr(), {3, 3});
  const auto drawn = [&](int threads, std::optional<uint64_t> seed) {
    set_num_threads(threads);
    return sampler.sample(arange(600, on(kInt64)), seed).blocks[0].to_dense();
  };

  EXPECT_TRUE(equal(drawn(1, 7), drawn(4, 7)));
  EXPECT_FALSE(equal(drawn(1, 7), drawn(1, 8)));
  manual_seed(1);
  const Tensor first = drawn(2, {});
  EXPECT_FALSE(equal(drawn(2, {}), first));
  manual_seed(1);
  EXPECT_TRUE(equal(drawn(2, {}), first));
}

TEST_P(NeighborSampling, ASubgraphDrawsOnceForEachNodeAndNamesItsEdges) {
  // 0 <- 1 twice, 1 <- 0, 1 <- 3, 3 <- 2 and 2 <- 4, in no order.
  const Tensor edges = longs({{3, 1, 4, 0, 2, 1}, {1, 0, 2, 1, 3, 0}});
  const graph::NeighborSampler sampler(graph::from_edge_index(edges, 5), {-1, -1, 1});

  const graph::Subgraph sample = sampler.subgraph(longs({0}));

  EXPECT_TRUE(equal(sample.nodes, longs({0, 1, 3, 2})));
  EXPECT_TRUE(equal(sample.edge_index, longs({{1, 1, 0, 2, 3}, {0, 0, 1, 1, 2}})));
  EXPECT_TRUE(equal(sample.edges, longs({1, 5, 3, 0, 4})));
  EXPECT_EQ(sample.nodes_per_hop, (std::vector<int64_t>{1, 1, 1, 1}));
  EXPECT_EQ(sample.edges_per_hop, (std::vector<int64_t>{2, 2, 1}));
  EXPECT_EQ(sampler.subgraph(zeros(0, on(kInt64))).edge_index.sizes(), IntArrayRef({2, 0}));
  EXPECT_RAISES(sampler.subgraph(longs({5})), "NeighborSampler", "seeds[0] is 5");
}

TEST_P(NeighborSampling, FollowsWeightsThatAreLearned) {
  const Tensor adjacency = sparse({{_, 2}, {3, _}}).to_sparse_csc().detach().requires_grad_();
  const graph::NeighborSampler sampler(adjacency, {1});
  const auto loss = [&] { return sampler.sample(zeros(1, on(kInt64))).blocks[0].square().sum(); };

  loss().backward();
  adjacency.detach().mul_(5);
  loss().backward();

  EXPECT_DENSE(adjacency.grad().to_dense(), {{0, 4 + 20}, {0, 0}});
}

TEST_P(NeighborSampling, FollowsAnUncoalescedAdjacencyAndOneThatGetsAnotherPattern) {
  const Tensor adjacency = coo({{1, 0}, {0, 1}}, {3, 2}, {2, 2}).requires_grad_();
  const graph::NeighborSampler sampler(adjacency, {-1});
  const auto block = [&] { return sampler.sample(longs({0, 1})).blocks[0].to_dense(); };
  optim::SGD sgd({adjacency}, 1);

  block().sum().backward();
  sgd.step();
  EXPECT_DENSE(block(), {{0, 1}, {2, 0}});
  adjacency.set_data(sparse({{7, _}, {_, 8}}));
  EXPECT_DENSE(block(), {{7, 0}, {0, 8}});
}

TEST_P(NeighborSampling, TakesNoSeedsButRefusesBadOnes) {
  const Tensor adjacency = sparse({{_, 2}, {_, _}});
  const graph::NeighborSampler sampler(adjacency, {1, 0});

  EXPECT_EQ(sampler.sample(zeros(0, on(kInt64))).blocks[0].sizes(), IntArrayRef({0, 0}));
  EXPECT_EQ(sampler.sample(longs({0, 1})).blocks[0]._nnz(), 0);
  EXPECT_RAISES(sampler.sample(longs({1, 2})), "NeighborSampler", "seeds[1] is 2", "2 nodes");
  EXPECT_RAISES(graph::NeighborSampler(adjacency, {-2}), "NeighborSampler", "fanouts");
  EXPECT_RAISES(graph::NeighborSampler(matrix_a(), {2}), "NeighborSampler", "square");
}

}  // namespace
}  // namespace lacuna::test
