#include <cmath>

#include "cpu/operands.h"
#include "harness/fixture.h"
#include "harness/reference.h"

namespace lacuna::test {
namespace {

std::string trace(const Shape& sizes, ScalarType dtype) {
  return (testing::Message() << IntArrayRef(sizes) << " " << dtype).GetString();
}

LACUNA_SUITE(DenseKernels, targets());

TEST_P(DenseKernels, MapsCoverEveryLengthAndWriteNothingElse) {
  Shape lengths = {1023, 4097, 70'001};
  for (int64_t length = 1; length <= 67; ++length) lengths.push_back(length);
  for (const int64_t length : lengths) {
    const Array before = whole({length + 2}, 1);
    const Array other = whole({length}, 2);
    Array expected = before;
    for (int64_t i = 0; i < length; ++i) expected.values[i + 1] += 3 * other.values[i];
    for (const ScalarType dtype : {kFloat64, kFloat32, kBFloat16, kInt64, kInt32, kInt8}) {
      const Tensor padded = dense(before, dtype);
      padded.narrow(0, 1, length).add_(dense(other, dtype), 3);
      ASSERT_TRUE(is_dense(padded, expected, kExact)) << trace({length}, dtype);
    }
  }
}

TEST_P(DenseKernels, MapsMixStridesBroadcastsAndDtypesAcrossTiles) {
  for (const Shape& sizes : {Shape{301, 259}, Shape{3, 9001}, Shape{9001, 3}, Shape{17, 33, 65}}) {
    const Array a = whole(sizes, 1);
    const Array b = whole(sizes, 2);
    const Array row = whole({sizes.back()}, 3);
    const Array expected = ref::zip(ref::zip(a, b, std::minus()), row, std::multiplies());
    for (const ScalarType dtype : {kFloat64, kFloat32, kFloat16, kInt8}) {
      SCOPED_TRACE(trace(sizes, dtype));
      const Tensor transposed = make_dense(a, dtype, device(), Strides::Transposed);
      const Tensor sliced = make_dense(b, kFloat32, device(), Strides::Sliced);
      EXPECT_DENSE(transposed.contiguous(), a, kExact);
      EXPECT_DENSE((transposed - sliced) * dense(row, dtype), expected, kExact);
    }
  }
}

TEST_P(DenseKernels, MapsBroadcastAlongRowsOfAnyLength) {
  for (const int64_t width : {2, 3, 7, 15, 16, 40, 63, 64, 100}) {
    for (const Shape& part : {Shape{101, 3, 1}, Shape{width}, Shape{101, 1, width}}) {
      const Array x = whole({101, 3, width}, 1);
      const Array y = whole(part, 2);
      const Array spread = ref::expand(y, x.sizes);
      const Array products = ref::zip(x, spread, std::multiplies());
      for (const ScalarType dtype : {kFloat64, kFloat32, kBFloat16, kInt32, kInt8}) {
        SCOPED_TRACE(trace(joined(part, {width}), dtype));
        EXPECT_DENSE(dense(y, dtype).expand(x.sizes).contiguous(), spread, kExact);
        EXPECT_DENSE(dense(x, dtype) * dense(y, dtype), products, kExact);
      }
    }
  }
}

TEST_P(DenseKernels, BytesWrapAndBoolsStayBools) {
  const Array bytes = Array::integers({1001}, 0, 255, 1);
  const Array a = Array::integers({1001}, 0, 1, 2);
  const Array b = Array::integers({1001}, 0, 1, 3);

  EXPECT_DENSE(dense(bytes, kUInt8) * 3 + 200,
               ref::map(bytes, [](double x) { return std::fmod(x * 3 + 200, 256); }));
  EXPECT_DENSE(dense(a, kBool) ^ ~dense(b, kBool), ref::zip(a, b, std::equal_to()));
  EXPECT_DENSE((dense(a, kBool) + dense(b, kBool)).to(kInt32), ref::zip(a, b, std::logical_or()));
}

TEST_P(DenseKernels, CastsOfLongArraysRoundToTheNearestEvenHalf) {
  // Steps of a quarter of the spacing, from below the subnormals to beyond the largest.
  const Array x = Array::generate({45, 2, 23}, [](const Shape& at) {
    return std::ldexp((at[1] == 0 ? 1 : -1) * (2 - static_cast<double>(at[2]) / 4096),
                      static_cast<int>(at[0]) - 28);
  });

  EXPECT_DENSE(dense(x, kFloat32).to(kFloat16).to(kFloat32), rounded(x, kFloat16), kExact);
}

TEST_P(DenseKernels, SumsOfConvertedAndSquaredTermsCoverEveryBlock) {
  for (const Shape& sizes : {Shape{2, 20'001, 1}, Shape{1500, 7, 3}, Shape{3, 70, 300}}) {
    const Array x = whole(sizes, 1);
    const Array squares = ref::zip(x, x, std::multiplies());
    const Tensor input = dense(x, kFloat32);

    EXPECT_DENSE(dense(x, kInt8).sum({1}), ref::reduce(x, {1}, false, ref::sum));
    EXPECT_DENSE(dense(x, kFloat16).amax({1}), ref::reduce(x, {1}, false, ref::max), kExact);
    EXPECT_DENSE(input.norm(2, {1}).square().round(), ref::reduce(squares, {1}, false, ref::sum),
                 kExact);
    EXPECT_DENSE(dense(x, kBFloat16).sum({1}),
                 rounded(ref::reduce(x, {1}, false, ref::sum), kBFloat16), kExact);
    const Array y = whole(sizes, 2);
    for (const ScalarType dtype : kWideFloats) {
      EXPECT_DENSE(dense(x, dtype).flatten().dot(dense(y, dtype).flatten()),
                   ref::sum(ref::zip(x, y, std::multiplies()).values), kExact);
    }
  }
}

/// Matrices that are short and tall at every width, and two with one very long dim.
std::vector<Shape> reduction_sizes() {
  std::vector<Shape> all = {{2, 70'001}, {70'001, 2}, {13, 67, 19}, {2, 65, 257}};
  for (const int64_t width : kWidths) all.insert(all.end(), {{5, width}, {131, width}});
  return all;
}

TEST_P(DenseKernels, ReductionsMatchAlongEachDim) {
  for (const Shape& sizes : reduction_sizes()) {
    const Array x = Array::integers(sizes, -200, 200, 1);
    for (const int64_t dim : {0, 1}) {
      const Array sums = ref::reduce(x, {dim}, false, ref::sum);
      const Array maxima = ref::reduce(x, {dim}, false, ref::max);
      const Array first_minima = ref::reduce(x, {dim}, false, ref::argmin);
      for (const ScalarType dtype : {kFloat32, kFloat64, kInt64}) {
        SCOPED_TRACE(trace(joined(sizes, {dim}), dtype));
        const Tensor input = dense(x, dtype);
        EXPECT_DENSE(input.sum({dim}), sums, kExact);
        EXPECT_DENSE(input.amax({dim}), maxima, kExact);
        EXPECT_DENSE(input.argmin(dim), first_minima);
      }
    }
  }
}

TEST_P(DenseKernels, ReductionsFindANaNInAnyLane) {
  const Array x =
      Array::generate({67, 67}, [](const Shape& at) { return at[0] == at[1] ? kNaN : 1; });
  const Array positions = Array::generate({67}, [](const Shape& at) { return at[0]; });
  for (const ScalarType dtype : kWideFloats) {
    for (const int64_t dim : {0, 1}) {
      EXPECT_DENSE(dense(x, dtype).amax({dim}), Array::full({67}, kNaN));
      EXPECT_DENSE(dense(x, dtype).amin({dim}), Array::full({67}, kNaN));
      EXPECT_DENSE(dense(x, dtype).argmax(dim), positions);
      EXPECT_DENSE(dense(x, dtype).softmax(dim), Array::full({67, 67}, kNaN));
    }
  }
}

TEST_P(DenseKernels, SoftmaxAndItsGradientMatchAlongEachDim) {
  for (const Shape& sizes : reduction_sizes()) {
    const Array x = Array::random(sizes, 1);
    const Array incoming = whole(sizes, 2);
    for (const int64_t dim : {0, 1}) {
      const Array y = ref::softmax(x, dim);
      const Array totals = ref::reduce(incoming, {dim}, true, ref::sum);
      const Array gradient =
          ref::zip(incoming, ref::zip(y, totals, std::multiplies()), std::minus());
      for (const ScalarType dtype : kWideFloats) {
        SCOPED_TRACE(trace(joined(sizes, {dim}), dtype));
        const Tensor input = dense(x, dtype).requires_grad_();
        input.log_softmax(dim).backward(dense(incoming, dtype));
        EXPECT_DENSE(input.softmax(dim), y, Tolerance{4 * tolerance_of(dtype).relative, 0});
        EXPECT_DENSE(input.grad(), gradient);
      }
    }
  }
}

TEST_P(DenseKernels, GemmCoversTilesLongInnerDimsAndTransposes) {
  const std::vector<Shape> problems = {
      {1, 1, 1},     {7, 17, 3},   {129, 100, 67}, {530, 33, 270}, {3, 20'001, 5}, {40, 2100, 17},
      {2001, 16, 1}, {1, 7, 2001}, {1030, 19, 37}, {20, 270, 300}, {151, 17, 56},  {21, 300, 48}};
  for (const Shape& mkn : problems) {
    const Array a = whole({mkn[0], mkn[1]}, 1);
    const Array b = whole({mkn[1], mkn[2]}, 2);
    const Array bias = whole({mkn[2]}, 3);
    const Array expected = ref::matmul(a, b);
    for (const ScalarType dtype : kWideFloats) {
      EXPECT_DENSE(addmm(dense(bias, dtype), dense(a, dtype), dense(b, dtype)),
                   ref::zip(expected, bias, std::plus()), kExact)
          << trace(mkn, dtype);
      for (const Strides left : {Strides::Contiguous, Strides::Transposed}) {
        for (const Strides right : {Strides::Contiguous, Strides::Transposed}) {
          EXPECT_DENSE(
              mm(make_dense(a, dtype, device(), left), make_dense(b, dtype, device(), right)),
              expected, kExact)
              << trace(mkn, dtype);
        }
      }
    }
  }
}

TEST_P(DenseKernels, LargeBfloat16ProductsAreSummedInFloat32AndRoundedOnce) {
  // The emulated GPU would take seconds, and widens at any size.
  const Shape mkn = device().is_cpu() ? Shape{530, 490, 270} : Shape{53, 49, 27};
  const Tensor a = dense(whole({mkn[0], mkn[1]}, 1));
  const Tensor b = dense(whole({mkn[2], mkn[1]}, 2));
  const Tensor bias = dense(whole({mkn[2]}, 3));
  const Tensor incoming = dense(whole({mkn[0], mkn[2]}, 4));
  const auto narrow = [](const Tensor& tensor) { return tensor.to(kBFloat16); };
  const Tensor input = narrow(a).requires_grad_();
  const Tensor weight = narrow(b).requires_grad_();

  const Tensor output = linear(input, weight, narrow(bias));
  output.backward(narrow(incoming));

  EXPECT_TRUE(equal(output, narrow(a.mm(b.t()) + bias)));
  EXPECT_TRUE(equal(input.grad(), narrow(incoming.mm(b))));
  EXPECT_TRUE(equal(weight.grad(), narrow(incoming.t().mm(a))));
}

TEST_P(DenseKernels, Bfloat16ProductsAreRoundedOnceWithBatchesOddSizesAndACutInnerDim) {
  for (const Shape& bmkn :
       {Shape{3, 19, 21, 23}, Shape{40, 33, 99, 35}, Shape{1, 17, 15'000, 18}}) {
    const Array a = whole({bmkn[0], bmkn[1], bmkn[2]}, 1);
    const Array b = whole({bmkn[0], bmkn[2], bmkn[3]}, 2);
    EXPECT_TRUE(
        equal(bmm(dense(a, kBFloat16), dense(b, kBFloat16)), dense(ref::matmul(a, b), kBFloat16)))
        << trace(bmkn, kBFloat16);
  }
}

TEST_P(DenseKernels, LinearRectifiesAndGatesAcrossBlocksAndTiles) {
  // The last two cut the inner dim of the output and of the weight's gradient.
  for (const Shape& mkn : {Shape{3, 5, 2}, Shape{19, 1, 23}, Shape{200, 270, 300},
                           Shape{20, 11'000, 20}, Shape{9001, 17, 40}}) {
    const Array x = whole({mkn[0], mkn[1]}, 1);
    const Array w = whole({mkn[1], mkn[2]}, 2);
    const Array b = whole({mkn[2]}, 3);
    const Array incoming = whole({mkn[0], mkn[2]}, 4);
    const Array y = ref::zip(ref::matmul(x, w), b,
                             [](double sum, double bias) { return std::max(sum + bias, 0.0); });
    const Array grad = ref::zip(incoming, y, [](double g, double out) { return out > 0 ? g : 0; });
    const Tensor input = dense(x, kFloat32).requires_grad_();
    const Tensor weight = dense(ref::transpose(w, 0, 1), kFloat32).requires_grad_();
    const Tensor bias = dense(b, kFloat32).requires_grad_();

    const Tensor output = linear(input, weight, bias, Activation::ReLU);
    output.backward(dense(incoming, kFloat32));

    SCOPED_TRACE(trace(mkn, kFloat32));
    EXPECT_DENSE(output, y, kExact);
    EXPECT_DENSE(input.grad(), ref::matmul(grad, ref::transpose(w, 0, 1)), kExact);
    EXPECT_DENSE(weight.grad(), ref::matmul(ref::transpose(grad, 0, 1), x), kExact);
    EXPECT_DENSE(bias.grad(), ref::reduce(grad, {0}, false, ref::sum), kExact);
  }
}

TEST_P(DenseKernels, LinearWithReluTreatsNanAndInfinityAsReluDoes) {
  const Tensor input = ones({20, 1}, on(kFloat32));
  const Tensor weight = dense({{-1}, {NAN}, {2}, {0}}, kFloat32).repeat({5, 1}).requires_grad_();
  const Tensor incoming = dense({INFINITY, 1, 3, NAN}, kFloat32).repeat({20, 5});

  const Tensor output = linear(input, weight, {}, Activation::ReLU);
  output.backward(incoming);

  EXPECT_DENSE(output[19].narrow(0, 16, 4), {0, NAN, 2, 0});
  EXPECT_DENSE(weight.grad().narrow(0, 16, 4), {{0}, {20}, {60}, {0}});
}

TEST_P(DenseKernels, GemmTakesBatchesAndPaddedRows) {
  const Array a = whole({9, 33, 50}, 1);
  const Array b = whole({9, 40, 17}, 2);
  const Array narrowed = ref::slice(a, 2, 3, 40);
  for (const ScalarType dtype : kWideFloats) {
    const Tensor left = dense(a, dtype).narrow(2, 3, 40);
    EXPECT_DENSE(bmm(left, dense(b, dtype)), ref::matmul(narrowed, b), kExact);
    EXPECT_DENSE(matmul(left[4], dense(b, dtype)), ref::matmul(ref::select(narrowed, 0, 4), b),
                 kExact);
  }
}

TEST_P(DenseKernels, IndexSelectMovesAndAccumulatesRowsOfAnyWidth) {
  const Array index = Array::integers({333}, 0, 49, 1);
  for (const int64_t width : kWidths) {
    const Array x = whole({50, width}, 2);
    const Array incoming = whole({333, width}, 3);
    const Array expected = ref::index_select(x, 0, index);
    const Array gradient = from_entries({ref::unsqueeze(index, 0), incoming}, x.sizes).as_dense();
    for (const ScalarType dtype : {kFloat64, kFloat32, kFloat16, kInt8}) {
      EXPECT_DENSE(dense(x, dtype).index_select(0, longs(index)), expected)
          << trace({width}, dtype);
    }
    const Tensor input = dense(x, kFloat32).requires_grad_();
    input.index_select(0, longs(index)).backward(dense(incoming, kFloat32));
    EXPECT_DENSE(input.grad(), gradient, kExact) << width;
    EXPECT_DENSE(input.index_add(0, longs(index), dense(incoming, kFloat32)),
                 ref::zip(x, gradient, std::plus()), kExact)
        << width;
  }
}

TEST_P(DenseKernels, GatherAndScatterFollowTheirLinesAcrossTasks) {
  const Array x = whole({3, 70, 131}, 1);
  // Indices that span all lines along their dim, those of the first groups, and only some.
  const std::vector<std::pair<Shape, int64_t>> problems = {{{3, 90, 131}, 1}, {{3, 70, 200}, 2},
                                                           {{5, 70, 131}, 0}, {{2, 70, 9}, 2},
                                                           {{3, 69, 9}, 2},   {{1, 1030, 131}, 1}};
  for (const auto& [sizes, along] : problems) {
    SCOPED_TRACE(trace(joined(sizes, {along}), kFloat32));
    const Array index = Array::integers(sizes, 0, x.size(along) - 1, 2);
    const Array source = whole(sizes, 3);
    Array sums = x;
    Array replaced = x;
    Array winners = Array::full(x.sizes, -1);
    for_each_position(sizes, [&, dim = along](Shape at) {
      const int64_t from = index.offset(at);
      at[dim] = static_cast<int64_t>(index.values[from]);
      sums.add(at, source.values[from]);
      replaced.values[x.offset(at)] = source.values[from];
      winners.values[x.offset(at)] = static_cast<double>(from);
    });
    Array won = Array::full(sizes, 0);
    for (int64_t i = 0; i < x.numel(); ++i) {
      if (winners.values[i] >= 0) won.values[static_cast<size_t>(winners.values[i])] = x.values[i];
    }
    const Tensor input = dense(x, kFloat32);
    const Tensor values = dense(source, kFloat32).requires_grad_();

    const Tensor scattered = input.scatter(along, longs(index), values);
    scattered.backward(input);

    EXPECT_DENSE(input.gather(along, longs(index)), ref::gather(x, along, index), kExact);
    EXPECT_DENSE(input.scatter_add(along, longs(index), values), sums, kExact);
    EXPECT_DENSE(scattered, replaced, kExact);
    EXPECT_DENSE(values.grad(), won, kExact);
  }
}

TEST_P(DenseKernels, PadAndRollCoverEveryPiece) {
  const Array x = whole({23, 61, 53}, 1);
  const auto reflected = [](Shape at) {
    at[2] = 52 - std::abs(52 - std::abs(at[2] - 2));
    return at;
  };
  const Array padded = ref::rearrange(x, {23, 61, 58}, reflected);
  Array gradient = Array::full(x.sizes, 0);
  for_each_position(padded.sizes,
                    [&](const Shape& at) { gradient.add(reflected(at), padded(at)); });
  const Tensor input = leaf(x);

  const Tensor output = pad(input, {2, 3}, "reflect");
  output.backward(dense(padded));

  EXPECT_DENSE(output, padded, kExact);
  EXPECT_DENSE(input.grad(), gradient, kExact);
  EXPECT_DENSE(input.roll(5, 1), ref::cat({ref::slice(x, 1, 56, 5), ref::slice(x, 1, 0, 56)}, 1),
               kExact);
}

TEST_P(DenseKernels, ALogSoftmaxOfNanHasAGradientOfNan) {
  for (const ScalarType dtype : kWideFloats) {
    for (int64_t length = 1; length <= 80; ++length) {
      for (const int64_t dim : {0, 1}) {
        SCOPED_TRACE(trace({length, dim}, dtype));
        const Tensor input = full({length, length}, NAN, on(dtype)).requires_grad_();

        input.log_softmax(dim).sum().backward();

        EXPECT_TRUE(input.grad().isnan().all().item<bool>());
      }
    }
  }
}

TEST_P(DenseKernels, ALargeTotalInAVectorDoesNotSwallowSmallTerms) {
  // Adding 1 to this changes nothing in float32.
  constexpr double kTotal = 1 << 24;
  const Tensor index = zeros({1000}, on(kInt64));
  const Tensor terms = ones({1000}, on(kFloat32));
  const auto totals = [&] { return dense({kTotal, 0}, kFloat32); };

  EXPECT_DENSE(totals().index_add(0, index, terms), {kTotal + 1000, 0}, kExact);
  EXPECT_DENSE(totals().index_add_(0, index, terms), {kTotal + 1000, 0}, kExact);
  EXPECT_DENSE(totals().scatter_add_(0, index, terms), {kTotal + 1000, 0}, kExact);
}

TEST_P(DenseKernels, FillingVastlyManyEmptySlicesCostsNothing) {
  const Tensor input = zeros({int64_t{1} << 40, 0}, on());

  EXPECT_EQ(input.index_fill(0, longs({0, 1}), 1).sizes(), input.sizes());
}

TEST_P(DenseKernels, Int32DivisionIsExactUpToItsEnds) {
  const Numbers ends = {INT32_MIN + 1, INT32_MIN + 2, -46'341,       -7,       -1, 1, 2, 3, 7,
                        46'341,        1 << 30,       INT32_MAX - 1, INT32_MAX};
  const Array a = ref::expand(Array::of({13, 1, 1}, ends), {13, 5, 13});
  const Array b = Array::of({13}, ends);

  EXPECT_DENSE(floor_divide(dense(a, kInt32), dense(b, kInt32)), ref::zip(a, b, ref::floor_divide));
  EXPECT_DENSE(dense(a, kInt32).remainder(dense(b, kInt32)), ref::zip(a, b, ref::remainder));
}

TEST_P(DenseKernels, NonzeroKeepsOrderAcrossTasks) {
  const Array x = Array::integers({301, 701}, 0, 1, 1);

  EXPECT_DENSE(dense(x, kBool).nonzero().t(), entries_of(ref::to_sparse(x, 2)).indices);
}

TEST_P(DenseKernels, RandomIntegersAreRemaindersOfTheDraws) {
  const auto draw = [&](int64_t high) {
    manual_seed(3);
    return randint(high, {1001}, device());
  };
  for (const int64_t high : {int64_t{1}, int64_t{2}, int64_t{7}, int64_t{1} << 40, INT64_MAX / 3})
    EXPECT_TRUE(equal(draw(high), draw(INT64_MAX).fmod(high))) << high;
}

TEST_P(DenseKernels, TotalErrorsHaveDerivativesInBothModes) {
  const autograd::TensorFunction total = [](const Tensors& x) {
    return loss_terms::total_huber("test", x[0], x[1], 0.6, kFloat64) *
           loss_terms::total_distance("test", x[0], x[1], kFloat64);
  };
  const Tensors point = {dense(Array::of({4}, {0.1, 2, -3, 0.7}), kFloat64).requires_grad_(),
                         dense(Array::of({4}, {0.4, 0.5, 1, 0.5}), kFloat64).requires_grad_()};
  const Tensor along = dense(Array::of({4}, {1, 2, 3, 4}), kFloat64);
  // The totals are 3.005 and 6, and each slope is one's derivative times the other.
  const Array slopes = Array::of({4}, {-4.805, 6.605, -6.605, 4.205});

  const Tensors gradients = std::get<1>(autograd::vjp(total, point));
  const Tensor tangent = std::get<1>(autograd::jvp(total, point, {along, -along}));

  EXPECT_DENSE(gradients[0], slopes);
  EXPECT_DENSE(-gradients[1], slopes);
  EXPECT_NEAR(tangent.item<double>(), 2 * 5.41, 1e-12);
}

TEST_P(DenseKernels, OptimizerStepsCoverEveryElement) {
  for (const int64_t length : {1, 17, 70'001}) {
    const Array x = whole({length}, 1);
    const Array slopes = whole({length}, 2);
    for (const ScalarType dtype : kWideFloats) {
      SCOPED_TRACE(trace({length}, dtype));
      const Tensor grad = dense(slopes, dtype);
      const Tensors sgd = {dense(x, dtype), ones_like(grad)};
      const Tensors adam = {dense(x, dtype), zeros_like(grad), zeros_like(grad)};

      sgd_update_(sgd[0], grad, sgd[1], {.lr = 2, .momentum = 0.5});
      adam_update_(adam[0], grad, adam[1], adam[2],
                   {.lr = 2, .beta1 = 0.5, .beta2 = 0.75, .eps = 1});

      EXPECT_DENSE(sgd[0], ref::zip(x, slopes, [](double p, double g) { return p - 2 * g - 1; }));
      EXPECT_DENSE(sgd[1], ref::map(slopes, [](double g) { return g + 0.5; }));
      EXPECT_DENSE(adam[0], ref::zip(x, slopes, [](double p, double g) {
                     return p - 2 * g / (std::abs(g) + 1);
                   }));
      EXPECT_DENSE(adam[1], ref::map(slopes, [](double g) { return g / 2; }));
      EXPECT_DENSE(adam[2], ref::map(slopes, [](double g) { return g * g / 4; }));
    }
  }
}

}  // namespace
}  // namespace lacuna::test
