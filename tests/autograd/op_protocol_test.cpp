// The protocol of op structs, on small ops of its own and on the library's fused ops.

#include <gmock/gmock.h>

#include <cmath>

#include "autograd/op.h"
#include "autograd/true_derivatives.h"
#include "harness/fixture.h"
#include "lacuna/autograd/anomaly_mode.h"
#include "lacuna/autograd/checkpoint.h"

namespace lacuna::test {
namespace {

using autograd::forward_ad::make_dual;
using autograd::forward_ad::unpack_dual;
using testing::ElementsAre;

using RulesRun = std::vector<std::string>;

void note_rule(RulesRun& rules, std::string rule, Requests requests) {
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i].wanted) rule += " " + std::to_string(i);
  }
  rules.push_back(std::move(rule));
}

/// Each output is the other's derivative.
struct SinAndCos {
  static constexpr const char* name = "sin_and_cos";

  static std::array<Tensor, 2> forward(const Tensor& x) { return {x.sin(), x.cos()}; }
  static Saves saves(size_t) { return Saves::output(0) | Saves::output(1); }
  static Tensor backward(const Saved& saved, TensorList grads, size_t) {
    return grads[0] * saved.output(1) - grads[1] * saved.output(0);
  }
  static std::array<Tensor, 2> tangent(const Saved& saved, Inputs tangents) {
    return {tangents[0]->mul(saved.output(1)), -tangents[0]->mul(saved.output(0))};
  }
};

/// `a * b` and its double.
struct TwoProducts {
  static constexpr const char* name = "two_products";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;

  static Tensors forward(const Tensor& a, const Tensor& b) { return {a * b, 2 * a * b}; }
  static Saves saves(size_t input) { return Saves::input(1 - input); }
  static Tensor backward(const Saved& saved, TensorList grads, size_t input) {
    return (grads[0] + 2 * grads[1]) * saved.input(1 - input);
  }
};

/// `a * exp(b)`, with `exp(b)` as an intermediate.
struct ScaledExp {
  static constexpr const char* name = "scaled_exp";
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
  static constexpr size_t differentiable_outputs = 1;
  RulesRun* rules;

  static std::array<Tensor, 2> forward(const Tensor& a, const Tensor& b) {
    const Tensor power = b.exp();
    return {a * power, power};
  }
  static Saves saves(size_t) { return Saves::inputs() | Saves::output(1); }
  void backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    note_rule(*rules, "composed", requests);
    fill(grad * saved.input(1).exp(), saved, requests);
  }
  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    note_rule(*rules, "fused", requests);
    fill(grad.detach() * saved.output(1), saved, requests);
  }
  static void fill(const Tensor& of_a, const Saved& saved, Requests requests) {
    requests[0].gradient = of_a;
    requests[1].gradient = of_a * saved.input(0);
  }
};

/// The product of those inputs that are defined. The first always is.
struct ProductOfGiven {
  static constexpr const char* name = "product_of_given";

  static Tensor composed(TensorList inputs) {
    Tensor result = inputs[0].clone();
    for (const Tensor& input : inputs.slice(1)) {
      if (input.defined()) result = result * input;
    }
    return result;
  }
  static Tensor forward(Inputs inputs) { return composed(Tensors(inputs.begin(), inputs.end())); }
  static Saves saves(size_t) { return Saves::inputs(); }
  static void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) {
    const Tensor total = (grad * composed(saved.inputs)).detach();
    for (size_t i = 0; i < requests.size(); ++i) {
      if (requests[i].wanted) requests[i].gradient = total / saved.input(i).detach();
    }
  }

  static Tensor of(const Tensors& inputs) {
    return autograd::apply_to_list(ProductOfGiven(),
                                   std::vector<TensorRef>(inputs.begin(), inputs.end()));
  }
};

class OpProtocol : public DeviceTest {
 protected:
  Tensor scaled_exp(const Tensor& a, const Tensor& b) {
    return autograd::apply(ScaledExp{&rules}, a, b)[0];
  }

  int64_t allocated() const { return memory_stats(device()).allocated; }

