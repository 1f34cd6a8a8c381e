// Sizes at which 32-bit arithmetic would go wrong. Every element of a large result is checked.

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cmath>

#include "stress/blank.h"

namespace lacuna::test {
namespace {

/// A test that needs too much memory fails, and does not take the machine down.
class Large : public testing::Test {
 protected:
  static void limit_memory(rlim_t gigabytes) {
    rlimit limit{};
    getrlimit(RLIMIT_DATA, &limit);
    limit.rlim_cur = gigabytes * 1'000'000'000;
    setrlimit(RLIMIT_DATA, &limit);
  }

  void SetUp() override { limit_memory(13); }
  void TearDown() override { empty_cache(); }

  /// The elements of a contiguous tensor that are not `expected(position)`, to a part in 10^5.
  template <class T = float, class Expected>
  static int64_t count_wrong(const Tensor& tensor, const Expected& expected) {
    const T* const data = tensor.data_ptr<T>();
    int64_t wrong = tensor.is_contiguous() && tensor.numel() > 0 ? 0 : 1;
    for (int64_t i = 0, count = tensor.numel(); i < count; ++i) {
      const auto value = static_cast<double>(expected(i));
      wrong +=
          std::abs(data[i] - value) <= (std::is_integral_v<T> ? 0 : 1e-5 * std::abs(value)) ? 0 : 1;
    }
    return wrong;
  }
};

constexpr int64_t kRows = (1 << 15) + 2;
constexpr int64_t kColumns = 1 << 16;
constexpr int64_t kCount = kRows * kColumns;
/// Where 1, 2 and 3 stand among zeros: near the start, at 2^31, and near the end.
constexpr std::array<int64_t, 3> kMarks = {5, int64_t{1} << 31U, kCount - 2};

constexpr int element(int64_t i) {
  return i == kMarks[0] ? 1 : i == kMarks[1] ? 2 : i == kMarks[2] ? 3 : 0;
}
constexpr int row_sum(int64_t row) {
  return row == 0 ? 1 : row == kRows - 2 ? 2 : row == kRows - 1 ? 3 : 0;
}
constexpr int column_sum(int64_t column) {
  return column == 5 ? 1 : column == 0 ? 2 : column == kColumns - 2 ? 3 : 0;
}

class LargeDense : public Large {
 protected:
  /// Read-only, so that the limit on memory does not count it.
  static Tensor marked(ScalarType dtype) {
    const Tensor flat = blank(kCount, dtype);
    madvise(flat.data_ptr(), kCount * flat.element_size(), MADV_HUGEPAGE);
    for (const int64_t i : kMarks) flat[i] = element(i);
    mprotect(flat.data_ptr(), kCount * flat.element_size(), PROT_READ);
    return flat.view({kRows, kColumns});
  }

