// Each layer against its formula, written on a dense adjacency.

#include <cmath>
#include <sstream>

#include "harness/fixture.h"
#include "lacuna/graph.h"
#include "lacuna/nn/graph_attention.h"
#include "lacuna/nn/graph_convolution.h"

namespace lacuna::test {
namespace {

class GraphLayers : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    manual_seed(1);
    // Directed, with one self loop and a node that nothing reaches.
    weights = dense({{0, 2, 0.5, 0}, {1, 3, 0, 0}, {0, 0, 0, 0}, {4, 1, 2, 0}}).requires_grad_();
    edges = weights.detach() != 0;
    loops = eye(4, on(kBool));
    x = randn({4, 3}, on()).requires_grad_();
  }

  /// With random parameters, so that a bias of zeros hides nothing.
  template <class Layer>
  Layer ready(Layer layer) const {
    layer->to(device(), kFloat64);
    for (const Tensor& parameter : layer->parameters()) nn::init::normal_(parameter);
    return layer;
  }

  Tensor adjacency() const { return weights.to_sparse(layout()); }
  /// Two features for each edge: its weight and the square of that.
  Tensor features() const { return stack({weights, weights.square()}, 2); }

  /// Also compares the gradients of the features, the edge weights and the parameters.
  void expect_same(const nn::Module& layer, const Tensor& actual, const Tensor& expected) const {
    EXPECT_DENSE(actual, read(expected), Tolerance{1e-10, 1e-12});
    Tensors inputs = layer.parameters();
    inputs.insert(inputs.end(), {x, weights});
    const Tensor direction = randn_like(actual);
    const Tensors ours = autograd::grad({actual}, inputs, {direction}, true, false, true);
    const Tensors theirs = autograd::grad({expected}, inputs, {direction}, true, false, true);
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_EQ(ours[i].defined(), theirs[i].defined()) << "input " << i;
      if (!ours[i].defined()) continue;
      EXPECT_TRUE(
          allclose(ours[i], i + 1 < inputs.size() ? theirs[i] : theirs[i] * edges, 1e-9, 1e-11))
          << "input " << i;
    }
  }

  /// Of `scores` [targets, sources, heads], over the sources that `mask` allows.
  static Tensor softmax_over(const Tensor& mask, const Tensor& scores) {
    const Tensor powers = scores.exp() * mask.unsqueeze(2);
    return powers / powers.sum(1, true).clamp_min(1e-100);
  }
  /// `values` is [sources, heads, width], or [targets, sources, heads, width].
  static Tensor mixed(const Tensor& attention, const Tensor& values) {
    return (attention.unsqueeze(3) * values).sum(1);
  }
  static Tensor by_heads(const Tensor& rows) { return rows.unflatten(-1, {2, -1}); }

  Tensor features_with_mean_loops() const {
    const Tensor others = (edges & ~loops).unsqueeze(2);
    return where(loops.unsqueeze(2),
                 (features() * others).sum(1, true) / others.sum(1, true).clamp_min(1), features());
  }

  Tensor weights, edges, loops, x;
};
INSTANTIATE_TEST_SUITE_P(, GraphLayers, testing::ValuesIn(layouts()),
                         testing::PrintToStringParamName());

TEST_P(GraphLayers, GcnNormalisesWithLoopsWhetherItWidensOrNarrows) {
  for (const int64_t out : {2, 5}) {
    const nn::GCNConv layer = ready(nn::GCNConv(nn::GCNConvOptions(3, out).improved(true)));
    const Tensor looped = weights + 2 * (loops & ~edges);
    const Tensor scale = looped.sum(1).rsqrt();

    expect_same(*layer, layer(x, adjacency()),
                (scale.unsqueeze(1) * looped * scale).mm(layer->lin(x)) + layer->bias);
  }
}

TEST_P(GraphLayers, GcnAppliesItsActivationWhetherItWidensOrNarrows) {
  for (const int64_t out : {2, 5}) {
    const nn::GCNConv layer = ready(
        nn::GCNConv(nn::GCNConvOptions(3, out).normalize(false).activation(Activation::ReLU)));

    expect_same(*layer, layer(x, adjacency()), (weights.mm(layer->lin(x)) + layer->bias).relu());
  }
}

