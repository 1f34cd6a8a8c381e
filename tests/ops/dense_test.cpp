#include "harness/fixture.h"

namespace lacuna::test {
namespace {

LACUNA_SUITE(Promotion, devices());

TEST_P(Promotion, OfTwoTensorsTakesTheSmallestDtypeThatHoldsBoth) {
  const std::vector<std::array<ScalarType, 3>> triples = {
      {kBool, kInt8, kInt8},           {kUInt8, kInt8, kInt16},
      {kInt32, kInt64, kInt64},        {kInt64, kFloat16, kFloat16},
      {kFloat16, kBFloat16, kFloat32}, {kFloat32, kFloat64, kFloat64}};

  for (const auto& [left, right, expected] : triples) {
    const Tensor a = dense({1}, left);
    const Tensor b = dense({2}, right);
    for (const Tensor& y :
         {a * b, b * a, maximum(a, b), where(a > b, a, b), cat({a, b}).amax({0}, true)}) {
      EXPECT_EQ(y.dtype(), expected) << left << " with " << right;
      EXPECT_DENSE(y, {2});
    }
    EXPECT_EQ((sparse({1}, left) + sparse({2}, right)).dtype(), expected);
  }
}

TEST_P(Promotion, OfEveryPairOfDtypesIsLibtorchs) {
  constexpr ScalarType b1 = kBool, u8 = kUInt8, i8 = kInt8, i16 = kInt16, i32 = kInt32;
  constexpr ScalarType i64 = kInt64, f16 = kFloat16, bf = kBFloat16, f32 = kFloat32, f64 = kFloat64;
  using Row = std::array<ScalarType, 10>;
  constexpr Row kDtypes = {b1, u8, i8, i16, i32, i64, f16, bf, f32, f64};
  // With dims on both sides, or on neither.
  constexpr std::array<Row, 10> kEqualRank = {{{b1, u8, i8, i16, i32, i64, f16, bf, f32, f64},
                                               {u8, u8, i16, i16, i32, i64, f16, bf, f32, f64},
                                               {i8, i16, i8, i16, i32, i64, f16, bf, f32, f64},
                                               {i16, i16, i16, i16, i32, i64, f16, bf, f32, f64},
                                               {i32, i32, i32, i32, i32, i64, f16, bf, f32, f64},
                                               {i64, i64, i64, i64, i64, i64, f16, bf, f32, f64},
                                               {f16, f16, f16, f16, f16, f16, f16, f32, f32, f64},
                                               {bf, bf, bf, bf, bf, bf, f32, bf, f32, f64},
                                               {f32, f32, f32, f32, f32, f32, f32, f32, f32, f64},
                                               {f64, f64, f64, f64, f64, f64, f64, f64, f64, f64}}};

  for (size_t i = 0; i < kDtypes.size(); ++i) {
    const ScalarType left = kDtypes[i];
    for (size_t j = 0; j < kDtypes.size(); ++j) {
      const ScalarType right = kDtypes[j];
      SCOPED_TRACE(testing::Message() << left << " with " << right);
      const bool higher_kind = left == b1 || (!isFloatingType(left) && isFloatingType(right));
      EXPECT_EQ((dense({1}, left) * dense({1}, right)).dtype(), kEqualRank[i][j]);
      EXPECT_EQ((dense(1, left) + dense(1, right)).dtype(), kEqualRank[i][j]);
      EXPECT_EQ((dense(1, right) * dense({1}, left)).dtype(), higher_kind ? right : left);
      EXPECT_DENSE(dense({1}, left) * dense(1, right), {1});
    }
    for (const Tensor& x : {dense({1}, left), dense(1, left)}) {
      EXPECT_EQ((x * true).dtype(), left);
      EXPECT_EQ((2 * x).dtype(), left == b1 ? i64 : left);
      EXPECT_EQ((x * 2.5).dtype(), isFloatingType(left) ? left : f32);
      EXPECT_EQ((x / 2).dtype(), isFloatingType(left) ? left : f32);
    }
  }
}

TEST_P(Promotion, ByANumberOrAScalarTensorGoesByKindOnly) {
  EXPECT_EQ((dense({1}, kInt8) + 2).dtype(), kInt8);
  EXPECT_EQ((dense({1}, kInt8) + 2.5).dtype(), kFloat32);
  EXPECT_EQ((dense({1}, kBool) + 2).dtype(), kInt64);
  EXPECT_EQ((dense({1}, kFloat16) * 2.5).dtype(), kFloat16);
  EXPECT_EQ((dense({1}, kFloat16) * dense(2)).dtype(), kFloat16);
  EXPECT_EQ((dense({1}, kInt32) * dense(2)).dtype(), kFloat64);
  EXPECT_EQ((dense(1, kFloat32) * 2.5).dtype(), kFloat32);
}

TEST_P(Promotion, KeepsANumbersPrecision) {
  EXPECT_DENSE(dense({1}) * 0.1, {0.1}, kExact);
  EXPECT_DENSE(dense({0x1p-10}, kFloat16) * 0x1p20, {1024}, kExact);
  EXPECT_DENSE(longs({1}) < 1.5, {1});
}

TEST_P(Promotion, InPlaceKeepsTheDtypeAndRefusesAHigherKind) {
  EXPECT_EQ(dense({1}, kFloat32).add_(dense({2})).dtype(), kFloat32);
  EXPECT_RAISES(longs({1}).add_(0.5), "add_", "int64");
}

LACUNA_SUITE(DenseEdges, devices());

TEST_P(DenseEdges, SetMakesAnAliasOfTheSameDtype) {
  const Tensor x = dense({0});
  const Tensor source = matrix_x();

  x.set_(source.t())[0].zero_();

  EXPECT_DENSE(x, {{0, 0, 0}, {2, 4, 6}});
  EXPECT_DENSE(source, {{0, 2}, {0, 4}, {0, 6}});
  EXPECT_RAISES(x.set_(longs({1})), "set_", "int64");
}

TEST_P(DenseEdges, IntegersWrapAndKeepAllTheirBits) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  const Tensor big = tensor({kOdd - 1, kOdd}, device());

