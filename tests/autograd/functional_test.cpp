#include "harness/fixture.h"

namespace lacuna::test {
namespace {

using autograd::hessian;
using autograd::hvp;
using autograd::jacobian;
using autograd::jvp;
using autograd::vjp;

Tensor cubed(const Tensor& x) { return x * x * x; }
Tensor sum_of_cubes(const Tensor& x) { return cubed(x).sum(); }
Tensor product(const Tensors& x) { return mm(x[0], x[1]); }
/// The sum of x^2 * y.
Tensor coupled(const Tensors& x) { return (x[0].square() * x[1]).sum(); }

LACUNA_SUITE(FunctionalDerivatives, layouts());

TEST_P(FunctionalDerivatives, JvpGivesTheValueAndTheDirectionalDerivative) {
  const auto [value, derivative] = jvp(product, {matrix_a(), matrix_x()},
                                       {ones({2, 3}, on()), dense({{10, 0}, {0, 0}, {0, 0}})});

  EXPECT_DENSE(value, {{11, 14}, {9, 12}});
  EXPECT_DENSE(derivative, {{16, 8}, {3, 4}});
}

TEST_P(FunctionalDerivatives, VjpGivesTheValueAndTheWeighedGradients) {
  const auto [value, gradients] = vjp(product, {matrix_a(), matrix_x()}, dense({{1, 0}, {0, 10}}));

  EXPECT_DENSE(value, {{11, 14}, {9, 12}});
  EXPECT_SPARSE(gradients.at(0), {{1, _, 5}, {_, 40, _}});
  EXPECT_DENSE(gradients.at(1), {{1, 0}, {0, 30}, {2, 0}});
  EXPECT_DENSE(get<1>(vjp(sum_of_cubes, dense({1, 2}))), {3, 12});
}

TEST_P(FunctionalDerivatives, JacobianHasTheOutputsSizesAndThenTheInputs) {
  const Tensors blocks =
      jacobian([](const Tensors& x) { return mv(x[0], x[1]); }, {matrix_a(), dense({4, 5, 6})});

  EXPECT_DENSE(blocks.at(0), {{4, 6, 0}, {0, 0, 5}});
  EXPECT_DENSE(blocks.at(1), {{1, 0, 2}, {0, 3, 0}});
  EXPECT_DENSE(jacobian(cubed, dense({{1, 2}})), {{{{3, 0}}, {{0, 12}}}});
  EXPECT_EQ(jacobian(cubed, zeros({0, 2}, on())).sizes(), Shape({0, 2, 0, 2}));
}

TEST_P(FunctionalDerivatives, HessianHasABlockForEachPairOfInputs) {
  const std::vector<Tensors> blocks = hessian(coupled, {dense({1, 2}), dense({5})});

  EXPECT_DENSE(blocks.at(0).at(0), {{10, 0}, {0, 10}});
  EXPECT_DENSE(blocks.at(0).at(1), {{2}, {4}});
  EXPECT_DENSE(blocks.at(1).at(0), {{2, 4}});
  EXPECT_DENSE(blocks.at(1).at(1), {{0}});
}

TEST_P(FunctionalDerivatives, HvpGivesTheValueAndTheHessianTimesAVector) {
  const auto [value, products] =
      hvp(coupled, {dense({1, 2}), dense({5})}, {dense({1, 10}), dense({100})});

  EXPECT_DENSE(value, 25);
  EXPECT_DENSE(products.at(0), {210, 500});
  EXPECT_DENSE(products.at(1), {42});
  EXPECT_SPARSE(get<1>(hvp(sum_of_cubes, matrix_a(), ones({2, 3}, on()))),
                {{6, _, 12}, {_, 18, _}});
}

TEST_P(FunctionalDerivatives, TreatAnUncoalescedInputAsItsSums) {
  const Tensor u = uncoalesced_u();
  const Tensor v = dense({1, 10, 100});

  EXPECT_SPARSE(get<1>(jvp(cubed, u, v)), {75, 1470, _});
  EXPECT_SPARSE(get<1>(vjp(cubed, u, v)), {75, 1470, _});
  EXPECT_SPARSE(get<1>(hvp(sum_of_cubes, u, v)), {30, 420, _});
  EXPECT_DENSE(jacobian(cubed, u), {{75, 0}, {0, 147}});
  EXPECT_DENSE(hessian(sum_of_cubes, u), {{30, 0}, {0, 42}});
}

TEST_P(FunctionalDerivatives, OfSparseSoftmaxAreNotDropped) {
  const auto first = [](const Tensor& r) { return sparse::softmax(r, 1).values()[0]; };
  const Tensor r = sparse({{1, 2, _}});

  EXPECT_DENSE(get<1>(jvp(first, r, dense({{1, 0, 0}}))), 0.196612, kSixDecimals);
  EXPECT_DENSE(hessian(first, r)[0], {0.090858, -0.090858}, kSixDecimals);
}

TEST_P(FunctionalDerivatives, AreZerosWhereTheResultDoesNotDepend) {
  const auto constant = [&](const Tensor&) { return dense(7); };
  const auto linear = [](const Tensor& x) { return x.sum(); };
  const Tensor a = matrix_a();

  EXPECT_DENSE(get<1>(jvp(constant, a, a)), 0);
  EXPECT_SPARSE(get<1>(vjp(constant, a)), {{0, _, 0}, {_, 0, _}});
  EXPECT_SPARSE(get<1>(hvp(linear, a, a)), {{0, _, 0}, {_, 0, _}});
  EXPECT_DENSE(jacobian(constant, a), {0, 0, 0});
  EXPECT_DENSE(hessian(linear, a), Array::full({3, 3}, 0));
}

TEST_P(FunctionalDerivatives, TellApartOneTensorGivenTwice) {
  const Tensor x = leaf({3});

  for (const bool create_graph : {false, true}) {
    const Tensors gradients = get<1>(vjp(coupled, {x, x}, {}, create_graph));
    EXPECT_DENSE(gradients.at(0), {18});
    EXPECT_DENSE(gradients.at(1), {9});
  }
}

TEST_P(FunctionalDerivatives, JoinTheGraphOnlyWithCreateGraph) {
  const Tensor x = leaf({2});
  const Tensor v = leaf({10});
  const auto results = [&](bool create_graph) -> Tensors {
    return {get<0>(jvp(cubed, x, v, create_graph)), get<1>(jvp(cubed, x, v, create_graph)),
            get<0>(vjp(cubed, x, v, create_graph)), get<1>(vjp(cubed, x, v, create_graph)),
            jacobian(cubed, x, create_graph),       hessian(cubed, x, create_graph),
            get<1>(hvp(cubed, x, v, create_graph))};
  };
  const Numbers by_x = {12, 120, 12, 120, 12, 6, 60};

  const Tensors tracked = results(true);

  for (const Tensor& result : results(false)) EXPECT_FALSE(result.requires_grad());
  for (size_t i = 0; i < tracked.size(); ++i)
    EXPECT_DENSE(autograd::grad({tracked[i]}, {x}, {}, true).at(0), {by_x[i]}) << i;
  for (const Tensor& result : {tracked[1], tracked[3], tracked[6]})
    EXPECT_DENSE(autograd::grad({result}, {v}).at(0), {12});
  EXPECT_FALSE(x.grad().defined());
}

TEST_P(FunctionalDerivatives, Nest) {
  const Tensor x = dense({1, 2});
  const Tensor v = dense({1, 10});
  const auto gradient = [](const Tensor& at) { return jacobian(sum_of_cubes, at, true); };
  const auto value = [](const Tensor& at) { return get<0>(vjp(sum_of_cubes, at)); };
  const auto slope = [&](const Tensor& at) { return get<1>(jvp(sum_of_cubes, at, v, true)); };

  EXPECT_DENSE(jacobian(gradient, x), {{6, 0}, {0, 12}});
  EXPECT_DENSE(get<1>(jvp(gradient, x, v)), {6, 120});
  EXPECT_DENSE(get<1>(jvp(value, x, v)), 123);
  EXPECT_DENSE(jacobian(slope, x), {6, 120});
  EXPECT_RAISES(jvp(slope, x, v), "nest");
}

TEST_P(FunctionalDerivatives, WorkUnderNoGradGuardAndLeaveNothingBehind) {
  const Tensor x = dense({1, 2});
  const size_t before = memory_stats(device()).allocated;
  const NoGradGuard no_grad;

  EXPECT_DENSE(hessian(sum_of_cubes, x), {{6, 0}, {0, 12}});
  EXPECT_DENSE(get<1>(jvp([](const Tensor& in) { return in.mul_(in); }, x, x)), {2, 8});

  EXPECT_DENSE(x, {1, 2});
  EXPECT_FALSE(x.requires_grad());
  EXPECT_FALSE(GradMode::is_enabled());
  EXPECT_EQ(memory_stats(device()).allocated, before);
}

TEST_P(FunctionalDerivatives, NameABadArgument) {
  const Tensor x = dense({1, 2});

  EXPECT_RAISES(jvp(cubed, x, dense({1})), "jvp", "[1]", "[2]");
  EXPECT_RAISES(jvp(coupled, {x, x}, {x}), "jvp", "2 inputs");
  EXPECT_RAISES(vjp(cubed, x), "vjp", "one element");
  EXPECT_RAISES(vjp(cubed, x, dense({1})), "vjp", "[1]", "[2]");
  EXPECT_RAISES(jacobian(cubed, longs({1})), "jacobian", "int64");
  EXPECT_RAISES(hessian(cubed, x), "hessian", "one element");
  EXPECT_RAISES(hvp(coupled, {x, x}, {x}), "hvp", "2 inputs");
}

TEST_P(FunctionalDerivatives, AJvpInsideAJvpRaisesAndLeavesJvpUsable) {
  const Tensor x = dense({1, 2});
  const auto derivative = [&](const Tensor& at) { return get<1>(jvp(cubed, at, x)); };

  EXPECT_RAISES(jvp(derivative, x, x), "jvp", "nest");
  EXPECT_DENSE(derivative(x), {3, 24});
}

}  // namespace
}  // namespace lacuna::test
