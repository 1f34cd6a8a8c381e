#include "autograd/true_derivatives.h"
#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(SavedTensors, devices());

TEST_P(SavedTensors, AWriteThroughDataRaisesWithTheOpAndBothVersions) {
  const Tensor x = dense({1}).add_(1).add_(1).requires_grad_();
  const Tensor y = x * x;

  x.data().mul_(2);

  EXPECT_RAISES(y.backward(), "mul", "version", "2", "3");
}

TEST_P(SavedTensors, AWriteToASavedResultRaises) {
  const Tensor y = leaf({1, 2}).exp();
  const Tensor loss = y.sum();

  y.detach()[1].zero_();

  EXPECT_RAISES(loss.backward(), "exp", "version");
}

TEST_P(SavedTensors, WritesByOptimisersEmbeddingsAndBackwardAreCounted) {
  const Tensor x = leaf({3, 4});
  const auto saving = [&](const Tensor& tensor) { return (x * tensor).sum(); };
  const Tensor velocity = dense({0, 0});
  const Tensor table = dense({{3, 4}, {6, 8}});
  x.sum().backward();
  const Tensors losses = {saving(velocity), saving(table), saving(x.grad())};

  sgd_update_(dense({1, 2}), dense({1, 1}), velocity, {.lr = 1, .momentum = 0.5});
  embedding_renorm_(table, longs({0, 1}), 1, 2);
  x.sum().backward();

  for (const Tensor& loss : losses) EXPECT_RAISES(loss.backward(), "written in place");
}

TEST_P(SavedTensors, SetDataInvalidatesEarlierGraphs) {
  const Tensor x = leaf({3});
  const Tensor y = x * x;

  x.set_data(dense({5}));

  EXPECT_RAISES(y.backward(), "mul", "version");
}

TEST_P(SavedTensors, AGraphThatALeafHasOutgrownRaisesRatherThanGiveAPartialGradient) {
  const Tensor x = leaf({1, 2});
  const Tensor early = x.sum();
  x.set_data(dense({1, 2, 3}));
  const Tensor both = early + x.sum();

  EXPECT_RAISES(autograd::grad({both}, {x}), "changed its sizes");
  EXPECT_RAISES(autograd::backward({both}, {}, true, false, {x}), "changed its sizes");
  x.set_data(dense({1, 2}));
  EXPECT_RAISES((early + x.sum()).backward(), "changed its sizes");
  EXPECT_FALSE(x.grad().defined());
}

TEST_P(SavedTensors, SetDataKeepsATangentInAnotherDtypeButNotOnAnotherPattern) {
  using autograd::forward_ad::make_dual;
  using autograd::forward_ad::unpack_dual;
  const Tensor x = make_dual(dense({1, 2}), dense({3, 4}));
  const Tensor a = make_dual(sparse({1, _}), dense({3, 4}));

  x.set_data(dense({5, 6}, kFloat32));
  a.set_data(sparse({_, 1}));

  EXPECT_EQ(unpack_dual(x).tangent.dtype(), kFloat32);
  EXPECT_DENSE(unpack_dual(x * 2).tangent, {6, 8});
  EXPECT_FALSE(unpack_dual(a).tangent.defined());
}

TEST_P(SavedTensors, AGradientWhoseTangentDependsOnTheLeafDoesNotKeepTheLeafAlive) {
  const size_t before = memory_stats(device()).allocated;
  {
    const Tensor x = leaf({1, 2});
    const Tensor y = leaf({1, 2});
    const Tensor weights = autograd::forward_ad::make_dual(x * y / y, dense({3, 4})).square();
    (x + 1).backward(weights);
    y.unsqueeze(0).view(2).backward(weights);

    EXPECT_DENSE(autograd::forward_ad::unpack_dual(x.grad()).tangent, {6, 16});
  }
  EXPECT_EQ(memory_stats(device()).allocated, before);
}

TEST_P(SavedTensors, SetDataMakesTheSourceAnAlias) {
  const Tensor x = leaf({0});
  const Tensor source = dense({3});
  x.set_data(source);
  const Tensor y = x * x;

  source.mul_(2);

  EXPECT_RAISES(y.backward(), "mul", "version");
}

