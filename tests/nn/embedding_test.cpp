#include "lacuna/nn/embedding.h"

#include <sstream>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

namespace F = nn::functional;

const Array kTable = {{1, 8}, {2, 7}, {3, 6}, {4, 5}};

Tensor look_up(const Tensor& table, const Array& rows) {
  return embedding(table, make_dense(rows, kInt64, table.device()), -1, false, true);
}

LACUNA_SUITE(Embeddings, devices());

TEST_P(Embeddings, ReadRowsAndSumTheirGradientsInEveryDtype) {
  for (const ScalarType dtype : kFloatingDtypes) {
    for (const bool is_sparse : {false, true}) {
      const Tensor table = dense(kTable, dtype).requires_grad_();

      const Tensor found = embedding(table, dense({{2, 0}, {2, 2}}, kInt32), -1, false, is_sparse);
      found.backward(dense({{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}, dtype));

      EXPECT_DENSE(found, {{{3, 6}, {1, 8}}, {{3, 6}, {3, 6}}});
      EXPECT_EQ(table.grad().is_sparse(), is_sparse);
      EXPECT_DENSE(table.grad().to_dense(), {{3, 4}, {0, 0}, {13, 16}, {0, 0}});
    }
  }
}

TEST_P(Embeddings, SkipThePaddingRowAndScaleByFrequency) {
  const nn::Embedding layer(
      nn::EmbeddingOptions(3, 1).padding_idx(-1).scale_grad_by_freq(true).sparse(true));
  layer->to(device());

  layer(longs({0, 2, 0})).backward(dense({{1}, {10}, {5}}, kFloat32));

  EXPECT_DENSE(layer->weight[2], {0});
  EXPECT_DENSE(layer->weight.grad().indices(), {{0}});
  EXPECT_DENSE(layer->weight.grad().values(), {{3}});
}

TEST_P(Embeddings, ShortenOnlyTheRowsReadToMaxNorm) {
  for (const Strides strides : {Strides::Contiguous, Strides::Transposed}) {
    const Tensor table = make_dense({{6, 8}, {0, 1}, {30, 40}}, kFloat64, device(), strides);

    const Tensor found = F::embedding(longs({0, 1, 0}), table.requires_grad_(),
                                      F::EmbeddingFuncOptions().max_norm(5));

    EXPECT_DENSE(found, {{3, 4}, {0, 1}, {3, 4}}, kSixDecimals);
    EXPECT_DENSE(table, {{3, 4}, {0, 1}, {30, 40}}, kSixDecimals);
    EXPECT_DENSE(F::embedding_bag(longs({{2}}), table,
                                  F::EmbeddingBagFuncOptions().max_norm(7).norm_type(1)),
                 {{3, 4}}, kSixDecimals);
  }
}

TEST_P(Embeddings, TakePretrainedTablesAndCopyDeeply) {
  const Tensor table = dense(kTable);
  const auto layer =
      nn::Embedding::from_pretrained(table, nn::EmbeddingFromPretrainedOptions().padding_idx(1));
  const auto bag = nn::EmbeddingBag::from_pretrained(
      table, nn::EmbeddingBagFromPretrainedOptions().freeze(false).mode(kMax));
  const std::shared_ptr<nn::Module> copy = layer->clone();

  table.mul_(2);

  EXPECT_FALSE(layer->weight.requires_grad());
  EXPECT_TRUE(bag->weight.requires_grad());
  EXPECT_DENSE(bag(longs({{0, 3}})), {{8, 16}});
  EXPECT_DENSE(copy->as<nn::Embedding>()->forward(longs(1)), {2, 7});
  EXPECT_EQ((std::ostringstream() << layer).str(),
            "lacuna::nn::Embedding(num_embeddings=4, embedding_dim=2, padding_idx=1)");
}

TEST_P(Embeddings, ReduceBagsWithRepeatsPaddingAndNoIndices) {
  struct Case {
    std::string_view mode;
    Array result;
    Array grad;
  };
  for (const Case& expected :
       {Case{"sum", {{0, 0}, {9, 18}, {0, 0}, {3, 6}}, {{1, 1}, {0, 0}, {1, 1}, {2, 2}}},
        Case{"mean",
             {{0, 0}, {3, 6}, {0, 0}, {3, 6}},
             {{1 / 3.0, 1 / 3.0}, {0, 0}, {1, 1}, {2 / 3.0, 2 / 3.0}}},
        Case{"max", {{0, 0}, {4, 8}, {0, 0}, {3, 6}}, {{0, 1}, {0, 0}, {1, 1}, {1, 0}}}}) {
    for (const ScalarType dtype : kFloatingDtypes) {
      for (const Strides strides : {Strides::Contiguous, Strides::Sliced}) {
        const Tensor table = make_dense(kTable, dtype, device(), strides).requires_grad_();

        const Tensor result =
            embedding_bag(table, longs({3, 1, 0, 3, 1, 2}), longs({0, 0, 4, 5}),
                          {.mode = expected.mode, .padding_idx = 1, .sparse = true});
        result.sum().backward();

        EXPECT_DENSE(result, expected.result);
        EXPECT_DENSE(table.grad().indices(), {{0, 2, 3}});
        EXPECT_DENSE(table.grad().to_dense(), expected.grad);
      }
    }
    const Tensor table = leaf(kTable);
    const Tensor nothing =
        embedding_bag(table, empty({2, 0}, on(kInt64)), {}, {.mode = expected.mode});
    nothing.sum().backward();
    EXPECT_DENSE(nothing, {{0, 0}, {0, 0}});
    EXPECT_DENSE(table.grad(), Array::full({4, 2}, 0));
  }
}

TEST_P(Embeddings, WeighEachIndexOfABag) {
  const auto options = F::EmbeddingBagFuncOptions()
                           .mode(kSum)
                           .offsets(longs({0, 2, 3}))
                           .include_last_offset(true)
                           .per_sample_weights(dense({10, 1, -1}));

  EXPECT_DENSE(F::embedding_bag(longs({1, 0, 2}), dense(kTable), options), {{21, 78}, {-3, -6}});
}

TEST_P(Embeddings, HaveTrueDerivativesOfBothOrders) {
  const Tensor indices = longs({3, 0, 3, 1, 0});
  const Tensor offsets = longs({0, 3, 3});
  const Tensors inputs = {leaf(Array::random({4, 2}, 1)), leaf(Array::random({5}, 2))};
  for (const bool is_sparse : {false, true}) {
    for (const std::string_view mode : {"none", "sum", "mean", "max"}) {
      const auto function = [&](const Tensors& x) {
        if (mode == "none") return embedding(x[0], indices, -1, false, is_sparse).sin();
        return embedding_bag(x[0], indices, offsets,
                             {mode, mode == "sum" ? x[1] : Tensor(), false, 1, false, is_sparse})
            .sin();
      };
      EXPECT_TRUE(autograd::gradcheck(function, inputs, {.check_forward_ad = true})) << mode;
      EXPECT_TRUE(autograd::gradgradcheck(function, inputs)) << mode;
    }
  }
}

TEST_P(Embeddings, RefuseBadArguments) {
  const Tensor table = dense(kTable);
  const Tensor indices = longs({0, 1, 2});

  EXPECT_RAISES(embedding(table, longs({0, 4})), "embedding", "indices[1] is 4");
  EXPECT_RAISES(embedding(table, dense({0})), "embedding", "indices");
  EXPECT_RAISES(nn::Embedding(nn::EmbeddingOptions(4, 2).padding_idx(4)), "padding_idx");
  EXPECT_RAISES(embedding_bag(table, indices, {}, {}), "embedding_bag", "offsets");
  EXPECT_RAISES(embedding_bag(table, indices, longs({0, 1}), {.include_last_offset = true}),
                "offsets must", "end at");
  for (const Array& offsets : {Array{1, 2}, Array{0, 2, 1}, Array{0, 4}})
    EXPECT_RAISES(embedding_bag(table, indices, longs(offsets), {.max_norm = 1}), "offsets must");
  EXPECT_DENSE(table, kTable);
  EXPECT_RAISES(embedding_bag(table, indices, longs({0}), {"mean", dense({1, 1, 1})}),
                "per_sample_weights");
}

TEST_P(Embeddings, TrainInMemoryThatIgnoresTheSizeOfTheTable) {
  for (const ScalarType dtype : {kFloat32, kBFloat16}) {
    const Tensor table = zeros({1 << 18, 4}, on(dtype)).requires_grad_();
    const Tensor indices = longs({{5, 200000}, {5, 7}});
    optim::SGD optimizer({table}, 1);

    const size_t bytes = peak_bytes(device(), [&] {
      F::embedding(indices, table, F::EmbeddingFuncOptions().sparse(true).max_norm(1))
          .sum()
          .backward();
      for (const std::string_view mode : {"sum", "max"})
        embedding_bag(table, indices, {}, {.mode = mode, .sparse = true}).sum().backward();
      nn::utils::clip_grad_norm_(table, 100);
      optimizer.step();
      optimizer.zero_grad(false);
    });

    EXPECT_LT(bytes, 1U << 16);
    EXPECT_DENSE(table[5], {-6, -6, -6, -6});
  }
}

LACUNA_SUITE(SparseGradients, devices());

TEST_P(SparseGradients, AddUpWithinAPassAndOverSeveral) {
  const Tensor table = leaf({{1}, {1}, {1}, {1}});

  (look_up(table, {0, 2}).sum() + 10 * look_up(table, {2}).sum()).backward();
  look_up(table, {3, 0}).sum().backward();

  EXPECT_DENSE(table.grad().indices(), {{0, 2, 3}});
  EXPECT_DENSE(table.grad().values(), {{2}, {11}, {1}});
}

TEST_P(SparseGradients, JoinDenseOnesInAnyOrder) {
  const Tensor table = leaf({{1}, {1}});
  const auto by_rows = [&] { return look_up(table, {1}).sum(); };
  const auto whole = [&] { return 10 * table.sum(); };

  by_rows().backward();
  whole().backward();
  by_rows().backward();
  const Tensor earlier = by_rows();
  const Tensor later = whole();
  (earlier + later + by_rows()).backward();

  EXPECT_DENSE(table.grad(), {{20}, {24}});
}

TEST_P(SparseGradients, JoinOneWithOtherSparseDims) {
  const Tensor table = leaf({{1, 1}, {1, 1}});
  table.mutable_grad() = sparse({{_, 5}, {_, _}});

  look_up(table, {0}).sum().backward();

  EXPECT_DENSE(table.grad(), {{1, 6}, {0, 0}});
}

TEST_P(SparseGradients, OwnTheirValues) {
  const Tensor table = leaf({{1}, {1}});
  const Tensor seed = dense({{3}});
  const Tensor found = look_up(table, {1});

  found.backward(seed, true);
  found.backward(seed);

  EXPECT_DENSE(seed, {{3}});
  EXPECT_DENSE(table.grad().values(), {{6}});
}

TEST_P(SparseGradients, ReachHooksAndComeBackAsTheHookChooses) {
  const Tensor table = leaf({{1}, {1}});
  table.register_hook([](const Tensor& grad) { grad.mul_(2); });
  table.register_hook([](const Tensor& grad) { return grad * 3; });

  look_up(table, {1}).sum().backward();
  EXPECT_DENSE(table.grad().values(), {{6}});
  table.register_hook([](const Tensor& grad) { return grad.to_dense() + 1; });
  look_up(table, {1}).sum().backward();
  EXPECT_DENSE(table.grad(), {{1}, {13}});
}

TEST_P(SparseGradients, BecomeDenseForAWeightThatIsNoLeaf) {
  const Tensor source = leaf({1, 2, 3});
  const Tensor table = source.square().unsqueeze(1);
  table.retain_grad();

  look_up(table, {2, 2}).sum().backward();

  EXPECT_DENSE(table.grad(), {{0}, {0}, {2}});
  EXPECT_DENSE(source.grad(), {0, 0, 12});
}

TEST_P(SparseGradients, AreReturnedByGradAndCanBeDifferentiatedAgain) {
  const Tensor table = leaf({{1}, {2}, {3}});
  const auto cubes = [](const Tensor& x) { return look_up(x, {2, 2}).pow(3).sum(); };

  const Tensor slope = autograd::grad({cubes(table)}, {table}, {}, true, true)[0];
  EXPECT_DENSE(slope.coalesce().values(), {{54}});
  EXPECT_FALSE(table.grad().defined());
  slope.sum().backward();
  EXPECT_DENSE(table.grad().coalesce().values(), {{36}});

  cubes(table).backward({}, true, true);
  EXPECT_DENSE(autograd::grad({table.grad().sum()}, {table})[0].coalesce().values(), {{36}});
  // The gradient's graph leads back to the table, which holds it.
  table.mutable_grad().reset();
  EXPECT_DENSE(autograd::hessian(cubes, table).view({3, 3}), {{0, 0, 0}, {0, 0, 0}, {0, 0, 36}});
}

TEST_P(SparseGradients, FollowTheirModuleAndLoseTheirRowsWhenZeroed) {
  const nn::Embedding layer(nn::EmbeddingOptions(3, 1).sparse(true));
  layer(tensor({0, 0})).sum().backward();

  layer->to(device(), kFloat64);
  EXPECT_EQ(layer->weight.grad().dtype(), kFloat64);
  EXPECT_DENSE(layer->weight.grad().coalesce().values(), {{2}});
  layer->zero_grad(false);
  layer(longs({2})).sum().backward();

  EXPECT_DENSE(layer->weight.grad().indices(), {{2}});
}

}  // namespace
}  // namespace lacuna::test
