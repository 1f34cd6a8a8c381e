// What optimisers and schedulers remember, and that a run resumes from it.

#include <cmath>

#include "lacuna/optim/lbfgs.h"
#include "lacuna/optim/schedulers.h"
#include "optim/all_optimizers.h"
#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

using StateDict = optim::Stateful::StateDict;

void train(optim::Optimizer& optimizer, int steps) {
  for (int i = 0; i < steps; ++i) {
    optimizer.step([&] {
      optimizer.zero_grad();
      Tensor loss = nn::utils::parameters_to_vector(optimizer.parameters()).cumsum(0).sin().sum();
      loss.backward();
      return loss;
    });
  }
}

Tensors copies_of(const Tensors& parameters) {
  Tensors copies;
  for (const Tensor& parameter : parameters)
    copies.push_back(parameter.detach().clone().requires_grad_());
  return copies;
}

bool same(const StateDict& a, const StateDict& b) {
  return a.keys() == b.keys() && std::ranges::all_of(a, [&](const auto& item) {
           return equal(item->to_dense(), b[item.key()].to_dense());
         });
}

LACUNA_SUITE(OptimizerState, layouts());

TEST_P(OptimizerState, ResumesEveryOptimiserBitForBit) {
  std::vector<Recipe> recipes = exact_recipes();
  recipes.push_back(recipe<optim::SparseAdam>("SparseAdam", optim::SparseAdamOptions(0.1)));
  recipes.push_back(recipe<optim::LBFGS>("LBFGS", optim::LBFGSOptions(0.1).max_iter(2)));
  for (const auto& [name, make] : recipes) {
    const Tensors parameters = copies_of({matrix_x(), matrix_a(), uncoalesced_u()});
    const OptimizerPtr original = make(parameters);
    train(*original, 2);
    original->param_groups()[0].options().set_lr(0.03);
    const StateDict saved = original->state_dict();
    const OptimizerPtr resumed = make(copies_of(parameters));
    train(*original, 2);

    resumed->load_state_dict(saved);
    train(*resumed, 2);

    EXPECT_TRUE(equal(nn::utils::parameters_to_vector(parameters),
                      nn::utils::parameters_to_vector(resumed->parameters())))
        << name;
    EXPECT_TRUE(same(original->state_dict(), resumed->state_dict())) << name;
  }
}

TEST_P(OptimizerState, HoldsOnlyTheStoredEntriesOfASparseParameter) {
  optim::Adam optimizer(Tensors{matrix_a().requires_grad_()});
  train(optimizer, 1);

  const StateDict saved = optimizer.state_dict();

  EXPECT_EQ(saved["state.0.exp_avg"].sizes(), Shape{3});
  EXPECT_SPARSE(saved["state.0.pattern"], {{1, _, 1}, {_, 1, _}});
}

TEST_P(OptimizerState, ThatDoesNotFitIsNamedAndChangesNothing) {
  optim::Adam optimizer(copies_of({matrix_x(), matrix_a()}));
  train(optimizer, 1);
  const StateDict earlier = optimizer.state_dict();
  optimizer.param_groups()[0].options().set_lr(0.5);
  train(optimizer, 1);
  const StateDict latest = optimizer.state_dict();
  const auto load_with = [&](const std::string& key, const Tensor& tensor) {
    StateDict damaged = earlier;
    if (damaged.contains(key)) damaged.erase(key);
    if (tensor.defined()) damaged.insert(key, tensor);
    optimizer.load_state_dict(damaged);
  };

  EXPECT_RAISES(load_with("state.1.exp_avg_sq", {}), "state.1.exp_avg_sq", "missing");
  EXPECT_RAISES(load_with("state.1.exp_avg", dense({1, 2})), "state.1.exp_avg", "[2]", "[3]");
  EXPECT_RAISES(load_with("state.1.pattern", sparse({{1, 1, 1}, {_, _, _}})), "state.1.pattern");
  EXPECT_RAISES(load_with("state.0.step", longs(-1)), "state.0.step", "-1");
  EXPECT_RAISES(load_with("state.2.step", longs(1)), "state.2.step");
  EXPECT_RAISES(load_with("param_groups.0.size", longs(3)), "param_groups.0.size");
  EXPECT_RAISES(load_with("param_groups.0.beta1", dense(2)), "param_groups.0", "betas");
  EXPECT_RAISES(optim::AdamW(optimizer.parameters()).load_state_dict(earlier), "weight_decay");

  EXPECT_TRUE(same(optimizer.state_dict(), latest));
}

TEST_P(OptimizerState, ThatIsStagedLoadsOnlyWhenTold) {
  optim::Adam original(Tensors{matrix_a().requires_grad_()});
  train(original, 1);
  const StateDict saved = original.state_dict();
  optim::Adam twin(Tensors{matrix_a().requires_grad_()});
  optim::Adam other(Tensors{sparse({{_, 1, _}, {_, _, _}}).requires_grad_()});

  const std::function<void()> finish = twin.stage_state_dict(saved);

  EXPECT_RAISES(other.stage_state_dict(saved)(), "state.0.pattern");
  EXPECT_FALSE(twin.state_dict().contains("state.0.step"));
  finish();
  EXPECT_RAISES(finish(), "stage_state_dict", "already");
  EXPECT_TRUE(same(twin.state_dict(), saved));
}

