// Steps on 16-bit parameters add up in float32.

#include <filesystem>

#include "io/file_fixture.h"
#include "lacuna/optim/lbfgs.h"
#include "optim/all_optimizers.h"
#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

constexpr std::array kNarrowDtypes = {kBFloat16, kFloat16};
/// Less than half the spacing of either below 1.
constexpr double kSmallRate = 0x1p-13;

/// Knows nothing of masters.
struct PlainDescent : optim::ElementwiseOptimizer {
  PlainDescent(const Tensors& all, const optim::SGDOptions& options)
      : ElementwiseOptimizer("PlainDescent", {all}, options.clone()) {}
  void update(const Tensor& values, const Tensor& grad, const State&,
              const optim::OptimizerOptions& options) const override {
    values.add_(grad, -options.get_lr());
  }
};

std::vector<Recipe> recipes_with_small_steps() {
  std::vector<Recipe> recipes = exact_recipes();
  recipes.push_back(recipe<optim::SparseAdam>("SparseAdam", optim::SparseAdamOptions()));
  recipes.push_back(recipe<optim::LBFGS>("LBFGS", optim::LBFGSOptions().max_iter(1)));
  recipes.push_back(recipe<PlainDescent>("a user's", optim::SGDOptions(1)));
  for (Recipe& each : recipes) {
    each.make = [make = each.make](const Tensors& all) {
      OptimizerPtr optimizer = make(all);
      optimizer->param_groups()[0].options().set_lr(kSmallRate);
      return optimizer;
    };
  }
  return recipes;
}

Tensor values_in(const Tensor& tensor) {
  return tensor.layout() == kStrided ? tensor.detach() : tensor._values();
}

/// Steps in which each stored value has the gradient 1.
void descend(optim::Optimizer& optimizer, int steps) {
  for (int i = 0; i < steps; ++i) {
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor loss;
      for (const Tensor& parameter : optimizer.parameters()) {
        loss = parameter.sum();
        loss.backward();
      }
      return loss;
    });
  }
}

