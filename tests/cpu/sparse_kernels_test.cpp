#include <cmath>
#include <map>

#include "cpu/operands.h"
#include "harness/fixture.h"
#include "harness/reference.h"

namespace lacuna::test {
namespace {

/// Keeps the entries of a matrix, with or without heads, as a skewed graph would: rows of any
/// length, one full row, one column in all that are not empty, and empty rows first and last.
Array skewed(Array values) {
  const int64_t m = values.size(0);
  const int64_t n = values.size(1);
  const int64_t heads = values.numel() / (m * n);
  const Array draws = Array::integers({m, n}, 0, 99, 9);
  for (int64_t i = 0; i < values.numel(); ++i) {
    const int64_t row = i / heads / n;
    const bool drawn = draws.values[i / heads] < static_cast<double>(row * 7 % 40);
    const bool empty = row % 5 == 0 || row == m - 1;
    if (!empty && (row == 1 || i / heads % n == 1 || drawn)) continue;
    values.values[i] = 0;
    values.stored[i] = 0;
  }
  values.sparse_dim = 2;
  return values;
}

class SparseKernels : public DeviceTest {
 protected:
  /// Checks the product and both of its gradients, which are SDDMM and SpMM on the transpose.
  void expect_product(int64_t m, int64_t n, const Shape& heads, int64_t width) const {
    const Array a = skewed(whole(joined({m, n}, heads), 1));
    const Array x = whole(joined(joined({n}, heads), {width}), 2);
    const Array incoming = whole(joined(joined({m}, heads), {width}), 3);
    const auto product = heads.empty() ? ref::matmul : ref::mm_by_heads;
    const Array y = product(a, x);
    const Array a_gradient = ref::sddmm(a, incoming, x);
    const Array x_gradient = product(ref::transpose(a, 0, 1), incoming);
    for (const ScalarType dtype : kWideFloats) {
      SCOPED_TRACE(testing::Message() << IntArrayRef(a.sizes) << " by " << width << ", " << dtype);
      const Tensor left = sparse(a, dtype).requires_grad_();
      const Tensor right = dense(x, dtype).requires_grad_();
      const Tensor result = sparse::mm(left, right);
      result.backward(dense(incoming, dtype));
      EXPECT_DENSE(result, y, kExact);
      EXPECT_SPARSE(left.grad(), a_gradient, kExact);
      EXPECT_DENSE(right.grad(), x_gradient, kExact);
    }
    for (const ScalarType dtype : {kBFloat16, kFloat16}) {
      SCOPED_TRACE(testing::Message() << IntArrayRef(a.sizes) << " by " << width << ", " << dtype);
      // The sums are exact in float32, so each result is rounded once.
      const auto rounded = [&](const Array& exact) { return dense(exact, kFloat32).to(dtype); };
      const Tensor left = sparse(a, dtype).requires_grad_();
      const Tensor right = dense(x, dtype).requires_grad_();
      const Tensor result = sparse::mm(left, right);
      result.backward(dense(incoming, dtype));
      EXPECT_TRUE(equal(result, rounded(y)));
      EXPECT_TRUE(equal(left.grad().to_dense(), rounded(a_gradient)));
      EXPECT_TRUE(equal(right.grad(), rounded(x_gradient)));
      EXPECT_TRUE(equal(sparse::sddmm(left, dense(incoming, dtype), right).to_dense(),
                        rounded(a_gradient)));
    }
  }

