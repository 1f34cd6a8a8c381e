#include "sparse/all_layouts.h"

namespace lacuna::test {
namespace {

constexpr size_t kKilobyte = 1024;
constexpr size_t kMegabyte = kKilobyte * kKilobyte;

LACUNA_SUITE(HugeSparse, devices());

TEST_P(HugeSparse, CostsKilobytesWhenTheElementCountOverflows) {
  for (const double n : {1e8, 3e9, 1e12}) {
    SCOPED_TRACE(n);
    const auto size = static_cast<int64_t>(n);
    const size_t peak = peak_bytes(device(), [&] {
      const Tensor a =
          coo({{n - 1, 0, 7, 0}, {0, n - 1, 5, n - 1}}, {3, 0.5, 2, 0.5}, {size, size});
      a.requires_grad_();
      const auto gradient = [&](const Tensor& y) {
        return autograd::grad({y.sum()}, {a}).at(0).values();
      };

      EXPECT_DENSE(a.coalesce().indices(), {{0, 7, n - 1}, {n - 1, 5, 0}}, kExact);
      EXPECT_DENSE(a.t().coalesce().indices(), {{0, 5, n - 1}, {n - 1, 7, 0}}, kExact);
      EXPECT_DENSE(a.sum({0}).values(), {3, 2, 1});
      EXPECT_DENSE(sparse::softmax(a, 0).values(), {1, 1, 1});
      EXPECT_DENSE((a + a.t()).coalesce().values(), {4, 2, 2, 4});
      EXPECT_DENSE(gradient(a), {1, 1, 1});
      EXPECT_DENSE(gradient(a.sum({1})), {1, 1, 1});
      EXPECT_DENSE(gradient(log1p(a)), {1.0 / 2, 1.0 / 3, 1.0 / 4});
      EXPECT_DENSE(gradient(sparse::softmax(a, 1)), {0, 0, 0});
      EXPECT_DENSE(gradient(a * a.t()), {6, 0, 2});
      EXPECT_TRUE(equal(a, a.t().t()));
      EXPECT_DOUBLE_EQ(a.mean().item<double>(), 6 / (n * n));
    });
    EXPECT_LT(peak, 64 * kKilobyte);
  }
}

TEST_P(HugeSparse, RaisesOnlyWhereTheElementCountIsNeeded) {
  constexpr int64_t kSize = 1'000'000'000'000;
  const Tensor a = coo({{1}, {2}}, {3}, {kSize, kSize});

  EXPECT_RAISES(a.numel(), "numel");
  EXPECT_RAISES(a.to_dense(), "to_dense");
}

using Op = std::function<Tensor(const Tensor&)>;

class EveryOp : public DeviceTest {
 protected:
  static constexpr int64_t kSize = 1'000'000;

