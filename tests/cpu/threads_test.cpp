#include "harness/fixture.h"

namespace lacuna::test {
namespace {

/// Results and gradients of every kind of kernel, at sizes that are split among threads. The
/// patterns are built afresh, so nothing is cached from another run.
std::vector<Numbers> workload(const TensorOptions& options) {
  constexpr int64_t kNodes = 3000;
  constexpr int64_t kEdges = 150'000;
  manual_seed(5);
  // The eighth power crowds entries into the first rows.
  const Tensor rows = (rand({kEdges}, options).pow(8) * (kNodes - 1)).to(kInt64);
  const Tensor columns = randint(kNodes, {kEdges}, options.device());
  const Tensor values = randn({kEdges}, options).requires_grad_();
  const Tensor x = randn({kNodes, 40}, options).requires_grad_();
  const Tensor weight = randn({300, 40}, options).requires_grad_();
  const Tensor noise = randn({1'000'000}, options);

  const Tensor a = sparse_coo_tensor(stack({rows, columns}), values, {kNodes, kNodes});
  const Tensor attention = sparse::softmax(sparse::sddmm(a, x, x) * 0.1 + a, 1);
  const Tensor hidden = dropout(sparse::mm(attention, x).tanh(), 0.5, true);
  const Tensor loss = linear(hidden, weight).log_softmax(0).mean() + a.sum({0}).square().sum() +
                      x.select(1, 0).index_select(0, rows).exp().mean();
  loss.backward();
  optim::Adam(Tensors{x}).step();

  std::vector<Numbers> results;
  for (const Tensor& result :
       {loss, hidden, values.grad(), x.grad(), weight.grad(), x, noise.sum(),
        noise.view({-1, 4}).sum({0}), noise.softmax(0).narrow(0, 0, 99),
        mm(noise.view({4, -1}), noise.view({-1, 4})), randperm(kEdges, rows.options())}) {
    results.push_back(read(result).values);
  }
  return results;
}

/// As `workload`, for blocks, extremes, two sparse operands, attention and solves.
std::vector<Numbers> products(const TensorOptions& options) {
  constexpr int64_t kNodes = 1200;
  constexpr int64_t kEdges = 15'000;
  manual_seed(5);
  const Tensor rows = (rand({kEdges}, options).pow(4) * (kNodes - 1)).to(kInt64);
  const Tensor columns = randint(kNodes, {kEdges}, options.device());
  const Tensor values = randn({kEdges}, options).requires_grad_();
  const Tensor x = randn({kNodes, 40}, options).requires_grad_();
  const Tensor a = sparse_coo_tensor(stack({rows, columns}), values, {kNodes, kNodes});

  std::vector<Numbers> results;
  for (const Tensor& y :
       {mm(a.to_sparse_bsr({3, 2}), x), mm(a.to_sparse_bsc({2, 2}), x), sparse::mm(a, x, "amax"),
        mm(a, a).values(), get<0>(triangular_solve(x, a * 0.01, true, false, true)),
        sparse::attention(a, x, x, x, sparse::AttentionOptions().bias(a).dropout(0.5))}) {
    results.push_back(read(y).values);
    for (const Tensor& gradient : autograd::grad({y.sin().sum() + x.sum()}, {values, x}, {}, true))
      results.push_back(read(gradient).values);
  }
  return results;
}

/// As `workload`, for a linear layer with ReLU and for dense attention.
std::vector<Numbers> dense_layers(const TensorOptions& options) {
  manual_seed(5);
  const Tensor x = randn({9000, 40}, options).requires_grad_();
  const Tensor weight = randn({24, 40}, options).requires_grad_();
  const Tensor bias = randn({24}, options).requires_grad_();

  const Tensor hidden = linear(x, weight, bias, Activation::ReLU);
  const Tensor some = hidden.narrow(0, 0, 500) * 0.1;
  const Tensor attended = scaled_dot_product_attention(some, some, some, std::nullopt, 0, true);
  (hidden.sin().sum() + attended.sin().sum()).backward();

  return {read(attended).values, read(x.grad()).values, read(weight.grad()).values,
          read(bias.grad()).values};
}

void expect_same_bits(std::vector<Numbers> (*run)(const TensorOptions&),
                      const TensorOptions& options) {
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    set_num_threads(1);
    const std::vector<Numbers> expected = run(options.dtype(dtype));
    for (const int threads : {2, 3, 8}) {
      set_num_threads(threads);
      const std::vector<Numbers> actual = run(options.dtype(dtype));
      for (size_t i = 0; i < actual.size(); ++i) {
        EXPECT_TRUE(actual[i] == expected[i])
            << "result " << i << " in " << dtype << " on " << threads << " threads";
      }
    }
  }
}

LACUNA_SUITE(Threads, devices());

TEST_P(Threads, ChangeNoBitOfAnyResultOrGradient) { expect_same_bits(workload, on()); }

TEST_P(Threads, ChangeNoBitOfAnyKindOfSparseProduct) { expect_same_bits(products, on()); }

TEST_P(Threads, ChangeNoBitOfADenseLayer) { expect_same_bits(dense_layers, on()); }

TEST_P(Threads, AreCountedAsSetAndMustBePositive) {
  set_num_threads(3);

  EXPECT_RAISES(set_num_threads(0), "set_num_threads", "0");
  EXPECT_EQ(get_num_threads(), 3);
}

}  // namespace
}  // namespace lacuna::test