  /// Expects `function` to hold `bytes` or more beside its output until backward, and none of them
  /// afterwards or under a checkpoint.
  void expect_frees(const autograd::UnaryFunction& function, const Tensor& x, int64_t bytes) const {
    const auto run_backward = [&](const Tensor& y) { autograd::grad({y.sum()}, {x}); };
    run_backward(function(x));  // Fills the caches of patterns.
    const auto held_by = [&](Tensor y) {
      const Tensor elements = y.detach();
      const int64_t before = allocated();
      y.reset();
      return before - allocated();
    };
    const auto after_backward = [&] {
      Tensor y = function(x);
      run_backward(y);
      return y;
    };

    EXPECT_GE(held_by(function(x)), bytes);
    EXPECT_EQ(held_by(after_backward()), 0);
    EXPECT_EQ(held_by(autograd::checkpoint(function, x)), 0);
  }

  RulesRun rules;
};
INSTANTIATE_TEST_SUITE_P(, OpProtocol, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(OpProtocol, AnUnusedOutputCountsAsZero) {
  const Tensor x = leaf({0, 1});
  const auto [sine, cosine] = autograd::apply(SinAndCos(), x);

  cosine.sum().backward();

  EXPECT_EQ(sine.grad_fn(), cosine.grad_fn());
  EXPECT_DENSE(x.grad(), {0, -std::sin(1)});
}

TEST_P(OpProtocol, SeveralOutputsHaveTrueDerivatives) {
  expect_true_derivatives(
      [](const Tensors& x) {
        const auto [sine, cosine] = autograd::apply(SinAndCos(), x[0]);
        const Tensors products = autograd::apply(TwoProducts(), sine, x[1]);
        return products[0] * cosine + products[1].square();
      },
      {leaf({0.3, -1}), leaf({2, 0.5})});
}

TEST_P(OpProtocol, AWriteToASavedOutputIsFound) {
  const auto [sine, cosine] = autograd::apply(SinAndCos(), leaf({0, 1}));

  cosine.detach().zero_();

  EXPECT_RAISES(sine.sum().backward(), "sin_and_cos", "in place");
}

TEST_P(OpProtocol, AnIntermediateHasNoDerivative) {
  const auto [output, power] =
      autograd::apply(ScaledExp{&rules}, leaf({2}), make_dual(leaf({0}), dense({3})));

  EXPECT_TRUE(output.requires_grad());
  EXPECT_DENSE(unpack_dual(output).tangent, {6});
  EXPECT_FALSE(power.requires_grad());
  EXPECT_FALSE(unpack_dual(power).tangent.defined());
}

TEST_P(OpProtocol, OneFusedCallGivesTheGradientsThatAreWanted) {
  const Tensor a = leaf({2, 3});
  const Tensor b = leaf({0, 0});
  const Tensor loss = scaled_exp(a, b).sum();

  EXPECT_DENSE(autograd::grad({loss}, {b}, {}, /*retain_graph=*/true)[0], {2, 3});
  loss.backward();

  EXPECT_THAT(rules, ElementsAre("fused 1", "fused 0 1"));
  EXPECT_DENSE(a.grad(), {1, 1});
  EXPECT_DENSE(b.grad(), {2, 3});
}

TEST_P(OpProtocol, CreateGraphTakesTheComposedRule) {
  const Tensor b = leaf({0, 0});

  const Tensor gradient =
      autograd::grad({scaled_exp(dense({2, 3}), b).sum()}, {b}, {}, true, true)[0];

  EXPECT_THAT(rules, ElementsAre("composed 1"));
  EXPECT_DENSE(autograd::grad({gradient.sum()}, {b})[0], {2, 3});
}

TEST_P(OpProtocol, ADualGradientTakesTheComposedRule) {
  const Tensor b = leaf({0, 0});
  const Tensor dual = make_dual(dense({1, 1}), dense({10, 100}));

  const Tensor gradient = autograd::grad({scaled_exp(dense({2, 3}), b)}, {b}, {dual})[0];

  EXPECT_THAT(rules, ElementsAre("composed 1"));
  EXPECT_DENSE(unpack_dual(gradient).tangent, {20, 300});
}

TEST_P(OpProtocol, ASymmetricForwardRuleIsFusedUnlessTracked) {
  const Tensor b = make_dual(dense({0}), dense({5}));

  EXPECT_DENSE(unpack_dual(scaled_exp(dense({2}), b)).tangent, {10});
  EXPECT_DENSE(unpack_dual(scaled_exp(leaf({2}), b)).tangent, {10});

  EXPECT_THAT(rules, ElementsAre("fused 1", "composed 1"));
}

TEST_P(OpProtocol, AFusedBackwardLeavesAllDerivativesTrue) {
  expect_true_derivatives([&](const Tensors& x) { return scaled_exp(x[0], x[1]); },
                          {leaf({2, -3}), leaf({0.5, -1})});
}

TEST_P(OpProtocol, ManyInputsMayHaveUndefinedOnesAmongThem) {
  const Tensor first = leaf({2});
  const Tensor last = leaf({5});

  const Tensor y = ProductOfGiven::of({first, {}, dense({3}), {}, {}, {}, last});
  y.backward({}, /*retain_graph=*/false);

  EXPECT_DENSE(first.grad(), {15});
  EXPECT_DENSE(last.grad(), {6});
  EXPECT_RAISES(y.backward(), "product_of_given", "retain_graph");
}

TEST_P(OpProtocol, AComposedTwinGivesTrueDerivativesToInputsThatShareAHistory) {
  expect_true_derivatives(
      [](const Tensors& x) {
        return ProductOfGiven::of({x[0], {}, x[0], x[0].exp(), {}, x[1]});
      },
      {leaf({0.5, -1}), leaf({2, 3})});
}

TEST_P(OpProtocol, AComposedTwinServesADualGradientWithoutCreateGraph) {
  const Tensor a = leaf({2});
  const Tensor y = ProductOfGiven::of({a, {}, dense({3})});

  const Tensor gradient = autograd::grad({y}, {a}, {make_dual(dense({1}), dense({10}))})[0];

  EXPECT_FALSE(gradient.requires_grad());
  EXPECT_DENSE(unpack_dual(gradient).tangent, {30});
}

TEST_P(OpProtocol, BackwardFreesAnIntermediateAndACheckpointDropsIt) {
  const autograd::UnaryFunction function = [&](const Tensor& x) { return scaled_exp(x, x); };
  const Tensor x = ones(1000, on()).requires_grad_();

  expect_frees(function, x, x.numel() * sizeof(double));
  autograd::checkpoint(function, x).sum().backward();

  EXPECT_TRUE(allclose(x.grad(), 2 * x.exp()));
}

TEST_P(OpProtocol, TheLibrarysFusedOpsFreeTheirIntermediates) {
  constexpr int64_t kRows = 500;
  constexpr int64_t kPerRow = kRows * sizeof(double);
  const Tensor x = randn({kRows, 2}, on()).requires_grad_();
  const Tensor weight = ones(2, on());
  const Tensor target = zeros(kRows, on(kInt64));
  const Tensor mask = nn::causal_window_mask(kRows, 4, device());
  const auto with_dropout = sparse::AttentionOptions().dropout(0.5);

  expect_frees([&](const Tensor& h) { return layer_norm(h, {2}, weight); }, x, 3 * kPerRow);
  expect_frees([&](const Tensor& h) { return loss_terms::cross_entropy(h, target, -100, 0); }, x,
               2 * kPerRow);
  expect_frees([&](const Tensor& h) { return sparse::attention(mask, h, h, h, with_dropout); }, x,
               5 * kPerRow);
}

TEST_P(OpProtocol, AttentionDropsTheSameEntriesWhenACheckpointRunsItAgain) {
  const Tensor x = randn({20, 3}, on()).requires_grad_();
  const Tensor mask = nn::causal_window_mask(20, 5, device());
  const autograd::UnaryFunction attend = [&](const Tensor& h) {
    return sparse::attention(mask, h, h, h, sparse::AttentionOptions().dropout(0.5));
  };

  manual_seed(1);
  const Tensor plain = autograd::grad({attend(x).sum()}, {x})[0];
  manual_seed(1);
  const Tensor again = autograd::grad({autograd::checkpoint(attend, x).sum()}, {x})[0];

  EXPECT_TRUE(again.equal(plain));
}

TEST_P(OpProtocol, GivenStatisticsMayChangeBeforeBackward) {
  const Tensor x = leaf({{1}, {3}});
  const Tensor variance = dense({4});
  const Tensor y = batch_norm(x, {}, {}, dense({0}), variance, false, 0.1, 0, false);

  variance.fill_(100);
  y.sum().backward();

  EXPECT_DENSE(x.grad(), {{0.5}, {0.5}});
}

TEST_P(OpProtocol, ThePiecesOfASplitAreViewsToTheAnomalyMode) {
  const Tensor x = dense({1, std::nan("")});
  const autograd::DetectAnomalyGuard guard;

  EXPECT_EQ(x.split(1).size(), 2);
}

}  // namespace
}  // namespace lacuna::test
