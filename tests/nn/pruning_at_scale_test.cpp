// Sparse layers that are too large to be drawn or ranked at once.

#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

constexpr int64_t kLayerSide = 1024;
constexpr double kDenseLayerBytes = 4.0 * kLayerSide * kLayerSide;

double times_dense_layer(const std::function<void()>& call) {
  return static_cast<double>(peak_bytes(kCPU, call)) / kDenseLayerBytes;
}

TEST(LargeSparseLayers, AreBuiltInAFewTimesTheMemoryOfTheDenseOne) {
  const nn::Linear trained(kLayerSide, kLayerSide);
  for (const Layout layout : kSparseLayouts) {
    SCOPED_TRACE(layout);
    const Shape block = has_blocks(layout) ? Shape{2, 2} : Shape();
    const auto options =
        nn::SparseLinearOptions(kLayerSide, kLayerSide, 0.3).layout(layout).blocksize(block);
    EXPECT_LT(times_dense_layer([&] { const nn::SparseLinear layer(options); }), 4.5);
    EXPECT_LT(times_dense_layer([&] { nn::SparseLinear::from_dense(trained, 0.3, layout, block); }),
              4.5);
  }
}

TEST(LargeSparseLayers, DrawTheirCountOfPlacesEvenly) {
  manual_seed(1);
  const Tensor stored = nn::pruning::random_pattern(kLayerSide, kLayerSide, 0.25).to_dense();

  EXPECT_EQ(stored.sum().item<double>(), kLayerSide * kLayerSide / 4.0);
  // The count in each of 256 bands is hypergeometric, with a deviation of sqrt(4096 * 3 / 16).
  EXPECT_NEAR(stored.view({256, -1}).sum(1).std().item<double>(), 27.7, 5);
}

TEST(LargeSparseLayers, RegrowOnlyAtAbsentPlaces) {
  const Tensor weight = nn::pruning::random_pattern(512, 512, 0.4);

  const Tensor regrown = nn::pruning::regrow_at_random(weight, 0.5);

  const Tensor is_new = regrown.with_values((regrown.values() == 0).to(kFloat32));
  EXPECT_EQ(regrown._nnz(), weight._nnz());
  EXPECT_EQ(is_new.sum().item<double>(), weight._nnz() / 2.0);
  EXPECT_EQ((is_new * weight).sum().item<double>(), 0);
}

TEST(LargeSparseLayers, KeepTheFirstOfEqualMagnitudes) {
  const Tensor weight = randint(-20, 21, {300, 300}).to(kFloat32);

  const Tensor kept = nn::pruning::by_magnitude(weight, 0.3, kSparse).flatten().indices()[0];

  EXPECT_TRUE(equal(kept, std::get<0>(std::get<1>(weight.abs().flatten().topk(27'000)).sort())));
}

TEST(LargeSparseLayers, InitialisersNeedLittleBesideTheWeight) {
  const Tensor weight = empty({kLayerSide, kLayerSide});

  EXPECT_LT(times_dense_layer([&] { nn::init::trunc_normal_(weight, 0, 1, -1, 2); }), 2.5);
  EXPECT_TRUE(((weight >= -1) & (weight <= 2)).all().item<bool>());
  // (phi(-1) - phi(2)) / (Phi(2) - Phi(-1))
  EXPECT_NEAR(weight.mean().item<double>(), 0.22964, 0.005);
  EXPECT_LT(times_dense_layer([&] { nn::init::sparse_(weight, 0.25); }), 2.5);
  EXPECT_TRUE(((weight == 0).sum(0) >= kLayerSide / 4).all().item<bool>());
  EXPECT_LT((weight == 0).sum().item<int64_t>(), kLayerSide * kLayerSide / 4 + 10);
}

}  // namespace
}  // namespace lacuna::test
