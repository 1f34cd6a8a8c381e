#include <cmath>
#include <memory>

#include "harness/reference.h"
#include "lacuna/optim/lbfgs.h"
#include "optim/all_optimizers.h"
#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

using optim::Adam;
using optim::AdamOptions;
using optim::SGD;
using optim::SGDOptions;

/// One step in which every stored value of every parameter has the gradient `slope`.
void step(optim::Optimizer& optimizer, double slope) {
  optimizer.zero_grad();
  for (const optim::OptimizerParamGroup& group : optimizer.param_groups()) {
    for (const Tensor& parameter : group.params()) (parameter.sum() * slope).backward();
  }
  optimizer.step();
}

LACUNA_SUITE(Optimizers, layouts());

TEST_P(Optimizers, SgdMovesAgainstTheGradientAndLeavesItAlone) {
  const Tensor x = leaf({1, 2});
  SGD optimizer({x}, SGDOptions(0.5).weight_decay(0.25));

  step(optimizer, 3);

  EXPECT_DENSE(x, {1 - 0.5 * 3.25, 2 - 0.5 * 3.5});
  EXPECT_DENSE(x.grad(), {3, 3});
  EXPECT_TRUE(x.is_leaf());
}

TEST_P(Optimizers, SgdDampensAllButTheFirstGradient) {
  const Tensor x = leaf({0});
  SGD optimizer({x}, SGDOptions(1).momentum(0.5).dampening(0.75));

  step(optimizer, 4);
  EXPECT_DENSE(x, {-4});
  step(optimizer, 12);
  EXPECT_DENSE(x, {-4 - (2 + 3)});
}

TEST_P(Optimizers, SgdWithNesterovLooksAhead) {
  const Tensor x = leaf({0});
  SGD optimizer({x}, SGDOptions(1).momentum(0.5).nesterov(true));

  step(optimizer, 4);
  EXPECT_DENSE(x, {-(4 + 2)});
  step(optimizer, 8);
  EXPECT_DENSE(x, {-6 - (8 + 5)});
}

TEST_P(Optimizers, SgdUpdatesASparseParameterAtItsEntries) {
  const Tensor a = sparse({{_, 1}, {-2, _}}).requires_grad_();
  SGD optimizer({a}, SGDOptions(0.1).momentum(0.5).weight_decay(0.1));

  for (const Array& expected : {Array{{_, 0.59}, {-2.28, _}}, Array{{_, -0.0209}, {-2.6972, _}}}) {
    optimizer.zero_grad();
    sparse::mm(a, dense({{3}, {4}})).sum().backward();
    optimizer.step();
    EXPECT_SPARSE(a, expected);
  }
}

TEST_P(Optimizers, AdamCorrectsTheBiasOfBothAverages) {
  const Tensor x = leaf({0});
  Adam optimizer({x}, AdamOptions(0.1).betas({0.5, 0.75}).eps(1));

  step(optimizer, 4);
  EXPECT_DENSE(x, {-0.1 * 4 / (4 + 1)});
  // The averages become -2 and 12.
  step(optimizer, -6);
  EXPECT_DENSE(x, {-0.08 + 0.1 * (2 / 0.75) / (std::sqrt(12 / 0.4375) + 1)});
}

/// The published algorithm with its default betas and eps, at rate 0.1 and weight decay 0.2.
double after_adam(double parameter, const Numbers& slopes) {
  double mean = 0;
  double mean_square = 0;
  int steps = 0;
  for (const double slope : slopes) {
    const double gradient = slope + 0.2 * parameter;
    mean = 0.9 * mean + 0.1 * gradient;
    mean_square = 0.999 * mean_square + 0.001 * gradient * gradient;
    ++steps;
    parameter -= 0.1 * mean / (1 - std::pow(0.9, steps)) /
                 (std::sqrt(mean_square / (1 - std::pow(0.999, steps))) + 1e-8);
  }
  return parameter;
}

TEST_P(Optimizers, AdamTreatsEveryKindOfParameterAlike) {
  const Numbers slopes = {1, -2, 0.5, 0, 3};
  const Array wide = Array::random({5, 7}, 1);
  for (const Tensor& parameter :
       {dense(wide), dense(wide, kFloat32), matrix_a(), uncoalesced_u(), hybrid_y(),
        make_dense(wide, kFloat64, device(), Strides::Transposed),
        make_dense(wide, kFloat64, device(), Strides::Sliced)}) {
    const Array expected =
        ref::map(read(parameter), [&](double x) { return after_adam(x, slopes); });
    Adam optimizer({parameter.requires_grad_()}, AdamOptions(0.1).weight_decay(0.2));

    for (const double slope : slopes) step(optimizer, slope);

    EXPECT_TRUE(matches(read(parameter), expected, tolerance_of(parameter.dtype())));
  }
}

