#include <memory>
#include <thread>

#include "distributed/fixture.h"

namespace lacuna::test {
namespace {

using Options = dist::DistributedDataParallelOptions;

/// Has a table with sparse gradients, a sparse weight, tied weights, and layers that go unused.
struct Model : nn::Module {
  Model() {
    register_module("table", table);
    register_module("never", nn::Linear(2, 2));
    register_module("sparse", sparse);
    register_module("sometimes", sometimes);
    register_module("first", first);
    register_module("twin", twin);
    twin->weight = twin->replace_parameter("weight", first->weight);
  }

  /// The mean loss of some samples.
  Tensor forward(const Tensor& ids, bool takes_detour = false) const {
    const Tensor hidden = sparse(table(ids)).tanh();
    return twin(first(takes_detour ? sometimes(hidden) : hidden).tanh()).square().mean();
  }

  nn::Embedding table{nn::EmbeddingOptions(50, 4).sparse(true)};
  nn::SparseLinear sparse{4, 4, 0.5};
  nn::Linear sometimes{4, 4};
  nn::Linear first{4, 4};
  nn::Linear twin{4, 4};
};

class DataParallel : public RankTest {
 protected:
  void SetUp() override {
    RankTest::SetUp();
    if (IsSkipped()) return;
    single = make<Model>(0);
    replica = make<Model>(rank);
  }

  template <class Module, class... Args>
  std::shared_ptr<Module> make(int seed, const Args&... args) const {
    manual_seed(seed);
    auto module = std::make_shared<Module>(args...);
    module->to(device(), kFloat64);
    return module;
  }

  Tensor ids(int64_t count, int seed) const { return longs(Array::integers({count}, 0, 19, seed)); }

  /// One process's loss on the batches of all ranks, of which rank r has `count(r)` samples.
  Tensor whole_loss(const std::function<int64_t(int)>& count, int detour_rank = -1) const {
    Tensor sum = dense(0);
    int64_t total = 0;
    for (int r = 0; r < ranks; ++r) {
      if (count(r) > 0) sum = sum + count(r) * single->forward(ids(count(r), r), r == detour_rank);
      total += count(r);
    }
    return sum / total;
  }
  Tensor whole_loss() const {
    return whole_loss([](int) { return 5; });
  }

  static void expect_same_gradients(const nn::Module& actual, const nn::Module& expected) {
    const nn::Module::Tensors wanted = expected.named_parameters();
    for (const auto& item : actual.named_parameters())
      EXPECT_TRUE(alike(item->grad(), wanted[item.key()].grad())) << item.key();
  }

