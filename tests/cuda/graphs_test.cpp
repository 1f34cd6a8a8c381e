#include <memory>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

namespace F = nn::functional;
using cuda::CUDAGraph;

constexpr int64_t kNodes = 40;
constexpr int64_t kWidth = 6;

/// Scores for each of `kNodes` samples.
struct Model {
  std::function<Tensor()> forward;
  Tensors parameters;
};
using MakeOptimizer = std::function<std::unique_ptr<optim::Optimizer>(const Tensors&)>;

std::unique_ptr<optim::Optimizer> adam(const Tensors& parameters) {
  return std::make_unique<optim::Adam>(parameters, optim::AdamOptions(0.05).weight_decay(0.01));
}

class CudaGraphs : public DeviceTest {
 protected:
  Tensor features() const { return randn({kNodes, kWidth}, device()); }
  Tensor indices(int64_t high, IntArrayRef sizes) const { return randint(high, sizes, device()); }

  template <class Layer>
  Model graph_network(const Layer& first, const Layer& second) const {
    nn::Module both;
    both.register_module("first", first);
    both.register_module("second", second);
    both.to(device());
    return {[=, x = features(), a = graph::from_edge_index(indices(kNodes, {2, 300}), kNodes)] {
              return second(dropout(first(x, a).relu(), 0.5, true), a);
            },
            both.parameters()};
  }

  template <class Layer>
  Model lookup(const Layer& layer, IntArrayRef sizes) const {
    layer->to(device());
    return {[=, index = indices(25, sizes)] { return dropout(layer(index), 0.2, true); },
            layer->parameters()};
  }

  /// Trains twice from one seed, with a falling rate and new labels at each step: eagerly, and by
  /// replays. The eager steps must not wait, and all else must agree to the bit.
  void expect_replays_as_it_runs(const std::function<Model()>& make_model,
                                 const MakeOptimizer& make_optimizer = adam) const {
    const auto train = [&](bool replays) {
      manual_seed(7);
      const Model model = make_model();
      const auto optimizer = make_optimizer(model.parameters);
      optim::StepLR schedule(*optimizer, 2, 0.5);
      const Tensor picks = indices(kNodes, 30);
      const Tensor labels = indices(kWidth, 30);
      Tensor loss;
      const auto step = [&] {
        optimizer->zero_grad();
        loss = F::cross_entropy(model.forward().index_select(0, picks), labels);
        loss.backward();
        optimizer->step();
      };
      step();
      CUDAGraph graph;
      if (replays) graph.capture(step);

      Tensors results;
      const int64_t waits = cuda::activity().synchronizations;
      for (int i = 0; i < 4; ++i) {
        labels.copy_(indices(kWidth, 30));
        replays ? graph.replay() : step();
        schedule.step();
        results.push_back(loss.detach().clone());
      }
      EXPECT_EQ(cuda::activity().synchronizations, waits);
      graph.reset();
      step();
      for (const Tensor& parameter : model.parameters) results.push_back(parameter.to_dense());
      return results;
    };

    const Tensors eager = train(false);
    const Tensors replayed = train(true);
    for (size_t i = 0; i < eager.size(); ++i) EXPECT_TRUE(equal(eager[i], replayed[i])) << i;
  }
};
INSTANTIATE_TEST_SUITE_P(, CudaGraphs, testing::Values(devices().back()),
                         testing::PrintToStringParamName());

TEST_P(CudaGraphs, ReplayTrainingOfGraphNetworks) {
  expect_replays_as_it_runs(
      [&] { return graph_network(nn::GCNConv(kWidth, 16), nn::GCNConv(16, kWidth)); });
  expect_replays_as_it_runs([&] {
    return graph_network(nn::GATConv(nn::GATConvOptions(kWidth, 4).heads(2).dropout(0.3)),
                         nn::GATConv(8, kWidth));
  });
  expect_replays_as_it_runs([&] {
    return graph_network(nn::SAGEConv(kWidth, 8),
                         nn::SAGEConv(nn::SAGEConvOptions(8, kWidth).aggr("max")));
  });
  expect_replays_as_it_runs([&] {
    return graph_network(nn::TransformerConv(kWidth, 8), nn::TransformerConv(8, kWidth));
  });
}

