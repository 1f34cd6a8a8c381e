#include <bit>
#include <cmath>
#include <sstream>

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

template <class T>
std::string printed(const T& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

TEST(UndefinedTensor, AnswersDefinedAndPrints) {
  EXPECT_FALSE(Tensor().defined());
  EXPECT_NE(printed(Tensor()).find("undefined"), std::string::npos);
}

TEST(UndefinedTensor, RaisesInEveryOp) {
  const Tensor nothing;
  const Tensor x = ones({2, 2});

  EXPECT_RAISES(nothing.sizes(), "undefined");
  EXPECT_RAISES(nothing.sum(), "undefined");
  EXPECT_RAISES(nothing.clone(), "undefined");
  EXPECT_RAISES(nothing.backward(), "undefined");
  EXPECT_RAISES(x + nothing, "undefined");
  EXPECT_RAISES(mm(nothing, x), "undefined");
  EXPECT_RAISES(cat({x, nothing}), "undefined");
  EXPECT_RAISES(x.copy_(nothing), "undefined");
  EXPECT_RAISES(x.add_(nothing), "undefined");
  EXPECT_RAISES(x.set_data(nothing), "undefined");
  EXPECT_RAISES(nothing.resize_({1}), "undefined");
  EXPECT_RAISES(nothing.uniform_(), "undefined");
  EXPECT_RAISES(nothing.retain_grad(), "undefined");
  EXPECT_RAISES(zeros_like(nothing), "undefined");
}

TEST(Options, DefaultToFloat32OnTheCpuWithoutGradient) {
  const Tensor x = zeros({2});

  EXPECT_EQ(x.dtype(), kFloat32);
  EXPECT_EQ(x.device(), Device(kCPU));
  EXPECT_EQ(x.layout(), kStrided);
  EXPECT_FALSE(x.requires_grad());
}

TEST(Options, RecordWhichFieldsWereSet) {
  const TensorOptions merged = dtype(kInt8).requires_grad(true).merge_in(dtype(kFloat16));

  EXPECT_EQ(merged.dtype_opt(), kFloat16);
  EXPECT_TRUE(merged.requires_grad());
  EXPECT_FALSE(merged.has_device());
  EXPECT_FALSE(merged.has_layout());
}

TEST(DeviceName, ParsesAndPrints) {
  EXPECT_EQ(Device("cpu"), Device(kCPU));
  EXPECT_EQ(Device("cuda:1"), Device(kCUDA, 1));
  EXPECT_FALSE(Device("cuda").has_index());
  EXPECT_EQ(printed(Device(kCUDA, 1)), "cuda:1");
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x"}) EXPECT_RAISES(Device(name), name);
}

TEST(DeviceName, OfAnAbsentGpuRaises) {
  const Device absent(kCUDA, static_cast<int>(cuda::device_count()));

  EXPECT_THROW(zeros({2}, absent), Error);
  EXPECT_THROW(zeros({2}).to(absent), Error);
}

static_assert(kDtypeOf<bool> == kBool && kDtypeOf<uint8_t> == kUInt8 && kDtypeOf<int8_t> == kInt8);
static_assert(kDtypeOf<int16_t> == kInt16 && kDtypeOf<int32_t> == kInt32);
static_assert(kDtypeOf<int64_t> == kInt64 && kDtypeOf<float> == kFloat32);
static_assert(kDtypeOf<Half> == kFloat16 && kDtypeOf<BFloat16> == kBFloat16);
static_assert(!std::equality_comparable<TensorOptions>);
static_assert(std::is_same_v<Variable, Tensor>);
static_assert(!std::is_convertible_v<Tensor, double> && !std::is_convertible_v<Tensor, bool>);

TEST(Sizes, IteratePrintCompareAndCopyOut) {
  const Tensor x = zeros({2, 3, 4});

  EXPECT_EQ(x.sizes(), Shape({2, 3, 4}));
  EXPECT_NE(x.sizes(), x.strides());
  EXPECT_EQ(x.strides().vec(), Shape({12, 4, 1}));
  EXPECT_EQ(printed(x.sizes()), "[2, 3, 4]");
  EXPECT_EQ(x.size(-1), 4);
  EXPECT_EQ(x.stride(-3), 12);
  EXPECT_RAISES(x.size(3), "size", "3");
}

TEST(Sizes, RaiseWhenNegativeOrOverflowing) {
  constexpr int64_t kHuge = int64_t{1} << 62;
  const Tensor long_view = zeros({1}).expand({kHuge});

  EXPECT_RAISES(empty({kHuge, 4}), "empty");
  EXPECT_RAISES(ones({kHuge}, kFloat64), "ones", "byte");
  EXPECT_RAISES(zeros({2, -3}), "zeros", "-3");
  EXPECT_RAISES(zeros({1}).expand({kHuge, 4}), "expand");
  EXPECT_RAISES(zeros({4}).reshape({kHuge + 1, 4}), "reshape");
  EXPECT_RAISES(zeros({4}).resize_({kHuge, 4}), "resize_");
  EXPECT_RAISES(cat({long_view, long_view, long_view, long_view}), "cat");
  EXPECT_RAISES(zeros({4}).as_strided({5}, {kHuge}), "as_strided");
  EXPECT_RAISES(zeros({4}).as_strided({5}, {1}), "as_strided", "4 elements");
  EXPECT_RAISES(zeros({4}).as_strided({2}, {1}, INT64_MAX), "as_strided");
  EXPECT_RAISES(zeros({4}).repeat({kHuge}), "repeat");
  EXPECT_RAISES(pad(zeros({4}), {kHuge, kHuge}), "pad");
  EXPECT_THROW(zeros(Shape(kMaxDims + 1, 1)), Error);
}

TEST(Elements, DataPtrChecksDtypeAndLayout) {
  const Tensor x = tensor({1.5, 2.5});

  EXPECT_EQ(x.data_ptr<const float>()[1], 2.5F);
  EXPECT_RAISES(x.data_ptr<double>(), "data_ptr", "float64", "float32");
  EXPECT_RAISES(x.to_sparse().data_ptr<float>(), "data_ptr", "sparse");
}

TEST(Elements, FromBlobSharesTheCallersMemory) {
  std::array<double, 4> numbers = {1, 2, 3, 4};

  from_blob(numbers.data(), {2, 2}, kFloat64)[1].mul_(10);

  EXPECT_EQ(numbers, (std::array<double, 4>{1, 2, 30, 40}));
  EXPECT_RAISES(from_blob(nullptr, {2}), "from_blob", "null");
}

/// Checks each finite value of a 16-bit format, and the floats around the midpoint to the next.
template <class Narrow>
void expect_nearest_even_rounding(int fraction_bits, int bias) {
  const int infinity = (2 * bias + 1) << fraction_bits;
  const auto value_of = [&](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits);
  };
  const auto bits_of = [](float value) { return int{std::bit_cast<uint16_t>(Narrow(value))}; };
  for (int bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(value_of(bits));
    const auto midpoint = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    ASSERT_EQ(static_cast<float>(std::bit_cast<Narrow>(static_cast<uint16_t>(bits))), value);
    ASSERT_EQ(bits_of(value), bits);
    ASSERT_EQ(bits_of(-value), bits + 0x8000);
    ASSERT_EQ(bits_of(std::nextafter(midpoint, 0.0F)), bits);
    ASSERT_EQ(bits_of(midpoint), bits + bits % 2);
    ASSERT_EQ(bits_of(std::nextafter(midpoint, INFINITY)), bits + 1);
  }
  EXPECT_EQ(static_cast<float>(Narrow(-INFINITY)), -INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Narrow(NAN))));
  // Truncating this NaN would give infinity.
  EXPECT_TRUE(std::isnan(static_cast<float>(Narrow(std::bit_cast<float>(0x7f800001U)))));
}