TEST_P(SavedTensors, AliasesAgreeOnTheVersionAfterSetData) {
  const Tensor x = dense({1}).add_(1).add_(1);

  x.set_data(dense({5}));

  EXPECT_EQ(x._version(), 3);
  EXPECT_EQ(x.detach()._version(), 3);
  EXPECT_EQ(x[0]._version(), 3);
}

TEST_P(SavedTensors, AWriteToASparseTensorsSourceValuesRaises) {
  const Tensor values = dense({3});
  const Tensor y = mm(sparse_coo_tensor(longs({{0}, {0}}), values, {1, 1}), leaf({{1}}));

  values.mul_(2);

  EXPECT_RAISES(y.backward(), "mm", "version");
}

TEST_P(SavedTensors, AWriteToAnIndexCannotChangeTheGradient) {
  const Tensor x = leaf({1, 2});
  const Tensor index = longs({0});
  const Tensor y = x.index_select(0, index);

  index.fill_(1);

  if (!raises([&] { y.backward(); }, {"version"})) {
    EXPECT_DENSE(x.grad(), {1, 0});
  }
}

TEST_P(SavedTensors, AWriteToATensorThatWasNotNeededIsHarmless) {
  const Tensor x = leaf({3});
  const Tensor y = (x + 1) + x * dense({5});

  x.data().mul_(2);
  y.backward();

  EXPECT_DENSE(x.grad(), {6});
}

TEST_P(SavedTensors, AWriteThroughARawPointerIsNotCounted) {
  const Tensor x = tensor({3.0}, requires_grad());
  const Tensor y = x.to(device()) + x.square().to(device());

  *x.data_ptr<float>() = 5;
  y.backward();

  EXPECT_EQ(x._version(), 0);
  EXPECT_EQ(x.grad().item<float>(), 11);
}

LACUNA_SUITE(InPlace, devices());

TEST_P(InPlace, OnALeafOrItsViewNeedsNoGradGuard) {
  const Tensor x = leaf({1, 2});

  EXPECT_RAISES(x.add_(1), "add_", "leaf", "NoGradGuard");
  EXPECT_RAISES(x.zero_(), "zero_", "leaf");
  EXPECT_RAISES(x.copy_(dense({0, 0})), "copy_", "leaf");
  EXPECT_RAISES(x.normal_(), "normal_", "leaf");
  EXPECT_RAISES(x[0].mul_(2), "mul_", "leaf");
  EXPECT_RAISES(matrix_a().requires_grad_().mul_(2), "mul_", "leaf");
  EXPECT_EQ(x._version(), 0);

  const NoGradGuard no_grad;
  EXPECT_DENSE(x.add_(1), {2, 3});
  EXPECT_TRUE(x.is_leaf());
  EXPECT_TRUE(x.requires_grad());
}

TEST_P(InPlace, OnAViewReachesTheBasesGradient) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor base = x * 1;

  base.narrow(0, 1, 2).mul_(dense({10, 100}));
  base.sum().backward();

  EXPECT_DENSE(x.grad(), {1, 10, 100});
}

TEST_P(InPlace, OnTheBaseReachesAnEarlierViewsGradient) {
  const Tensor x = leaf({1, 2, 3});
  const Tensor base = x * 1;
  const Tensor view = base[1];

  base.mul_(7);
  view.backward();

  EXPECT_DENSE(x.grad(), {0, 7, 0});
}

TEST_P(InPlace, FillingAConstantBufferBringsItAndItsViewsIntoTheGraph) {
  const Tensor x = leaf({1, 2});
  const Tensor buffer = zeros({2, 2}, on());
  const Tensor column = buffer.select(1, 1);

  buffer[0] = x;
  buffer[1] = x * 10;
  column.sum().backward();

  EXPECT_DENSE(x.grad(), {0, 11});
}

TEST_P(InPlace, OverlappingViewsOfViewsHaveTrueDerivatives) {
  expect_true_derivatives(
      [](const Tensors& x) {
        const Tensor base = x[0].t().clone();
        const Tensor row = base[1];
        base.t().slice(0, 0, 3, 2).select(1, 1).add_(x[1].square());
        base.select(1, 2).sub_(x[1], 3);
        base[0][0].zero_();
        return cat({base.flatten().tanh(), row});
      },
      {matrix_x().div_(8).requires_grad_(), leaf({0.5, -0.25})});
}

