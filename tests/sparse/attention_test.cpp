#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(FusedAttention, devices());

constexpr int64_t kHeads = 3;

/// Several pieces' worth of entries, with empty rows and columns at both ends and between, and one
/// row that is longer than any piece should be.
Tensor uneven_mask(const TensorOptions& options) {
  manual_seed(3);
  const Tensor rows = cat({randint(2, 150, {3000}, kInt64) * 2, full({17000}, 7, kInt64)});
  const Tensor columns = cat({randint(2, 90, {3000}, kInt64) * 2, arange(2, 17002)});
  return sparse_coo_tensor(stack({rows, columns}), ones(20000), {303, 17005})
      .coalesce()
      .to(options);
}

/// Attention on a list of edges, in ops that know nothing of patterns.
Tensor by_edges(const Tensor& mask, const Tensor& scores, const Tensor& value) {
  const Tensor ends = mask.indices();
  const Tensor powers = scores.exp();
  const auto by_row = [&](const Tensor& terms) {
    Shape sizes = terms.sizes().vec();
    sizes[0] = mask.size(0);
    return terms.new_zeros(sizes).index_add(0, ends[0], terms);
  };
  return by_row((powers / by_row(powers).index_select(0, ends[0])).unsqueeze(2) *
                value.index_select(0, ends[1]));
}

void expect_same_derivatives(const Tensor& actual, const Tensor& expected, const Tensors& inputs) {
  EXPECT_TRUE(allclose(actual, expected, 1e-10, 1e-12));
  const Tensor direction = randn_like(actual);
  const Tensors ours = autograd::grad({actual}, inputs, {direction});
  const Tensors theirs = autograd::grad({expected}, inputs, {direction});
  for (size_t i = 0; i < inputs.size(); ++i)
    EXPECT_TRUE(allclose(ours[i], theirs[i], 1e-9, 1e-11)) << "input " << i;
}

TEST_P(FusedAttention, MatchesAnEdgeListAcrossPieces) {
  const Tensor mask = uneven_mask(on());
  const Tensor ends = mask.indices();
  const auto trainable = [&](IntArrayRef sizes) { return randn(sizes, on()).requires_grad_(); };
  const Tensor value = trainable({mask.size(1), kHeads, 2});
  const Tensor bias = trainable({mask._nnz(), kHeads});
  for (const int64_t width : {1, 6, 8, 19}) {
    const Tensor query = trainable({mask.size(0), kHeads, width});
    const Tensor key = trainable({mask.size(1), kHeads, width});
    const Tensor weight = trainable({kHeads, width});
    const auto queries = [&] { return query.index_select(0, ends[0]); };
    const auto keys = [&] { return key.index_select(0, ends[1]); };

    expect_same_derivatives(
        sparse::attention(mask, query, key, value,
                          sparse::AttentionOptions().scale(0.3).bias(mask.with_values(bias))),
        by_edges(mask, (queries() * keys()).sum(2) * 0.3 + bias, value), {query, key, value, bias});
    expect_same_derivatives(
        sparse::additive_attention(mask, query, key, value,
                                   sparse::AdditiveAttentionOptions().weight(weight)),
        by_edges(mask, (leaky_relu(queries() + keys(), 0.2) * weight).sum(2), value),
        {query, key, value, weight});
  }
}

TEST_P(FusedAttention, GivesEachRoleOfOneTensorItsShareToAnyOrder) {
  const Tensor mask = sparse({{1, 1, _}, {_, _, _}, {1, 1, 1}});
  const auto self_attention = [&](const Tensors& x) {
    manual_seed(5);
    return sparse::attention(mask, x[0], x[0], x[0] * 2, sparse::AttentionOptions().dropout(0.3));
  };
  const Tensor x = leaf(Array::random({3, 2, 2}, 1));

  EXPECT_TRUE(autograd::gradcheck(self_attention, {x}, {.check_forward_ad = true}));
  EXPECT_TRUE(autograd::gradgradcheck(self_attention, {x}));
  EXPECT_TRUE(allclose(autograd::grad({self_attention({x}).sum()}, {x}, {}, true, true)[0],
                       autograd::grad({self_attention({x}).sum()}, {x})[0]));
}

