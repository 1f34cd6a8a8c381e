#include <atomic>
#include <memory>
#include <stdexcept>
#include <thread>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

Tensor doubled(const Tensor& gradient) { return gradient * 2; }

LACUNA_SUITE(Hooks, layouts());

TEST_P(Hooks, SeeEachPassesWholeGradientOnce) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * 3;
  Tensors seen;
  x.register_hook([&](const Tensor& gradient) { seen.push_back(gradient); });
  y.register_hook([&](const Tensor& gradient) { seen.push_back(gradient); });

  (y * y + x).sum().backward();
  x.sum().backward();

  ASSERT_EQ(seen.size(), 3);
  EXPECT_DENSE(seen[0], {6, 12});
  EXPECT_DENSE(seen[1], {19, 37});
  EXPECT_DENSE(seen[2], {1, 1});
  EXPECT_DENSE(x.grad(), {20, 38});
}

TEST_P(Hooks, ReplaceTheGradientInTheOrderOfRegistration) {
  const Tensor x = leaf({1});
  const Tensor y = x * 10;
  y.register_hook([](const Tensor& gradient) { return gradient + 1; });
  y.register_hook([](const Tensor&) { return Tensor(); });
  y.register_hook(doubled);
  x.register_hook([](const Tensor& gradient) { return gradient - 5; });

  EXPECT_DENSE(autograd::grad({y}, {x}, {}, true).at(0), {35});
  y.backward();
  EXPECT_DENSE(x.grad(), {35});
}

TEST_P(Hooks, MayWriteToTheirGradientWithoutTouchingAnyOther) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor incoming = dense({1, 1});
  a.register_hook([](const Tensor& gradient) { gradient.mul_(10); });
  b.register_hook([](const Tensor& gradient) { gradient[0].zero_(); });

  (a + b).backward(incoming);
  (a + b).sum().backward();

  EXPECT_DENSE(a.grad(), {20, 20});
  EXPECT_DENSE(b.grad(), {0, 2});
  EXPECT_DENSE(incoming, {1, 1});
}

TEST_P(Hooks, KeepTheirStateFromPassToPass) {
  const Tensor x = leaf({1});
  x.register_hook([calls = 0](const Tensor& gradient) mutable { return gradient * ++calls; });

  for (int pass = 0; pass < 3; ++pass) x.backward();

  EXPECT_DENSE(x.grad(), {1 + 2 + 3});
}

TEST_P(Hooks, AreRemovedOneAtATime) {
  const Tensor x = leaf({1});
  for (const Tensor& y : {x, x * 1}) {
    const unsigned first = y.register_hook([](const Tensor& gradient) { return gradient * 100; });
    const unsigned second = y.register_hook(doubled);

    y.remove_hook(first);

    EXPECT_DENSE(autograd::grad({y}, {x}).at(0), {2});
    EXPECT_RAISES(y.remove_hook(first), "remove_hook");
    y.remove_hook(second);
  }
}

TEST_P(Hooks, MayRemoveThemselves) {
  const Tensor x = leaf({1});
  unsigned id = 0;
  id = x.register_hook([&](const Tensor& gradient) {
    x.remove_hook(id);
    return gradient * 10;
  });

  x.backward();
  x.backward();

  EXPECT_DENSE(x.grad(), {11});
}

TEST_P(Hooks, ThatThrowChangeNoGradient) {
  for (const bool on_leaf : {true, false}) {
    const Tensor a = leaf({3});
    const Tensor b = leaf({1});
    b.backward();
    const Tensor faulty = a * a;
    const Tensor retaining = 2 * b;
    retaining.retain_grad();
    (on_leaf ? a : faulty).register_hook([](const Tensor&) { throw std::domain_error("hook"); });

    EXPECT_THROW((faulty + retaining).backward(), std::domain_error);

    EXPECT_FALSE(a.grad().defined());
    EXPECT_FALSE(retaining.grad().defined());
    EXPECT_DENSE(b.grad(), {1});
  }
}