  const Tensor x = marked(kFloat32);
  const Tensor flat = x.view({-1});
  const Tensor marks = tensor({kMarks[0], kMarks[1], kMarks[2]});
  const Tensor values = tensor({1.0F, 2.0F, 3.0F});
};

TEST_F(LargeDense, Elementwise) {
  const Tensor y = (x + arange(kRows, kFloat32).unsqueeze(1)).mul_(2);
  EXPECT_EQ(count_wrong(y, [](int64_t i) { return 2 * (element(i) + i / kColumns); }), 0);
}

TEST_F(LargeDense, Reductions) {
  EXPECT_EQ(x.sum().item<double>(), 6);
  EXPECT_FLOAT_EQ(x.mean().item<float>(), 6.0F / kCount);
  EXPECT_FLOAT_EQ(x.norm().item<float>(), std::sqrt(14.0F));
  EXPECT_EQ(x.argmax().item<int64_t>(), kMarks[2]);
  EXPECT_EQ(count_wrong(x.sum({1}), row_sum), 0);
  EXPECT_EQ(count_wrong(x.sum({0}), column_sum), 0);
  EXPECT_EQ(count_wrong(x.amax({0}), column_sum), 0);
  EXPECT_EQ((x == 0).sum().item<int64_t>(), kCount - 3);
  const auto total = [](int64_t i) {
    return i >= kMarks[2] ? 6 : i >= kMarks[1] ? 3 : i >= kMarks[0];
  };
  EXPECT_EQ(count_wrong(flat.cumsum(0), total), 0);
}

TEST_F(LargeDense, Indexing) {
  const Tensor rows = tensor({int64_t{0}, kRows - 2, kRows - 1});
  EXPECT_TRUE(flat.index_select(0, marks).equal(values));
  EXPECT_TRUE(flat.gather(0, marks).equal(values));
  EXPECT_TRUE(x.index_select(0, rows).sum({1}).equal(values));
  EXPECT_TRUE(x.index({rows, marks.remainder(kColumns)}).equal(values));
  EXPECT_TRUE(flat.nonzero().view({-1}).equal(marks));
  EXPECT_TRUE(x.masked_select(x > 0).equal(values));
  EXPECT_TRUE(x.to_sparse().indices().equal(stack({rows, marks.remainder(kColumns)})));

  const Tensor y = x.to_sparse_csr().to_dense().view({-1});
  y.index_add_(0, marks, values);
  y.scatter_add_(0, marks, values);
  y.index_put_({marks}, values, true);
  EXPECT_EQ(count_wrong(y, [](int64_t i) { return 4 * element(i); }), 0);
}

TEST_F(LargeDense, Copies) {
  EXPECT_EQ(count_wrong(x.clone(), element), 0);
  const auto transposed = [](int64_t i) { return element(i % kRows * kColumns + i / kRows); };
  EXPECT_EQ(count_wrong(x.t().contiguous(), transposed), 0);
  empty_cache();

  const Tensor bytes = x.to(kUInt8);
  EXPECT_EQ(
      count_wrong<uint8_t>(cat({bytes, bytes}), [](int64_t i) { return element(i % kCount); }), 0);
  const auto side_by_side = [](int64_t i) {
    return element(i / (2 * kColumns) * kColumns + i % kColumns);
  };
  EXPECT_EQ(count_wrong<uint8_t>(cat({bytes, bytes}, 1), side_by_side), 0);
}

TEST_F(LargeDense, Products) {
  EXPECT_EQ(count_wrong(x.mm(ones({kColumns, 2})), [](int64_t i) { return row_sum(i / 2); }), 0);
  EXPECT_EQ(count_wrong(x.t().mv(ones({kRows})), column_sum), 0);
  EXPECT_EQ(flat.dot(flat).item<double>(), 14);
  const Tensor last_row =
      sparse_coo_tensor(tensor({{int64_t{0}}, {kRows - 1}}), ones({1}), {1, kRows});
  EXPECT_TRUE(sparse::mm(last_row, x)[0].equal(x[-1]));
  EXPECT_EQ(sparse::sddmm(last_row, ones({1, kColumns}), x).values().item<double>(), 3);

  const Tensor left = stack({arange(kRows, kFloat32), ones({kRows})}, 1);
  const Tensor right = stack({ones({kColumns}), arange(kColumns, kFloat32)});
  EXPECT_EQ(count_wrong(left.mm(right), [](int64_t i) { return i / kColumns + i % kColumns; }), 0);
}

TEST_F(LargeDense, Softmax) {
  const std::array<double, 4> exps = {1, std::exp(1), std::exp(2), std::exp(3)};
  const auto by_rows = [&](int64_t i) {
    return exps[element(i)] / (kColumns - 1 + exps[row_sum(i / kColumns)]);
  };
  EXPECT_EQ(count_wrong(x.softmax(1), by_rows), 0);
  const double share = 1 / (kCount - 3 + exps[1] + exps[2] + exps[3]);
  EXPECT_EQ(count_wrong(flat.softmax(0), [&](int64_t i) { return exps[element(i)] * share; }), 0);
}

TEST_F(LargeDense, RandomFill) {
  const Tensor y = rand({kRows, kColumns});
  // A row's mean has a standard deviation of 1 / sqrt(12 * 65536), or 0.0011.
  EXPECT_LT((y.mean({1}) - 0.5).abs().max().item<double>(), 0.007);
  EXPECT_NEAR(y.mean().item<double>(), 0.5, 4e-5);
  EXPECT_LT((y[kRows - 2] == y[0]).sum().item<int64_t>(), 3);
}

TEST_F(LargeDense, Autograd) {
  const Tensor weight = ones({kColumns}).requires_grad_();
  const Tensor total = (x * weight).sum();
  total.backward();
  EXPECT_EQ(count_wrong(weight.grad(), column_sum), 0);

  x.requires_grad_().mv(arange(kColumns, kFloat32)).backward(arange(kRows, kFloat32));
  EXPECT_EQ(count_wrong(x.grad(), [](int64_t i) { return i / kColumns * (i % kColumns); }), 0);
}

constexpr int64_t kNodes = 10'000'000;
constexpr int64_t kDegree = 20;
constexpr int64_t kJump = kNodes / kDegree;

/// Row i has the columns that equal i modulo `kJump`, and the j-th of them holds j + 1.
class LargeGraph : public Large {
 protected:
  static int64_t column_of(int64_t entry) {
    return entry / kDegree % kJump + entry % kDegree * kJump;
  }