TEST(NarrowFloats, HalfRoundsToNearestEven) { expect_nearest_even_rounding<Half>(10, 15); }
TEST(NarrowFloats, BFloat16RoundsToNearestEven) { expect_nearest_even_rounding<BFloat16>(7, 127); }

LACUNA_SUITE(TensorBasics, devices());

TEST_P(TensorBasics, CopiesOfAHandleShareElementsAndGradient) {
  const Tensor x = dense({1, 2});
  const Tensors copies = {x};

  copies[0].mul_(2).requires_grad_();
  x.sum().backward();

  EXPECT_DENSE(x, {2, 4});
  EXPECT_DENSE(copies[0].grad(), {1, 1});
}

TEST_P(TensorBasics, ItemNeedsOneElementAndKeepsAllOfAnInt64) {
  constexpr int64_t kOdd = (int64_t{1} << 62) + 1;

  EXPECT_EQ(full({1, 1}, kOdd, on(kInt64)).item<int64_t>(), kOdd);
  EXPECT_EQ(matrix_x()[2][1].item<double>(), 6);
  EXPECT_RAISES(matrix_x().item(), "item");
}

TEST_P(TensorBasics, DerivedTensorsTakeUnsetOptionsFromTheSource) {
  const Tensor x = dense({1, 2}, kInt16);

  EXPECT_EQ(zeros_like(x).dtype(), kInt16);
  EXPECT_EQ(x.to(kCPU).dtype(), kInt16);
  EXPECT_EQ(zeros_like(x, kFloat16).device(), device());
  EXPECT_EQ(x.to(kFloat16).device(), device());
  EXPECT_DENSE(x.new_full({1}, 2.5), {2});
  EXPECT_DENSE(x.new_ones({1}, kFloat16), {1});
  EXPECT_DENSE(matrix_a().new_zeros({1}), {0});
  EXPECT_EQ(x.new_empty({1}).dtype(), kInt16);
  EXPECT_TRUE(ones_like(x, dtype(kFloat32).requires_grad(true)).requires_grad());
}