TEST_P(CudaGraphs, ReplayTrainingOfASparseMlpWithEachOptimiser) {
  const auto mlp = [&]() -> Model {
    const nn::Sequential layers(nn::SparseLinear(kWidth, 20, 0.4),
                                nn::LayerNorm(std::vector<int64_t>{20}), nn::ReLU(),
                                nn::Dropout(0.3), nn::Linear(20, kWidth));
    layers->to(device());
    return {[=, x = features()] { return layers->forward(x); }, layers->parameters()};
  };
  const std::vector<MakeOptimizer> optimizers = {
      adam,
      [](const Tensors& all) {
        return std::make_unique<optim::SGD>(all, optim::SGDOptions(0.1).momentum(0.9));
      },
      [](const Tensors& all) {
        return std::make_unique<optim::Adagrad>(all, optim::AdagradOptions(0.1).lr_decay(0.1));
      }};
  for (const MakeOptimizer& optimizer : optimizers) expect_replays_as_it_runs(mlp, optimizer);
}

TEST_P(CudaGraphs, ReplayTrainingOfEmbeddings) {
  const auto table = [&](bool is_sparse) {
    return lookup(nn::Embedding(nn::EmbeddingOptions(25, kWidth).sparse(is_sparse)), kNodes);
  };
  expect_replays_as_it_runs([&] { return table(false); });
  expect_replays_as_it_runs([&] { return table(true); });
  expect_replays_as_it_runs(
      [&] { return table(true); },
      [](const Tensors& all) { return std::make_unique<optim::SparseAdam>(all); });
  expect_replays_as_it_runs([&] { return lookup(nn::EmbeddingBag(25, kWidth), {kNodes, 3}); });
}

TEST_P(CudaGraphs, ReplayTrainingOfAConvolutionalNetwork) {
  expect_replays_as_it_runs([&]() -> Model {
    const nn::Sequential layers(nn::Conv2d(1, 3, 3), nn::BatchNorm2d(3), nn::ReLU(),
                                nn::MaxPool2d(2), nn::Flatten(), nn::Linear(12, kWidth));
    layers->to(device());
    return {[=, x = randn({kNodes, 1, 6, 6}, device())] { return layers->forward(x); },
            layers->parameters()};
  });
}

TEST_P(CudaGraphs, ReplayTrainingThroughSparseProductsAndSolves) {
  expect_replays_as_it_runs([&]() -> Model {
    const Tensor a =
        (graph::from_edge_index(indices(kNodes, {2, 100}), kNodes) * 0.1).requires_grad_();
    return {[a, x = features()] {
              const Tensor squared = sparse::mm(sparse::softmax(a, 0), a);
              return std::get<0>(
                  triangular_solve(x, graph::add_self_loops(squared.clamp(-1, 1), 2), false));
            },
            {a}};
  });
}

TEST_P(CudaGraphs, ReplayTrainingOnAListOfEdges) {
  expect_replays_as_it_runs([&]() -> Model {
    const Tensor x = features().requires_grad_();
    return {[x, sources = indices(kNodes, 60), targets = indices(kNodes, 60)] {
              const Tensor messages = x.index({sources});
              const Tensor weights = sparse::segment_softmax(messages, targets, kNodes);
              return x.index_add(0, targets, weights * messages) +
                     sparse::segment_max(messages, targets, kNodes);
            },
            {x}};
  });
}

TEST_P(CudaGraphs, ReplayNestedCheckpointsWithDropout) {
  expect_replays_as_it_runs([&] {
    const nn::Linear layer(kWidth, kWidth);
    layer->to(device());
    const auto block = [=](const Tensor& h) { return dropout(layer(h).tanh(), 0.5, true); };
    const auto blocks = [=](const Tensor& h) { return autograd::checkpoint(block, block(h)); };
    return Model{[=, x = features()] { return block(autograd::checkpoint(blocks, block(x))); },
                 layer->parameters()};
  });
}

