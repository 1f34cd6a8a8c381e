// Layers and the sampler on graphs with repeated, unsorted edges, against one message per edge.

#include <atomic>
#include <cmath>
#include <thread>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

/// Edges as PyTorch Geometric holds them, in dense ops alone.
struct Messages {
  int64_t nodes;
  Tensor sources;
  Tensor targets;
  Tensor values;

  Tensor adjacency() const {
    return graph::from_edge_index(stack({sources, targets}), nodes, values);
  }
  Tensor at_sources(const Tensor& x) const { return x.index_select(0, sources); }
  Tensor at_targets(const Tensor& x) const { return x.index_select(0, targets); }
  Tensor sum(const Tensor& messages) const {
    std::vector<int64_t> sizes = messages.sizes().vec();
    sizes[0] = nodes;
    return zeros(sizes, messages.options()).index_add(0, targets, messages);
  }
  Tensor mean(const Tensor& messages) const {
    return sum(messages) / sum(ones_like(messages)).clamp_min(1);
  }
  /// `scores` is [edges, heads], and `messages` [edges, heads, width].
  Tensor attend(const Tensor& scores, const Tensor& messages) const {
    return sum(softmax(scores).unsqueeze(2) * messages).flatten(1);
  }
  Tensor softmax(const Tensor& scores) const {
    return scores.exp() / at_targets(sum(scores.exp()));
  }

  Messages without_loops() const {
    const Tensor kept = sources != targets;
    return {nodes, sources.index({kept}), targets.index({kept}), values.index({kept})};
  }
  Messages with_loops(const Tensor& loop_values) const {
    const Messages others = without_loops();
    const Tensor all = arange(nodes, sources.options());
    return {nodes, cat({others.sources, all}), cat({others.targets, all}),
            cat({others.values, loop_values})};
  }
  Messages with_mean_loops() const {
    const Messages others = without_loops();
    return with_loops(others.mean(others.values));
  }
};

class Multigraphs : public DeviceTest {
 protected:
  static constexpr int64_t kNodes = 7;

  /// Calls `check` on graphs with weights, or with `edge_dim` features. The last node is isolated.
  void for_each_graph(int64_t edge_dim, const std::function<void(const Messages&)>& check) {
    for (const int64_t edges : {0, 1, 6, 15, 40, 90}) {
      SCOPED_TRACE(testing::Message() << edges << " edges");
      manual_seed(edges);
      x = randn({kNodes, 3}, on()).requires_grad_();
      values = (edge_dim > 0 ? randn({edges, edge_dim}, on()) : rand(edges, on()) + 0.5);
      check({kNodes, randint(kNodes - 1, {edges}, on(kInt64)),
             randint(kNodes - 1, {edges}, on(kInt64)), values.requires_grad_()});
    }
  }

  template <class Layer>
  Layer randomized(Layer layer) const {
    layer->to(device(), kFloat64);
    for (const Tensor& parameter : layer->parameters()) nn::init::normal_(parameter, 0, 0.5);
    return layer;
  }