  EXPECT_DENSE(dense({127}, kInt8) + 1, {-128});
  EXPECT_EQ(big.sum().item<int64_t>(), 2 * kOdd - 1);
  EXPECT_EQ(big.max().item<int64_t>(), kOdd);
  EXPECT_DENSE(big.argmax(), 1);
  EXPECT_DENSE(big == kOdd, {0, 1});
}

TEST_P(DenseEdges, NaNWinsAReduction) {
  const Tensor x = dense({{1, kNaN, 3, kNaN}, {-kInf, -kInf, -kInf, -kInf}});

  EXPECT_DENSE(x.amax({1}), {kNaN, -kInf});
  EXPECT_DENSE(x.amin({1}), {kNaN, -kInf});
  EXPECT_DENSE(x.argmax(1), {1, 0});
  EXPECT_DENSE(x.argmin(1), {1, 0});
  EXPECT_DENSE(x.sum({1}), {kNaN, -kInf});
}

TEST_P(DenseEdges, TiesShareTheGradientExceptInMaxAlongADim) {
  const Tensor x = leaf({5, 1, 5});
  const auto gradient = [&](const Tensor& y) { return autograd::grad({y.sum()}, {x}).at(0); };

  EXPECT_DENSE(gradient(x.amax()), {0.5, 0, 0.5});
  EXPECT_DENSE(gradient(x.max()), {0.5, 0, 0.5});
  EXPECT_DENSE(gradient(get<0>(x.max(0))), {1, 0, 0});
  EXPECT_DENSE(gradient(maximum(x, dense({5, 2, 4}))), {0.5, 0, 1});
  EXPECT_DENSE(gradient(minimum(dense({5, 2, 4}), x)), {0.5, 1, 0});
}

TEST_P(DenseEdges, KinksAtZeroHaveLibtorchsGradient) {
  const Tensor x = leaf({0});
  const auto gradient = [&](const Tensor& y) { return autograd::grad({y}, {x}).at(0); };

  EXPECT_DENSE(gradient(x.relu()), {0});
  EXPECT_DENSE(gradient(x.abs()), {0});
  EXPECT_DENSE(gradient(leaky_relu(x, 0.25)), {0.25});
  EXPECT_DENSE(gradient(x.pow(0)), {0});
  EXPECT_DENSE(gradient(x.pow(1)), {1});
  EXPECT_DENSE(gradient(x.sqrt()), {kInf});
}

TEST_P(DenseEdges, SoftmaxIsSafeForLargeAndMaskedInputs) {
  const Tensor x = dense({{1000, 1001}, {-kInf, 0}, {-kInf, -kInf}}, kFloat32);

  EXPECT_DENSE(x.softmax(1), {{0.268941, 0.731059}, {0, 1}, {kNaN, kNaN}}, kSixDecimals);
  EXPECT_DENSE(x.log_softmax(1), {{-1.313262, -0.313262}, {-kInf, 0}, {kNaN, kNaN}}, kSixDecimals);
}

TEST_P(DenseEdges, ComparisonOfWholeTensorsHeedsSizesInfinitiesAndNaN) {
  EXPECT_FALSE(equal(dense({1, 1}), dense({1})));
  EXPECT_FALSE(equal(dense({kNaN}), dense({kNaN})));
  EXPECT_TRUE(allclose(dense({kInf, 100}), dense({kInf, 100.0005})));
  EXPECT_FALSE(allclose(dense({100}), dense({100.002})));
  EXPECT_FALSE(allclose(dense({1}), dense({kInf})));
  EXPECT_FALSE(allclose(dense({kNaN}), dense({kNaN})));
  EXPECT_TRUE(allclose(dense({kNaN}), dense({kNaN}), 0, 0, true));
}

LACUNA_SUITE(Errors, devices());

TEST_P(Errors, NameTheOpAndBothShapes) {
  const Tensor x = matrix_x();
  const Tensor y = ones({4, 5}, on());

  EXPECT_RAISES(x + y, "add", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x - y, "sub", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x > y, "gt", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x.mul_(y), "mul_", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x[0].add_(x), "add_", "[2]", "[3, 2]");
  EXPECT_RAISES(x.copy_(y), "copy_", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(where(x > 0, x, y), "where", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(mm(x, y), "mm", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(matmul(x, y), "matmul", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(mv(x, y[0]), "mv", "[3, 2]", "[5]");
  EXPECT_RAISES(bmm(x.expand({2, 3, 2}), y.expand({2, 4, 5})), "bmm", "[2, 3, 2]", "[2, 4, 5]");
  EXPECT_RAISES(linear(x, y), "linear", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(linear(x, x, y[0]), "linear", "[5]");
  EXPECT_RAISES(cat({x, y}), "cat", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(stack({x, y}), "stack", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x.reshape({4, 5}), "reshape", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x.expand({4, 5}), "expand", "[3, 2]", "[4, 5]");
  EXPECT_RAISES(x.sum_to_size({4, 5}), "sum_to_size", "[3, 2]", "[4, 5]");
  EXPECT_DENSE(x, {{1, 2}, {3, 4}, {5, 6}});
  EXPECT_EQ(x._version(), 0);
}

TEST_P(Errors, NameAnIndexOutOfRange) {
  const Tensor x = matrix_x();

  EXPECT_RAISES(x.select(0, 7), "select", "7", "3");
  EXPECT_RAISES(x.select(0, -4), "select", "-4");
  EXPECT_RAISES(x.narrow(0, 2, 5), "narrow", "5", "3");
  EXPECT_RAISES(x.index_select(0, longs({0, 7})), "index_select", "7", "3");
  EXPECT_RAISES(x.index_select(0, longs({-1})), "index_select", "-1");
  EXPECT_RAISES(x.index_select(0, longs({0x1p32})), "index_select", "4294967296");
  EXPECT_RAISES(x.gather(1, longs({{0}, {2}})), "gather", "2");
  EXPECT_RAISES(x.gather(1, longs({{0}, {-1}})), "gather", "-1");
  EXPECT_RAISES(x[0].diag(INT64_MAX), "diag", "diagonal is 9223372036854775807");
  EXPECT_RAISES(x[0].diag(INT64_MIN), "diag", "diagonal is -9223372036854775808");
}

TEST_P(Errors, NameADimOutOfRange) {
  const Tensor x = matrix_x();

  EXPECT_RAISES(x.sum({5}), "sum", "dim", "5");
  EXPECT_RAISES(x.mean({-3}), "mean", "dim", "-3");
  EXPECT_RAISES(x.amax({0, -2}), "amax", "dim");
  EXPECT_RAISES(x.argmin(5), "argmin", "dim", "5");
  EXPECT_RAISES(x.log_softmax(5), "log_softmax", "dim", "5");
  EXPECT_RAISES(x.transpose(0, 5), "transpose", "dim", "5");
  EXPECT_RAISES(x.unsqueeze(3), "unsqueeze", "dim", "3");
  EXPECT_RAISES(x.permute({0, 0}), "permute");
  EXPECT_RAISES(stack({x, x}, 3), "stack", "dim", "3");
}

TEST_P(Errors, NameAWrongDtype) {
  const Tensor x = matrix_x();

  EXPECT_RAISES(mm(x, x.t().to(kFloat32)), "mm", "float64", "float32");
  EXPECT_RAISES(x.to(kInt32).mean(), "mean", "int32");
  EXPECT_RAISES(x.index_select(0, dense({0})), "index_select", "float64");
  EXPECT_RAISES(where(x, x, x), "where", "bool");
  EXPECT_RAISES(rand({1}, on(kInt32)), "rand", "int32");
  EXPECT_RAISES(-(x > 0), "neg", "bool");
}

TEST_P(Errors, NameOtherBadArguments) {
  const Tensor x = matrix_x();

  EXPECT_RAISES(x.t().view({6}), "view", "reshape");
  EXPECT_RAISES(x.reshape({-1, -1}), "reshape", "-1");
  EXPECT_RAISES(x.slice(0, 0, 2, 0), "slice", "step");
  EXPECT_RAISES(x.split(0), "split");
  EXPECT_RAISES(x.unsqueeze(0).t(), "t");
  EXPECT_RAISES(cat({}), "cat");
  EXPECT_RAISES(x.gather(0, longs({{0, 0, 0}})), "gather");
  EXPECT_RAISES(x.narrow(0, 0, 0).amax({0}), "amax");
  EXPECT_RAISES(dropout(x, 1.5, true), "dropout", "1.5");
  EXPECT_RAISES(longs({2}).pow(-1), "pow", "-1");
  EXPECT_RAISES(x[0].expand({3, 2}).add_(x), "add_");
}

LACUNA_SUITE(MixedDevices, std::vector{devices().back()});

TEST_P(MixedDevices, RaiseAndNameBoth) {
  const Tensor x = matrix_x();
  const Tensor a = matrix_a();

  EXPECT_RAISES(x + x.cpu(), "add", "cpu", "cuda");
  EXPECT_RAISES(x.cpu().mul_(x), "mul_", "cpu", "cuda");
  EXPECT_RAISES(exp_out(x.cpu(), x), "exp_out", "cpu", "cuda");
  EXPECT_RAISES(sum_out(x.cpu(), x, {0}), "sum_out", "cpu", "cuda");
  EXPECT_RAISES(mm(x, x.t().cpu()), "mm", "cpu", "cuda");
  EXPECT_RAISES(cat({x, x, x.cpu()}), "cat", "cpu", "cuda");
  EXPECT_RAISES(x.index_select(0, tensor({0})), "index_select", "cpu", "cuda");
  EXPECT_RAISES(a + a.cpu(), "add", "cpu", "cuda");
  EXPECT_RAISES(a.cpu() * x.t(), "mul", "cpu", "cuda");
  EXPECT_RAISES(sparse::mm(a, x.cpu()), "mm", "cpu", "cuda");
  EXPECT_RAISES(sparse::sddmm(a.cpu(), x.narrow(0, 0, 2), x), "sddmm", "cpu", "cuda");
  EXPECT_RAISES(x.t().cpu().sparse_mask(a), "sparse_mask", "cpu", "cuda");
  EXPECT_RAISES(a.with_values(x.cpu()), "with_values", "cpu", "cuda");
  EXPECT_RAISES(sparse_coo_tensor(tensor({{0}}), dense({1}), {1}), "sparse_coo_tensor", "cpu",
                "cuda");
}

TEST_P(MixedDevices, AnAccessorNeedsTheCpu) {
  const Tensor x = matrix_x();

  EXPECT_RAISES((x.accessor<double, 2>()), "accessor", "cuda");
}

TEST_P(MixedDevices, AllowAScalarOnTheCpu) {
  const Tensor scale = tensor(3.0, dtype(kFloat64).requires_grad(true));

  const Tensor y = scale * dense({1, 2});
  y.sum().backward();

  EXPECT_DENSE(y, {3, 6});
  EXPECT_TRUE(scale.grad().is_cpu());
  EXPECT_EQ(scale.grad().item<double>(), 3);
}

}  // namespace
}  // namespace lacuna::test
