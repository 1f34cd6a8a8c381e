// Replicas stay equal or a call raises, and what is each rank's own stays so.

#include <unistd.h>

#include <filesystem>

#include "distributed/fixture.h"
#include "lacuna/optim/lbfgs.h"

namespace lacuna::test {
namespace {

class Drift : public RankTest {
 protected:
  dist::DistributedDataParallel<nn::Module> wrap() const { return {holder, group}; }

  std::shared_ptr<nn::Module> holder = std::make_shared<nn::Module>();
};
LACUNA_RANK_SUITE(Drift);

TEST_P(Drift, ByAWriteInForwardRaisesInThatPass) {
  for (const bool is_sparse : {false, true}) {
    for (const bool is_trained : {true, false}) {
      holder = std::make_shared<nn::Module>();
      const Tensor table =
          holder->register_parameter("table", full({4000, 2}, 3, on()), is_trained);
      const Tensor scale = holder->register_parameter("scale", dense(1));
      const auto model = wrap();
      const auto options = nn::functional::EmbeddingFuncOptions().max_norm(1).sparse(is_sparse);
      const auto pass = [&](int row) {
        (nn::functional::embedding(longs({row}), table, options) * scale).sum().backward();
      };

      pass(9);
      EXPECT_RAISES(pass(rank), "\"table\" differently", "broadcast");

      EXPECT_RAISES(pass(rank), "\"table\" differently");
      group.broadcast(table.detach());
      pass(9);
    }
  }
}

TEST_P(Drift, ByOtherRatesOrARawPointerRaisesInTheNextPass) {
  const Tensor table = holder->register_parameter("table", zeros({1000, 2}, on()));
  const auto model = wrap();
  optim::SGD optimizer({table}, 1 + rank);
  const auto pass = [&](int row, bool is_sparse) {
    optimizer.zero_grad();
    embedding(table, longs({row}), -1, false, is_sparse).sum().backward();
  };

  pass(1, true);
  optimizer.step();
  EXPECT_RAISES(pass(2, true), "differently");

  if (!table.is_cpu()) return;
  group.broadcast(table.detach());
  table.data_ptr<double>()[777] = rank;
  EXPECT_RAISES(pass(2, false), "differently");
}

TEST_P(Drift, InRowsThatNobodyReadsIsFoundInTheEnd) {
  const Tensor table = holder->register_parameter("table", zeros({5, 2}, on()));
  const auto model = wrap();
  const auto passes = [&] {
    for (int i = 0; i < 6; ++i) embedding(table, longs({0}), -1, false, true).sum().backward();
  };

  table.detach()[4].fill_(rank);

  EXPECT_RAISES(passes(), "differently");
}

TEST_P(Drift, LbfgsOnLocalLossesTakesTheStepsOfOneProcess) {
  const Tensor x = holder->register_parameter("x", dense({3, -2}));
  const Tensor alone = leaf({3, -2});
  const auto model = wrap();
  model.set_weight(1 + rank);
  const auto loss_of = [](const Tensor& at, int r) { return (at - 2 * r).pow(4).sum(); };
  const auto step = [](const Tensor& at, const std::function<Tensor()>& loss) {
    optim::LBFGS optimizer({at}, optim::LBFGSOptions().max_iter(4).line_search_fn("strong_wolfe"));
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor value = loss();
      value.backward();
      return value;
    });
  };

  step(x, [&] { return loss_of(x, rank); });
  step(alone, [&] {
    Tensor sum = dense(0);
    for (int r = 0; r < ranks; ++r) sum = sum + (1 + r) * loss_of(alone, r);
    return sum / (ranks * (ranks + 1) / 2.0);
  });

  EXPECT_TRUE(is_replicated(x));
  EXPECT_DENSE(x, read(alone), kSixDecimals);
}

TEST_P(Drift, PlateauGoesByTheMeanMetric) {
  optim::SGD optimizer({holder->register_parameter("x", dense(0))}, 8);
  const auto model = wrap();
  optim::ReduceLROnPlateau plateau(optimizer, optim::ReduceLROnPlateau::min, 0.5, 0);

  // The mean falls and then rises, while rank 0's own does the opposite.
  for (const int change : {0, 1, -1}) plateau.step(100 + (rank == 0 ? change : -5 * change));

  EXPECT_EQ(optimizer.param_groups()[0].options().get_lr(), 4);
}