TEST_P(OptimizerState, FollowsAChangeOfPatternOnlyWhenTold) {
  const Tensor a = matrix_a().requires_grad_();
  optim::Adagrad optimizer({a}, optim::AdagradOptions().initial_accumulator_value(0.5));
  a.mutable_grad() = matrix_a();
  optimizer.step();
  a.set_data(sparse({{_, 0, 2}, {_, 3, _}}));

  EXPECT_RAISES(train(optimizer, 1), "Adagrad", "follow_pattern");
  EXPECT_RAISES(optimizer.follow_pattern(matrix_a()), "follow_pattern");
  optimizer.follow_pattern(a);

  EXPECT_DENSE(optimizer.state_dict()["state.0.sum"], {0.5, 4.5, 9.5});
}

class Schedulers : public testing::Test {
 protected:
  double rate() { return optimizer_.param_groups()[0].options().get_lr(); }

  /// The rate now, and after each further step.
  void expect_rates(const std::function<void()>& step, const Numbers& expected) {
    for (size_t i = 0; i < expected.size(); ++i) {
      if (i > 0) step();
      EXPECT_NEAR(rate(), expected[i], 1e-14) << "after " << i << " steps";
    }
  }
  void expect_rates(optim::LRScheduler&& scheduler, const Numbers& expected) {
    expect_rates([&] { scheduler.step(); }, expected);
  }

  optim::SGD optimizer_{Tensors{zeros(1)}, 8};
};

TEST_F(Schedulers, StepDecaysAtEachMultiple) {
  expect_rates(optim::StepLR(optimizer_, 2, 0.5), {8, 8, 4, 4, 2});
}

TEST_F(Schedulers, MultiStepDecaysOnceForEachMilestone) {
  expect_rates(optim::MultiStepLR(optimizer_, {3, 1, 3}, 0.5), {8, 4, 4, 1, 1});
}

TEST_F(Schedulers, CosineFallsToItsFloorAndRisesAgain) {
  expect_rates(optim::CosineAnnealingLR(optimizer_, 3, 4), {8, 7, 5, 4, 5, 7, 8, 7});
}

TEST_F(Schedulers, LinearMayEndAtZero) {
  expect_rates(optim::LinearLR(optimizer_, 0.5, 0, 2), {4, 2, 0, 0});
}

TEST_F(Schedulers, LambdaScalesTheFirstRate) {
  expect_rates(optim::LambdaLR(optimizer_, [](int64_t step) { return 0.5 * step; }), {0, 4, 8, 12});
}

TEST_F(Schedulers, MultiplyTheirFactorsOnOneOptimiser) {
  optim::LinearLR warm_up(optimizer_, 0.5, 1, 2);
  optim::ExponentialLR decay(optimizer_, 0.5);

  expect_rates([&] { warm_up.step(), decay.step(); }, {4, 3, 2, 1});
}

TEST_F(Schedulers, PlateauWaitsForPatienceAndCooldownAndResumes) {
  using Plateau = optim::ReduceLROnPlateau;
  const auto make = [&] {
    return Plateau(optimizer_, Plateau::max, 0.5, 1, 0.1, Plateau::rel, 1, {3});
  };
  StateDict saved = make().state_dict();
  const Numbers metrics = {10, 10.5, 12, 13, kNaN, 0, 0, 0};
  auto metric = metrics.begin();

  expect_rates(
      [&] {
        Plateau resumed = make();
        resumed.load_state_dict(saved);
        resumed.step(*metric++);
        saved = resumed.state_dict();
      },
      {8, 8, 8, 8, 8, 4, 4, 4, 3});
}

TEST_F(Schedulers, ResumeWithTheirOptimiser) {
  optim::SGD earlier(Tensors{zeros(1)}, 4);
  optim::CosineAnnealingLR original(earlier, 2);
  original.step();
  optim::CosineAnnealingLR resumed(optimizer_, 2);

  optimizer_.load_state_dict(earlier.state_dict());
  resumed.load_state_dict(original.state_dict());

  expect_rates([&] { resumed.step(); }, {2, 0, 2, 4});
}

TEST_F(Schedulers, ResumeWhenMadeAfterTheirOptimiserWasLoaded) {
  optim::SGD earlier(Tensors{zeros(1)}, 4);
  optim::LinearLR original(earlier, 0.25, 1, 3);
  original.step();

  optimizer_.load_state_dict(earlier.state_dict());
  optim::LinearLR resumed(optimizer_, 0.25, 1, 3);
  resumed.load_state_dict(original.state_dict());

  expect_rates([&] { resumed.step(); }, {2, 3, 4, 4});
}

TEST_F(Schedulers, RefuseBadArguments) {
  EXPECT_RAISES(optim::StepLR(optimizer_, 0), "StepLR", "step_size");
  EXPECT_RAISES(optim::LinearLR(optimizer_, 0), "LinearLR", "start_factor");
  EXPECT_RAISES(optim::LambdaLR(optimizer_, [](int64_t) { return kNaN; }), "rate", "nan");
  EXPECT_RAISES(optim::ExponentialLR(optimizer_, 0.5).load_state_dict({}), "missing");
  EXPECT_EQ(rate(), 8);
}

}  // namespace
}  // namespace lacuna::test
