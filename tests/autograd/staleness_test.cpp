#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(Staleness, devices());

TEST_P(Staleness, OfACopyRaisesInTheSecondStepAndChangesNoGradient) {
  for (const bool retains : {false, true}) {
    const Tensor w = leaf({1, 2});
    const Tensor kept = sparse_coo_tensor(longs({{1, 0}, {0, 1}}), w, {2, 2}).to_sparse_csr();
    const auto pass = [&] { kept.square().sum().backward({}, retains); };

    pass();
    w.data().sub_(w.grad(), 0.25);

    EXPECT_RAISES(pass(), "backward", "is stale", "anew in each step");
    EXPECT_DENSE(w.grad(), {2, 4});
  }
}

TEST_P(Staleness, IsFoundThoughAnotherGraphSawTheWriteFirst) {
  const Tensor w = leaf({1, 2});
  const Tensor kept = w + 1;
  kept.sum().backward();
  w.data().mul_(2);
  w.sum().backward();

  EXPECT_RAISES(kept.sum().backward(), "add", "is stale");
}

TEST_P(Staleness, SparesAnAdjacencyThatSharesItsWeights) {
  const Tensor w = leaf({1, 1, 1});
  const Tensor a = graph::from_edge_index(longs({{0, 1, 2}, {1, 2, 0}}), 3, w);
  optim::SGD sgd({w}, 0.25);

  for (int step = 0; step < 3; ++step) {
    sgd.zero_grad();
    (mm(a, ones({3, 1}, on())) - dense({{9}, {17}, {25}})).square().sum().backward();
    sgd.step();
  }

  // Each step halves the distance.
  EXPECT_DENSE(w, {15, 22, 8});
}

TEST_P(Staleness, SparesGradientsThatAreStillTrue) {
  const Tensor w = leaf({1, 2});
  const Tensor other = leaf({3, 4});
  const Tensor copy = w + 1;
  const Tensor first = copy.sum();
  const Tensor second = (copy * 2).sum();

  w.data().mul_(2);
  first.backward({}, /*retain_graph=*/true);
  w.data().mul_(2);
  second.backward();
  for (int step = 0; step < 2; ++step) {
    other.data().add_(1);
    autograd::grad({(copy + other).sum()}, {other});
  }

  EXPECT_DENSE(w.grad(), {3, 3});
}

TEST_P(Staleness, SparesAViewThatIsOlderThanItsLeafsRequiresGrad) {
  const Tensor w = dense({1, 2});
  const Tensor a = graph::from_edge_index(longs({{1, 0}, {0, 1}}), 2, w);
  const Tensor last = w[1];

  w.requires_grad_();
  (a.square().sum() + last).backward();

  EXPECT_DENSE(w.grad(), {2, 5});
}

TEST_P(Staleness, SparesABufferThatEachStepFillsAnew) {
  const Tensor w = leaf({1, 2});
  const Tensor copied = dense({0, 0});
  const Tensor summed = dense({0, 0});

  for (int step = 0; step < 3; ++step) {
    w.mutable_grad().reset();
    (copied.copy_(w.square()) + summed.zero_().add_(w.square())).sum().backward();
    w.data().sub_(w.grad(), 0.125);
  }

  EXPECT_DENSE(w, {0.125, 0.25});
}

TEST_P(Staleness, SparesRowsThatALaterLookupRenormalises) {
  const Tensor table = dense({{3, 4}, {0, 2}, {2, 0}}).requires_grad_();
  const auto row = [&](int64_t i) {
    return nn::functional::embedding(longs({0}) + i, table,
                                     nn::functional::EmbeddingFuncOptions().max_norm(1));
  };
  const Tensor kept = row(0);

  (kept * row(1)).sum().backward({}, true);
  (kept * row(2)).sum().backward();

  EXPECT_DENSE(table.grad(), {{1, 1}, {0.6, 0.8}, {0.6, 0.8}}, kSixDecimals);
}

TEST_P(Staleness, OfAViewRaisesOnceItsLeafHasOtherElements) {
  const Tensor w = leaf({1, 2});
  const Tensor a = eye(2, on()).to_sparse().with_values(w);
  const Tensor column = w.unsqueeze(1);
  const Tensor old = w.detach();

  w.set_data(dense({5, 6}));

  EXPECT_RAISES(a.sum(), "is stale", "set_data", "Make it again");
  EXPECT_RAISES(column * 2, "is stale", "set_data");
  EXPECT_DENSE(column.detach(), {{1}, {2}});
  w.set_data(old);
  EXPECT_DENSE(a.sum(), 3);
}

}  // namespace
}  // namespace lacuna::test