TEST_P(Drift, MeansFitWhereARanksTermsDoNot) {
  const Tensor table = holder->register_parameter("table", zeros({2, 1}, on(kFloat16)));
  const auto model = wrap();
  const Tensor large = full({1}, 0x1p127, on(kBFloat16));

  (embedding(table, longs({1, 1}), -1, false, true) * (rank == 0 ? 49152 : 0)).sum().backward();
  group.all_reduce(large, dist::ReduceOp::AVG);

  EXPECT_DENSE(table.grad().to_dense(), {{0}, {98304 / ranks}}, kExact);
  EXPECT_DENSE(large, {0x1p127}, kExact);
}

TEST_P(Drift, RepeatedEntriesOfParametersAndBuffersStayApart) {
  const auto edges = [&](double x) { return coo({{1, 1, 0}}, {x, 4, 5}, {3}); };
  const Tensor weights = holder->register_parameter("weights", edges(3 + rank));
  const Tensor buffer = holder->register_buffer("buffer", edges(3));
  const auto model = wrap();

  buffer._values().add_(1 + rank);
  weights.sum().backward();
  optim::SGD({weights}, 1).step();

  EXPECT_DENSE(weights._values(), {2.5, 3.5, 4});
  EXPECT_DENSE(buffer._values(), {4, 5, 6});
}

class OwnTensors : public RankTest {
 protected:
  void SetUp() override {
    RankTest::SetUp();
    const Tensor process = tensor(getpid());
    group.broadcast(process);
    path = testing::TempDir() + "lacuna_own_" + std::to_string(process.item<int>());
  }
  void TearDown() override {
    group.barrier();
    if (rank == 0) std::filesystem::remove(path);
    RankTest::TearDown();
  }

  std::filesystem::path path;
};
LACUNA_RANK_SUITE(OwnTensors);

TEST_P(OwnTensors, ComeBackToTheirRanks) {
  struct Run {
    Run(const OwnTensors& test, int own, int all)
        : parameters{test.leaf({1, 2}),
                     full({own + 1}, own, test.on(kBFloat16)).requires_grad_(),
                     test.coo({{0, 0, 0}, {own, all - 1, own}}, {1, 2, 3}, {1, all})
                         .requires_grad_(),
                     (eye(2, test.on()) * own).to_sparse_bsc({1, 2}).requires_grad_(),
                     test.leaf(0),
                     test.leaf(0)},
          matrix(group, parameters[2]),
          optimizer(parameters, 0.1),
          unused(own == 0 ? 4 : 5) {
      checkpoint.add("parameters", parameters).add("optimizer", optimizer);
    }
    void step() {
      optimizer.zero_grad();
      matrix.mm(parameters[0].view({1, 2}).detach()).square().sum().backward();
      for (size_t i = 0; i < parameters.size(); ++i) {
        if (i != unused) (parameters[i].sum() - 3).square().backward();
      }
      optimizer.step();
    }

    Tensors parameters;
    dist::PartitionedMatrix matrix;
    optim::Adam optimizer;
    size_t unused;
    Checkpoint checkpoint;
  };
  Run whole(*this, rank, ranks);
  Run resumed(*this, rank, ranks);
  whole.step();
  dist::save(group, whole.checkpoint, path);
  whole.step();

  dist::resume(group, resumed.checkpoint, path);
  resumed.step();

  const io::NamedTensors expected = whole.checkpoint.tensors();
  const io::NamedTensors actual = resumed.checkpoint.tensors();
  EXPECT_EQ(actual.keys(), expected.keys());
  for (const auto& item : actual)
    EXPECT_TRUE(item->to_dense().equal(expected[item.key()].to_dense())) << item.key();
  EXPECT_TRUE(resumed.parameters[2]._values().equal(whole.parameters[2]._values()));
  const io::NamedTensors stored = io::load_safetensors(path).tensors;
  EXPECT_TRUE(stored.contains("distributed:1.parameters.1"));
  EXPECT_FALSE(stored.contains("distributed:1.parameters.0"));
}

TEST_P(OwnTensors, AreRefusedByAnotherNumberOfRanks) {
  int common = 7;
  int own = rank;
  dist::save(group, Checkpoint().add("common", common).add("own", own), path);
  group.together("add a rank", [&] {
    if (rank != 0) return;
    io::Safetensors file = io::load_safetensors(path);
    file.metadata["distributed.random." + std::to_string(ranks)] = "0 0";
    io::save_safetensors(file.tensors, path, file.metadata);
  });
  common = own = -1;

  EXPECT_RAISES(dist::resume(group, Checkpoint().add("own", own), path), "own.value", "as many");
  dist::resume(group, Checkpoint().add("common", common), path);

  EXPECT_EQ(own, -1);
  EXPECT_EQ(common, 7);
}

}  // namespace
}  // namespace lacuna::test