  std::shared_ptr<Model> single;
  std::shared_ptr<Model> replica;
  /// A bucket for each parameter, for a few, and for all.
  const std::vector<Options> bucketings = {Options().bucket_cap_mb(0),
                                           Options().bucket_cap_mb(3e-4), Options()};
};
LACUNA_RANK_SUITE(DataParallel);

TEST_P(DataParallel, StartsFromTheParametersAndPatternsOfRank0) {
  const dist::DistributedDataParallel model(replica, group);

  for (const auto& item : single->state_dict())
    EXPECT_TRUE(alike(model->state_dict()[item.key()], *item)) << item.key();
  EXPECT_TRUE(model->twin->weight.is_same(model->first->weight));
}

TEST_P(DataParallel, GivesTheGradientsOfOneProcess) {
  single->forward(ids(5 * ranks, 0)).backward();
  for (const Options& options : bucketings) {
    const dist::DistributedDataParallel model(make<Model>(rank), group, options);

    model(ids(5 * ranks, 0).chunk(ranks)[rank]).backward();

    expect_same_gradients(model.module(), *single);
    EXPECT_TRUE(model->table->weight.grad().is_sparse());
    EXPECT_FALSE(model->sometimes->weight.grad().defined());
    EXPECT_TRUE(is_replicated(model->first->weight.grad()));
    EXPECT_TRUE(is_replicated(model->table->weight.grad()));
  }
}

TEST_P(DataParallel, WeighsUnequalBatchesWhoseGraphsDiffer) {
  const auto count = [](int r) { return 2 + 3 * r; };
  whole_loss(count, 1).backward();
  for (const Options& options : bucketings) {
    const dist::DistributedDataParallel model(make<Model>(rank), group, options);

    model.set_weight(count(rank));
    model(ids(count(rank), rank), rank == 1).backward();

    expect_same_gradients(model.module(), *single);
  }
}

TEST_P(DataParallel, IgnoresARankWithoutSamples) {
  const auto count = [](int r) { return 4 * r; };
  whole_loss(count).backward();
  const dist::DistributedDataParallel model(replica, group, bucketings[0]);
  model.set_weight(count(rank));
  const std::vector<std::function<void()>> ways = {
      [&] { model(ids(0, 0)).backward(); }, [&] { (model(ids(3, 7), true) * kNaN).backward(); },
      [&] { model.synchronize(); }};

  for (const auto& without_samples : ways) {
    model->zero_grad();
    rank == 0 ? without_samples() : model(ids(count(rank), rank)).backward();
    expect_same_gradients(*replica, *single);
  }
}

TEST_P(DataParallel, AccumulatesWithAndWithoutExchanges) {
  const dist::DistributedDataParallel model(replica, group, bucketings[1]);
  whole_loss([](int) { return 5; }, 0).backward();
  (2 * whole_loss()).backward();

  const int64_t bytes = bytes_received([&] {
    const auto no_sync = model.no_sync();
    model(ids(5, rank), rank == 0).backward();
  });
  const Tensor handle = model->first->bias.grad();
  model(ids(5, rank)).backward();
  model(ids(5, rank)).backward();

  EXPECT_EQ(bytes, 0);
  expect_same_gradients(*replica, *single);
  EXPECT_TRUE(handle.is_same(model->first->bias.grad()));
}

TEST_P(DataParallel, AccumulatesOnlyWhileTheRanksKeepTheirShares) {
  const dist::DistributedDataParallel model(replica, group);
  const auto pass = [&](int64_t weight) {
    model.set_weight(weight);
    model(ids(2 + rank, rank)).backward();
  };
  const auto local_pass = [&](int64_t weight) {
    const auto no_sync = model.no_sync();
    pass(weight);
  };
  (2 * whole_loss([](int r) { return 2 + r; })).backward();

  local_pass(1);
  EXPECT_RAISES(pass(is_last ? 0 : 1), "shares", "no_sync");
  local_pass(1);
  model->zero_grad();
  local_pass(2 + rank);
  pass(3 * (2 + rank));

  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, PassWithoutSamplesOnAnyRankKeepsTheGradients) {
  const dist::DistributedDataParallel model(replica, group);
  whole_loss().backward();
  model(ids(5, rank)).backward();

  model.set_weight(0);
  model(ids(0, 0)).backward();

  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, RefusesReplicasThatWouldDriftApart) {
  EXPECT_RAISES(dist::DistributedDataParallel(
                    nn::Sequential(nn::Embedding(nn::EmbeddingOptions(4, 2).max_norm(1))), group),
                "max_norm");
  EXPECT_RAISES(dist::DistributedDataParallel(
                    nn::EmbeddingBag(nn::EmbeddingBagOptions(4, 2).max_norm(1)), group),
                "max_norm");
  const dist::DistributedDataParallel model(replica, group);
  optim::SGD optimizer(model->parameters(), 0.1);
  model(ids(5, rank)).backward();

  if (is_last) optimizer.step();
  EXPECT_RAISES(model(ids(5, rank)).backward(), "table.weight", "differently");

  for (const Tensor& parameter : model->parameters()) group.broadcast(parameter.detach());
  model->zero_grad();
  model(ids(5, rank)).backward();
  whole_loss().backward();
  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, FollowsGradientsThatWereZeroedInPlace) {
  const dist::DistributedDataParallel model(replica, group);
  for (int step = 0; step < 2; ++step) {
    single->zero_grad(false);
    replica->zero_grad(false);
    whole_loss().backward();
    model(ids(5, rank)).backward();
  }
  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, MakesATablesGradientDenseIfOneRanksIs) {
  const dist::DistributedDataParallel model(replica, group);
  (whole_loss() + single->table->weight.square().sum() / ranks).backward();

  const Tensor loss = model(ids(5, rank));
  (is_last ? loss + model->table->weight.square().sum() : loss).backward();

  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, LeavesOtherLeavesFrozenParametersAndGradAlone) {
  replica->first->bias.requires_grad_(false);
  const Tensor scale = leaf(1);
  {
    const dist::DistributedDataParallel model(replica, group);
    EXPECT_EQ(bytes_received([&] { autograd::grad({model(ids(5, rank))}, {model->twin->bias}); }),
              0);
    (model(ids(5, rank)) + scale * rank).backward();
  }

  EXPECT_DENSE(scale.grad(), rank);
  EXPECT_FALSE(replica->first->bias.grad().defined());
  EXPECT_EQ(bytes_received([&] { replica->forward(ids(5, rank)).backward(); }), 0);
}

TEST_P(DataParallel, KeepsTheDtypesAndStridesOfParameters) {
  const auto holder = std::make_shared<nn::Module>();
  const Tensors parameters = {
      holder->register_parameter("half", ones({2}, on(kFloat16))),
      holder->register_parameter("columns", ones({3, 2}, on(kFloat32)).t()),
      holder->register_parameter("empty", ones({0}, on(kFloat32))),
      holder->register_parameter("blocks", eye(4, on()).to_sparse_bsc({2, 2})),
      holder->register_parameter("repeats", uncoalesced_u())};
  const dist::DistributedDataParallel model(holder, group);
  const auto loss = [&](double scale) {
    Tensor sum = dense(0);
    for (const Tensor& p : parameters) sum = sum + (p.to(kFloat64) * (60000 * scale)).sum();
    return sum;
  };
  const Tensors expected = autograd::grad({loss((ranks + 1.0) / (2 * ranks))}, parameters);

  loss((rank + 1.0) / ranks).backward();

  for (size_t i = 0; i < parameters.size(); ++i)
    EXPECT_TRUE(alike(parameters[i].grad(), expected[i])) << i;
  EXPECT_EQ(parameters[1].grad().strides(), parameters[1].strides());
}

TEST_P(DataParallel, ExchangesOnlyTheRowsReadOfATable) {
  const dist::DistributedDataParallel table(
      make<nn::EmbeddingImpl>(0, nn::EmbeddingOptions(20'000, 3).sparse(true)), group);
  const Tensor rows = arange(1000, on(kInt64)).repeat({2}) + 10 * rank;

  EXPECT_NEAR(bytes_received([&] { table(rows).sum().backward(); }),
              1000 * (8 + 3 * 8) * (ranks - 1), kOverhead);
  EXPECT_EQ(table->weight.grad()._nnz(), 1000 + 10 * (ranks - 1));
}

TEST_P(DataParallel, ExchangesWhileBackwardRunsButChangesNoGradientYet) {
  const dist::DistributedDataParallel model(replica, group, bucketings[0]);
  // This graph keeps the parameters' nodes, which are then older than all of the next one's.
  const Tensor earlier = model(ids(5, rank));
  const int64_t before = group.bytes_received();
  bool has_exchanged = false;
  const Tensor rows = model->table(ids(5, rank));
  rows.register_hook([&](const Tensor&) {
    for (int i = 0; i < 20'000 && !has_exchanged; ++i) {
      std::this_thread::sleep_for(std::chrono::microseconds(500));
      has_exchanged = group.bytes_received() > before;
    }
    EXPECT_FALSE(model->twin->bias.grad().defined());
  });

  model->twin(rows).sum().backward();

  EXPECT_TRUE(has_exchanged);
}

TEST_P(DataParallel, PassThatFailsOnOneRankChangesNothingOnAny) {
  const dist::DistributedDataParallel model(replica, group, bucketings[0]);
  whole_loss().backward();
  model(ids(5, rank)).backward();
  const auto raise_on_last = [&](const Tensor&) {
    if (is_last) throw Error("bad hook");
  };

  // Before the first bucket, between two, and after the last.
  for (const int place : {0, 1, 2}) {
    const Tensor other = leaf(1);
    const Tensor early = other * 2;
    const Tensor loss = model(ids(5, rank), true) * early;
    const Tensor hooked = Tensors{loss, model->sparse->weight, early}[place];
    const unsigned hook = hooked.register_hook(raise_on_last);

    EXPECT_RAISES(loss.backward(), "bad hook", is_last ? "" : "failed");

    hooked.remove_hook(hook);
    expect_same_gradients(*replica, *single);
    EXPECT_FALSE(other.grad().defined());
  }
  whole_loss().backward();
  model(ids(5, rank)).backward();
  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, RankThatSkipsBackwardRaisesOnAll) {
  const dist::DistributedDataParallel model(replica, group, bucketings[0]);
  const auto step = [&] {
    if (is_last) throw Error("bad batch");
    model(ids(5, rank)).backward();
  };

  EXPECT_RAISES(is_last ? group.barrier() : step(), "in backward", "barrier");
  EXPECT_RAISES(group.together("step", step), "bad batch");

  expect_same_gradients(*replica, *single);
}

TEST_P(DataParallel, TwoModelsShareAPass) {
  const dist::DistributedDataParallel one(replica, group, bucketings[0]);
  const dist::DistributedDataParallel other(make<Model>(rank), group, bucketings[0]);
  whole_loss().backward();

  // Their gradients come in one order on some ranks, and in the other on the rest.
  const Tensor first = (is_last ? one : other)(ids(5, rank));
  (first + (is_last ? other : one)(ids(5, rank))).backward();

  expect_same_gradients(one.module(), *single);
  expect_same_gradients(other.module(), *single);
}

TEST_P(DataParallel, RefusesWhatItCannotAverage) {
  EXPECT_RAISES(dist::DistributedDataParallel(make<nn::LinearImpl>(0, 2, is_last ? 4 : 3), group),
                "weight: float64 [3, 2]", "weight: float64 [4, 2]");
  const dist::DistributedDataParallel model(replica, group);
  EXPECT_RAISES(model.set_weight(-1), "set_weight");
  EXPECT_RAISES(model(ids(5, rank)).backward({}, true, is_last), "create_graph");

  manual_seed(rank);
  const Tensor& weight = model->sparse->weight;
  weight.set_data(nn::pruning::regrow_at_random(weight, 0.5));
  EXPECT_RAISES(model(ids(5, rank)).backward(), "sparse.weight", "pattern", "PruneAndRegrow");

  if (is_last) replica->register_parameter("late", dense(1));
  EXPECT_RAISES(model(ids(5, rank)).backward(), "wrap the module again");
  for (const Tensor& parameter : model->parameters()) EXPECT_FALSE(parameter.grad().defined());
}

TEST_P(DataParallel, SendsRank0sBuffersOnceTheyAreWritten) {
  for (const bool broadcasts : {true, false}) {
    const auto norm = make<nn::BatchNorm1dImpl>(0, 1);
    const Tensor constant = norm->register_buffer("constant", full({10'000}, rank, on()));
    const Tensor edges = norm->register_buffer("edges", sparse({1, _}));
    const dist::DistributedDataParallel model(norm, group, Options().broadcast_buffers(broadcasts));
    const int source = broadcasts ? 0 : rank;

    edges.copy_(rank == 0 ? sparse({_, 2}) : sparse({3, _}));
    const int64_t bytes = bytes_received([&] {
      model(dense({{rank + 1}, {rank + 3}})).sum().backward();
    });

    EXPECT_LT(bytes, 2 * kOverhead);
    EXPECT_DENSE(constant[0], source);
    EXPECT_DENSE(norm->running_mean, {0.1 * (source + 2)});
    EXPECT_SPARSE(edges, source == 0 ? Array({_, 2}) : Array({3, _}));
  }
}

TEST_P(DataParallel, DropsOtherUnitsOnEachRankAndStep) {
  const dist::DistributedDataParallel model(nn::Dropout(0.5), group);
  manual_seed(0);

  const Tensor first = model(ones({64}, on()));
  const Tensor second = model(ones({64}, on()));

  EXPECT_FALSE(is_replicated(first));
  EXPECT_FALSE(first.equal(second));
  EXPECT_TRUE(is_replicated(rand({4})));
}

TEST_P(DataParallel, PruneAndRegrowFindsThePatternsOfOneProcess) {
  for (const optim::Growth growth : {optim::Growth::RigL, optim::Growth::SET}) {
    const auto alone = make<nn::SparseLinearImpl>(0, 12, 10, 0.3);
    const Tensor start = alone->weight.col_indices();
    const dist::DistributedDataParallel model(make<nn::SparseLinearImpl>(rank, 12, 10, 0.3), group);
    optim::SGD optimizer_alone(alone->parameters(), optim::SGDOptions(0.1).momentum(0.9));
    optim::SGD optimizer(model->parameters(), optim::SGDOptions(0.1).momentum(0.9));
    const auto options = optim::PruneAndRegrowOptions(12).interval(2).growth(growth);
    optim::PruneAndRegrow rigl_alone(*alone, optimizer_alone, options);
    dist::PruneAndRegrow rigl(model, optimizer, options);

    for (int step = 0; step < 6; ++step) {
      const Tensor batch = dense(Array::random({12, 12}, step));
      // Rank 0 has 0, 1 or 2 samples, and on one step they are sparse.
      const Shape counts =
          ranks == 2 ? Shape{step % 3, 12 - step % 3} : Shape{step % 3, 3, 9 - step % 3};
      const Tensor own = batch.split(counts)[rank];
      optimizer_alone.zero_grad();
      alone->forward(batch).sin().mean().backward();
      optimizer_alone.step();
      manual_seed(step);
      rigl_alone.step();

      optimizer.zero_grad();
      model.set_weight(own.size(0));
      model(step == 5 && rank == 0 ? own.to_sparse() : own).sin().mean().backward();
      optimizer.step();
      manual_seed(step + rank);
      rigl.step();
    }

    EXPECT_TRUE(alike(model->weight, alone->weight));
    EXPECT_FALSE(model->weight.col_indices().equal(start));
  }
}

}  // namespace
}  // namespace lacuna::test