TEST_P(CudaGraphs, RefuseToHoldOnlyOnePassOfACheckpoint) {
  const Tensor x = matrix_x().requires_grad_();
  const auto block = [](const Tensor& h) { return dropout(h, 0.5, true).square().sum(); };
  Tensor loss = autograd::checkpoint(block, x);
  CUDAGraph graph;

  EXPECT_RAISES(graph.capture([&] { loss.backward(); }), "checkpoint", "one graph");
  graph.capture([&] { loss = autograd::checkpoint(block, x); });
  graph.replay();
  EXPECT_RAISES(loss.backward(), "checkpoint", "one graph");
}

TEST_P(CudaGraphs, RunNothingUntilAReplayAndThenTakeTwoLaunches) {
  const Tensor total = zeros({50}, on());
  const RandomState before = get_rng_state();
  Tensor noise;
  CUDAGraph graph;

  graph.capture([&] {
    for (int i = 0; i < 20; ++i) total.add_(1);
    noise = rand({50}, on());
  });
  EXPECT_EQ(total.sum().item<double>(), 0);
  EXPECT_EQ(get_rng_state(), before);
  const int64_t launches = cuda::activity().launches;
  graph.replay();
  EXPECT_EQ(cuda::activity().launches, launches + 2);
  const Tensor first = noise.clone();
  graph.replay();

  EXPECT_EQ(total.mean().item<double>(), 40);
  EXPECT_FALSE(equal(first, noise));
}

