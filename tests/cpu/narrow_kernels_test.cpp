// Kernels that read and write 16-bit floats as they are.

#include <bit>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "cpu/operands.h"
#include "harness/fixture.h"
#include "harness/reference.h"

namespace lacuna::test {
namespace {

constexpr std::array kNarrowFloats = {kBFloat16, kFloat16};

/// Every bit pattern, and then one more, so that the last pack is partial.
template <class Narrow>
std::vector<Narrow> every_number() {
  std::vector<Narrow> numbers((1 << 16) + 1);
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = std::bit_cast<Narrow>(static_cast<uint16_t>(i));
  return numbers;
}

/// Whether `actual` holds `function` of each number, rounded once by the scalar conversion.
template <class Narrow>
bool holds_rounded(const Tensor& actual, const std::vector<Narrow>& numbers,
                   float (*function)(float)) {
  const Tensor host = actual.cpu().contiguous();
  return std::ranges::equal(
      numbers, std::span(host.data_ptr<Narrow>(), numbers.size()), [&](float x, float found) {
        const float expected = Narrow(function(x));
        return std::isnan(expected) ? std::isnan(found)
                                    : std::bit_cast<int>(found) == std::bit_cast<int>(expected);
      });
}

template <class Narrow>
void expect_one_rounding(ScalarType dtype, Device device) {
  std::vector<Narrow> numbers = every_number<Narrow>();
  const Tensor x = from_blob(numbers.data(), {std::ssize(numbers)}, dtype).to(device);

  EXPECT_TRUE(holds_rounded(-x, numbers, [](float v) { return -v; }));
  // Half of these products are ties.
  EXPECT_TRUE(holds_rounded(x * 1.5, numbers, [](float v) { return v * 1.5F; }));
  // This factor is no 16-bit number.
  EXPECT_TRUE(holds_rounded(x * 1.0031, numbers, [](float v) { return v * 1.0031F; }));
  EXPECT_TRUE(
      holds_rounded((x.to(kFloat32) * 1.5).to(dtype), numbers, [](float v) { return v * 1.5F; }));
}

LACUNA_SUITE(NarrowKernels, targets());

TEST_P(NarrowKernels, MapsAndCastsRoundEveryNumberOnce) {
  expect_one_rounding<BFloat16>(kBFloat16, device());
  expect_one_rounding<Half>(kFloat16, device());
}

TEST_P(NarrowKernels, ColumnsBroadcastOverRowsThatEndInAShortTile) {
  for (const int64_t width : {4096 + 16, 16'384 + 16}) {
    const Array x = whole({3, width}, 1);
    const Array column = whole({3, 1}, 2);
    const Array expected = ref::zip(x, ref::expand(column, x.sizes), std::multiplies());
    for (const Strides strides : {Strides::Contiguous, Strides::Sliced})
      EXPECT_DENSE(make_dense(x, kBFloat16, device(), strides) * dense(column, kBFloat16), expected,
                   kExact);
  }
}

TEST_P(NarrowKernels, LayersGiveTheRoundedResultsOfFloat32) {
  const std::vector<std::function<Tensor(const Tensor&)>> layers = {
      [](const Tensor& x) { return x.softmax(0); },
      [](const Tensor& x) { return x.log_softmax(1); },
      [](const Tensor& x) { return x.softmax(2); },
      [](const Tensor& x) { return layer_norm(x, x.size(2)); },
      [](const Tensor& x) { return batch_norm(x, {}, {}, {}, {}, true, 0.1, 1e-5, false); },
      [](const Tensor& x) { return x.norm(2, 1); },
      [](const Tensor& x) { return x.mean(2); }};
  for (const Shape& sizes : {Shape{5, 13, 5}, Shape{70, 65, 1}, Shape{3, 70, 301}}) {
    for (const ScalarType dtype : kNarrowFloats) {
      for (size_t i = 0; i < layers.size(); ++i) {
        SCOPED_TRACE(testing::Message() << IntArrayRef(sizes) << dtype << " layer " << i);
        const Tensor x = dense(whole(sizes, 1), dtype).requires_grad_();
        const Tensor wide = dense(whole(sizes, 1), kFloat64).requires_grad_();
        const Tensor expected = layers[i](wide);
        const Array grad = whole(expected.sizes().vec(), 2);

        layers[i](x).backward(dense(grad, dtype));
        expected.backward(dense(grad, kFloat64));

        // Half a unit in the last place, and the error of float32.
        const double unit = dtype == kBFloat16 ? 0x1.01p-8 : 0x1.01p-11;
        EXPECT_TRUE(allclose(layers[i](x.detach()).to(kFloat64), expected, unit, 1e-5));
        EXPECT_TRUE(allclose(x.grad().to(kFloat64), wide.grad(), unit, 1e-4));
      }
    }
  }
}

TEST_P(NarrowKernels, TheGradientOfABroadcastFactorIsSummedBeforeItIsRounded) {
  for (const int64_t width : kWidths) {
    // Each pair of terms sums to 1, but 289 is no bfloat16.
    const Tensor x = dense(Array::of({2, 1}, {17, 16}), kBFloat16).repeat({3, width});
    const Tensor grad = dense(Array::of({2, 1}, {17, -18}), kBFloat16).repeat({3, width});
    const Tensor factor = ones({width}, x.options()).requires_grad_();

    (x * factor).backward(grad);

    EXPECT_DENSE(factor.grad(), Array::full({width}, 3), kExact);
  }
}

TEST_P(NarrowKernels, ProductsCoverLinesOfAnyLengthInEitherDim) {
  for (const int64_t length : {1, 7, 8, 17, 130, 5001}) {
    // Line i holds -1 but for a 2 at its place i.
    const int64_t lines = std::min<int64_t>(length, 19);
    Array factors = Array::full({lines, length}, -1);
    for (int64_t i = 0; i < lines; ++i) factors.values[i * length + i] = 2;
    const double product = length % 2 == 1 ? 2 : -2;
    for (const ScalarType dtype : {kFloat64, kFloat32, kBFloat16, kFloat16}) {
      const Tensor x = dense(factors, dtype).requires_grad_();

      x.prod(1).sum().backward();

      EXPECT_DENSE(x.detach().prod(1), Array::full({lines}, product), kExact);
      EXPECT_DENSE(x.detach().t().prod(0), Array::full({lines}, product), kExact);
      EXPECT_DENSE(x.grad(), ref::map(factors, [=](double v) { return product / v; }), kExact);
    }
  }
}

TEST_P(NarrowKernels, ProductsMayLeaveTheRangeOfFloat64OnTheWay) {
  const auto expect_product = [&](const Tensor& factors, double product) {
    const Tensor columns = factors.unsqueeze(1).repeat({1, 20});
    EXPECT_EQ(factors.prod().item<double>(), product);
    EXPECT_DENSE(columns.prod(0), Array::full({20}, product), kExact);
    EXPECT_DENSE(columns.t().prod(1), Array::full({20}, product), kExact);
    EXPECT_EQ(factors.clone().requires_grad_().prod().item<double>(), product);
  };
  const auto repeated = [&](double factor) { return full({20'000}, factor, on(kFloat32)); };
  // The square of this is subnormal, and so would lose the last bit.
  const double tiny = std::ldexp(1 + 0x1p-20, -530);

  expect_product(cat({repeated(2), repeated(0.5)}), 1);
  expect_product(dense({2, -0.5}, kFloat32).repeat({20'001}), -1);
  expect_product(cat({repeated(1e30), repeated(0)}), 0);
  expect_product(repeated(2), INFINITY);
  expect_product(dense({tiny, tiny, 0x1p530, 0x1p530}), 1 + 0x1p-19 + 0x1p-40);
  EXPECT_TRUE(std::signbit(dense({-tiny, tiny, 0}).prod().item<double>()));
}

TEST_P(NarrowKernels, TotalErrorsCoverSeveralBlocks) {
  const Array x = whole({70'001}, 1);
  const Array y = whole({70'001}, 2);
  double distance = 0;
  double half_square = 0;
  for (size_t i = 0; i < x.values.size(); ++i) {
    distance += std::abs(x.values[i] - y.values[i]);
    half_square += std::pow(x.values[i] - y.values[i], 2) / 2;
  }
  for (const ScalarType dtype : {kFloat32, kBFloat16}) {
    const Tensor a = dense(x, dtype);
    const Tensor b = dense(y, dtype);

    EXPECT_EQ(loss_terms::total_distance("test", a, b, kFloat32).item<double>(), distance);
    EXPECT_EQ(loss_terms::total_huber("test", a, b, INFINITY, kFloat32).item<double>(),
              half_square);
  }
}

TEST_P(NarrowKernels, StepsReadNarrowGradientsAndKeepWhatRoundingWouldLose) {
  for (const int64_t length : {1, 17, 70'001}) {
    const Array slopes = whole({length}, 1);
    for (const ScalarType dtype : kNarrowFloats) {
      const Tensor parameter = dense(Array::full({length}, 8), dtype).requires_grad_();
      parameter.mutable_grad() = dense(slopes, dtype);
      optim::SGD optimizer({parameter}, 0x1p-8);

      for (int step = 0; step < 16; ++step) optimizer.step();

      EXPECT_DENSE(parameter.detach(), ref::map(slopes, [](double g) { return 8 - g / 16; }),
                   kExact);
    }
  }
}

}  // namespace
}  // namespace lacuna::test