  void expect_agreement(const nn::Module& layer, const Tensor& actual,
                        const Tensor& expected) const {
    constexpr Tolerance kRounding = {1e-9, 1e-11};
    EXPECT_DENSE(actual, read(expected), kRounding);
    Tensors inputs = layer.parameters();
    inputs.insert(inputs.end(), {x, values});
    const Tensor direction = randn_like(actual);
    const Tensors found = autograd::grad({actual}, inputs, {direction}, true, false, true);
    const Tensors wanted = autograd::grad({expected}, inputs, {direction}, true, false, true);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto or_zeros = [&](const Tensor& g) {
        return g.defined() ? g : zeros_like(inputs[i]);
      };
      EXPECT_DENSE(or_zeros(found[i]), read(or_zeros(wanted[i])), kRounding) << "input " << i;
    }
  }

  /// Calls `check` on a layer of each kind that takes blocks, for edges with one value.
  void for_each_layer(const auto& check) const {
    check(randomized(nn::GCNConv(nn::GCNConvOptions(3, 3).normalize(false).add_self_loops(true))));
    check(randomized(nn::SAGEConv(3, 3)));
    check(randomized(nn::SAGEConv(nn::SAGEConvOptions(3, 3).aggr("max"))));
    check(randomized(nn::GATConv(3, 3)));
    check(randomized(nn::GATConv(nn::GATConvOptions(3, 3).edge_dim(1))));
    check(randomized(nn::GATv2Conv(nn::GATv2ConvOptions(3, 3).edge_dim(1))));
    check(randomized(nn::TransformerConv(3, 3)));
    check(randomized(nn::TransformerConv(nn::TransformerConvOptions(3, 3).edge_dim(1))));
  }

  static Tensor two_heads(const Tensor& rows) { return rows.unflatten(1, {2, 2}); }

  Tensor x, values;
};
INSTANTIATE_TEST_SUITE_P(, Multigraphs, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(Multigraphs, GcnKeepsTheLastOfANodesSelfLoops) {
  for_each_graph(0, [&](const Messages& given) {
    const nn::GCNConv layer = randomized(nn::GCNConv(nn::GCNConvOptions(3, 2).improved(true)));
    const Tensor is_loop = given.sources == given.targets;
    const Messages edges = given.with_loops(
        full(kNodes, 2, on())
            .index_copy(0, given.targets.index({is_loop}), values.index({is_loop})));
    const Tensor scales = edges.sum(edges.values).rsqrt();
    const Tensor weights = edges.values * edges.at_sources(scales) * edges.at_targets(scales);
    const Tensor prepared = graph::normalize_symmetric(graph::add_self_loops(given.adjacency(), 2));

    expect_agreement(
        *layer, layer(x, given.adjacency()),
        edges.sum(weights.unsqueeze(1) * edges.at_sources(layer->lin(x))) + layer->bias);
    EXPECT_DENSE(prepared.values(), read(weights));
    EXPECT_DENSE(prepared.indices(), read(stack({edges.targets, edges.sources})));
  });
}

TEST_P(Multigraphs, SageCountsEachRepeat) {
  for_each_graph(0, [&](const Messages& edges) {
    const Tensor messages = values.unsqueeze(1) * edges.at_sources(x);
    Tensors largest;
    for (int64_t node = 0; node < kNodes; ++node) {
      const Tensor own = messages.index({edges.targets == node});
      largest.push_back(own.size(0) > 0 ? own.amax(0) : zeros(3, on()));
    }

    for (const auto& [aggr, expected] :
         {std::pair("mean", edges.mean(messages)), std::pair("sum", edges.sum(messages)),
          std::pair("max", stack(largest))}) {
      const nn::SAGEConv layer = randomized(nn::SAGEConv(nn::SAGEConvOptions(3, 2).aggr(aggr)));
      expect_agreement(*layer, layer(x, edges.adjacency()),
                       layer->lin_l(expected) + layer->lin_r(x));
    }
  });
}

TEST_P(Multigraphs, GatScoresEachRepeatWithItsOwnFeatures) {
  for (const bool adds_loops : {true, false}) {
    for_each_graph(2, [&](const Messages& given) {
      const nn::GATConv layer = randomized(
          nn::GATConv(nn::GATConvOptions(3, 2).heads(2).edge_dim(2).add_self_loops(adds_loops)));
      const Messages edges = adds_loops ? given.with_mean_loops() : given;
      const Tensor h = two_heads(layer->lin(x));
      const Tensor terms = edges.at_sources(h) * layer->att_src +
                           edges.at_targets(h) * layer->att_dst +
                           two_heads(layer->lin_edge(edges.values)) * layer->att_edge;
      const Tensor scores = leaky_relu(terms.sum(2), 0.2);

      expect_agreement(*layer, layer(x, given.adjacency()),
                       edges.attend(scores, edges.at_sources(h)) + layer->bias);
      EXPECT_DENSE(layer->attention_weights(x, given.adjacency()).values(),
                   read(edges.softmax(scores)));
    });
  }
}

TEST_P(Multigraphs, Gatv2AndTransformerDoSoWithFeaturesOrWithout) {
  for (const std::optional<int64_t> edge_dim : {std::optional<int64_t>(), {2}}) {
    for_each_graph(2, [&](const Messages& given) {
      const auto along = [&](const auto& layer, const Messages& edges) {
        return edge_dim ? two_heads(layer->lin_edge(edges.values)) : zeros({}, on());
      };
      const nn::GATv2Conv gat =
          randomized(nn::GATv2Conv(nn::GATv2ConvOptions(3, 2).heads(2).edge_dim(edge_dim)));
      const Messages looped = given.with_mean_loops();
      const Tensor left = looped.at_sources(two_heads(gat->lin_l(x)));
      const Tensor terms = left + looped.at_targets(two_heads(gat->lin_r(x))) + along(gat, looped);
      const nn::TransformerConv layer = randomized(
          nn::TransformerConv(nn::TransformerConvOptions(3, 2).heads(2).edge_dim(edge_dim)));
      const Tensor keys = given.at_sources(two_heads(layer->lin_key(x))) + along(layer, given);
      const Tensor scores =
          (given.at_targets(two_heads(layer->lin_query(x))) * keys).sum(2) / std::sqrt(2.0);
      const Tensor seen = given.at_sources(two_heads(layer->lin_value(x))) + along(layer, given);

      expect_agreement(*gat, gat(x, given.adjacency()),
                       looped.attend((leaky_relu(terms, 0.2) * gat->att).sum(2), left) + gat->bias);
      expect_agreement(*layer, layer(x, given.adjacency()),
                       given.attend(scores, seen) + layer->lin_skip(x));
      EXPECT_DENSE(layer->attention_weights(x, given.adjacency()).values(),
                   read(given.softmax(scores)));
    });
  }
}

TEST_P(Multigraphs, AFullSampleGivesRepeatedSeedsTheWholeGraphsOutputs) {
  for_each_graph(0, [&](const Messages& edges) {
    const Tensor seeds = longs({2, 0, 2, 6, 0, 0, 5});
    for (const Tensor& a : {edges.adjacency(), edges.adjacency().coalesce().to_sparse_csc()}) {
      const graph::Sample sample = graph::NeighborSampler(a, {-1, -1}).sample(seeds);
      for_each_layer([&](const auto& layer) {
        const Tensor hidden = layer(x.index_select(0, sample.nodes), sample.blocks[0]).tanh();

        expect_agreement(*layer, layer(hidden, sample.blocks[1]),
                         layer(layer(x, a).tanh(), a).index_select(0, seeds));
      });
    }
  });
}

TEST_P(Multigraphs, AreSampledEdgeByEdge) {
  const Tensor a =
      graph::from_edge_index(longs({{1, 1, 1, 2}, {0, 0, 0, 0}}), 3, dense({1, 2, 4, 8}));

  const Tensor block = graph::NeighborSampler(a, {3}).sample(zeros(400, on(kInt64)), 1).blocks[0];

  EXPECT_EQ(block._nnz(), 1200);
  EXPECT_DENSE(unique(block.sum(1).to_dense()), {7, 11, 13, 14});
}

TEST_P(Multigraphs, InPlainCooOrInABatchKeepTheirRepeats) {
  for_each_graph(0, [&](const Messages& edges) {
    const Tensor a = edges.adjacency();
    const Tensor plain = sparse_coo_tensor(a.indices(), values, a.sizes());
    const Tensor single = sparse({{_, 2}, {3, _}});
    const Tensor both = graph::batch({a, single}).adjacency;

    EXPECT_DENSE(both.values(), read(cat({values, dense({2, 3})})));
    EXPECT_DENSE(graph::remove_self_loops(a).values(), read(edges.without_loops().values));
    EXPECT_DENSE(graph::normalize_rows(a).values(),
                 read(values / edges.at_targets(edges.sum(values))));
    for_each_layer([&](const auto& layer) {
      expect_agreement(*layer, layer(x, plain), layer(x, a));
      expect_agreement(*layer, layer(cat({x, x.slice(0, 0, 2)}), both).slice(0, 0, kNodes),
                       layer(x, a));
    });
  });
}

TEST_P(Multigraphs, HaveNoEdgeAtAFalseOrAtTheZerosOfABlock) {
  const Tensor a = sparse({{_, 2, _, _}, {_, _, _, 0.25}, {3, _, _, _}, {_, 0.25, 4, _}});
  const Tensor features = randn({4, 3}, on());
  const auto sampled = [&](const Tensor& adjacency) {
    return graph::NeighborSampler(adjacency, {-1}).sample(longs({1, 3})).blocks[0];
  };

  for (const auto& [padded, exact] :
       {std::pair(a.to_sparse_bsr({2, 2}), a), std::pair(a.to_sparse_bsc({4, 1}), a),
        std::pair(a > 1, (a.to_dense() > 1).to_sparse())}) {
    const auto check = [&, &padded = padded, &exact = exact](const auto& layer) {
      EXPECT_DENSE(layer(features, padded), read(layer(features, exact)));
    };
    for_each_layer(check);
    check(randomized(nn::GCNConv(3, 2)));
    EXPECT_EQ(sampled(padded)._nnz(), sampled(exact)._nnz());
    EXPECT_TRUE(equal(sampled(padded).to_dense(), sampled(exact).to_dense()));
    EXPECT_TRUE(
        equal(graph::add_self_loops(padded).to_dense(), graph::add_self_loops(exact).to_dense()));
  }
}

TEST_P(Multigraphs, InSixteenBitsOverflowOnlyIfTheOutputDoes) {
  constexpr int64_t kLeaves = 400;
  const Tensor ends = stack({arange(1, kLeaves + 1), zeros(kLeaves, kInt64)}).to(device());
  const Tensor a = graph::from_edge_index(ends, kLeaves + 1, full(kLeaves, 200, on(kFloat16)));
  const Tensor features = full({kLeaves + 1, 3}, 300, on(kFloat16));
  const auto check = [&](const auto& layer) {
    layer->to(device(), kFloat16);
    for (const Tensor& parameter : layer->parameters()) nn::init::constant_(parameter, 0x1p-14);
    const Tensor narrow = layer(features, a);
    layer->to(kFloat64);

    EXPECT_EQ(narrow.dtype(), kFloat16);
    EXPECT_DENSE(narrow, read(layer(features.to(kFloat64), a)));
  };

  for_each_layer(check);
  check(nn::GCNConv(3, 3));
  check(nn::SAGEConv(nn::SAGEConvOptions(3, 3).aggr("sum")));
}

TEST_P(Multigraphs, WithANegativeDegreeCannotBeNormalised) {
  const nn::GCNConv layer(nn::GCNConvOptions(1, 1).bias(false));
  layer->to(device(), kFloat64);
  nn::init::ones_(layer->lin->weight);
  const Tensor features = dense({{1}, {10}, {100}});
  const auto with = [&](double w) { return sparse({{_, w, _}, {1, _, _}, {1, _, _}}); };

  EXPECT_RAISES(layer(features, with(-3)).cpu(), "GCNConv", "row 0", "negative sum");
  EXPECT_RAISES(graph::normalize_symmetric(with(-3)).cpu(), "normalize_symmetric", "row 0");
  layer->options.cached(true);
  const Tensor kept = with(-3);
  for (int call = 0; call < 2; ++call) EXPECT_RAISES(layer(features, kept).cpu(), "negative sum");
  EXPECT_DENSE(layer(features, with(-0.5)), {{-3}, {6}, {51}});
}

TEST_P(Multigraphs, AreNormalisedAtTheEndsOfFloat32) {
  const Tensor tiny = sparse({{1e-21, 3e-21}}, kFloat32).requires_grad_();
  const Tensor loop = sparse({{1e-30, _}, {_, 1}}, kFloat32).requires_grad_();
  const Tensor huge = sparse({{3e38, 3e38}, {3e38, 3e38}}, kFloat32);

  graph::normalize_rows(tiny).values()[0].backward();
  graph::normalize_symmetric(loop).values()[0].backward();

  EXPECT_SPARSE(tiny.grad(), {{1.875e20, -6.25e19}});
  // The weight is 1 whatever its size, so two terms of 1e30 cancel.
  EXPECT_LT(loop.grad().abs().max().item<double>(), 1e24);
  EXPECT_SPARSE(graph::normalize_rows(huge), {{0.5, 0.5}, {0.5, 0.5}});
  EXPECT_SPARSE(graph::normalize_symmetric(huge), {{0.5, 0.5}, {0.5, 0.5}});
}

TEST(CachedGcn, MayBeSharedByThreadsWithDifferentGraphs) {
  const std::array graphs = {rand({6, 6}).to_sparse(), rand({6, 6}).to_sparse()};
  const Tensor x = randn({6, 2});
  const nn::GCNConv layer(nn::GCNConvOptions(2, 2).cached(true));
  const std::array expected = {layer(x, graphs[0]), layer(x, graphs[1])};
  std::atomic<int> wrong = 0;

  {
    std::array<std::jthread, 4> threads;
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 1000; ++i)
          wrong += equal(layer(x, graphs[i % 2]), expected[i % 2]) ? 0 : 1;
      });
    }
  }

  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace lacuna::test