TEST_P(GraphLayers, ACachedGcnNoticesAnotherOrAWrittenAdjacency) {
  const nn::GCNConv plain = ready(nn::GCNConv(3, 2));
  const nn::GCNConv cached = std::dynamic_pointer_cast<nn::GCNConvImpl>(plain->clone());
  cached->options.cached(true);
  const Tensor a = adjacency().detach();

  EXPECT_TRUE(equal(cached(x, a), plain(x, a)));
  a.mul_(3);
  EXPECT_TRUE(equal(cached(x, a), plain(x, a)));
  EXPECT_TRUE(equal(cached(x, a.t()), plain(x, a.t())));
  const Tensor learned = adjacency();
  cached(x, learned.detach());
  EXPECT_TRUE(autograd::grad({cached(x, learned).sum()}, {weights})[0].any().item<bool>());
}

TEST_P(GraphLayers, SageAggregatesWeightedNeighbours) {
  const nn::SAGEConv mean = ready(nn::SAGEConv(3, 2));
  const nn::SAGEConv max = ready(nn::SAGEConv(
      nn::SAGEConvOptions(3, 5).aggr("max").project(true).normalize(true).root_weight(false)));
  const Tensor largest = max->lin_l((weights.unsqueeze(2) * max->lin(x).relu()).amax(1));

  expect_same(*mean, mean(x, adjacency()),
              mean->lin_l(weights.mm(x) / edges.sum(1, true).clamp_min(1)) + mean->lin_r(x));
  EXPECT_DENSE(max(x, adjacency()), read(largest / largest.norm(2, 1, true)));
}

TEST_P(GraphLayers, GatScoresBothEndsAndTheEdge) {
  const nn::GATConv plain =
      ready(nn::GATConv(nn::GATConvOptions(3, 4).heads(2).add_self_loops(false).concat(false)));
  const nn::GATConv full = ready(nn::GATConv(
      nn::GATConvOptions(3, 4).heads(2).edge_dim(2).residual(true).negative_slope(0.1)));
  const auto ends = [&](const nn::GATConv& layer) {
    const Tensor h = by_heads(layer->lin(x));
    return (h * layer->att_dst).sum(2).unsqueeze(1) + (h * layer->att_src).sum(2);
  };
  const Tensor along =
      (by_heads(full->lin_edge(features_with_mean_loops())) * full->att_edge).sum(3);
  const Tensor attention = softmax_over(edges | loops, leaky_relu(ends(full) + along, 0.1));
  const Tensor hybrid = features().to_sparse(layout(), {}, 1);

  expect_same(
      *plain, plain(x, adjacency()),
      mixed(softmax_over(edges, leaky_relu(ends(plain), 0.2)), by_heads(plain->lin(x))).mean(1) +
          plain->bias);
  expect_same(*full, full(x, hybrid),
              mixed(attention, by_heads(full->lin(x))).flatten(1) + full->res(x) + full->bias);
  EXPECT_DENSE(full->attention_weights(x, hybrid).to_dense(), read(attention));
}

TEST_P(GraphLayers, Gatv2RectifiesBeforeItWeighs) {
  for (const bool plain : {true, false}) {
    auto options = nn::GATv2ConvOptions(3, 4).heads(2).share_weights(plain);
    if (!plain) options.edge_dim(2);
    const nn::GATv2Conv layer = ready(nn::GATv2Conv(options));
    Tensor sums = layer->lin_r(x).unsqueeze(1) + layer->lin_l(x);
    if (!plain) sums = sums + layer->lin_edge(features_with_mean_loops());
    const Tensor attention =
        softmax_over(edges | loops, (by_heads(leaky_relu(sums, 0.2)) * layer->att).sum(3));

    expect_same(*layer, layer(x, features().to_sparse(layout(), {}, 1)),
                mixed(attention, by_heads(layer->lin_l(x))).flatten(1) + layer->bias);
  }
}