TEST_P(Optimizers, UpdateEachEntryOfAnyLayoutByItsOwnGradient) {
  const Array matrix = {{1, 0, 2, 3}, {4, 5, _, _}, {_, _, 6, 7}};
  const Array ragged = {matrix, {{_, _, _, _}, {_, _, 8, 9}, {_, _, _, _}}};
  for (const Array& start : {matrix, ragged}) {
    const Array slopes = Array::random(start.sizes, 1);
    const Array by_sgd =
        ref::intersect(start, slopes, [](double x, double s) { return x - 2.5 * s; });
    const Array by_adam = ref::intersect(start, slopes, [](double x, double s) {
      return after_adam(x, {s, s});
    });
    for (const Layout format : kSparseLayouts) {
      const Tensor a = in_layout(sparse(start), format, {1, 2}).requires_grad_();
      const Tensor b = a.detach().clone().requires_grad_();
      SGD sgd({a}, SGDOptions(1).momentum(0.5));
      Adam adam({b}, AdamOptions(0.1).weight_decay(0.2));

      for (int i = 0; i < 2; ++i) {
        sgd.zero_grad();
        adam.zero_grad();
        ((a + b) * dense(slopes)).sum().backward();
        sgd.step();
        adam.step();
      }

      EXPECT_TRUE(stores(a, format, by_sgd, tolerance_of(kFloat64)));
      EXPECT_TRUE(stores(b, format, by_adam, tolerance_of(kFloat64)));
    }
  }
}

TEST_P(Optimizers, AParameterWithoutAGradientIsSkippedAndCountsNoStep) {
  const Tensor early = leaf({1});
  const Tensor late = leaf({1});
  Adam optimizer({early, late}, AdamOptions(0.1).weight_decay(0.2));
  early.sum().backward();

  optimizer.step();
  EXPECT_DENSE(late, {1});
  step(optimizer, 3);

  EXPECT_DENSE(early, {after_adam(1, {1, 3})});
  EXPECT_DENSE(late, {after_adam(1, {3})});
}

TEST_P(Optimizers, GroupsHaveTheirOwnRatesWhichMayChange) {
  const Tensor a = leaf({0});
  const Tensor b = leaf({0});
  const Tensor c = leaf({0});
  std::vector<optim::OptimizerParamGroup> groups;
  groups.emplace_back(Tensors{a});
  groups.emplace_back(Tensors{b}, std::make_unique<SGDOptions>(10));
  SGD optimizer(groups, 1);

  step(optimizer, 1);
  optimizer.param_groups()[0].options().set_lr(0.25);
  optimizer.add_param_group(Tensors{c});
  step(optimizer, 1);

  EXPECT_DENSE(cat({a, b, c}), {-1.25, -20, -1});
}

TEST_P(Optimizers, DuplicatesShareAStepAndKeepTheirDifferences) {
  for (const auto& [name, make] :
       {recipe<SGD>("SGD", SGDOptions(2)),
        recipe<optim::LBFGS>("LBFGS", optim::LBFGSOptions(4).max_iter(1))}) {
    const Tensor weights = dense({3, 5, 4});
    const Tensor a = sparse_coo_tensor(longs({{1, 0, 1}}), weights, {3}).requires_grad_();

    make({a})->step([&] {
      Tensor loss = a.sum();
      loss.backward();
      return loss;
    });

    EXPECT_DENSE(weights, {2, 3, 3}) << name;
  }
}

TEST_P(Optimizers, RefuseAStepThatCouldNeverTakeEffect) {
  nn::Linear model(2, 2);
  SGD optimizer(model->parameters(), 1);
  optimizer.step();

  model = nn::Linear(2, 2);
  model(ones({2})).sum().backward();

  EXPECT_RAISES(optimizer.step(), "SGD", "replaced");
  EXPECT_RAISES(SGD(Tensors(), 1).step(), "SGD", "no parameters");
}

