// Running sums and sorting, at the lengths where their kernels change method or split the work.

#include <cmath>
#include <string>

#include "harness/fixture.h"
#include "harness/reference.h"

namespace lacuna::test {
namespace {

std::string trace(const Shape& sizes, int64_t dim, ScalarType dtype) {
  return (testing::Message() << IntArrayRef(sizes) << " along " << dim << " in " << dtype)
      .GetString();
}

Array reversed(const Array& x, int64_t dim) {
  return ref::map_lines(x, dim, x.size(dim),
                        [](const Numbers& line) { return Numbers(line.rbegin(), line.rend()); });
}

LACUNA_SUITE(LongCumsum, targets());

TEST_P(LongCumsum, AndItsGradientAreExactAcrossBlocksAndPanels) {
  for (const Shape& sizes :
       std::vector<Shape>{{3, 31}, {32, 33}, {3, 1024}, {2, 1025}, {2, 33, 1030}, {33'001, 2}}) {
    const Array x = Array::integers(sizes, -9, 9, 1);
    for (const int64_t dim : {0, 1}) {
      const Array sums = ref::cumsum(x, dim);
      for (const ScalarType dtype : {kFloat64, kFloat32, kInt8}) {
        EXPECT_DENSE(dense(x, dtype).cumsum(dim), sums, kExact) << trace(sizes, dim, dtype);
      }
      const Tensor input = leaf(x);
      input.cumsum(dim).backward(dense(x));
      EXPECT_DENSE(input.grad(), reversed(ref::cumsum(reversed(x, dim), dim), dim), kExact)
          << trace(sizes, dim, kFloat64);
    }
  }
}

TEST_P(LongCumsum, RoundsEachSumOnce) {
  for (const ScalarType dtype : {kFloat32, kBFloat16}) {
    const Array x = Array::full({100'000}, rounded(0.1, dtype));

    EXPECT_DENSE(dense(x, dtype).cumsum(0), rounded(ref::cumsum(x, 0), dtype), kExact) << dtype;
  }
}

/// Numbers of many magnitudes and many ties. Floats include NaN, infinities and zeros of both
/// signs.
Array keys(const Shape& sizes, ScalarType dtype) {
  const Numbers special = {kNaN, -kNaN, kInf, -kInf, 0.0, -0.0, 1e-40, -1e-40};
  const Array kinds = Array::integers(sizes, 0, 63, 1);
  return rounded(
      ref::zip(kinds, Array::integers(sizes, -40, 40, 2),
               [&](double kind, double number) {
                 if (kind < 8 && isFloatingType(dtype)) return special[static_cast<size_t>(kind)];
                 return kind < 32 ? number : std::ldexp(number + 0.25, static_cast<int>(kind) - 20);
               }),
      dtype);
}

Array signs(const Array& x) {
  return ref::map(x, [](double value) { return value == 0 && std::signbit(value); });
}

class LongSort : public DeviceTest {
 protected:
  void expect_ranked(const std::tuple<Tensor, Tensor>& actual, const Array& x, int64_t dim,
                     const Array& order) const {
    const auto& [values, positions] = actual;
    const Array expected = ref::gather(x, dim, order);
    EXPECT_DENSE(positions, order);
    EXPECT_DENSE(values, expected, kExact);
    EXPECT_TRUE(matches(signs(read(values)), signs(expected), kExact));
  }
};
INSTANTIATE_TEST_SUITE_P(, LongSort, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(LongSort, IsStableWithNaNLastAndEqualZeros) {
  const std::vector<std::pair<Shape, int64_t>> problems = {
      {{3, 47}, 1}, {{3, 48}, 1}, {{257, 5}, 0}, {{400, 49}, 1}, {{70'001}, 0}};
  for (const auto& [sizes, dim] : problems) {
    for (const ScalarType dtype : {kFloat32, kFloat64, kBFloat16, kInt64, kInt32, kUInt8}) {
      const Array x = keys(sizes, dtype);
      for (const bool descending : {false, true}) {
        SCOPED_TRACE(trace(sizes, dim, dtype) + (descending ? ", descending" : ""));
        expect_ranked(dense(x, dtype).sort(dim, descending), x, dim,
                      ref::argsort(x, dim, descending, sizes[dim]));
      }
    }
  }
}

TEST_P(LongSort, OrdersRunsOfAnyLengthThatDifferOnlyInTheirLastBits) {
  for (const int64_t leads : {3, 60, 2000}) {
    const Array x =
        ref::zip(Array::integers({2000}, 1, leads, 1), Array::integers({2000}, 0, 500, 2),
                 [](double lead, double last) { return lead + last * 0x1p-40; });

    expect_ranked(dense(x).sort(0), x, 0, ref::argsort(x, 0, false, 2000));
  }
}

TEST_P(LongSort, TopkIsTheStartOfTheSortByHeapAndByRadix) {
  for (const ScalarType dtype : {kFloat32, kFloat64, kInt32}) {
    const Array shuffled = keys({3, 3200}, dtype);
    // In one direction, every element of a sorted line displaces one that is kept.
    const Array ascending = ref::gather(shuffled, 1, ref::argsort(shuffled, 1, false, 3200));
    for (const Array& x : {shuffled, ascending}) {
      for (const bool largest : {false, true}) {
        const Array order = ref::argsort(x, 1, largest, 3200);
        for (const int64_t k : {1, 7, 100, 101, 3199}) {
          SCOPED_TRACE(trace({k}, 1, dtype) + (largest ? ", largest" : ""));
          expect_ranked(dense(x, dtype).topk(k, 1, largest), x, 1, ref::slice(order, 1, 0, k));
        }
      }
    }
  }
}

TEST_P(LongSort, OrdersIntegersThatFloat64CannotTellApart) {
  const Tensor x = longs({2, 0, 1}) + (int64_t{1} << 62);

  EXPECT_DENSE(cat({x, -x}).repeat({20}).argsort().slice(0, 0, std::nullopt, 20),
               {3, 5, 4, 1, 2, 0});
}

}  // namespace
}  // namespace lacuna::test