TEST_P(CudaGraphs, KeepTheirMemoryUntilTheyAreReset) {
  const auto reserved = [&] {
    empty_cache(device());
    return memory_stats(device()).allocated + memory_stats(device()).cached;
  };
  const Tensor result = empty({5000}, on());
  const size_t before = reserved();
  CUDAGraph graph;
  {
    const Tensor input = full({5000}, 2, on());
    const Tensor pinned = ones({5000}, kFloat64).pin_memory();
    graph.capture([&] {
      Tensor power = input;
      for (int i = 0; i < 7; ++i) power = power * input;
      result.copy_(power + pinned.to(device(), true));
    });
  }

  // It reuses its own blocks: the input, and no more than three temporaries.
  EXPECT_LE(reserved(), before + 4 * 40'960);
  Tensors others;
  for (int i = 0; i < 6; ++i) others.push_back(full({5000}, -1, on()));
  const Tensor other_pinned = zeros({5000}, kFloat64).pin_memory();
  graph.replay();

  EXPECT_EQ(result.mean().item<double>(), 257);
  EXPECT_EQ(stack(others).mean().item<double>(), -1);
  others.clear();
  graph.reset();
  EXPECT_EQ(reserved(), before);
}

TEST_P(CudaGraphs, CaptureSeveralStreamsInTheProgramsOrder) {
  const Tensor x = dense({1, 2});
  const cuda::CUDAStream side = cuda::getStreamFromPool();
  CUDAGraph graph;
  graph.capture([&] {
    x.mul_(10);
    side.wait_stream(cuda::getCurrentCUDAStream());
    const cuda::CUDAStreamGuard guard(side);
    x.add_(1);
  });

  {
    const cuda::CUDAStreamGuard guard(side);
    graph.replay();
  }
  graph.replay();

  EXPECT_DENSE(x, {111, 211});
}

TEST_P(CudaGraphs, FlagABadIndexThatArrivesAfterTheCapture) {
  const Tensor x = matrix_x();
  const Tensor index = longs({0});
  CUDAGraph graph;
  graph.capture([&] { x.index_select(0, index); });

  index.fill_(-5);

  EXPECT_RAISES(graph.replay(), "index_select", "-5");
}

TEST_P(CudaGraphs, RefuseWhatTheyCannotReplayAndLeaveNoTrace) {
  const Tensor a = matrix_a();
  const Tensor x = matrix_x().requires_grad_();
  optim::Adam optimizer(Tensors{x});
  x.sum().backward();
  CUDAGraph graph;

  EXPECT_RAISES(graph.replay(), "replay", "capture");
  EXPECT_RAISES(graph.capture_end(), "capture_begin");
  EXPECT_RAISES(graph.capture([&] { x.sum().item(); }), "CUDAGraph", "waits");
  EXPECT_RAISES(graph.capture([&] { sparse::mm(a, x); }), "CUDAGraph", "once before");
  EXPECT_RAISES(graph.capture([&] { optimizer.step(); }), "CUDAGraph", "once");
  EXPECT_RAISES(graph.capture([&] { manual_seed(1); }), "CUDAGraph", "random state");
  EXPECT_RAISES(graph.capture([&] { CUDAGraph().capture_begin(); }), "capturing already");

  EXPECT_FALSE(cuda::is_capturing());
  EXPECT_DENSE(sparse::mm(a, x), {{11, 14}, {9, 12}});
}

TEST_P(CudaGraphs, ReplayStepsOfUncoalescedAnd16BitParameters) {
  expect_replays_as_it_runs([&]() -> Model {
    const Tensor a =
        sparse_coo_tensor(indices(kNodes, {2, 300}), randn({300}, device()), {kNodes, kNodes})
            .requires_grad_();
    const Tensor x = features().to(kBFloat16).requires_grad_();
    return {[a, x] { return sparse::mm(a, x.to(kFloat32)); }, {a, x}};
  });
}

TEST_P(CudaGraphs, CountNoStepInAReplayThatTheyRefuse) {
  const Tensor first = leaf({1, 2});
  const Tensor second = leaf({3, 4});
  optim::SGD optimizer({Tensors{first}, Tensors{second}}, 1);
  (first * second).sum().backward();
  optimizer.step();
  CUDAGraph graph;
  graph.capture([&] { optimizer.step(); });
  graph.replay();

  static_cast<optim::SGDOptions&>(optimizer.param_groups()[1].options()).momentum(0.5);

  EXPECT_RAISES(graph.replay(), "CUDAGraph", "momentum");
  EXPECT_EQ(optimizer.state_dict()["state.0.step"].item<int64_t>(), 2);
  EXPECT_DENSE(first, {-5, -6});
}

TEST_P(CudaGraphs, RefuseAnOptimiserWhoseRateTheyCouldNotFollow) {
  struct Descent : optim::ElementwiseOptimizer {
    explicit Descent(const Tensor& x)
        : ElementwiseOptimizer("Descent", {Tensors{x}}, optim::SGDOptions(1).clone()) {}
    void update(const Tensor& values, const Tensor& grad, const State&,
                const optim::OptimizerOptions& options) const override {
      values.add_(grad, -options.get_lr());
    }
  };
  const Tensor x = leaf({1, 2});
  Descent optimizer(x);
  x.sum().backward();
  optimizer.step();

  EXPECT_RAISES(CUDAGraph().capture([&] { optimizer.step(); }), "Descent", "FusedOptimizer");
}

TEST_P(CudaGraphs, ReplayNoStepWhileABadIndexIsFlagged) {
  const Tensor a =
      sparse_coo_tensor(longs({0, 1, 0, 0, 1, 0}).view({2, 3}), dense({0.1, 2, 0.7}), {2, 2})
          .requires_grad_();
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const Tensor index = longs({1, 0});
  optim::Adam optimizer(Tensors{a, x});
  const auto step = [&] {
    optimizer.zero_grad();
    sparse::mm(a, x.index_select(0, index)).sum().backward();
    optimizer.step();
  };
  const auto values = [&] { return cat({a._values(), x.detach().flatten()}); };
  step();
  CUDAGraph graph;
  graph.capture(step);
  const Tensor before = values();

  index.fill_(7);

  EXPECT_RAISES(graph.replay(), "index_select", "7");
  EXPECT_TRUE(equal(values(), before));
}

TEST_P(CudaGraphs, RefuseToStepAnOptimiserThatHasChanged) {
  const Tensor x = matrix_x().requires_grad_();
  auto optimizer = adam({x});
  x.sum().backward();
  optimizer->step();
  CUDAGraph graph;
  graph.capture([&] { optimizer->step(); });

  optimizer->load_state_dict(optimizer->state_dict());
  EXPECT_RAISES(graph.replay(), "CUDAGraph", "replaced");
  optimizer.reset();
  EXPECT_RAISES(graph.replay(), "CUDAGraph", "gone");
}

}  // namespace
}  // namespace lacuna::test
