// Products by blocks, with an extreme and of two sparse matrices, and triangular solves. The
// numbers are small and whole, so any order of addition must give the exact result.

#include "cpu/operands.h"
#include "harness/reference.h"
#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

/// m x n blocks, of which the first row has all, the second none, and the rest `percent`.
Array in_blocks(int64_t m, int64_t n, const Shape& block, double percent, uint32_t seed) {
  const Array draws = Array::integers({m, n}, 0, 99, seed + 100);
  Array a = whole({m * block[0], n * block[1]}, seed).as_sparse();
  for (int64_t i = 0; i < a.numel(); ++i) {
    const int64_t row = i / a.sizes[1] / block[0];
    const int64_t column = i % a.sizes[1] / block[1];
    if (row == 0 || (row > 1 && draws.values[row * n + column] < percent)) continue;
    a.values[i] = 0;
    a.stored[i] = 0;
  }
  return a;
}

Array transposed(const Array& a) { return ref::transpose(a, 0, 1); }

class ProductKernels : public DeviceTest {
 protected:
  /// The gradient of the dense operand is the product with the transpose.
  void expect_blocks(int64_t m, int64_t n, const Shape& block, int64_t width) const {
    const Array a = in_blocks(m, n, block, 50, 1);
    const Array x = whole({a.size(1), width}, 2);
    const Array incoming = whole({a.size(0), width}, 3);
    const Array y = ref::matmul(a, x);
    const Array a_gradient = ref::sddmm(a, incoming, x);
    const Array x_gradient = ref::matmul(transposed(a), incoming);
    for (const Layout layout : {kSparseBsr, kSparseBsc}) {
      for (const ScalarType dtype : kWideFloats) {
        SCOPED_TRACE(testing::Message()
                     << layout << IntArrayRef(block) << " by " << width << ", " << dtype);
        const Tensor left = in_layout(sparse(a, dtype), layout, block).requires_grad_();
        const Tensor right = dense(x, dtype).requires_grad_();
        const Tensor result = mm(left, right);
        result.backward(dense(incoming, dtype));
        EXPECT_DENSE(result, y, kExact);
        EXPECT_TRUE(stores(left.grad(), layout, a_gradient));
        EXPECT_DENSE(right.grad(), x_gradient, kExact);
        EXPECT_DENSE(mm(left.t(), dense(incoming, dtype)), x_gradient, kExact);
      }
    }
  }

  /// Ties are many, and the first of them takes the gradient.
  void expect_extreme(int64_t m, int64_t n, int64_t width, bool largest) const {
    const Array a = in_blocks(m, n, {1, 1}, 20, 1);
    const Array x = whole({n, width}, 2);
    const Array incoming = whole({m, width}, 3);
    Array y = Array::full({m, width}, 0);
    Array a_gradient = ref::map(a, [](double) { return 0; });
    Array x_gradient = Array::full(x.sizes, 0);
    for (int64_t at = 0; at < y.numel(); ++at) {
      const int64_t row = at / width * n;
      int64_t best = -1;
      for (int64_t j = 0; j < n; ++j) {
        const double term = a.values[row + j] * x.values[j * width + at % width];
        const bool better = largest ? term > y.values[at] : term < y.values[at];
        if (a.stored[row + j] == 0 || (best >= 0 && !better)) continue;
        best = j;
        y.values[at] = term;
      }
      if (best < 0) continue;
      a_gradient.values[row + best] += incoming.values[at] * x.values[best * width + at % width];
      x_gradient.values[best * width + at % width] += incoming.values[at] * a.values[row + best];
    }
    for (const ScalarType dtype : kWideFloats) {
      SCOPED_TRACE(testing::Message() << IntArrayRef(a.sizes) << " by " << width << ", " << dtype);
      const Tensor left = sparse(a, dtype).requires_grad_();
      const Tensor right = dense(x, dtype).requires_grad_();
      const Tensor result = sparse::mm(left, right, largest ? "amax" : "amin");
      result.backward(dense(incoming, dtype));
      EXPECT_DENSE(result, y, kExact);
      EXPECT_DENSE(sparse::mm(left.detach(), right.detach(), largest ? "amax" : "amin"), y, kExact);
      EXPECT_SPARSE(left.grad(), a_gradient, kExact);
      EXPECT_DENSE(right.grad(), x_gradient, kExact);
    }
  }