TEST_P(Hooks, NeedATensorThatRequiresGradAndAReplacementOfItsSizes) {
  const Tensor x = leaf({1, 2});
  x.register_hook([](const Tensor& gradient) { return gradient.sum(); });

  EXPECT_RAISES(x.sum().backward(), "register_hook", "[2]");
  EXPECT_RAISES(dense({1}).register_hook(doubled), "register_hook", "grad");
}

TEST_P(Hooks, OfASparseTensorWorkOnItsPattern) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor b = a * 2;
  b.register_hook([&](const Tensor& gradient) {
    EXPECT_SPARSE(gradient, {{3, _, 11}, {_, 7, _}});
    return dense({{1, 2, 3}, {4, 5, 6}});
  });
  a.register_hook([](const Tensor& gradient) { gradient.mul_(10); });

  mm(b, matrix_x()).sum().backward();

  EXPECT_SPARSE(a.grad(), {{20, _, 60}, {_, 100, _}});
}

TEST_P(Hooks, OfAnUncoalescedTensorSeeADuplicateOnce) {
  const Tensor values = leaf({3, 4, 5});
  const Tensor u = sparse_coo_tensor(longs({{1, 1, 0}}), values, {3});
  u.register_hook([&](const Tensor& gradient) {
    EXPECT_SPARSE(gradient, {1, 2, _});
    return gradient * 10;
  });

  u.to_dense().backward(dense({1, 2, 3}));

  EXPECT_DENSE(values.grad(), {20, 20, 10});
}

TEST_P(Hooks, BelongToOnePieceOfASplit) {
  const Tensor x = leaf({1, 2, 3});
  const Tensors pieces = x.split(1);
  pieces[1].register_hook(doubled);
  pieces[2].register_hook([](const Tensor&) { ADD_FAILURE() << "this piece has no gradient"; });

  (pieces[0] + pieces[1]).backward();

  EXPECT_DENSE(x.grad(), {1, 2, 0});
}

TEST_P(Hooks, StayWithTheValueFromBeforeAnInPlaceOp) {
  const Tensor y = leaf({1}) * 1;
  Tensors seen;
  y.register_hook([&](const Tensor& gradient) { seen.push_back(gradient); });
  y.mul_(5).register_hook([&](const Tensor& gradient) { seen.push_back(gradient); });

  y.backward();

  ASSERT_EQ(seen.size(), 2);
  EXPECT_DENSE(seen[0], {1});
  EXPECT_DENSE(seen[1], {5});
}

TEST_P(Hooks, OfAResultThatIsAViewOfATemporaryOutlastAWriteToPartOfIt) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor y = matmul(x.view({1, 3, 1}), dense({{1}}));
  y.register_hook([](const Tensor& gradient) { return gradient * 10; });

  y.select(1, 0).zero_();
  y.sum().backward();

  EXPECT_DENSE(x.grad(), {0, 10, 10});
}

TEST_P(Hooks, OfAViewOutlastAWriteThroughAllOfIt) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor base = x * 1;
  const Tensor view = base.slice(0, 1);
  view.register_hook([](const Tensor& gradient) { return gradient * 10; });

  view.unsqueeze(0).mul_(2);
  view.mul_(3);
  view.sum().backward();

  EXPECT_DENSE(x.grad(), {0, 60, 60});
}

TEST_P(Hooks, OfAViewOutlastWritesToOtherElementsOfItsBase) {
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const std::vector<Tensor> columns = (x * 1).unbind(1);
  const Tensor corner = columns[1][0];
  columns[1].register_hook([](const Tensor& gradient) { return gradient * 10; });

  columns[0].mul_(2);
  const Tensor earlier = corner * 1;
  columns[1].mul_(3);
  (earlier + columns[0].sum() + columns[1].sum()).backward();

  EXPECT_DENSE(x.grad(), {{2, 40}, {2, 30}});
}