TEST_P(Optimizers, RefuseToStepAReplacedModelOnItsOldGradients) {
  for (const bool through_the_model : {true, false}) {
    nn::Linear model(2, 1);
    SGD optimizer(model->parameters(), 1);
    const auto train = [&] {
      for (int i = 0; i < 2; ++i) {
        through_the_model ? model->zero_grad() : optimizer.zero_grad(false);
        model(ones({2})).sum().backward();
        optimizer.step();
      }
    };
    train();

    model = nn::Linear(2, 1);

    EXPECT_RAISES(train(), "SGD", "replaced");
  }
}

TEST_P(Optimizers, RefuseAReplacedHeadOnlyWhileNothingElseCanTrain) {
  const nn::Linear body(2, 2);
  nn::Linear head(2, 1);
  SGD optimizer({body->weight, head->weight}, 1);
  head = nn::Linear(2, 3);
  optimizer.step();

  body->weight.requires_grad_(false);
  EXPECT_RAISES(optimizer.step(), "SGD", "replaced");

  optimizer.add_param_group(head->parameters());
  const Tensor before = head->bias.detach().clone();
  head(body(ones({2}))).sum().backward();
  optimizer.step();
  optimizer.zero_grad();
  optimizer.step();
  EXPECT_TRUE(equal(head->bias, before - 1));
}

TEST_P(Optimizers, MayBeTheOnlyHolderOfParametersThatAreReadThroughThem) {
  SGD by_group(Tensors{leaf({1, 2})}, 1);
  SGD by_list(Tensors{leaf({1, 2})}, 1);
  const Tensor& x = by_group.param_groups()[0].params()[0];

  for (const bool skips_backward : {false, true, true, false}) {
    by_group.zero_grad();
    by_list.zero_grad();
    if (!skips_backward) (x + by_list.parameters()[0]).sum().backward();
    by_group.step();
    by_list.step();
  }

  EXPECT_DENSE(x, {-1, 0});
  EXPECT_DENSE(by_list.parameters()[0], {-1, 0});
}

TEST_P(Optimizers, TakeTheLastStepOfParametersThatTheUserHasLetGo) {
  Tensor x = leaf({1, 2});
  SGD optimizer(Tensors{x}, 1);
  x.sum().backward();
  x.reset();

  optimizer.step();

  EXPECT_DENSE(optimizer.parameters()[0], {0, 1});
}

TEST_P(Optimizers, OfAUsersOwnMayKeepStateInTheirStep) {
  struct Accelerating : optim::Optimizer {
    explicit Accelerating(const Tensor& x)
        : Optimizer("Accelerating", {Tensors{x}}, SGDOptions(1).clone()) {}
    Buffers buffers(const optim::OptimizerOptions&) const override { return {Buffer{"sum"}}; }
    Tensor step(const LossClosure& = nullptr) override {
      const NoGradGuard no_grad;
      const Tensor& x = params_of(param_groups_[0])[0];
      x.sub_(advance(x, x, defaults()).buffers[0].add_(x.grad()));
      return {};
    }
  };
  const Tensor x = leaf({1, 2});
  Accelerating optimizer(x);
  x.sum().backward();

  optimizer.step();
  optimizer.step();

  EXPECT_DENSE(x, {-2, -1});
  EXPECT_EQ(optimizer.state_dict()["state.0.step"].item<int64_t>(), 2);
}

TEST_P(Optimizers, StepRunsAClosureFirstAndReturnsItsLoss) {
  const Tensor x = leaf({3});
  SGD optimizer({x}, 0.25);

  const Tensor loss = optimizer.step([&] {
    Tensor squared = x * x;
    squared.backward();
    return squared;
  });

  EXPECT_DENSE(loss, {9});
  EXPECT_DENSE(x, {1.5});
}

TEST_P(Optimizers, AStepInvalidatesGraphsThatSavedTheParameter) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor stale = a.square().sum();
  Adam optimizer(Tensors{a});

  step(optimizer, 1);

  EXPECT_RAISES(stale.backward(), "version");
}

TEST_P(Optimizers, RefuseBadOptionsAndParameters) {
  const Tensors parameters = {leaf({1})};

  EXPECT_RAISES(SGD(parameters, -1), "SGD", "-1");
  EXPECT_RAISES(SGD(parameters, SGDOptions(1).nesterov(true)), "SGD", "momentum");
  EXPECT_RAISES(Adam(parameters, AdamOptions().betas({0.9, 1})), "Adam", "beta");
  EXPECT_RAISES(Adam(Tensors{parameters[0] * 2}), "Adam", "lea");
  EXPECT_RAISES(Adam(parameters).add_param_group(parameters), "Adam");
}