  /// Returns how many pairs of entries meet.
  int64_t expect_sparse_product(int64_t m, int64_t inner, int64_t n, double percent) const {
    const Array a = in_blocks(m, inner, {1, 1}, percent, 1);
    const Array b = transposed(in_blocks(n, inner, {1, 1}, percent, 2));
    const Array incoming = whole({m, n}, 3);
    Array y = Array::unstored({m, n}, 2);
    Array a_gradient = ref::map(a, [](double) { return 0; });
    Array b_gradient = ref::map(b, [](double) { return 0; });
    int64_t pairs = 0;
    for (int64_t left = 0; left < a.numel(); ++left) {
      for (int64_t j = 0; a.stored[left] != 0 && j < n; ++j) {
        const int64_t right = left % inner * n + j;
        const int64_t at = left / inner * n + j;
        if (b.stored[right] == 0) continue;
        ++pairs;
        y.stored[at] = 1;
        y.values[at] += a.values[left] * b.values[right];
        a_gradient.values[left] += incoming.values[at] * b.values[right];
        b_gradient.values[right] += incoming.values[at] * a.values[left];
      }
    }
    for (const ScalarType dtype : kWideFloats) {
      SCOPED_TRACE(testing::Message() << IntArrayRef(a.sizes) << " by " << n << ", " << dtype);
      const Tensor left = sparse(a, dtype).requires_grad_();
      const Tensor right = sparse(b, dtype).requires_grad_();
      const Tensor result = mm(left, right);
      result.backward(dense(incoming, dtype));
      EXPECT_SPARSE(result, y, kExact);
      EXPECT_SPARSE(left.grad(), a_gradient, kExact);
      EXPECT_SPARSE(right.grad(), b_gradient, kExact);
    }
    return pairs;
  }

  /// Starts from the solution and its adjoint, and multiplies to get the right-hand sides.
  void expect_solve(int64_t n, int64_t width, bool upper, bool transpose, bool unit) const {
    Array a = in_blocks(n, n, {1, 1}, 30, 1);
    for (int64_t i = 0; i < n; ++i) a.add({i, i}, (i % 2 == 0 ? 2 : -4) - a({i, i}));
    const Array is_read = Array::generate(a.sizes, [&](const Shape& at) {
      return at[0] == at[1] ? !unit : (at[0] < at[1]) == upper;
    });
    const Array triangle = Array::generate(
        a.sizes, [&](const Shape& at) { return unit && at[0] == at[1] ? 1 : a(at) * is_read(at); });
    const Array matrix = transpose ? transposed(triangle) : triangle;
    const Array x = whole({n, width}, 2);
    const Array adjoint = whole({n, width}, 3);
    const Array a_gradient =
        ref::intersect(transpose ? ref::sddmm(a, x, adjoint) : ref::sddmm(a, adjoint, x), is_read,
                       [](double dot, double flag) { return -dot * flag; });
    for (const ScalarType dtype : kWideFloats) {
      SCOPED_TRACE(testing::Message() << n << " by " << width << ", " << dtype << ", flags "
                                      << upper << transpose << unit);
      const Tensor left = sparse(a, dtype).requires_grad_();
      const Tensor b = dense(ref::matmul(matrix, x), dtype).requires_grad_();
      const Tensor result = get<0>(triangular_solve(b, left, upper, transpose, unit));
      result.backward(dense(ref::matmul(transposed(matrix), adjoint), dtype));
      EXPECT_DENSE(result, x, kExact);
      EXPECT_DENSE(b.grad(), adjoint, kExact);
      EXPECT_SPARSE(left.grad(), a_gradient, kExact);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, ProductKernels, testing::ValuesIn(targets()),
                         testing::PrintToStringParamName());

TEST_P(ProductKernels, BlocksMatchAtEverySizeAndWidth) {
  for (const Shape& block : std::vector<Shape>{{1, 3}, {2, 2}, {3, 5}, {4, 4}, {7, 2}, {16, 16}}) {
    for (const int64_t width : {1, 3, 8, 17, 40, 64, 77}) expect_blocks(4, 3, block, width);
  }
}

TEST_P(ProductKernels, BlocksMatchAcrossTasksAndOnVeryLongRowsAndColumns) {
  expect_blocks(90, 70, {3, 2}, 17);
  expect_blocks(3, 1201, {3, 5}, 9);
  expect_blocks(1201, 2, {2, 3}, 9);
  // A single block has more terms than are summed in one run.
  expect_blocks(3, 3, {1, 700}, 3);
}

TEST_P(ProductKernels, ExtremesMatchAtEveryWidthAndOnVeryLongRows) {
  for (const bool largest : {true, false}) {
    for (const int64_t width : {1, 3, 8, 17, 40, 129}) expect_extreme(23, 19, width, largest);
    expect_extreme(301, 203, 17, largest);
    expect_extreme(3, 9001, 3, largest);
  }
}

TEST_P(ProductKernels, SparseBySparseMatchesWhenThinOrWide) {
  expect_sparse_product(97, 83, 61, 3);
  expect_sparse_product(3, 9001, 4, 30);
  expect_sparse_product(4, 3, 9001, 30);
}

TEST_P(ProductKernels, SparseBySparseMatchesWhenPairsAreListedInParts) {
  EXPECT_GT(expect_sparse_product(150, 140, 130, 65), 1 << 20);
}

TEST_P(ProductKernels, SolvesMatchForEitherTriangleAndDiagonal) {
  for (int flags = 0; flags < 8; ++flags) {
    for (const int64_t width : {1, 7, 40})
      expect_solve(23, width, (flags & 1) != 0, (flags & 2) != 0, (flags & 4) != 0);
  }
  expect_solve(301, 3, true, false, false);
  expect_solve(9, 1001, false, false, false);
}

}  // namespace
}  // namespace lacuna::test