TEST_P(Hooks, OfAViewAreNotPassedByAfterAWriteToAPartOfIt) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor base = x * 1;
  const Tensor view = base.slice(0, 1);
  const Tensor last = view[1];
  const Tensor sibling = base.slice(0, 1);
  view.register_hook([](const Tensor& gradient) { return gradient * 10; });
  const Tensor earlier = view.sum();

  // The second write must not wipe out the memory of the first.
  for (const int64_t written : {1, 0}) {
    base[written].zero_();

    EXPECT_DENSE(view.sum(), 3);
    EXPECT_RAISES(view.sum().backward(), "backward", "hook", "clone()");
    EXPECT_RAISES(last.backward(), "backward", "hook", "clone()");
  }
  (earlier + sibling[1] + base[2]).backward();

  EXPECT_DENSE(x.grad(), {0, 10, 12});
}

TEST_P(Hooks, OfAViewWithGapsAreNotPassedByThroughAsStrided) {
  const Tensor column = (leaf({{1, 2}, {3, 4}}) * 1).select(1, 0);
  column.register_hook([](const Tensor& gradient) { return gradient * 10; });

  EXPECT_RAISES(column.as_strided({2}, {2}).sum().backward(), "hook", "as_strided");
}

TEST_P(Hooks, ThatWereRemovedLeaveAViewFreeToBeWritten) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor base = x * 1;
  const Tensor view = base.slice(0, 1);
  view.remove_hook(view.register_hook([](const Tensor& gradient) { return gradient * 10; }));

  base[1].zero_();
  view.sum().backward();

  EXPECT_DENSE(x.grad(), {0, 0, 1});
}

TEST_P(Hooks, OfALeafOutlastSetData) {
  const Tensor x = leaf({1, 2});
  x.register_hook(doubled);

  x.set_data(matrix_x());
  x.sum().backward();

  EXPECT_DENSE(x.grad(), Array::full({3, 2}, 2));
}

TEST_P(Hooks, TakePartInHigherDerivatives) {
  const Tensor x = leaf({3});
  const Tensor y = x * 1;
  const unsigned id = y.register_hook([](const Tensor& gradient) { return gradient.square(); });

  const Tensor first = autograd::grad({y * y}, {x}, {}, std::nullopt, true).at(0);
  y.remove_hook(id);

  EXPECT_DENSE(first, {36});
  EXPECT_DENSE(autograd::grad({first}, {x}).at(0), {24});
}

TEST_P(Hooks, AreFreedWithTheirTensor) {
  const auto captured = std::make_shared<int>();
  {
    const Tensor x = leaf({1});
    const Tensor y = x.exp();
    x.register_hook([captured](const Tensor&) {});
    y.register_hook([captured](const Tensor&) {});
    y.backward();
    EXPECT_EQ(captured.use_count(), 3);
  }
  EXPECT_EQ(captured.use_count(), 1);
}

TEST_P(Hooks, RunOnEveryThreadThatGoesThroughASharedGraph) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * x;
  std::atomic<int> calls = 0;
  y.retain_grad();
  y.register_hook([&](const Tensor&) { ++calls; });
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) y.sum().backward({}, true);
  };

  std::thread other(work);
  work();
  other.join();

  EXPECT_EQ(calls, 400);
  EXPECT_DENSE(y.grad(), {400, 400});
  EXPECT_DENSE(x.grad(), {800, 1600});
}

LACUNA_SUITE(RetainGrad, layouts());

TEST_P(RetainGrad, AccumulatesInAResultAsInALeaf) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x + 1;
  EXPECT_FALSE(y.retains_grad());
  y.retain_grad();
  y.retain_grad();

  (y * y).sum().backward();
  y.grad().mul_(10);
  y.sum().backward();
  autograd::grad({y.sum()}, {x});

  EXPECT_TRUE(y.retains_grad());
  EXPECT_DENSE(y.grad(), {41, 61});
  EXPECT_DENSE(x.grad(), {5, 7});
}

