#include "lacuna/nn/attention.h"

#include <cmath>

#include "autograd/true_derivatives.h"
#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(SelfAttention, layouts());

TEST_P(SelfAttention, WindowMaskLooksBackOnly) {
  EXPECT_DENSE(nn::causal_window_mask(3, 2, device()).to_dense(),
               {{1, 0, 0}, {1, 1, 0}, {0, 1, 1}});
  EXPECT_EQ(nn::causal_window_mask(3, INT64_MAX, device())._nnz(), 6);
  EXPECT_EQ(nn::causal_window_mask(0, 1, device())._nnz(), 0);
  EXPECT_RAISES(nn::causal_window_mask(3, 0), "causal_window_mask", "window is 0");
}

TEST_P(SelfAttention, AveragesValuesByTheSoftmaxOfWhatEachMaskAllows) {
  const Tensor query = dense({{std::log(3)}, {0}, {0}});
  const Tensor key = dense({{0}, {1}});
  const Tensor value = dense({{4}, {8}});
  const Tensor bias = sparse({{0, 0}, {_, _}, {std::log(3), 0}});
  const Tensor allowed = dense({{1, 1}, {0, 0}, {1, 0}}, kBool);
  const auto attend = [&](const Tensor& mask, bool is_causal = false) {
    return scaled_dot_product_attention(query, key, value, mask, 0, is_causal).flatten();
  };

  EXPECT_DENSE(attend({}), {7, 6, 6});
  EXPECT_DENSE(attend({}, true), {4, 6, 6});
  EXPECT_DENSE(attend(allowed), {7, 0, 4});
  EXPECT_DENSE(attend(allowed.to_sparse(layout())), {7, 0, 4});
  EXPECT_DENSE(attend(bias), {7, 0, 5});
  EXPECT_DENSE(attend(bias, true), {4, 0, 5});
  EXPECT_RAISES(attend(matrix_a()), "attn_mask", "[2, 3]", "[3, 2]");
}

TEST_P(SelfAttention, KeepsTheScoresOfNarrowFloatsWide) {
  const auto attend = [&](ScalarType dtype, double scale, const Tensor& mask = {}) {
    return scaled_dot_product_attention(dense({{16, 1}}, dtype), dense({{16, 1}, {16, 0}}, dtype),
                                        dense({{1}, {0}}, dtype), mask, 0, false, scale);
  };
  const double sigmoid_of_one = 1 / (1 + std::exp(-1));

  // The scores 257 and 256 are one number in bfloat16.
  EXPECT_DENSE(attend(kBFloat16, 1), {{sigmoid_of_one}});
  EXPECT_DENSE(attend(kFloat16, 256), {{1}});
  EXPECT_DENSE(attend(kFloat16, 0, dense({{-99999, -100000}}, kFloat32)), {{sigmoid_of_one}});
  EXPECT_DENSE(attend(kFloat16, 0, sparse({{-99999, -100000}}, kFloat32)), {{sigmoid_of_one}});
}

TEST_P(SelfAttention, AStoredFalseHidesItsKey) {
  const Tensor thresholded = sparse({{9, 1, _, 9}, {1, _, _, _}, {_, 9, 1, 1}, {9, 9, 9, _}}) > 5;
  const Tensor causal = nn::causal_window_mask(4, 4, device());
  const Tensor x = randn({4, 1, 4}, on());
  const Tensor rows = x.squeeze(1);

  for (const Tensor& mask :
       {thresholded, causal.to_sparse_bsr({2, 2}), causal.to_sparse_bsc({2, 2})}) {
    for (const bool has_extra_key : {false, true}) {
      const nn::MultiheadAttention layer(
          nn::MultiheadAttentionOptions(4, 2).add_bias_kv(has_extra_key));
      layer->to(device(), kFloat64);

      const auto [expected, weights] = layer(x, x, x, Tensor(), true, ~mask.to_dense());
      const auto [composed, sparse_weights] = layer(x, x, x, Tensor(), true, mask);

      EXPECT_TRUE(allclose(composed, expected));
      EXPECT_TRUE(allclose(sparse_weights.to_dense().permute({2, 0, 1}), weights));
      EXPECT_TRUE(allclose(std::get<0>(layer(x, x, x, Tensor(), false, mask)), expected));
    }
    EXPECT_TRUE(allclose(scaled_dot_product_attention(rows, rows, rows, mask),
                         scaled_dot_product_attention(rows, rows, rows, mask.to_dense())));
  }
}