TEST_P(FusedAttention, TreatsAnEntryWithABiasOfMinusInfinityAsAbsent) {
  const Tensor x = leaf(Array::random({3, 2}, 1));
  const Tensor weight = leaf({0.5, 2});
  const auto attend = [&](const Tensor& bias) {
    return sparse::additive_attention(bias, x, x, x,
                                      sparse::AdditiveAttentionOptions().weight(weight).bias(bias))
        .square()
        .sum();
  };
  const Tensors expected =
      autograd::grad({attend(sparse({{1, _, -2}, {_, 1, _}, {0, 1, _}}))}, {x, weight});

  for (const bool composed : {false, true}) {
    const Tensor masked = attend(sparse({{1, -kInf, -2}, {-kInf, 1, _}, {0, 1, _}}));
    const Tensors actual = autograd::grad({masked}, {x, weight}, {}, true, composed);
    EXPECT_DENSE(actual[0], read(expected[0]));
    EXPECT_DENSE(actual[1], read(expected[1]));
  }
}

TEST_P(FusedAttention, NoticesInputsThatWereWrittenOrFreed) {
  const Tensor mask = sparse({{1, 1}, {_, 1}});
  const Tensor query = leaf({{1}, {2}});
  const Tensor key = dense({{3}, {4}});
  const Tensor once = sparse::attention(mask, query, key, key).sum();
  const Tensor stale = sparse::attention(mask, query, key, key).sum();

  once.backward();
  key.add_(1);

  EXPECT_RAISES(once.backward(), "sparse::attention", "retain_graph");
  EXPECT_RAISES(stale.backward(), "sparse::attention", "in place");
}

// A GPU's pieces are larger than this matrix.
TEST_P(FusedAttention, HidesTheKeyOfAStoredFalse) {
  const Tensor scores =
      sparse({{0.9, 0.1, _, _}, {0.1, _, _, _}, {_, 0.9, 0.1, 0.9}, {_, _, _, 0.9}});
  const Tensor exact = (scores.to_dense() > 0.5).to_sparse();
  const Tensor x = dense(Array::random({4, 3}, 1)).requires_grad_();
  const auto attend = [&](const Tensor& mask) {
    const Tensor weights = sparse::softmax(sparse::additive_scores(mask, x, x), 1);
    const Tensor y = cat({sparse::attention(mask, x, x, x),
                          sparse::additive_attention(mask, x, x, x), mm(weights, x)});
    const Tensor loss = y.square().sum();
    return cat({y, autograd::grad({loss}, {x}, {}, true)[0],
                autograd::grad({loss}, {x}, {}, true, true)[0]});
  };

  EXPECT_DENSE(attend(scores > 0.5), read(attend(exact)));
  EXPECT_DENSE(attend(exact.to_sparse_bsc({2, 2})), read(attend(exact)));
}

LACUNA_SUITE(FusedAttentionMemory, std::vector{devices().front()});

TEST_P(FusedAttentionMemory, HoldsNoVectorPerEntryAndWithoutGradientsNoNumber) {
  constexpr int64_t kNodes = 700;
  constexpr size_t kPerEntry = kNodes * kNodes * sizeof(float);
  // Each thread holds a piece.
  set_num_threads(2);
  const Tensor mask = ones({kNodes, kNodes}).to_sparse_csr();
  const Tensor x = randn({kNodes, 16}).requires_grad_();
  const Tensor weight = randn({16}).requires_grad_();
  const std::vector<std::function<Tensor()>> attentions = {
      [&] { return sparse::attention(mask, x, x, x); },
      [&] {
        return sparse::additive_attention(mask, x, x, x,
                                          sparse::AdditiveAttentionOptions().weight(weight));
      }};

  for (const auto& attend : attentions) {
    const auto train = [&] { attend().sum().backward(); };
    train();
    EXPECT_LT(peak_bytes(kCPU, train), 3 * kPerEntry);
    const NoGradGuard no_grad;
    EXPECT_LT(peak_bytes(kCPU, attend), kPerEntry / 2);
  }
}

}  // namespace
}  // namespace lacuna::test