TEST_P(RetainGrad, DoesNothingToALeafAndRefusesAConstant) {
  const Tensor x = leaf({1});

  x.retain_grad();
  x.backward();

  EXPECT_FALSE(x.retains_grad());
  EXPECT_DENSE(x.grad(), {1});
  EXPECT_RAISES(dense({1}).retain_grad(), "retain_grad", "grad");
}

TEST_P(RetainGrad, KeepsWhatTheHooksLeave) {
  const Tensor y = leaf({1}) * 3;
  y.retain_grad();
  y.register_hook(doubled);

  y.backward();

  EXPECT_DENSE(y.grad(), {2});
}

TEST_P(RetainGrad, FollowsInPlaceOpsOnTheTensorAndOnItsBase) {
  const Tensor x = leaf({{1, 2}});
  const Tensor base = x * 1;
  const Tensor row = base[0];
  base.retain_grad();
  row.retain_grad();

  base.mul_(5).t_();
  (base.sum() + (row * dense({10, 20})).sum()).backward();

  EXPECT_DENSE(row.grad(), {10, 20});
  EXPECT_DENSE(x.grad(), {{55, 105}});
  EXPECT_EQ(base.grad().sizes(), Shape({2, 1}));
}

TEST_P(RetainGrad, OfASparseResultLiesOnItsLatestPattern) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor b = a * 2;
  b.retain_grad();

  mm(b.mul_(3), matrix_x()).sum().backward({}, true);
  EXPECT_SPARSE(b.grad(), {{3, _, 11}, {_, 7, _}});

  b.add_(sparse({{_, 1, _}, {_, _, _}})).sum().backward();
  EXPECT_SPARSE(b.grad(), {{1, 1, 1}, {_, 1, _}});
  EXPECT_SPARSE(a.grad(), {{24, _, 72}, {_, 48, _}});
}

TEST_P(RetainGrad, LeaksNothingAndHoldsNoElementsOfADroppedResult) {
  const Tensor x = ones({100'000}, on()).requires_grad_();
  const size_t before = memory_stats(device()).allocated;
  {
    Tensor y = x + 1;
    y.retain_grad();
    const Tensor loss = y.sum();
    y.reset();
    EXPECT_LT(memory_stats(device()).allocated, before + 4096);

    // The gradient's own graph leads back to the result that holds it.
    const Tensor z = x.exp();
    (z * z).sum().backward({}, true, true, {z});
    EXPECT_TRUE(z.grad().requires_grad());
  }
  EXPECT_EQ(memory_stats(device()).allocated, before);
}

LACUNA_SUITE(BackwardToInputs, layouts());

TEST_P(BackwardToInputs, FillsInOnlyThoseListed) {
  const Tensor a = matrix_a().requires_grad_();
  const Tensor x = matrix_x().requires_grad_();
  const Tensor unused = leaf({1});
  const Tensor product = mm(a, x);

  product.sum().backward({}, std::nullopt, false, {a, a, product, unused});

  EXPECT_SPARSE(a.grad(), {{3, _, 11}, {_, 7, _}});
  EXPECT_DENSE(product.grad(), {{1, 1}, {1, 1}});
  EXPECT_FALSE(x.grad().defined());
  EXPECT_FALSE(unused.grad().defined());
}

TEST_P(BackwardToInputs, NeitherRunsNorFreesOtherBranches) {
  const Tensor a = leaf({1});
  const Tensor b = leaf({3});
  const Tensor other = b * b;
  int calls = 0;
  other.register_hook([&](const Tensor&) { ++calls; });

  autograd::backward({a * 2 + other}, {}, std::nullopt, false, {a});
  EXPECT_EQ(calls, 0);
  other.backward();

  EXPECT_DENSE(a.grad(), {2});
  EXPECT_DENSE(b.grad(), {6});
}

TEST_P(BackwardToInputs, RefusesOneThatDoesNotRequireGrad) {
  const Tensor x = leaf({1});

  EXPECT_RAISES((x * 2).backward({}, std::nullopt, false, {x, dense({1})}), "backward", "input 1");
  EXPECT_FALSE(x.grad().defined());
}

}  // namespace
}  // namespace lacuna::test