TEST_P(TensorBasics, ConversionsThatChangeNothingCopyOnlyOnRequest) {
  const Tensor x = matrix_x();

  EXPECT_TRUE(x.to(device().type()).is_same(x));
  EXPECT_TRUE(x.to(kFloat64).is_same(x));
  EXPECT_TRUE(x.type_as(x).is_same(x));
  EXPECT_TRUE(x.contiguous().is_same(x));
  x.to(kFloat64, false, true).zero_();
  x.clone().zero_();
  EXPECT_DENSE(x, {{1, 2}, {3, 4}, {5, 6}});
}

TEST_P(TensorBasics, ClonesOfEveryDtypeAreIndependent) {
  for (const ScalarType dtype : kAllDtypes) {
    const Tensor x = dense({1, 0}, dtype);
    const Tensor copy = x.clone();

    x.zero_();

    EXPECT_EQ(copy.dtype(), dtype);
    EXPECT_DENSE(copy, {1, 0});
  }
}

TEST_P(TensorBasics, CopyBroadcastsAndConvertsDtypeAndDevice) {
  for (const bool non_blocking : {false, true}) {
    const Tensor target = zeros({2, 2}, on(kInt32)).t();
    const void* buffer = target.data_ptr();

    target.copy_(tensor({1.75, -2.75}), non_blocking);

    EXPECT_DENSE(target, {{1, -2}, {1, -2}});
    EXPECT_EQ(target.dtype(), kInt32);
    EXPECT_EQ(target.data_ptr(), buffer);
  }
}

TEST_P(TensorBasics, AssigningToATemporaryWritesItsElements) {
  const Tensor x = matrix_x();

  x[0] = dense({7, 8});
  x[2] = 0;

  EXPECT_DENSE(x, {{7, 8}, {3, 4}, {0, 0}});
}

TEST_P(TensorBasics, ViewsShareElementsWithTheirSource) {
  const Tensor x = matrix_x();

  x.t()[1].narrow(0, 1, 2).fill_(0);
  x.reshape({6}).slice(0, 0, 6, 4).mul_(10);

  EXPECT_DENSE(x, {{10, 2}, {3, 0}, {50, 0}});
}

TEST_P(TensorBasics, WritingFromAnOverlappingViewReadsTheOldValues) {
  const Tensor square = dense({{1, 2}, {3, 4}});
  const Tensor line = dense({1, 2, 3, 4});

  square.add_(square.t());
  line.slice(0, 1).copy_(line.slice(0, 0, 3));

  EXPECT_DENSE(square, {{2, 5}, {5, 8}});
  EXPECT_DENSE(line, {1, 1, 2, 3});
}

}  // namespace
}  // namespace lacuna::test