TEST_P(GraphLayers, TransformerAddsEdgeFeaturesToKeysAndValues) {
  for (const bool plain : {true, false}) {
    auto options = nn::TransformerConvOptions(3, 4).heads(2).beta(!plain);
    if (!plain) options.edge_dim(1);
    const nn::TransformerConv layer = ready(nn::TransformerConv(options));
    const Tensor along = plain ? zeros({}, on()) : layer->lin_edge(weights.unsqueeze(2));
    const Tensor scores =
        by_heads(layer->lin_query(x).unsqueeze(1) * (layer->lin_key(x) + along)).sum(3) / 2;
    const Tensor seen =
        mixed(softmax_over(edges, scores), by_heads(layer->lin_value(x) + along)).flatten(1);
    const Tensor own = layer->lin_skip(x);
    const Tensor gate =
        plain ? Tensor() : layer->lin_beta(cat({seen, own, seen - own}, 1)).sigmoid();

    expect_same(*layer, layer(x, adjacency()), plain ? seen + own : gate * own + (1 - gate) * seen);
  }
}

TEST_P(GraphLayers, TakeSparseFeaturesBlocksAndAnyAdjacencyDtype) {
  const auto check = [&](const auto& layer) {
    const Tensor a = adjacency().detach().ceil();
    const Array whole = read(layer(x, a));
    EXPECT_DENSE(layer(x.to_sparse_csr(), a.to(kInt64).to_sparse_csc()), whole);
    EXPECT_DENSE(layer(x, a.slice(0, 0, 2)), read(layer(x, a).slice(0, 0, 2)));
    EXPECT_DENSE(layer->clone()->template as<std::remove_cvref_t<decltype(layer)>>()->forward(x, a),
                 whole);
    EXPECT_RAISES(layer(x.t(), a), "Conv", "x has sizes [3, 4]", "[4, 3]");
    EXPECT_RAISES(layer(x, longs({{0, 1}, {1, 0}})), "Conv", "from_edge_index");
    EXPECT_RAISES(layer(x.to(kFloat32), a), "Conv", "to(dtype)");
  };

  check(ready(nn::GCNConv(nn::GCNConvOptions(3, 2).normalize(false))));
  check(ready(nn::SAGEConv(nn::SAGEConvOptions(3, 2).aggr("min"))));
  check(ready(nn::GATConv(nn::GATConvOptions(3, 2).heads(2))));
  check(ready(nn::GATv2Conv(nn::GATv2ConvOptions(3, 2).share_weights(true))));
  check(ready(nn::TransformerConv(3, 2)));
}

TEST_P(GraphLayers, DropAttentionOnlyWhileTraining) {
  const nn::GATConv layer = ready(nn::GATConv(nn::GATConvOptions(3, 2).dropout(1).bias(false)));

  EXPECT_DENSE(layer(x, adjacency()), Array::full({4, 2}, 0));
  layer->eval();
  EXPECT_TRUE((layer(x, adjacency()) != 0).all().item<bool>());
}

TEST_P(GraphLayers, PoolTheNodesOfEachGraph) {
  const Tensor batch = longs({0, 0, 2});

  EXPECT_DENSE(nn::global_add_pool(matrix_x(), batch), {{4, 6}, {0, 0}, {5, 6}});
  EXPECT_DENSE(nn::global_mean_pool(matrix_x(), batch, 4), {{2, 3}, {0, 0}, {5, 6}, {0, 0}});
  EXPECT_DENSE(nn::global_max_pool(-matrix_x(), batch), {{-1, -2}, {0, 0}, {-5, -6}});
}

TEST(GraphLayerOptions, AreCheckedAndPrinted) {
  std::ostringstream text;
  nn::GATConv(nn::GATConvOptions(128, 8).heads(4))->pretty_print(text);

  EXPECT_EQ(text.str(), "lacuna::nn::GATConv(128, 8, heads=4)");
  EXPECT_RAISES(nn::GCNConv(0, 2), "GCNConv", "in_channels is 0");
  EXPECT_RAISES(nn::SAGEConv(nn::SAGEConvOptions(2, 2).aggr("lstm")), "SAGEConv", "lstm");
  EXPECT_RAISES(nn::GATv2Conv(nn::GATv2ConvOptions(2, 2).heads(0)), "GATv2Conv", "heads is 0");
}

}  // namespace
}  // namespace lacuna::test