  /// Checks sums, softmax and its gradient along both sparse dims.
  void expect_segments(const Shape& sizes) const {
    const Array a = skewed(whole(sizes, 1));
    const Array incoming = skewed(whole(sizes, 2));
    for (const int64_t dim : {0, 1}) {
      const Array sums = ref::reduce(a, {dim}, false, ref::sum);
      const Array logs = ref::log_softmax(a, dim);
      const Array y = ref::map(logs, [](double value) { return std::exp(value); });
      const Array dots =
          ref::reduce(ref::zip(y, incoming, std::multiplies()), {dim}, true, ref::sum);
      const Array gradient =
          ref::intersect(y, ref::intersect(incoming, dots, std::minus()), std::multiplies());
      for (const ScalarType dtype : kWideFloats) {
        SCOPED_TRACE(testing::Message() << IntArrayRef(sizes) << " along " << dim << ", " << dtype);
        const Tensor input = sparse(a, dtype).requires_grad_();
        const Tensor result = sparse::softmax(input, dim);
        result.backward(sparse(incoming, dtype));
        EXPECT_SPARSE(input.sum({dim}), sums, kExact);
        EXPECT_SPARSE(result, y, Tolerance{4 * tolerance_of(dtype).relative, 0});
        EXPECT_SPARSE(sparse::log_softmax(input, dim), logs);
        EXPECT_SPARSE(input.grad(), gradient);
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, SparseKernels, testing::ValuesIn(targets()),
                         testing::PrintToStringParamName());

TEST_P(SparseKernels, ProductsMatchAtEveryWidth) {
  for (const int64_t width : kWidths) expect_product(97, 83, {}, width);
}

TEST_P(SparseKernels, ProductsMatchByHeads) {
  for (const int64_t heads : {1, 3, 8}) {
    for (const int64_t width : {1, 2, 4, 7, 8, 16, 17, 40, 64})
      expect_product(33, 41, {heads}, width);
  }
}

TEST_P(SparseKernels, ProductsMatchAcrossTasksAndOnVeryLongRowsAndColumns) {
  expect_product(701, 503, {}, 17);
  expect_product(5, 20'011, {}, 17);
  expect_product(20'011, 3, {}, 3);
  expect_product(3001, 3, {}, 150);
  expect_product(1500, 3, {}, 40);
  expect_product(5, 20'011, {}, 1);
  expect_product(701, 503, {}, 1);
  expect_product(4, 9001, {2}, 3);
}

TEST_P(SparseKernels, BothGradientsTogetherEqualEachAloneOnAShuffledEdgeList) {
  manual_seed(1);
  const auto draw = [&](IntArrayRef sizes) { return randint(-4, 5, sizes, on(kFloat32)); };
  const Tensor ends = randint(300, {2, 40'000}, on(kInt64));
  for (const int64_t width : {40, 300}) {
    const Tensor weights = draw({40'000}).requires_grad_();
    const Tensor x = draw({300, width}).requires_grad_();
    const Tensor incoming = draw({300, width});

    sparse::mm(graph::from_edge_index(ends, 300, weights), x).backward(incoming);

    const Tensor at_targets = incoming.index_select(0, ends[1]);
    EXPECT_TRUE(equal(weights.grad(), (at_targets * x.index_select(0, ends[0])).sum(1)));
    EXPECT_TRUE(
        equal(x.grad(), zeros_like(x).index_add(0, ends[0], at_targets * weights.unsqueeze(1))));
  }
}

TEST_P(SparseKernels, ProductsMatchWhereTheDenseOperandOutgrowsTheCaches) {
  manual_seed(1);
  const auto draw = [&](IntArrayRef sizes) { return randint(-4, 5, sizes, on(kFloat32)); };
  // The first is packed a panel at a time, and the second is read in narrower panels.
  for (const auto& [rows, columns, width] : {std::array{200, 200, 3001}, {2, 33'000, 200}}) {
    const Tensor a = draw({rows, columns});
    const Tensor left = a.to_sparse_csr().requires_grad_();
    const Tensor right = draw({columns, width}).requires_grad_();
    const Tensor incoming = draw({rows, width});

    const Tensor result = sparse::mm(left, right);
    result.backward(incoming);

    EXPECT_TRUE(equal(result, a.mm(right)));
    EXPECT_TRUE(equal(left.grad().to_dense(), incoming.mm(right.t()) * (a != 0)));
    EXPECT_TRUE(equal(right.grad(), a.t().mm(incoming)));
  }
}

TEST_P(SparseKernels, ProductsMakeNoWideCopyOfNarrowRows) {
  if (!device().is_cpu()) GTEST_SKIP() << "A GPU widens them first.";
  const Tensor a = eye(1024, on(kBFloat16)).to_sparse();
  const Tensor x = ones({1024, 256}, on(kBFloat16));
  const size_t bytes = 2 * x.numel();

  EXPECT_LT(peak_bytes(device(), [&] { sparse::mm(a, x); }), 3 * bytes / 2);
  EXPECT_LT(peak_bytes(device(), [&] { sparse::sddmm(a, x, x); }), bytes / 2);
}

TEST_P(SparseKernels, SegmentsMatchAtEveryWidth) {
  for (const int64_t width : kWidths) expect_segments({12, 19, width});
}

TEST_P(SparseKernels, SegmentsMatchAcrossTasksAndWhenVeryLong) {
  expect_segments({401, 301});
  expect_segments({4, 40'009});
  expect_segments({4, 9001, 3});
}

TEST_P(SparseKernels, RowsOfEveryMeanLengthKeepTheirRangeAndInfinitiesToThemselves) {
  constexpr int64_t kRows = 150;
  for (const int64_t longest : {2, 5, 12, 24, 48, 100, 300}) {
    Array a = Array::integers({kRows, longest}, -3, 3, 1);
    for (int64_t i = 0; i < a.numel(); ++i) {
      const int64_t row = i / longest;
      // These would overflow, and vanish, unless their maximum is subtracted.
      if (row == 40) a.values[i] += 800;
      if (row == 90) a.values[i] -= 800;
      if (row == 120 && i % longest == 1) a.values[i] = -kInf;
      // In the first rows, the lengths of a pack of them sum as if each were 1.
      const int64_t length = row < 32 ? row % 2 * 2 : row < 80 ? 1 : row * 7 % longest + 1;
      if (i % longest < length) continue;
      a.values[i] = 0;
      a.stored[i] = 0;
    }
    a.sparse_dim = 2;
    const Array logs = ref::log_softmax(a, 1);
    for (const ScalarType dtype : kWideFloats) {
      SCOPED_TRACE(testing::Message() << "up to " << longest << ", " << dtype);
      const Tensor input = sparse(a, dtype);
      const Tensor rows = input.indices()[0];

      EXPECT_SPARSE(input.sum({1}), ref::reduce(a, {1}, false, ref::sum), kExact);
      EXPECT_TRUE(equal(sparse::segment_sum(input.values(), rows, kRows), input.to_dense().sum(1)));
      EXPECT_SPARSE(sparse::log_softmax(input, 1), logs);
      EXPECT_SPARSE(sparse::softmax(input, 1),
                    ref::map(logs, [](double x) { return std::exp(x); }));
    }
  }
}

TEST_P(SparseKernels, GathersFollowIndicesThatRiseSlowlyAndThenJump) {
  const Tensor rising = arange(1000, on(kInt64)).floor_divide(3);
  for (const Tensor& index : {rising, cat({rising.slice(0, 0, 500), rising.flip(0)})})
    EXPECT_TRUE(equal(arange(334, on(kFloat32)).index_select(0, index), index.to(kFloat32)));
}

TEST_P(SparseKernels, ConversionFindsNonzerosOfAnyDensityInEveryTile) {
  constexpr int64_t kSize = 300'007;
  for (const int64_t step : {1, 3, 67, 1001, 299'999}) {
    const Tensor positions = arange(2, kSize, step, on(kInt64));
    const Tensor x = full(kSize, -0.0, on(kFloat32)).index_fill(0, positions, kNaN);

    EXPECT_TRUE(equal(x.to_sparse().indices()[0], positions)) << step;
    EXPECT_TRUE(equal(x.isnan().nonzero().flatten(), positions)) << step;
  }
}

TEST_P(SparseKernels, ColumnsKeepTheirAccuracyAndTheirInfinitiesToThemselves) {
  constexpr int64_t kRows = 100'003;
  const Array line = {0.1F, 300, -300, -kInf, kInf, kNaN};
  const Tensor a = dense(line, kFloat32).expand({kRows, 6}).to_sparse();
  const auto last_row = [](const Tensor& matrix) { return matrix.values().slice(0, -6); };
  constexpr double kShare = 1.0 / kRows;
  constexpr Tolerance kClose = {1e-6, 0};

  EXPECT_DENSE(a.sum(0).values(), ref::map(line, [](double value) { return value * kRows; }),
               kClose);
  EXPECT_DENSE(last_row(sparse::softmax(a, 0)), {kShare, kShare, kShare, 0, kNaN, kNaN}, kClose);
  const double log_share = std::log(kShare);
  EXPECT_DENSE(last_row(sparse::log_softmax(a, 0)),
               {log_share, log_share, log_share, -kInf, kNaN, kNaN}, kClose);
}

TEST_P(SparseKernels, UnionAndIntersectionMatchOnLargePatterns) {
  const Array a = skewed(whole({301, 301}, 1));
  const Array b = ref::transpose(a, 0, 1);

  EXPECT_SPARSE(sparse(a) + sparse(b), ref::zip(a, b, std::plus()));
  EXPECT_SPARSE(sparse(a) * sparse(b), ref::intersect(a, b, std::multiplies()));
  EXPECT_SPARSE(sparse(a).t().coalesce(), b);
  EXPECT_TRUE(matches(read(sparse(a).to_sparse_csr()), a, kExact));
}

TEST_P(SparseKernels, ProductsFindTheirPatternInRowsOfAnyWidth) {
  // A reversal times a matrix is that matrix upside down, whichever way its columns get sorted.
  constexpr int64_t kRows = 3000;
  const Tensor up = arange(kRows, on(kInt64));
  const Tensor reversal =
      sparse_coo_tensor(stack({up, up.flip(0)}), ones(kRows, on()), {kRows, kRows});
  const Tensor rows = up.repeat(3);
  const Tensor values = arange(3 * kRows, on());
  for (const int64_t columns : {700, 150'000, 40'000'000}) {
    const Tensor scattered = arange(3 * kRows, on(kInt64)) * 1'000'003 % columns;
    const auto matrix = [&](const Tensor& at) {
      return sparse_coo_tensor(stack({at, scattered}), values, {kRows, columns}).coalesce();
    };

    const Tensor product = sparse::mm(reversal, matrix(rows));

    EXPECT_TRUE(equal(product.indices(), matrix(kRows - 1 - rows).indices()));
    EXPECT_TRUE(equal(product.values(), matrix(kRows - 1 - rows).values()));
  }
}

TEST_P(SparseKernels, CoalesceSortsKeysOfAnyLength) {
  constexpr int64_t kHuge = int64_t{1} << 52;
  const std::vector<Shape> all_sizes = {{1, 1},           {300, 200}, {65'536, 32'768},
                                        {65'537, 65'537}, {3, kHuge}, {kHuge, kHuge},
                                        {kHuge, 5, kHuge}};
  for (const Shape& sizes : all_sizes) {
    for (const int64_t count : {37, 40'009}) {
      // Coordinates come from a short list per dim, so that there are ties and duplicates.
      const auto dims = std::ssize(sizes);
      const Array spread = Array::integers({dims, 150}, 0, kHuge - 1, 1);
      const Array picks = ref::gather(spread, 1, Array::integers({dims, count}, 0, 149, 2));
      const Array indices = Array::generate(
          picks.sizes, [&](const Shape& at) { return std::fmod(picks(at), sizes[at[0]]); });
      const Array values = whole({count}, 3);
      std::map<std::array<double, 3>, double> sums;
      for (int64_t entry = 0; entry < count; ++entry) {
        std::array<double, 3> key = {};
        for (int64_t d = 0; d < dims; ++d) key[d] = indices.values[d * count + entry];
        sums[key] += values.values[entry];
      }
      const std::vector<std::pair<std::array<double, 3>, double>> sorted(sums.begin(), sums.end());
      const auto nnz = std::ssize(sorted);

      const Tensor a = coo(indices, values, sizes).coalesce();

      SCOPED_TRACE(testing::Message() << count << " entries in " << IntArrayRef(sizes));
      EXPECT_DENSE(a.indices(), Array::generate({dims, nnz}, [&](const Shape& at) {
                     return sorted[at[1]].first[at[0]];
                   }));
      EXPECT_DENSE(a.values(),
                   Array::generate({nnz}, [&](const Shape& at) { return sorted[at[0]].second; }));
    }
  }
}

TEST_P(SparseKernels, CoalesceSortsKeysThatCrowdIntoACorner) {
  // All but one agree in their leading bits, so that one part of the first split holds the rest.
  constexpr int64_t kCount = 70'001;
  const Tensor shuffled = arange(kCount, on(kInt64)) * 7919 % kCount;
  const Tensor keys = where(shuffled == kCount - 1, 1 << 24, shuffled);

  const Tensor a = sparse_coo_tensor(keys.unsqueeze(0), shuffled, {(1 << 24) + 1}).coalesce();

  EXPECT_TRUE(equal(a.values(), arange(kCount, on(kInt64))));
}

}  // namespace
}  // namespace lacuna::test