  /// Runs each op forward and backward on a fresh matrix in each layout, so nothing is cached.
  void expect_peaks_below(size_t limit, const std::vector<Op>& ops) const {
    const Tensor indices = longs({{0, 7, 9, kSize - 1}, {9, kSize - 1, 9, 0}});
    const Tensor values = dense({1, 2, 3, 4}, kFloat32);
    for (const Layout layout : kSparseLayouts) {
      for (size_t i = 0; i < ops.size(); ++i) {
        SCOPED_TRACE(testing::Message() << "op " << i << " on " << layout);
        const size_t peak = peak_bytes(device(), [&] {
          const Tensor a =
              in_layout(sparse_coo_tensor(indices, values, {kSize, kSize}), layout, {2, 2});
          const Tensor y = ops[i](a.requires_grad_());
          const Tensor gradient = autograd::grad({y.sum()}, {a}).at(0);
          EXPECT_EQ(gradient.layout(), layout);
          EXPECT_EQ(gradient._nnz(), 4);
        });
        EXPECT_LT(peak, limit);
      }
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, EveryOp, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

#define OP(expression) [&](const Tensor& a) { return expression; }

TEST_P(EveryOp, OnEntriesAloneCostsKilobytes) {
  const Tensor b = coo({{0, 5}, {9, 5}}, {1, 2}, {kSize, kSize}, kFloat32);
  const Tensor index = longs({9, 0, 9});

  expect_peaks_below(64 * kKilobyte, {OP(a.clone()),
                                      OP(a.coalesce().values()),
                                      OP(a.to(kBFloat16)),
                                      OP(a.to_sparse()),
                                      OP(a.to_sparse_csr()),
                                      OP(a.to_sparse_csc()),
                                      OP(a.to_sparse_bsr({4, 2})),
                                      OP(a.to_sparse_bsc({1, 5})),
                                      OP(a.sin()),
                                      OP(a.log1p()),
                                      OP(a.relu()),
                                      OP(a.pow(3)),
                                      OP(a.clamp(-1, 2)),
                                      OP(dropout(a, 0.5, true)),
                                      OP(a * 2),
                                      OP(a / 3),
                                      OP(a + b),
                                      OP(b - a),
                                      OP(a * b),
                                      OP(maximum(a, b)),
                                      OP(a.clone().add_(b)),
                                      OP(sparse::widen(a, b)),
                                      OP(a.sparse_mask(b)),
                                      OP(a.sum({0})),
                                      OP(a.mean({1})),
                                      OP(a.amax({1})),
                                      OP(a.amin()),
                                      OP(a.prod(0)),
                                      OP(a.norm()),
                                      OP(a.norm(3, {1})),
                                      OP(a.logsumexp({0, 1})),
                                      OP(sparse::mean(a, {0})),
                                      OP(sparse::amax(a, {0})),
                                      OP(sparse::amin(a, {1})),
                                      OP(sparse::prod(a, {1})),
                                      OP(sparse::logsumexp(a, {1})),
                                      OP(sparse::softmax(a, 0)),
                                      OP(sparse::log_softmax(a, 1)),
                                      OP(sparse::topk(a, 1)),
                                      OP(a.t()),
                                      OP(a.permute({1, 0})),
                                      OP(a.reshape({kSize / 2, -1})),
                                      OP(a.flatten()),
                                      OP(a.unsqueeze(0).squeeze(0)),
                                      OP(a.expand({2, -1, -1})),
                                      OP(cat({a, a}, 1)),
                                      OP(stack({a, a})),
                                      OP(a.narrow(0, 1, kSize - 1)),
                                      OP(a.slice(1, 1, kSize, 2)),
                                      OP(a.select(1, 9)),
                                      OP(a.split(kSize / 2)[1]),
                                      OP(a.index_select(1, index)),
                                      OP(a.diagonal()),
                                      OP(a.tril()),
                                      OP(a.triu(1))});
}

TEST_P(EveryOp, WithDenseLinesCostsAFewNumbersForEachRow) {
  const Tensor x = ones({kSize, 1}, on(kFloat32)).requires_grad_();

  expect_peaks_below(
      100 * kSize,
      {OP(a * x), OP(a / x.t()), OP(a.logsumexp({1})), OP(get<0>(a.topk(1))), OP(mm(a, x)),
       OP(matmul(x.t(), a)), OP(addmm(x, a, x)), OP(bmm(a.unsqueeze(0), x.unsqueeze(0))),
       OP(sparse::mm(a, x, "mean")), OP(sparse::mm(a, x, "amax")), OP(mm(a, a)),
       OP(sparse::sampled_addmm(a, x, x.t())),
       OP(sparse::attention(a, x, x, x, sparse::AttentionOptions().bias(a))),
       OP(get<0>(triangular_solve(x, a, true, false, true)))});
}

#undef OP

TEST_P(HugeSparse, AttentionHoldsNoVectorPerEntry) {
  constexpr int64_t kNodes = 128;
  constexpr int64_t kHeadCount = 2;
  constexpr int64_t kWidth = 64;
  const Tensor mask = ones({kNodes, kNodes}, on(kFloat32)).to_sparse_csr().requires_grad_();
  const Tensor x = ones({kNodes, kHeadCount, kWidth}, on(kFloat32)).requires_grad_();
  const auto options = sparse::AttentionOptions().bias(mask).dropout(0.5);

  const size_t peak =
      peak_bytes(device(), [&] { sparse::attention(mask, x, x, x, options).sum().backward(); });

  // This is less than even one head's vectors would take.
  EXPECT_LT(peak, kNodes * kNodes * kWidth * sizeof(float));
}

LACUNA_SUITE(LargeSparse, layouts());

TEST_P(LargeSparse, ProductsNeverCostTheDenseSize) {
  constexpr int64_t kSize = 1'000'000;
  const Tensor entries =
      coo({{0, 7, kSize - 1}, {9, kSize - 1, 0}}, {1, 2, 3}, {kSize, kSize}, kFloat32);
  const Tensor a = (layout() == kSparse ? entries : entries.to_sparse_csr()).requires_grad_();
  const Tensor x = ones({kSize, 1}, on(kFloat32)).requires_grad_();
  const std::vector<std::function<Tensor()>> products = {
      [&] { return mm(a, x); },         [&] { return sparse::mm(x.t(), a); },
      [&] { return addmm(x, a, x); },   [&] { return mv(a, x.squeeze()); },
      [&] { return linear(x.t(), a); }, [&] { return sparse::sddmm(a, x, x) * a; }};

  for (const auto& product : products) {
    const size_t peak = peak_bytes(device(), [&] {
      EXPECT_DENSE(autograd::grad({product().sum()}, {a, x}).at(0).values(), {1, 1, 1});
    });
    EXPECT_LT(peak, 50 * kMegabyte);
  }
}

TEST_P(LargeSparse, ACyclesGradientCostsMemoryInProportionToItsLength) {
  constexpr int64_t kSize = 200'000;
  const Array indices =
      Array::generate({2, kSize}, [](const Shape& at) { return (at[1] + at[0]) % kSize; });
  const Tensor entries = coo(indices, Array::full({kSize}, 2), {kSize, kSize});
  const Tensor a = (layout() == kSparse ? entries : entries.to_sparse_csr()).requires_grad_();
  const Tensor x =
      leaf(Array::generate({kSize, 2}, [](const Shape& at) { return at[1] == 0 ? 1 : at[0] % 3; }));

  EXPECT_LT(peak_bytes(device(), [&] { sparse::mm(a, x).sum().backward(); }), 200 * kSize);

  EXPECT_EQ(a.grad().layout(), layout());
  EXPECT_DENSE(a.grad().values(), Array::generate({kSize}, [](const Shape& at) {
                 return 1 + (at[0] + 1) % kSize % 3;
               }));
  EXPECT_DENSE(x.grad(), Array::full({kSize, 2}, 2));
}

TEST_P(LargeSparse, GradientReachesSourceValuesWithoutGoingThroughDense) {
  constexpr int64_t kSize = 300'000;
  const Tensor values = leaf({3, -1});

  const size_t peak = peak_bytes(device(), [&] {
    const Tensor a = sparse_coo_tensor(longs({{5, kSize - 1}, {7, 0}}), values, {kSize, kSize});
    (layout() == kSparse ? a.coalesce() : a.to_sparse_csr()).values().square().sum().backward();
  });

  EXPECT_DENSE(values.grad(), {6, -2});
  EXPECT_LT(peak, 16 * kSize);
}

LACUNA_SUITE(LongSum, targets());

/// `count` copies of `value`, added up by each op that adds, forward and backward.
Tensors totals(int64_t count, double value, const TensorOptions& options) {
  const Tensor values = full({count}, value, options);
  const Tensor zero = zeros({count}, options.dtype(kInt64));
  const Tensor duplicates = sparse_coo_tensor(zero.unsqueeze(0), values, {1});
  const Tensor row =
      sparse_coo_tensor(stack({zero, arange(count, zero.options())}), values, {1, count});
  const Tensor column = ones({count, 1}, options);
  const Tensor one = ones({1, 1}, options).requires_grad_();
  const auto gradient = [&](const Tensor& y, const Tensor& incoming) {
    return autograd::grad({y}, {one}, {incoming}).at(0);
  };
  return {duplicates.coalesce().values(),
          duplicates.to_dense(),
          row.sum(),
          row.sum({1}).values(),
          row.t().sum({0}).values(),
          mm(row, column),
          mm(column.t(), row.t()),
          sparse::sddmm(one.detach().to_sparse(), values.unsqueeze(0), column.t()).values(),
          values.sum(),
          stack({values, values}, 1).sum({0})[1],
          mm(values.unsqueeze(0), column),
          mv(stack({values, values}, 1).t(), column.squeeze())[1],
          gradient(mm(row.t(), one), column),
          gradient(one * column, values.unsqueeze(1)),
          gradient(one.index_select(0, zero), values.unsqueeze(1))};
}

void expect_all_near(const Tensors& sums, double expected, double error) {
  for (size_t i = 0; i < sums.size(); ++i) {
    EXPECT_NEAR(sums[i].item<double>(), expected, error) << "sum " << i;
  }
}

TEST_P(LongSum, OfNarrowFloatsAccumulatesInFloat32) {
  expect_all_near(totals(1000, 1, on(kBFloat16)), 1000, 0);
  expect_all_near(totals(3000, 1, on(kFloat16)), 3000, 0);
}

TEST_P(LongSum, OfAMillionFloat32sIsBlocked) {
  expect_all_near(totals(1'000'000, 0.1, on(kFloat32)), 100'000, 1);
}

TEST_P(LongSum, NormalisesASoftmaxOverAMillionEntries) {
  const Tensor row = full({1, 1'000'000}, 0.1, on(kFloat32)).to_sparse();

  const Tensor y = sparse::softmax(row, 1).values();

  EXPECT_DENSE(y, Array::full({1'000'000}, 1e-6), Tolerance{1e-5, 0});
}

}  // namespace
}  // namespace lacuna::test
