#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "lacuna/data.h"
#include "lacuna/nn/containers.h"
#include "lacuna/optim/schedulers.h"
#include "lacuna/random.h"
#include "lacuna/serialize.h"

namespace lacuna::test {
namespace {

namespace fs = std::filesystem;

struct PrunedImpl : nn::Module {
  explicit PrunedImpl(Layout layout) {
    const bool has_blocks = layout == kSparseBsr || layout == kSparseBsc;
    const Tensor kept =
        (randperm(4) < 2).view({2, 2}).repeat_interleave(2, 0).repeat_interleave(2, 1);
    weight = register_parameter(
        "weight",
        (randn({4, 4}) * kept)
            .to_sparse(layout, has_blocks ? std::vector<int64_t>{2, 2} : std::vector<int64_t>()));
  }
  Tensor forward(const Tensor& x) const { return linear(x, weight); }

  Tensor weight;
};
LACUNA_MODULE(Pruned);

nn::Sequential seeded_model(uint64_t seed, Layout layout, int64_t classes) {
  manual_seed(seed);
  // Compilers differ in the order of arguments, and so would the draws.
  const nn::Linear head(4, classes);
  return nn::Sequential(Pruned(layout), nn::Dropout(0.25), head);
}

/// A training run whose weights, pattern, dropout and order of samples all follow `seed`.
struct Training {
  explicit Training(uint64_t seed, Layout layout = kSparseCsr, Device device = kCPU,
                    int64_t classes = 3, size_t batch = 3)
      : model(seeded_model(seed, layout, classes)),
        optimizer(model->parameters(), 0.1),
        schedule(optimizer, 0.5),
        loader(data::make_data_loader(
            data::TensorDataset(arange(40.0, device).sin().view({10, 4}), arange(10, device) % 3),
            data::DataLoaderOptions(batch).workers(1))) {
    model->to(device);
    checkpoint.add("optimizer", optimizer).add("model", model).add("schedule", schedule);
    checkpoint.add("step", step).add("loader", *loader);
  }

  void train_to(int64_t last) {
    while (true) {
      for (const auto& [x, y] : *loader) {
        optimizer.zero_grad();
        nn::functional::cross_entropy(model(x), y).backward();
        optimizer.step();
        if (++step == last) return;
      }
      schedule.step();
    }
  }

  nn::Sequential model;
  optim::Adam optimizer;
  optim::ExponentialLR schedule;
  std::unique_ptr<data::DataLoader<data::Example<>>> loader;
  int64_t step = 0;
  Checkpoint checkpoint;
};

class Checkpoints : public io::FileFixture {
 protected:
  fs::path path() const { return folder() / "run.safetensors"; }