TEST_P(Optimizers, TrainASparseMatrixToReproduceAnother) {
  const Tensor inputs = dense(Array::random({3, 16}, 1));
  const Tensor targets = mm(matrix_a(), inputs);
  const Tensor a = sparse({{0, _, 0}, {0, 0, _}}).requires_grad_();
  SGD optimizer({a}, SGDOptions(1).momentum(0.5));

  for (int i = 0; i < 100; ++i) {
    optimizer.zero_grad();
    nn::functional::mse_loss(mm(a, inputs), targets).backward();
    optimizer.step();
  }

  EXPECT_SPARSE(a, {{1, _, 2}, {0, 3, _}}, kSixDecimals);
}

TEST_P(Optimizers, AdamWShrinksTheParameterApartFromItsGradient) {
  const Tensor x = leaf({2});
  optim::AdamW optimizer({x}, optim::AdamWOptions(0.1).weight_decay(0.5).eps(1));

  step(optimizer, 4);

  EXPECT_DENSE(x, {2 * 0.95 - 0.1 * 4 / (4 + 1)});
}

TEST_P(Optimizers, AmsgradDividesByTheLargestMeanSquare) {
  const Tensor x = leaf({0});
  Adam optimizer({x}, AdamOptions(1).betas({0, 0.5}).eps(0).amsgrad(true));

  step(optimizer, 4);
  // The mean square falls from 8 to 4.5.
  step(optimizer, 1);

  EXPECT_DENSE(x, {-1 - 1 / std::sqrt(8 / 0.75)});
}

TEST_P(Optimizers, AdagradSumsSquaresAndDecaysItsRate) {
  const Tensor x = leaf({0});
  optim::Adagrad optimizer(
      {x}, optim::AdagradOptions(1).lr_decay(1).initial_accumulator_value(9).eps(1));

  step(optimizer, 4);
  step(optimizer, 12);

  EXPECT_DENSE(x, {-4.0 / (5 + 1) - 0.5 * 12 / (13 + 1)});
}

TEST_P(Optimizers, RmspropCentresAndGathersMomentum) {
  const Tensor x = leaf({0});
  optim::RMSprop optimizer({x},
                           optim::RMSpropOptions(1).alpha(0.5).eps(1).momentum(0.5).centered(true));

  // The mean square and the mean become 8 and 2, then 6 and 0.
  step(optimizer, 4);
  step(optimizer, -2);

  const double first = 4.0 / (2 + 1);
  EXPECT_DENSE(x, {-first - (0.5 * first - 2 / (std::sqrt(6) + 1))});
}

TEST_P(Optimizers, EachTreatsASparseParameterAsTheVectorOfItsValues) {
  std::vector<Recipe> recipes = exact_recipes();
  recipes.push_back(recipe<optim::SparseAdam>("SparseAdam", optim::SparseAdamOptions(0.1)));
  recipes.push_back(recipe<optim::LBFGS>("LBFGS", optim::LBFGSOptions(0.5).max_iter(3)));
  for (const auto& [name, make] : recipes) {
    const Tensor a = matrix_a().requires_grad_();
    const Tensor values = leaf({1, 2, 3});
    for (const Tensor& parameter : {a, values}) {
      const OptimizerPtr optimizer = make({parameter});
      for (int i = 0; i < 3; ++i) {
        optimizer->step([&] {
          optimizer->zero_grad();
          Tensor loss = parameter.pow(4).sum() / 50;
          loss.backward();
          return loss;
        });
      }
    }

    EXPECT_DENSE(a.values(), read(values)) << name;
    EXPECT_LT(values[2].item<double>(), 3) << name;
  }
}

LACUNA_SUITE(SparseGradientSteps, targets());

/// One step on a gradient with duplicates, which is made dense first if `densify`.
void step_rows(optim::Optimizer& optimizer, const Tensor& table, uint32_t seed, bool densify) {
  const Tensor rows =
      make_dense(Array::integers({1, 9}, 0, table.size(0) - 1, seed), kInt64, table.device());
  const Tensor values =
      make_dense(Array::integers({9, table.size(1)}, -4, 4, seed), table.dtype(), table.device());
  const Tensor grad = sparse_coo_tensor(rows, values, table.sizes());
  table.mutable_grad() = densify ? grad.to_dense() : grad;
  optimizer.step();
}