class Masters : public DeviceTest {
 protected:
  /// Each kind that a step treats in its own way, with values that all dtypes hold.
  Tensors parameters(ScalarType dtype) const {
    const Array block = {{1, 0.5, -1}, {0.75, 1, 1}};
    Tensors all = {dense(block, dtype),
                   make_dense(block, dtype, device(), Strides::Transposed),
                   make_dense(block, dtype, device(), Strides::Sliced),
                   sparse({{1, _, 0.5}, {_, -1, _}}, dtype),
                   in_layout(sparse({{1, 1, _, _}, {_, _, 1, 0.5}}, dtype), kSparseBsc, {1, 2}),
                   coo({{2, 0, 2}}, {1, 0.5, -0.25}, {3}, dtype)};
    for (const Tensor& parameter : all) parameter.requires_grad_();
    return all;
  }
  Tensor narrow_ones(IntArrayRef sizes) const {
    return ones(sizes, on(kBFloat16)).requires_grad_();
  }
};
INSTANTIATE_TEST_SUITE_P(, Masters, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(Masters, MakeEveryOptimiserFollowItsRunInFloat32) {
  for (const auto& [name, make] : recipes_with_small_steps()) {
    const Tensors wide = parameters(kFloat32);
    descend(*make(wide), 24);
    for (const ScalarType dtype : kNarrowDtypes) {
      const Tensors narrow = parameters(dtype);
      const OptimizerPtr optimizer = make(narrow);

      descend(*optimizer, 24);

      const auto state = optimizer->state_dict();
      for (size_t i = 0; i < wide.size(); ++i) {
        const Tensor master = state["state." + std::to_string(i) + ".master"];
        EXPECT_TRUE(equal(master, values_in(wide[i]))) << name << i;
        EXPECT_TRUE(equal(values_in(narrow[i]), master.to(dtype))) << name << i;
      }
    }
  }
}

TEST_P(Masters, GiveWayToAWriteAndKeepTheOtherElements) {
  for (const auto& make : {recipe<optim::SGD>("", optim::SGDOptions(kSmallRate)).make,
                           recipe<PlainDescent>("", optim::SGDOptions(kSmallRate)).make}) {
    const Tensor x = narrow_ones({3});
    const OptimizerPtr optimizer = make({x});
    descend(*optimizer, 12);

    x.detach()[0].fill_(5);
    if (x.is_cpu()) {
      x.data_ptr<BFloat16>()[1] = -3;
    } else {
      x.detach()[1].fill_(-3);
    }
    descend(*optimizer, 12);

    EXPECT_DENSE(x, {5, -3, 1 - 0x1p-8}, kExact);
    x.set_data(full({2}, 7, on(kFloat16)));
    descend(*optimizer, 32);
    EXPECT_DENSE(x, {7 - 0x1p-8, 7 - 0x1p-8}, kExact);
    x.set_data(x.detach().to(kFloat64));
    descend(*optimizer, 1);
    EXPECT_DENSE(x[0], 7 - 0x1p-8 - kSmallRate, kExact);
    EXPECT_FALSE(optimizer->state_dict().contains("state.0.master"));
  }
}

TEST_P(Masters, StayWithTheEntriesThatANewPatternKeeps) {
  for (const double momentum : {0.0, 1e-30}) {
    const Tensor a = sparse({{1, 1, _}}, kBFloat16).requires_grad_();
    optim::SGD optimizer({a}, optim::SGDOptions(kSmallRate).momentum(momentum));
    descend(optimizer, 12);

    a.set_data(sparse({{_, 1, 1}}, kBFloat16));
    if (momentum != 0) optimizer.follow_pattern(a);
    descend(optimizer, 12);

    EXPECT_DENSE(a._values(), {1 - 0x1p-8, 1}, kExact);
  }
}

TEST_P(Masters, CostOnlyTheRowsOfASparseGradient) {
  const Tensor table = narrow_ones({4096, 16});
  optim::SGD optimizer({table}, kSmallRate);
  const auto step = [&] {
    table.mutable_grad() =
        sparse_coo_tensor(longs({{9, 2, 9}}), ones({3, 16}, on(kBFloat16)), table.sizes());
    optimizer.step();
  };
  step();
  table.detach()[5].fill_(3);

  for (int i = 1; i < 32; ++i) EXPECT_LT(peak_bytes(device(), step), 4096U * 4);

  EXPECT_DENSE(table.index_select(0, longs({2, 5, 9})).select(1, 0), {1 - 0x1p-8, 3, 1 - 0x1p-7},
               kExact);
  EXPECT_DENSE(optimizer.state_dict()["state.0.master"][5][0], 1, kExact);
}

TEST_P(Masters, AreSteppedByTheReplaysOfAGraph) {
  if (!device().is_cuda()) GTEST_SKIP() << "graphs need a GPU";
  const auto train = [&](bool replays) {
    Tensors all = parameters(kBFloat16);
    const Tensor table = all.emplace_back(narrow_ones({4, 2}));
    const Tensor rows = longs({3, 1, 3});
    optim::Adam optimizer(all, 0x1p-10);
    const auto step = [&] {
      optimizer.zero_grad();
      for (size_t i = 0; i + 1 < all.size(); ++i) all[i].sum().backward();
      embedding(table, rows, -1, false, true).sum().backward();
      optimizer.step();
    };
    step();
    cuda::CUDAGraph graph;
    if (replays) graph.capture(step);
    for (int i = 0; i < 9; ++i) replays ? graph.replay() : step();
    return nn::utils::parameters_to_vector(all);
  };

  const Tensor replayed = train(true);

  EXPECT_TRUE(equal(replayed, train(false)));
  EXPECT_DENSE(replayed[0], 1 - 10 * 0x1p-10, Tolerance{0, 0x1p-8});
}

using SavedMasters = io::FileFixture;

TEST_F(SavedMasters, ResumeWithTheSameBits) {
  const auto start = [] {
    const Tensor values = tensor({1.0, 0.5, 0.25}, kBFloat16);
    return Tensors{values.clone().requires_grad_(),
                   eye(2, kFloat16).to_sparse_csr().requires_grad_(),
                   sparse_coo_tensor(tensor({{2, 0, 2}}), values, {3}).requires_grad_()};
  };
  for (const auto& [name, make] : recipes_with_small_steps()) {
    Tensors whole = start();
    Tensors resumed = start();
    const OptimizerPtr first = make(whole);
    const OptimizerPtr second = make(resumed);
    descend(*first, 12);
    Checkpoint().add("parameters", whole).add("optimizer", *first).save(folder() / "run");
    descend(*first, 12);

    Checkpoint().add("optimizer", *second).add("parameters", resumed).load(folder() / "run");
    descend(*second, 12);

    for (size_t i = 0; i < whole.size(); ++i) {
      const std::string key = "state." + std::to_string(i) + ".master";
      EXPECT_TRUE(equal(values_in(resumed[i]), values_in(whole[i]))) << name << i;
      EXPECT_TRUE(equal(second->state_dict()[key], first->state_dict()[key])) << name << i;
    }
  }
}

TEST_F(SavedMasters, StartFromTheParametersOfAFileThatHasNone) {
  // Two steps at the rate 1/8 have taken each from 1 to 3/4, and Adam's rate to 2^-13.
  const auto file =
      std::filesystem::path(LACUNA_SOURCE_DIR) / "tests/optim/without_masters.safetensors";
  if (!std::filesystem::exists(file)) GTEST_SKIP() << "the sources are not at " << file;
  Tensors all = {ones({3}, kBFloat16), eye(2, kFloat16).to_sparse_csr(), ones({2}, kBFloat16),
                 ones({2}, kFloat16)};
  for (const Tensor& parameter : all) parameter.requires_grad_();
  optim::Adam adam(Tensors{all[0], all[1]});
  optim::SGD sgd({all[2]}, 1);
  optim::LBFGS lbfgs(Tensors{all[3]});
  optim::StepLR schedule(adam, 2);
  Checkpoint checkpoint;
  checkpoint.add("parameters", all).add("adam", adam).add("sgd", sgd).add("lbfgs", lbfgs);

  checkpoint.add("schedule", schedule).load(file);
  sgd.param_groups()[0].options().set_lr(kSmallRate);
  descend(adam, 32);
  descend(sgd, 32);
  const Tensor before = all[3].detach().clone();
  lbfgs.step([&] {
    lbfgs.zero_grad();
    Tensor loss = all[3].square().sum();
    loss.backward();
    return loss;
  });

  for (int i = 0; i < 3; ++i) EXPECT_TRUE((values_in(all[i]) == 0.75 - 0x1p-8).all().item<bool>());
  // Its history knows the curvature, and its rate is 1/2.
  EXPECT_TRUE(equal(all[3], before / 2));
}

}  // namespace
}  // namespace lacuna::test