TEST_P(SelfAttention, RefusesAFloatingMaskWhoseZerosMayPadABlock) {
  const Tensor x = randn({2, 3}, on());
  const Tensor full = dense({{1, 2}, {3, 4}});

  EXPECT_RAISES(scaled_dot_product_attention(x, x, x, full.tril().to_sparse_bsr({2, 2})),
                "attn_mask", "pad");
  EXPECT_TRUE(allclose(scaled_dot_product_attention(x, x, x, full.to_sparse_bsr({2, 2})),
                       scaled_dot_product_attention(x, x, x, full)));
}

TEST_P(SelfAttention, HasTrueDerivativesBesideAnEmptyRow) {
  const Tensor bias = sparse({{1, _}, {_, _}, {2, 3}}).requires_grad_();
  const auto draw = [&](IntArrayRef sizes) { return randn(sizes, on()).requires_grad_(); };

  expect_true_derivatives(
      [&](const Tensors& x) {
        return scaled_dot_product_attention(x[0], x[1], x[2], x[3]) +
               scaled_dot_product_attention(x[0], x[1], x[2], bias.to_dense() != 0);
      },
      {draw({2, 3, 2}), draw({2, 2}), draw({2, 2, 1}), bias});
}

TEST_P(SelfAttention, ModuleProjectsAndSplitsIntoHeads) {
  const nn::MultiheadAttention layer(4, 2);
  layer->to(device(), kFloat64);
  nn::init::normal_(layer->in_proj_bias);
  const Tensor x = randn({3, 4}, on());
  const Tensors parts = linear(x, layer->in_proj_weight, layer->in_proj_bias).chunk(6, 1);
  const auto head = [&](int i) {
    return (parts[i].mm(parts[2 + i].t()) / std::sqrt(2)).softmax(1);
  };

  const auto [output, weights] = layer(x, x, x);

  EXPECT_TRUE(
      allclose(output, layer->out_proj(cat({head(0).mm(parts[4]), head(1).mm(parts[5])}, 1))));
  EXPECT_TRUE(allclose(weights, (head(0) + head(1)) / 2));
  EXPECT_EQ(layer->clone()->named_parameters().keys(),
            (std::vector<std::string>{"in_proj_weight", "in_proj_bias", "out_proj.weight",
                                      "out_proj.bias"}));
  EXPECT_RAISES(layer(x, x, x.t()), "MultiheadAttention", "[4, 3]");
  EXPECT_RAISES(nn::MultiheadAttention(5, 2), "embed_dim is 5");
}

TEST_P(SelfAttention, ASparseMaskActsAsTheDenseOneThatHidesTheRest) {
  const Tensor mask = nn::causal_window_mask(5, 2, device()).to_sparse(layout());
  const Tensor padding = dense({{0, 0, 0, 1, 1}, {0, 0, 0, 0, 0}, {1, 0, 0, 0, 0}}, kBool);
  const Tensor x = randn({3, 5, 4}, on()).requires_grad_();
  const Tensor y = randn({3, 5, 6}, on());

  for (const bool has_extra_keys : {false, true}) {
    const nn::MultiheadAttention layer(nn::MultiheadAttentionOptions(4, 2)
                                           .kdim(6)
                                           .batch_first(true)
                                           .add_bias_kv(has_extra_keys)
                                           .add_zero_attn(has_extra_keys));
    layer->to(device(), kFloat64);

    const auto [expected, weights] = layer(x, y, x, padding, true, ~mask.to_dense());
    const auto [composed, sparse_weights] = layer(x, y, x, padding, true, mask);
    const Tensor fused = std::get<0>(layer(x, y, x, padding, false, mask));

    EXPECT_TRUE(allclose(composed, expected));
    EXPECT_TRUE(allclose(fused, expected));
    EXPECT_TRUE(allclose(sparse_weights.to_dense().permute({2, 0, 1}), weights));
    EXPECT_TRUE(allclose(autograd::grad({fused.square().sum()}, {x})[0],
                         autograd::grad({expected.square().sum()}, {x})[0]));
  }
}

TEST_P(SelfAttention, ASparseMaskNeverCostsTheLengthSquared) {
  constexpr int64_t kLength = 5000;
  const nn::MultiheadAttention layer(4, 2);
  layer->to(device());
  const Tensor x = randn({kLength, 2, 4}, device());

  const size_t bytes = peak_bytes(device(), [&] {
    const Tensor mask = nn::causal_window_mask(kLength, 3, device()).to_sparse(layout());
    for (const bool need_weights : {false, true})
      std::get<0>(layer(x, x, x, zeros({2, kLength}, on(kBool)), need_weights, mask))
          .sum()
          .backward();
  });

  EXPECT_LT(bytes, size_t{kLength} * kLength / 2);
}

}  // namespace
}  // namespace lacuna::test
