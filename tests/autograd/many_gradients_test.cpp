// Many small gradients of one large tensor.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(ManyGradients, devices());

TEST_P(ManyGradients, OfPiecesAreAddedIntoOneArray) {
  constexpr int64_t kRows = 4000;
  const std::vector<std::function<Tensor(const Tensor&, int64_t)>> readers = {
      [](const Tensor& x, int64_t i) { return x[i]; },
      [](const Tensor& x, int64_t i) { return x.narrow(0, i, 1); },
      [&](const Tensor& x, int64_t i) { return x.index_select(0, full(1, i, on(kInt64))); },
      [&](const Tensor& x, int64_t i) {
        return x.gather(0, full({1, 50}, i, on(kInt64)));
      },
      [&](const Tensor& x, int64_t i) { return embedding(x, full(1, i, on(kInt64))); }};
  for (const auto& read_row : readers) {
    const Tensor x = zeros({kRows, 50}, on()).requires_grad_();
    Tensor loss = zeros({}, on());
    for (const int64_t i : {3, 1, 3, 0}) loss = loss + (read_row(x, i) * (i + 1)).sum();

    // Padding each piece to the whole would take a second array.
    EXPECT_LT(peak_bytes(device(), [&] { loss.backward(); }), 1.9 * kRows * 50 * sizeof(double));
    EXPECT_DENSE(x.grad().slice(0, 0, 5).select(1, 49), {1, 2, 0, 8, 0});
    EXPECT_EQ(x.grad().sum().item<double>(), 11 * 50);
  }
}

TEST_P(ManyGradients, OfPiecesLeaveTheGivenGradientAlone) {
  const Tensor x = zeros({40}, on()).requires_grad_();
  const Tensor piece = x[1] + x.index_select(0, longs({2}))[0];
  const Tensor whole = x + 1;
  const Tensor given = ones({40}, on());

  autograd::backward({piece, whole}, {Tensor(), given});

  EXPECT_DENSE(x.grad().slice(0, 0, 4), {1, 2, 2, 1});
  EXPECT_EQ(given.sum().item<double>(), 40);
}

TEST_P(ManyGradients, OfSparsePiecesAreAddedIntoOneArray) {
  const Tensor a = ones({100, 100, 20}, on()).to_sparse().requires_grad_();
  Tensor loss = zeros({}, on());
  int64_t factor = 0;
  for (const Tensor& piece : a.unbind(0)) loss = loss + piece.sum() * factor++;

  EXPECT_LT(peak_bytes(device(), [&] { loss.backward(); }), 1.5 * 200'000 * sizeof(double));
  EXPECT_TRUE(equal(a.grad().to_dense(), arange(100, on()).view({-1, 1, 1}).expand(a.sizes())));
}

TEST_P(ManyGradients, ThatAreSparseAddUpInOnePass) {
  const Tensor weight = zeros({500, 2}, on()).requires_grad_();
  const Tensor ids = randint(500, {37, 3}).to(device());
  const auto gradient = [&](const Tensor& table, bool sparse, bool tied) {
    Tensor loss = tied ? table.sum() : zeros({}, on());
    for (int64_t i = 0; i < 37; ++i)
      loss = loss + embedding(table, ids[i], -1, false, sparse).sum() * i;
    return autograd::grad({loss}, {weight})[0];
  };

  EXPECT_TRUE(gradient(weight, true, false).is_sparse());
  EXPECT_TRUE(equal(gradient(weight, true, false).to_dense(), gradient(weight, false, false)));
  EXPECT_TRUE(equal(gradient(weight, true, true), gradient(weight, false, true)));
  EXPECT_TRUE(equal(gradient(weight * 2, true, false), gradient(weight * 2, false, false)));
}

TEST_P(ManyGradients, ThatAreSparseAreCopiedOnceAndMergedWhenTheyOutgrowTheTable) {
  constexpr int64_t kLookups = 100;
  const Tensor ids = arange(8, device());
  const auto loss_of = [&](const Tensor& weight) {
    Tensor loss = zeros({}, on());
    for (int64_t i = 0; i < kLookups; ++i)
      loss = loss + embedding(weight, ids, -1, false, true).sum();
    return loss;
  };
  const Tensor large = zeros({1000, 64}, on()).requires_grad_();
  const Tensor small = zeros({10, 64}, on()).requires_grad_();
  const Tensor loss = loss_of(large);

  EXPECT_LT(peak_bytes(device(), [&] { loss.backward(); }),
            1.5 * kLookups * 8 * 64 * sizeof(double));
  loss_of(small).backward();

  EXPECT_LE(small.grad()._nnz(), 20);
  for (const Tensor& weight : {large, small})
    EXPECT_TRUE(equal(weight.grad().coalesce().values(), full({8, 64}, kLookups, on())));
}

TEST_P(ManyGradients, ThatAreSparseCostTheirOwnRowsInLaterPasses) {
  constexpr int64_t kRows = 5000;
  for (const bool starts_sparse : {true, false}) {
    const Tensor weight = zeros({kRows, 16}, on()).requires_grad_();
    const auto pass = [&](const Tensor& ids, bool sparse = true) {
      embedding(weight, ids, -1, false, sparse).sum().backward();
    };
    pass(arange(kRows, device()), starts_sparse);
    pass(longs({1}));

    EXPECT_LT(peak_bytes(device(), [&] { pass(longs({2, 1, 2})); }), 20'000U);
    EXPECT_EQ(weight.grad().is_sparse(), starts_sparse);
    EXPECT_DENSE(weight.grad().to_dense().slice(0, 0, 4).select(1, 15), {1, 3, 3, 1});
  }
}

TEST_P(ManyGradients, ThatAreSparseStayBoundedAndApartOverManyPasses) {
  const Tensor first = zeros({100, 1}, on()).requires_grad_();
  const Tensor second = zeros({100, 1}, on()).requires_grad_();
  const auto pass = [](const Tensor& weight, const Tensor& ids) {
    embedding(weight, ids, -1, false, true).sum().backward();
  };
  pass(first, arange(100, device()));
  for (int i = 0; i < 100; ++i) pass(first, longs({0, 1, 1, 0, 0}));
  EXPECT_LE(first.grad()._nnz(), 210);

  second.mutable_grad() = first.grad();
  pass(first, longs({2}));
  pass(second, longs({3}));

  EXPECT_DENSE(first.grad().to_dense().flatten().slice(0, 0, 4), {301, 201, 2, 1});
  EXPECT_DENSE(second.grad().to_dense().flatten().slice(0, 0, 4), {301, 201, 1, 2});
}

}  // namespace
}  // namespace lacuna::test