  /// Listed by columns, and with each row's first entry split in two.
  static Tensor build() {
    const Tensor j = arange(kDegree + 1, kInt32).remainder(kDegree).unsqueeze(1);
    const Tensor rows = arange(kNodes, kInt32);
    const Tensor indices =
        stack({rows.expand({kDegree + 1, kNodes}), rows.remainder(kJump) + j * kJump});
    const Tensor values = where(j == 0, 0.5, j + 1.0).expand({kDegree + 1, kNodes}).flatten();
    return sparse_coo_tensor(indices.view({2, -1}), values, {kNodes, kNodes});
  }
};

TEST_F(LargeGraph, OfTwoHundredMillionEntries) {
  // The sums of j + 1, of (j + 1) * j, and of j.
  constexpr int kRowSum = 210;
  constexpr int kWeighted = 2660;
  constexpr int kFeatureSum = 190;
  Tensor a = build();
  a = a.coalesce();
  ASSERT_EQ(a._nnz(), kNodes * kDegree);
  EXPECT_EQ(count_wrong(a.values(), [](int64_t e) { return e % kDegree + 1; }), 0);
  EXPECT_EQ(count_wrong<int64_t>(a.to_sparse_csr().col_indices(), column_of), 0);
  EXPECT_EQ(count_wrong(a.sum({1}).to_dense(), [](int64_t) { return kRowSum; }), 0);
  EXPECT_EQ(count_wrong(a.sum({0}).to_dense(), [](int64_t c) { return kDegree * (c / kJump + 1); }),
            0);

  // Node c has the features c / kJump and 1.
  const Tensor x = stack({arange(kNodes).div(kJump, "floor").to(kFloat32), ones({kNodes})}, 1);
  const auto dot = [](int64_t e) { return e / kDegree / kJump * (e % kDegree) + 1; };
  EXPECT_EQ(count_wrong(sparse::sddmm(a, x, x).values(), dot), 0);
  std::array<double, kDegree> shares{};
  for (int j = 0; j < kDegree; ++j) shares[j] = std::exp(j) * std::expm1(1) / std::expm1(kDegree);
  EXPECT_EQ(
      count_wrong(sparse::softmax(a, 1).values(), [&](int64_t e) { return shares[e % kDegree]; }),
      0);

  const Tensor y = sparse::mm(a.requires_grad_(), x.requires_grad_());
  EXPECT_EQ(count_wrong(y, [](int64_t i) { return i % 2 == 0 ? kWeighted : kRowSum; }), 0);
  y.backward(x.detach());
  EXPECT_EQ(count_wrong(a.grad().values(), dot), 0);
  const auto pulled = [](int64_t i) {
    return (i / 2 / kJump + 1) * (i % 2 == 0 ? kFeatureSum : kDegree);
  };
  EXPECT_EQ(count_wrong(x.grad(), pulled), 0);
}

TEST_F(LargeGraph, Transposed) {
  const Tensor transposed = build().t().coalesce();
  ASSERT_EQ(transposed._nnz(), kNodes * kDegree);
  EXPECT_EQ(count_wrong<int64_t>(transposed.to_sparse_csr().col_indices(), column_of), 0);
  EXPECT_EQ(count_wrong(transposed.values(), [](int64_t e) { return e / kDegree / kJump + 1; }), 0);
}

}  // namespace
}  // namespace lacuna::test