TEST_P(SparseGradientSteps, GiveWhatTheDenseGradientWould) {
  struct Table {
    Shape sizes;
    ScalarType dtype;
    Strides strides;
  };
  for (const auto& [name, make] : exact_recipes()) {
    for (const Table& kind : {Table{{12, 19}, kFloat64, Strides::Contiguous},
                              Table{{12, 1}, kFloat32, Strides::Contiguous},
                              Table{{12, 5}, kBFloat16, Strides::Contiguous},
                              Table{{12, 5}, kFloat32, Strides::Transposed},
                              Table{{6, 2800}, kFloat32, Strides::Contiguous}}) {
      Tensors tables;
      for (const bool densify : {false, true}) {
        tables.push_back(
            make_dense(Array::random(kind.sizes, 1), kind.dtype, device(), kind.strides));
        const OptimizerPtr optimizer = make({tables.back()});
        for (uint32_t seed = 0; seed < 2; ++seed)
          step_rows(*optimizer, tables.back(), seed, densify);
      }
      EXPECT_TRUE(equal(tables[0], tables[1])) << name << ", " << kind.dtype;
    }
  }
}

TEST_P(SparseGradientSteps, SumTheFewRowsThatRepeatAmongManyThatDoNot) {
  for (const int last : {7, 8}) {
    const Tensor grad =
        coo({{7, 3, 9, 0, 5, 1, 6, 2, last}}, Array::integers({9, 3}, 1, 9, 1), {10, 3});
    const Tensor x = zeros({10, 3}, on());
    const Tensor squares = zeros({10, 3}, on());

    adagrad_update_(x, grad, squares, {.lr = 1, .eps = 1});

    const Tensor whole = grad.to_dense();
    EXPECT_DENSE(squares, read(whole.square()));
    EXPECT_DENSE(x, read(-whole / (whole + 1)));
  }
}

TEST_P(SparseGradientSteps, TakeAnyLayoutAndNoEntriesAtAll) {
  const Tensor x = dense({{1, 1}, {1, 1}});
  SGD optimizer({x}, SGDOptions(1).momentum(0.5));

  x.mutable_grad() = sparse({{_, 2}, {4, _}}).to_sparse_csc();
  optimizer.step();
  optimizer.zero_grad(false);
  optimizer.step();

  EXPECT_DENSE(x, {{1, -2}, {-5, 1}});
}

TEST_P(SparseGradientSteps, OfSparseAdamLeaveOtherRowsAndTheirAveragesAlone) {
  const Tensor x = dense({{0}, {0}, {7}});
  optim::SparseAdam optimizer({x}, optim::SparseAdamOptions(1).betas({0.5, 0.75}).eps(1));
  const auto move = [](double mean, double mean_square, int number) {
    return mean / (std::sqrt(mean_square) + 1) * std::sqrt(1 - std::pow(0.75, number)) /
           (1 - std::pow(0.5, number));
  };

  for (const int row : {0, 1, 0}) {
    x.mutable_grad() = coo({{row, row}}, {{1}, {3}}, {3, 1});
    optimizer.step();
  }

  EXPECT_DENSE(x, {{-move(2, 4, 1) - move(3, 7, 3)}, {-move(2, 4, 2)}, {7}});
}

TEST_P(SparseGradientSteps, NeverBuildTheDenseGradient) {
  const Tensor table = zeros({4096, 16}, on(kFloat32));
  for (const auto& [name, make] : exact_recipes()) {
    const OptimizerPtr optimizer = make({table});
    step_rows(*optimizer, table, 0, false);

    const auto again = [&, &stepped = *optimizer] { step_rows(stepped, table, 1, false); };
    EXPECT_LT(peak_bytes(device(), again), 4096U * 16) << name;
  }
}

LACUNA_SUITE(Lbfgs, devices());

TEST_P(Lbfgs, FindsTheBottomOfRosenbrocksValley) {
  const Tensor x = leaf({-1.2});
  const Tensor y = leaf({1});
  optim::LBFGS optimizer(
      {x, y},
      optim::LBFGSOptions().max_iter(60).history_size(5).tolerance_change(1e-16).line_search_fn(
          "strong_wolfe"));

  const Tensor first = optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = (1 - x).square() + 100 * (y - x * x).square();
    loss.backward();
    return loss;
  });

  EXPECT_DENSE(first, {24.2});
  EXPECT_DENSE(cat({x, y}), {1, 1}, kSixDecimals);
}