  std::string bytes_of(const Training& run) const {
    run.checkpoint.save(folder() / "probe");
    std::ifstream file(folder() / "probe", std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }
};

TEST_F(Checkpoints, AResumedRunMatchesTheUninterruptedOneBitForBit) {
  const Device other = cuda::is_available() ? kCUDA : kCPU;
  // An epoch has 4 batches, so a stop at 4 falls between its last batch and the scheduler's step.
  for (const auto& [layout, stop, device] : {std::tuple(kSparse, 6, Device(kCPU)),
                                             {kSparseCsr, 4, other},
                                             {kSparseCsc, 1, kCPU},
                                             {kSparseBsr, 6, kCPU},
                                             {kSparseBsc, 9, kCPU}}) {
    Training whole(1, layout, device);
    whole.train_to(11);
    const std::string expected = bytes_of(whole);
    Training stopped(1, layout, device);
    stopped.train_to(stop);
    stopped.checkpoint.save(path(), {{"note", "early"}});

    Training resumed(2, layout, device);
    ASSERT_FALSE(equal(resumed.model->parameters()[0].to_dense() != 0,
                       whole.model->parameters()[0].to_dense() != 0));
    EXPECT_EQ(resumed.checkpoint.load(path()), (io::Metadata{{"note", "early"}}));
    resumed.train_to(11);

    EXPECT_TRUE(bytes_of(resumed) == expected) << layout;
  }
}

TEST_F(Checkpoints, OneThatDoesNotFitNamesTheTensorAndChangesNothing) {
  Training run(2);
  run.train_to(2);
  const Tensor grad = run.model->parameters()[0].grad();
  const auto expect_refused = [&](std::string_view name) {
    manual_seed(7);
    const std::string before = bytes_of(run);
    EXPECT_RAISES(run.checkpoint.load(path()), "run.safetensors", name);
    EXPECT_TRUE(bytes_of(run) == before) << name;
    EXPECT_TRUE(run.model->parameters()[0].grad().is_same(grad));
  };
  const auto save_from = [&](Training&& other) {
    other.train_to(5);
    other.checkpoint.save(path());
  };

  save_from(Training(1, kSparseCsr, kCPU, 5));
  expect_refused("model.2.weight");
  save_from(Training(1, kSparse));
  expect_refused("model.0.weight");
  save_from(Training(1, kSparseCsr, kCPU, 3, 4));
  expect_refused("batch_size");

  save_from(Training(1));
  const io::Safetensors good = io::load_safetensors(path());
  for (const std::string& name : good.tensors.keys()) {
    io::NamedTensors damaged = good.tensors;
    damaged[name] = ones({7, 7});
    io::save_safetensors(damaged, path(), good.metadata);
    expect_refused(name.substr(0, name.find('.')));
  }
}

TEST_F(Checkpoints, OneThatIsRefusedLateLeavesASparseWeightOfTwoPartsAsItWas) {
  const fs::path path = folder() / "run.safetensors";
  const Pruned saved(kSparseCsr);
  double rate = 0.5;
  Checkpoint().add("encoder", saved).add("decoder", saved).add("step", rate).save(path);
  const Pruned shared(kSparseCsr);
  const Tensor before = shared->weight.detach().to_dense();
  int step = 0;

  EXPECT_RAISES(
      Checkpoint().add("encoder", shared).add("decoder", shared).add("step", step).load(path),
      "step", "float64");

  EXPECT_TRUE(shared->weight.to_dense().equal(before));
}

TEST_F(Checkpoints, ASubclassLoadsByItsOwnMethod) {
  struct CountsLoads : optim::LRScheduler {
    explicit CountsLoads(optim::Optimizer& optimizer) : LRScheduler(optimizer) {}
    std::vector<double> get_lrs() override { return {0.1}; }
    // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
    void load_state_dict(const StateDict& state) {
      LRScheduler::load_state_dict(state);
      ++loads;
    }
    int loads = 0;
  };
  optim::SGD optimizer(std::vector{ones(1).requires_grad_()}, 0.1);
  CountsLoads schedule(optimizer);
  save(schedule, folder() / "a.safetensors");

  load(schedule, folder() / "a.safetensors");

  EXPECT_EQ(schedule.loads, 1);
}

TEST_F(Checkpoints, VersionOneKeepsLoadingAndALaterOneIsRefused) {
  const fs::path file = fs::path(LACUNA_SOURCE_DIR) / "tests/io/version1.safetensors";
  if (!fs::exists(file)) GTEST_SKIP() << "the sources are not at " << file;
  const io::Safetensors stored = io::load_safetensors(file);
  Training run(2);

  run.checkpoint.load(file);

  EXPECT_EQ(run.step, 6);
  EXPECT_EQ(run.loader->epoch(), 1);
  EXPECT_EQ(run.loader->position(), 2U);
  EXPECT_EQ(run.schedule.get_last_lr(), std::vector{0.05});
  EXPECT_EQ(get_rng_state().seed, 1U);
  EXPECT_TRUE(equal(run.model->parameters()[0], stored.tensors["model.0.weight"]));
  run.train_to(7);
  io::save_safetensors(stored.tensors, path(), {{"lacuna.version", "2"}});
  EXPECT_RAISES(run.checkpoint.load(path()), "version \"2\"");
}

TEST_F(Checkpoints, PartsLoadOnTheirOwn) {
  Training run(1);
  run.train_to(2);
  run.checkpoint.save(path());
  save(run.optimizer, folder() / "optimizer");
  Training other(2);

  EXPECT_RAISES(load(other.optimizer, folder() / "optimizer"), "pattern");
  EXPECT_RAISES(load(other.model, path()), "part");
  EXPECT_RAISES(load(other.model, path(), LoadOptions().part("net")), "\"net\"");
  load(other.model, path(), LoadOptions().part("model"));
  load(other.optimizer, folder() / "optimizer");

  EXPECT_EQ(get_rng_state().seed, 2U);
  EXPECT_TRUE(equal(other.model->parameters()[1], run.model->parameters()[1]));
  EXPECT_RAISES(run.checkpoint.add("model", run.step), "\"model\"", "taken");
}

TEST_F(Checkpoints, AModuleTakesAPlainStateDictInPlace) {
  const nn::Sequential model(nn::Linear(2, 1));
  const Tensor weight = model->parameters()[0];
  io::save_safetensors({{"0.weight", tensor({{1, 2}}, kFloat16)}, {"1.bias", ones(1)}}, path());

  EXPECT_RAISES(load(model, path()), "\"0.bias\"", "\"1.bias\"");
  const LoadResult result = load(model, path(), LoadOptions().strict(false));

  EXPECT_TRUE(equal(weight, tensor({{1.0, 2.0}})));
  EXPECT_TRUE(weight.requires_grad() && weight.dtype() == kFloat32);
  EXPECT_EQ(result.missing_keys, std::vector<std::string>{"0.bias"});
  EXPECT_EQ(result.unexpected_keys, std::vector<std::string>{"1.bias"});
}

TEST_F(Checkpoints, ALoadThatMatchesNoNameRaisesEvenIfNotStrict) {
  const nn::Linear model(2, 1);
  io::save_safetensors({{"module.weight", ones({1, 2})}}, path());

  EXPECT_RAISES(load(model, path(), LoadOptions().strict(false)), "no name matches", "\"weight\"",
                "\"module.weight\"");
}

TEST_F(Checkpoints, ASparseParameterKeepsItsRepeatsAndWhatSharesItsValues) {
  const auto edges = [](const Tensor& indices, const Tensor& weights) {
    return sparse_coo_tensor(indices, weights, {3}).requires_grad_();
  };
  save(edges(tensor({{2, 0, 2}}), tensor({1.0, 2.0, 3.0}, kFloat16)), path());
  const Tensor weights = zeros({3});
  Tensor same = edges(tensor({{2, 0, 2}}), weights);
  Tensor other = edges(tensor({{1}}), zeros({1}));

  load(same, path());
  load(other, path());

  EXPECT_TRUE(equal(weights, tensor({1.0, 2.0, 3.0})));
  EXPECT_TRUE(equal(other._values(), weights) && equal(other._indices(), same._indices()));
}

TEST_F(Checkpoints, TiedWeightsNeedOneNameAndMustAgree) {
  const nn::Linear layer(nn::LinearOptions(1, 1).bias(false));
  const nn::Sequential model(layer, layer);

  io::save_safetensors({{"1.weight", ones({1, 1})}}, path());
  load(model, path());
  io::save_safetensors({{"0.weight", zeros({1, 1})}, {"1.weight", ones({1, 1})}}, path());

  EXPECT_RAISES(load(model, path()), "\"0.weight\"", "tied");
  EXPECT_EQ(layer->weight.item<float>(), 1);
}

TEST_F(Checkpoints, TensorsAndListsOfThemComeBack) {
  const Tensors saved = arange(12).unbind();
  Tensor one;
  Tensors many;

  save(eye(3, kSparseCsc), path());
  load(one, path());
  save(saved, path());
  load(many, path());

  EXPECT_TRUE(one.layout() == kSparseCsc && equal(one.to_dense(), eye(3)));
  EXPECT_TRUE(equal(stack(many), arange(12)));
  EXPECT_RAISES(load(one, path()), "12 tensors");
}

TEST_F(Checkpoints, AListOfParametersStaysWithItsOptimizer) {
  Tensors parameters = {ones(2).requires_grad_(), eye(2, kSparseCsr).requires_grad_()};
  optim::SGD optimizer(parameters, 0.25);
  Checkpoint checkpoint;
  checkpoint.add("parameters", parameters).add("optimizer", optimizer).save(path());
  const auto step = [&] {
    optimizer.zero_grad();
    (parameters[0].sum() + parameters[1].sum()).backward();
    optimizer.step();
  };

  step();
  checkpoint.load(path());
  step();

  EXPECT_TRUE(equal(parameters[0], full({2}, 0.75)));
  EXPECT_TRUE(equal(parameters[1].values(), full({2}, 0.75)));
  parameters.pop_back();
  EXPECT_RAISES(checkpoint.load(path()), "2 tensors", "1 parameters");
  save(parameters, path());
  EXPECT_RAISES(checkpoint.load(path()), "not saved by a Checkpoint");
}

}  // namespace
}  // namespace lacuna::test
