#include "harness/fixture.h"
#include "io/file_fixture.h"

namespace lacuna::test {
namespace {

class EdgeListTensors : public DeviceTest {
 protected:
  /// 2 -> 1, 0 -> 1, 1 -> 0, and 0 -> 1 again.
  Tensor repeating(const Tensor& weights) const {
    return graph::from_edge_index(longs({{2, 0, 1, 0}, {1, 1, 0, 1}}), 3, weights);
  }
  Tensor repeating() const { return repeating(dense({1, 2, 3, 4})); }
  /// The first three of those.
  Tensor unsorted(const Tensor& weights) const {
    return graph::from_edge_index(longs({{2, 0, 1}, {1, 1, 0}}), 3, weights);
  }
};
INSTANTIATE_TEST_SUITE_P(, EdgeListTensors, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(EdgeListTensors, KeepTheOrderAndRepeatsAndShareTheWeights) {
  const Tensor weights = dense({1, 2, 3, 4});
  const Tensor a = repeating(weights);
  weights.mul_(10);

  EXPECT_DENSE(a.indices(), {{1, 1, 0, 1}, {2, 0, 1, 0}});
  EXPECT_DENSE(a.values(), {10, 20, 30, 40});
  EXPECT_DENSE(a.with_values(dense({5, 6, 7, 8})).to_dense(), {{0, 7, 0}, {14, 0, 5}, {0, 0, 0}});
  EXPECT_SPARSE(a.coalesce(), {{_, 30, _}, {60, _, 10}, {_, _, _}});
  EXPECT_FALSE(a.coalesce().is_edge_list());
}

TEST_P(EdgeListTensors, StaySoThroughCopiesCastsAndScaling) {
  const Tensor a = repeating();

  for (const Tensor& same : {a.clone(), a.detach(), a.to(kFloat16), a.to(kInt64), a.cpu(),
                             a.t().t(), a.to_sparse(), a * 4 / 4, a + a - a}) {
    ASSERT_TRUE(same.is_edge_list());
    EXPECT_TRUE(equal(same.indices().cpu(), a.indices().cpu()));
    EXPECT_DENSE(same.values().to(on()), {1, 2, 3, 4});
  }
}

TEST_P(EdgeListTensors, AreNotMergedByAConversionOrAWrite) {
  const Tensor weights = dense({1, 2, 3, 4});
  const Tensor a = repeating(weights);

  EXPECT_RAISES(a.to_sparse_csr(), "to_sparse_csr", "repeats an edge", "coalesce()");
  EXPECT_RAISES(a.to_sparse_bsc({1, 1}), "to_sparse_bsc", "repeats an edge");
  EXPECT_RAISES(a.clamp_(0, 1), "clamp_", "repeats an edge", "values()");
  a.mul_(2).sub_(a.with_values(dense({1, 0, 0, 2})));
  EXPECT_DENSE(weights, {1, 4, 6, 6});
}

TEST_P(EdgeListTensors, KeepTheirRepeatsThroughDropoutAndScalingByRows) {
  const Tensor a = graph::from_edge_index(longs({{1, 0, 1}, {0, 1, 0}}), 2, dense({2, 3, 5}));

  EXPECT_DENSE((a * dense({{10}, {100}})).values(), {20, 300, 50});
  int drops = 0;
  for (int draw = 0; draw < 40; ++draw) {
    const Array factors = read(dropout(a, 0.5, true).values() / a.values());
    EXPECT_EQ(factors.values[0], factors.values[2]);
    EXPECT_TRUE(factors.values[0] == 0 || factors.values[0] == 2);
    drops += factors.values[0] == 0 ? 1 : 0;
  }
  EXPECT_TRUE(drops > 0 && drops < 40);
}

TEST_P(EdgeListTensors, AndPlainCooCopyEqualListsOfEntriesOneByOne) {
  const Tensor ends = longs({{1, 1, 0}, {0, 0, 1}});
  for (const Tensor& like :
       {graph::from_edge_index(ends, 2), sparse_coo_tensor(ends, dense({1, 1, 1}), {2, 2})}) {
    const Tensor source = dense({2, 3, 5}).requires_grad_();
    const Tensor target = dense({0, 0, 0});

    like.with_values(target).copy_(like.with_values(source));
    target.backward(dense({1, 10, 100}));

    EXPECT_DENSE(target, {2, 3, 5});
    EXPECT_DENSE(source.grad(), {1, 10, 100});
  }
}

TEST_P(EdgeListTensors, WithoutRepeatsGiveResultsInTheirOrder) {
  const Tensor a = unsorted(dense({std::log(3.0), 0, -2}));
  const Tensor x = dense({{1}, {2}, {3}});

  EXPECT_DENSE(a.relu().values(), {std::log(3.0), 0, 0});
  EXPECT_DENSE(sparse::softmax(a, 1).values(), {0.75, 0.25, 1});
  EXPECT_DENSE(sparse::sddmm(a, x, x * x).values(), {18, 2, 4});
  EXPECT_DENSE((a.with_values(ones(3, on())) * x.t()).values(), {3, 1, 2});
  EXPECT_DENSE(x.t().expand({3, 3}).sparse_mask(a).values(), {3, 1, 2});
  EXPECT_DENSE(a.clamp_(-1, 0).values(), {0, 0, -1});
  EXPECT_DENSE(a.to_sparse_csr().values(), {-1, 0, 0});
}

TEST_P(EdgeListTensors, GetAGradientForEachEdge) {
  const Tensor a = repeating().requires_grad_();
  const auto loss = [&] { return a.values().square().sum() + mm(a, dense({{1}, {2}, {3}})).sum(); };

  loss().backward();
  EXPECT_DENSE(a.grad().values(), {5, 5, 8, 9});
  loss().backward({}, std::nullopt, /*create_graph=*/true);
  EXPECT_DENSE(a.grad().values(), {10, 10, 16, 18});
  a.mutable_grad().reset();

  const auto normalized = [](const Tensors& x) {
    return graph::normalize_symmetric(x[0]).values();
  };
  EXPECT_TRUE(autograd::gradcheck(normalized, {a}, {.check_forward_ad = true}));
  EXPECT_TRUE(autograd::gradgradcheck(normalized, {a}));
}

TEST_P(EdgeListTensors, RefuseAHookThatMergesTheirGradient) {
  const Tensor a = repeating().requires_grad_();
  const auto id = a.register_hook([](const Tensor& grad) { return grad.clamp(-1, 1); });

  EXPECT_RAISES(a.sum().backward(), "register_hook", "with_values");
  a.remove_hook(id);
  a.register_hook([](const Tensor& grad) { return grad.with_values(grad.values().clamp(0, 5)); });
  a.values().square().sum().backward();
  EXPECT_DENSE(a.grad().values(), {2, 4, 5, 5});
}

TEST_P(EdgeListTensors, AreTrainedAsTheirWeightsWouldBe) {
  const auto trained = [&](const auto& make_optimizer, bool as_leaf) {
    const Tensor weights = dense({1, 2, 3, 4});
    const Tensor parameter = (as_leaf ? repeating(weights) : weights).requires_grad_();
    const Tensor a = as_leaf ? parameter : repeating(weights);
    auto optimizer = make_optimizer(parameter);
    for (int step = 0; step < 3; ++step) {
      optimizer.step([&] {
        optimizer.zero_grad(/*set_to_none=*/step == 0);
        Tensor loss = (a.values() - dense({0, 5, 1, -3})).pow(4).sum();
        loss.backward();
        nn::utils::clip_grad_norm_({parameter}, 100);
        return loss;
      });
    }
    return weights.detach();
  };
  const auto check = [&](const auto& make_optimizer) {
    EXPECT_DENSE(trained(make_optimizer, true), read(trained(make_optimizer, false)));
  };

  check([](const Tensor& p) { return optim::SGD({p}, optim::SGDOptions(0.01).momentum(0.5)); });
  check([](const Tensor& p) { return optim::AdamW({p}, optim::AdamWOptions(0.1)); });
  check([](const Tensor& p) { return optim::LBFGS({p}, optim::LBFGSOptions(0.1).max_iter(2)); });
}

using EdgeListFiles = io::FileFixture;

TEST_F(EdgeListFiles, KeepTheOrderAndRepeatsAndResumeTraining) {
  const std::filesystem::path path = folder() / "graph.safetensors";
  const Tensor ends = tensor({{2, 0, 1, 0}, {1, 1, 0, 1}});
  const auto trained = [&](int steps, bool resumes) {
    Tensor a = graph::from_edge_index(ends, 3, tensor({1.0, 2.0, 3.0, 4.0})).requires_grad_();
    optim::Adam adam({a}, optim::AdamOptions(0.1));
    Checkpoint checkpoint;
    checkpoint.add("graph", a).add("adam", adam);
    if (resumes) checkpoint.load(path);
    for (int step = 0; step < steps; ++step) {
      adam.zero_grad();
      (a.values() - 2.5).pow(4).sum().backward();
      adam.step();
    }
    checkpoint.save(path);
    return a.detach();
  };
  const Tensor whole = trained(4, false);
  trained(2, false);

  EXPECT_TRUE(equal(trained(2, true).values(), whole.values()));
  io::save(whole, path);
  EXPECT_TRUE(equal(io::load(path).values(), whole.values()));
  EXPECT_TRUE(equal(io::load(path).indices(), ends.flip(0)));
}

TEST_P(EdgeListTensors, OfManyEdgesFollowEvenAWriteThroughAPointer) {
  constexpr int64_t kNodes = 200;
  for (const Tensor& cells : {randperm(kNodes * kNodes), randint(kNodes * kNodes, {40'000})}) {
    const Tensor weights = ones(cells.numel(), on());
    const Tensor ends = stack({cells.floor_divide(kNodes), cells % kNodes}).to(device());
    const Tensor a = graph::from_edge_index(ends, kNodes, weights);
    const auto total = [&] { return mm(a, ones({kNodes, 1}, on())).sum(); };

    EXPECT_DENSE(total(), 40'000);
    weights[7] = 3;
    EXPECT_DENSE(total(), 40'002);
    if (!weights.is_cpu()) continue;
    weights.data_ptr<double>()[39'999] = 6;
    EXPECT_DENSE(total(), 40'007);
  }
}

}  // namespace
}  // namespace lacuna::test