TEST_P(InPlace, WithItselfAsOperandHasTrueDerivatives) {
  expect_true_derivatives(
      [](const Tensors& x) {
        Tensor y = x[0].clone();
        y.mul_(y).add_(y);
        return y;
      },
      {leaf({0.5, -2})});
}

TEST_P(InPlace, OnASparseResultsValuesHasTrueDerivatives) {
  expect_true_derivatives(
      [](const Tensors& x) {
        Tensor scaled = x[0] * 2;
        scaled.values().mul_(x[1]);
        return scaled;
      },
      {matrix_a().requires_grad_(), leaf({2, 3, 4})});
}

TEST_P(InPlace, OnSourceValuesGivesTheTrueGradientOrRaises) {
  const Tensor x = leaf({3});
  const Tensor values = x * 1;
  const Tensor a = sparse_coo_tensor(longs({{0}}), values, {1});

  if (!raises([&] { (values.mul_(2), a.sum()).backward(); }, {})) {
    EXPECT_DENSE(x.grad(), {2});
  }
}

TEST_P(InPlace, ThroughAViewMadeWithoutGradGivesTheTrueGradientOrRaises) {
  const Tensor x = leaf({1, 2});
  const Tensor base = x * 1;
  const Tensor view = (NoGradGuard(), base[0]);

  if (!raises([&] { (view.mul_(5), base.sum()).backward(); }, {})) {
    EXPECT_DENSE(x.grad(), {5, 1});
  }
}

TEST_P(InPlace, OnPiecesOfASplitAndOnADiagonalHasTrueDerivatives) {
  expect_true_derivatives(
      [](const Tensors& x) {
        const Tensor base = x[0].sin();
        const Tensors rows = base.unbind();
        const Tensors columns = base.split(1, 1);
        rows[0].mul_(rows[2]);
        columns[1].tanh_();
        base.diagonal(-1).mul_(x[0][0]);
        return cat({base.flatten(), rows[1], columns[0].flatten(), x[0].unbind()[1].square()});
      },
      {matrix_x().requires_grad_()});
}

TEST_P(InPlace, ReachesViewsThatRepeatOrLeaveTheirSource) {
  expect_true_derivatives(
      [](const Tensors& x) {
        const Tensor base = x[0].sin();
        const Tensor windows = base.as_strided({3, 3}, {1, 1});
        const Tensor beyond_row = base[1].as_strided({3}, {2}, 1);
        const Tensor repeated = base[2].expand({2, 2});
        beyond_row.mul_(beyond_row);
        return cat({windows.flatten(), beyond_row, repeated.flatten()});
      },
      {matrix_x().requires_grad_()});
}

TEST_P(InPlace, AtRepeatedIndicesHasTrueDerivatives) {
  for (const bool accumulate : {false, true}) {
    expect_true_derivatives(
        [&](const Tensors& x) {
          Tensor base = x[0].sin();
          base.t().index_put_({longs({1, 0, 1}), longs({2, 0, -1})}, x[1].square(), accumulate);
          return base;
        },
        {matrix_x().requires_grad_(), leaf({2, 3, 4})});
  }
}

TEST_P(InPlace, ThatChangesASparsePatternHasTrueDerivatives) {
  expect_true_derivatives(
      [](const Tensors& x) { return x[0].clone().add_(x[1].sin()).mul_(x[1]).t_(); },
      {coo({{0, 1, 0}, {1, 1, 1}}, {1, 2, 3}, {2, 2}).requires_grad_(),
       sparse({{4, 5}, {_, _}}).requires_grad_()});
}

TEST_P(InPlace, ThatChangesTheShapeKeepsViewsAndBaseTogether) {
  expect_true_derivatives(
      [](const Tensors& x) {
        const Tensor base = x[0].sin();
        const Tensor row = base[0];
        base.t_().unsqueeze_(0);
        row.as_strided_({2}, {3}).square_();
        return cat({base.squeeze_().flatten(), row});
      },
      {matrix_x().requires_grad_()});
}

TEST_P(InPlace, OnAViewOutsideItsBaseRaises) {
  const Tensor buffer = zeros({4}, on());
  const Tensor tail = buffer.narrow(0, 2, 2);
  const Tensor gapped = zeros({4}, on()).slice(0, 0, 4, 2).detach();
  const Tensor result = leaf({1, 2}) * 1;
  const Tensor last = result[1];

  buffer.resize_({2});
  result.as_strided_({1}, {1}).mul_(2);

  EXPECT_RAISES(tail.copy_(leaf({1, 2})), "copy_", "outside its base");
  EXPECT_RAISES(gapped.as_strided({2}, {1}).copy_(leaf({1, 2})), "copy_", "outside its base");
  EXPECT_RAISES(last.backward(), "outside its base");
  EXPECT_DENSE(tail, {0, 0});
  EXPECT_TRUE(gapped[1].copy_(leaf(1)).requires_grad());
}

