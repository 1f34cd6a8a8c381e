#include <cmath>

#include "autograd/true_derivatives.h"
#include "harness/fixture.h"
#include "lacuna/nn/attention.h"

namespace lacuna::test {
namespace {

/// Its output, and the gradients of query, key and value.
Tensors with_gradients(const Tensor& output, const Tensors& inputs, const Tensor& incoming) {
  Tensors all = autograd::grad({output}, inputs, {incoming.to(output.dtype())});
  all.push_back(output);
  return all;
}

LACUNA_SUITE(DenseAttentionKernel, targets());

TEST_P(DenseAttentionKernel, AgreesWithTheDefinitionAcrossTiles) {
  // Queries, keys, width and the values' width. The first is cut into shares.
  for (const Shape& sizes : {Shape{200, 401, 5, 19}, Shape{131, 70, 33, 3}, Shape{4, 1, 1, 1}}) {
    const Tensors wide = {randn({2, 2, sizes[0], sizes[2]}, on()).requires_grad_(),
                          randn({2, sizes[1], sizes[2]}, on()).requires_grad_(),
                          randn({2, 1, sizes[1], sizes[3]}, on()).requires_grad_()};
    const Tensor incoming = randn({2, 2, sizes[0], sizes[3]}, on());
    const Tensor future = full({sizes[0], sizes[1]}, -INFINITY, on()).triu(1);
    for (const Tensor& bias :
         {Tensor(), randn({2, 1, 1, sizes[1]}, on()), randn({2, sizes[1], sizes[0]}, on()).mT()}) {
      for (const bool is_causal : {false, true}) {
        Tensor scores = wide[0].matmul(wide[1].mT()) * 0.5;
        if (bias.defined()) scores = scores + bias;
        if (is_causal) scores = scores + future;
        const Tensors expected = with_gradients(scores.softmax(-1).matmul(wide[2]), wide, incoming);

        for (const auto& [dtype, error] : {std::pair(kFloat64, 1e-12), std::pair(kFloat32, 2e-5)}) {
          const Tensor output = scaled_dot_product_attention(
              wide[0].to(dtype), wide[1].to(dtype), wide[2].to(dtype), bias, 0, is_causal, 0.5);
          const Tensors actual = with_gradients(output, wide, incoming);
          for (size_t i = 0; i < actual.size(); ++i) {
            EXPECT_TRUE(allclose(actual[i].to(kFloat64), expected[i], error, error))
                << i << " of " << IntArrayRef(sizes) << " in " << dtype << ", causal " << is_causal;
          }
        }
      }
    }
  }
}

TEST_P(DenseAttentionKernel, TakesHiddenTilesHiddenRowsHugeBiasesAndNan) {
  constexpr int64_t kKeys = 200;
  const Tensor query = dense({{0}, {0}, {0}, {NAN}}, kFloat32).requires_grad_();
  const Tensor value = arange(kKeys, on(kFloat32)).unsqueeze(1).requires_grad_();
  const Tensor bias = full({4, kKeys}, -INFINITY, on(kFloat32));
  bias[0].narrow(0, kKeys - 2, 2).fill_(0);
  bias[2].fill_(-1e30);
  bias[3].fill_(0);
  const Tensor key = ones({kKeys, 1}, on(kFloat32));

  EXPECT_DENSE(scaled_dot_product_attention(query, key, value, bias),
               {{198.5}, {0}, {99.5}, {NAN}});

  scaled_dot_product_attention(query.nan_to_num(), key, value, bias)
      .narrow(0, 0, 3)
      .sum()
      .backward();
  EXPECT_DENSE(value.grad().narrow(0, kKeys - 3, 3), {{0.005}, {0.505}, {0.505}});
  EXPECT_DENSE(query.grad()[1], {0});
}

TEST_P(DenseAttentionKernel, AveragesValuesWhoseSumWouldOverflow) {
  for (const int64_t keys : {4, 1000}) {
    const Tensor output =
        scaled_dot_product_attention(zeros({4, 2}, on(kFloat32)), zeros({keys, 2}, on(kFloat32)),
                                     full({keys, 1}, 1e38, on(kFloat32)));

    EXPECT_DENSE(output / 1e38, Array::full({4, 1}, 1));
  }
}

TEST_P(DenseAttentionKernel, GivesNanForInfiniteScoresWithoutAMask) {
  const Tensor query = dense({{0}, {1}, {-INFINITY}, {2}}, kFloat32);
  const Tensor key = ones({3, 1}, on(kFloat32));

  EXPECT_DENSE(scaled_dot_product_attention(query, key, key), {{1}, {1}, {NAN}, {1}});
}

TEST_P(DenseAttentionKernel, HasTrueDerivativesOfEveryOrder) {
  const auto draw = [&](IntArrayRef sizes) { return randn(sizes, on()).requires_grad_(); };
  const Tensor allowed = dense({1, 0, 1}, kBool);

  expect_true_derivatives(
      [&](const Tensors& x) {
        return scaled_dot_product_attention(x[0], x[1], x[2], allowed) +
               scaled_dot_product_attention(x[0], x[0], x[0], std::nullopt, 0, true);
      },
      {draw({4, 2}), draw({3, 2}), draw({3, 2})});
}

TEST(DenseAttentionMemory, IsLinearInTheLength) {
  constexpr int64_t kLength = 2000;
  const Tensor x = randn({kLength, 4}).requires_grad_();

  const size_t bytes = peak_bytes(
      kCPU, [&] { scaled_dot_product_attention(x, x, x, std::nullopt, 0, true).sum().backward(); });

  EXPECT_LT(bytes, size_t{kLength} * kLength);
}

}  // namespace
}  // namespace lacuna::test