TEST_P(Lbfgs, BacksAwayFromWhereTheLossIsNotANumber) {
  const Tensor x = leaf({3});
  optim::LBFGS optimizer(
      {x},
      optim::LBFGSOptions(8).max_iter(100).tolerance_change(1e-16).line_search_fn("strong_wolfe"));

  optimizer.step([&] {
    optimizer.zero_grad();
    Tensor loss = x - x.log();
    loss.backward();
    return loss;
  });

  EXPECT_DENSE(x, {1}, kSixDecimals);
}

TEST_P(Lbfgs, RefusesWhatItCannotDo) {
  const Tensors parameters = {leaf({1})};
  optim::LBFGS optimizer(parameters);

  EXPECT_RAISES(optimizer.step(nullptr), "LBFGS", "closure");
  EXPECT_RAISES(optim::LBFGS(parameters, optim::LBFGSOptions().line_search_fn("armijo")), "armijo");
  optimizer.add_param_group(Tensors{leaf({2})});
  EXPECT_RAISES(optimizer.step([&] { return parameters[0]; }), "LBFGS", "2 parameter groups");
}

LACUNA_SUITE(ParameterUtils, layouts());

TEST_P(ParameterUtils, ClipTheNormOfDenseAndSparseGradientsTogether) {
  const Tensors parameters = {leaf({0}), matrix_a().requires_grad_(), leaf({{0}, {0}}), leaf({0})};
  parameters[0].mutable_grad() = dense({3});
  parameters[1].mutable_grad() = sparse({{0, _, 4}, {_, 0, _}});
  parameters[2].mutable_grad() = coo({{1, 1}}, {{-20}, {8}}, {2, 1});

  EXPECT_DOUBLE_EQ(nn::utils::clip_grad_norm_(parameters, 100, kInf), 12);
  EXPECT_DOUBLE_EQ(nn::utils::clip_grad_norm_(parameters, 1.3), 13);

  EXPECT_DENSE(parameters[0].grad(), {0.3}, kSixDecimals);
  EXPECT_SPARSE(parameters[1].grad(), {{0, _, 0.4}, {_, 0, _}}, kSixDecimals);
  EXPECT_DENSE(parameters[2].grad().to_dense(), {{0}, {-1.2}}, kSixDecimals);
}

TEST_P(ParameterUtils, LeaveGradientsAloneWhoseNormIsNotFinite) {
  const Tensor x = leaf({0, 0});
  x.mutable_grad() = dense({kInf, 2});

  EXPECT_EQ(nn::utils::clip_grad_norm_(x, 1), kInf);
  EXPECT_RAISES(nn::utils::clip_grad_norm_(x, 1, 2, true), "clip_grad_norm_", "inf");
  EXPECT_DENSE(x.grad(), {kInf, 2});
}

TEST_P(ParameterUtils, ClipValuesAfterSummingDuplicates) {
  const Tensor x = leaf({0, 0, 0});
  x.mutable_grad() = uncoalesced_u();

  nn::utils::clip_grad_value_(x, 6);

  EXPECT_DENSE(x.grad().to_dense(), {5, 6, 0});
}

TEST_P(ParameterUtils, TurnStoredElementsIntoAVectorAndBack) {
  const Tensors parameters = {leaf({{8}, {9}}), matrix_a().requires_grad_(), uncoalesced_u()};

  EXPECT_DENSE(nn::utils::parameters_to_vector(parameters), {8, 9, 1, 2, 3, 5, 7});
  EXPECT_RAISES(nn::utils::vector_to_parameters(dense({1}), parameters), "store 7");
  nn::utils::vector_to_parameters(dense({7, 6, 5, 4, 3, 2, 1}), parameters);

  EXPECT_DENSE(parameters[0], {{7}, {6}});
  EXPECT_SPARSE(parameters[1], {{5, _, 4}, {_, 3, _}});
  EXPECT_DENSE(parameters[2]._values(), {0, 1, 2});
  parameters[2]._values().fill_(kNaN);
  nn::utils::vector_to_parameters(dense({8, 6}), parameters[2]);
  EXPECT_DENSE(parameters[2]._values(), {3, 3, 8});
}

}  // namespace
}  // namespace lacuna::test