TEST_P(InPlace, OnABaseThatIsThenDetachedLeavesNoOutdatedGradientInItsViews) {
  const Tensor base = leaf({1, 2}) * 1;
  const Tensor view = base[0];

  base.mul_(5).detach_();

  EXPECT_RAISES(view.backward(), "does not require grad");
}

TEST_P(InPlace, ThroughAViewWhoseBaseGotOtherStorageRaises) {
  const Tensor base = dense({1, 2});
  const Tensor view = base[0];

  base.set_data(dense({3, 4}));

  EXPECT_RAISES(view.mul_(leaf(5)), "mul_", "other storage");
  EXPECT_DENSE(view, 1);
}

TEST_P(InPlace, ThroughAViewOfAViewWhoseBaseGotOtherStorageRaises) {
  const Tensor base = dense({1, 2});
  const Tensor view = base.narrow(0, 0, 1);
  const Tensor sibling = base[0];

  base.set_data(dense({3, 4}));

  EXPECT_RAISES(view[0].mul_(leaf(5)), "mul_", "other storage");
  EXPECT_DENSE(sibling, 1);
}

TEST_P(InPlace, ATrackedResultThatResizesOutPartsItFromItsBase) {
  const Tensor base = dense({1, 2, 3, 4}).slice(0, 0, 4, 2).detach();
  const Tensor out = base[0];
  const Tensor x = leaf({5, 6, 7});

  mul_out(out, x, 2).sum().backward();

  EXPECT_DENSE(out, {10, 12, 14});
  EXPECT_DENSE(x.grad(), {2, 2, 2});
  EXPECT_DENSE(base, {1, 3});
}

TEST_P(InPlace, OnOtherStorageDoesNotEnterTheViewsOfABaseThatComesBack) {
  const Tensor base = leaf({1, 2}) * 1;
  const Tensor view = base[0];
  const Tensor elements = base.detach();

  base.set_data(dense({3, 4}));
  base.mul_(5);
  base.set_data(elements);

  // The view never held a multiple of 5, which the history of the base would say.
  EXPECT_RAISES(view.backward(), "written in place", "other storage");
}

TEST_P(InPlace, OnOtherStorageDoesNotEnterAViewThatWasUsedMeanwhile) {
  const Tensor x = leaf({1, 2});
  const Tensor base = x * 1;
  const Tensor view = base[0];
  const Tensor elements = base.detach();

  base.set_data(elements.clone());
  base.mul_(5);
  EXPECT_DENSE(autograd::grad({view * 3}, {x})[0], {3, 0});
  base.set_data(elements);
  base.mul_(2);

  // The view holds 2 x[0], and the history of the base says 10 x[0].
  EXPECT_RAISES(view.backward(), "written in place", "other storage");
}

TEST_P(InPlace, OnABaseThatCameBackIsNotMissedByAViewMadeMeanwhile) {
  for (const bool through_view : {false, true}) {
    const Tensor x = leaf({1, 2});
    const Tensor base = x * 1;
    const Tensor view = base.view({2});
    const Tensor elements = base.detach();

    base.set_data(elements.clone());
    const Tensor first = view[0];
    base.set_data(elements);
    EXPECT_DENSE(autograd::grad({first}, {x}, {}, true)[0], {1, 0});
    (through_view ? view : base).mul_(5);

    EXPECT_RAISES(first.backward(), "written in place", "other storage");
    EXPECT_DENSE(autograd::grad({view[0]}, {x})[0], {5, 0});
  }
}

TEST_P(InPlace, OnABaseThatThenGetsOtherStorageMakesItsViewsRaise) {
  const Tensor base = leaf({1, 2}) * 1;
  const Tensor view = base[0];

  base.mul_(5);
  base.set_data(dense({3, 4}));

  EXPECT_RAISES((view * 2).backward(), "written in place", "other storage");
}

}  // namespace
}  // namespace lacuna::test
