// Reading or writing a few elements of a dense tensor costs those elements, whatever its strides.

#include "harness/fixture.h"

namespace lacuna::test {
namespace {

using indexing::Slice;

/// Every tensor here has these sizes, and so takes 2 MB or more once packed.
constexpr int64_t kLookupRows = 1024;
constexpr int64_t kLookupColumns = 128;
constexpr int64_t kLookupDepth = 8;
constexpr size_t kLookupBytes = 100'000;

class StridedLookups : public DeviceTest {
 protected:
  /// Small integers, which every dtype holds and adds exactly.
  Tensor numbers(IntArrayRef sizes, ScalarType dtype) const {
    return randint(-9, 10, sizes).to(device(), dtype);
  }

  std::vector<Tensor> writable(ScalarType dtype) const {
    return {numbers({kLookupRows, kLookupColumns, kLookupDepth}, dtype),
            numbers({kLookupRows, kLookupColumns + 1, kLookupDepth}, dtype).slice(1, 1),
            numbers({kLookupRows, kLookupColumns, kLookupDepth + 3}, dtype).slice(2, 3),
            numbers({kLookupRows, kLookupColumns, 2 * kLookupDepth}, dtype).slice(2, 1, {}, 2),
            numbers({kLookupDepth, kLookupRows, kLookupColumns}, dtype).permute({1, 2, 0})};
  }

  std::vector<Tensor> readable(ScalarType dtype) const {
    const DimVector sizes = {kLookupRows, kLookupColumns, kLookupDepth};
    std::vector<Tensor> all = writable(dtype);
    all.push_back(numbers({kLookupRows, 1, kLookupDepth}, dtype).expand(sizes));
    all.push_back(numbers({1, kLookupColumns, 1}, dtype).expand(sizes));
    all.push_back(numbers(2 * kLookupRows, dtype).as_strided(sizes, {1, 2, 1}));
    return all;
  }

  /// `call` must give for each tensor what it gives for a packed copy, in little memory.
  void expect_cheap(const std::vector<Tensor>& tensors,
                    const std::function<Tensor(const Tensor&)>& call) const {
    for (const Tensor& tensor : tensors) {
      SCOPED_TRACE(testing::Message() << tensor.dtype() << " with strides " << tensor.strides());
      const Tensor expected = call(tensor.clone(MemoryFormat::Contiguous));
      Tensor result;
      EXPECT_LT(peak_bytes(device(), [&] { result = call(tensor); }), kLookupBytes);
      EXPECT_TRUE(equal(result, expected));
    }
  }

  Tensor rows() const { return longs({1023, 5, 0, 5}); }
  Tensor columns() const { return longs({3, 127, 0, 127}); }
  /// An index for dim 1, with repeats in a line.
  Tensor elements() const { return longs({127, 0, 127, 9, 4, 4}).view({2, 3, 1}); }
  Tensor entries(ScalarType dtype) const {
    return coo({{1023, 5, 5}, {3, 127, 127}, {7, 0, 0}}, {1, 2, 3},
               {kLookupRows, kLookupColumns, kLookupDepth}, dtype);
  }
};
INSTANTIATE_TEST_SUITE_P(, StridedLookups, testing::ValuesIn(devices()),
                         testing::PrintToStringParamName());

TEST_P(StridedLookups, ReadsCostWhatTheyRead) {
  const Tensor row_mask = (arange(kLookupRows, device()) % 500 == 1).view({-1, 1, 1});
  const Tensor column_mask = (arange(kLookupColumns, device()) == 77).view({-1, 1});
  for (const ScalarType dtype : {kFloat32, kBFloat16}) {
    const std::vector<Tensor> all = readable(dtype);
    expect_cheap(all, [&](const Tensor& x) { return x.index_select(0, rows()); });
    expect_cheap(all, [&](const Tensor& x) { return x.index_select(1, longs({100})); });
    expect_cheap(all, [&](const Tensor& x) { return x.index({rows(), Slice(1, 50)}); });
    expect_cheap(all, [&](const Tensor& x) { return x.index({rows(), columns()}); });
    expect_cheap(all, [&](const Tensor& x) { return x.index({rows(), Slice(), rows() % 8}); });
    expect_cheap(all, [&](const Tensor& x) { return x.gather(1, elements()); });
    expect_cheap(all, [&](const Tensor& x) { return x.gather(0, rows().view({4, 1, 1})); });
    expect_cheap(all, [&](const Tensor& x) { return x.masked_select(row_mask); });
    expect_cheap(all, [&](const Tensor& x) { return x.masked_select(column_mask); });
    expect_cheap(all, [&](const Tensor& x) { return x.sparse_mask(entries(dtype)); });
    expect_cheap(all, [&](const Tensor& x) { return entries(dtype) * x; });
    expect_cheap(all, [&](const Tensor& x) {
      return data::TensorDataset(x).get_batch({7, 1000}).data;
    });
  }
}

TEST_P(StridedLookups, MaskedSelectKeepsRowMajorOrderUnderABroadcastMask) {
  const Tensor x = arange(12, on()).view({2, 3, 2});

  EXPECT_DENSE(x.masked_select(dense({{1}, {0}, {1}}, kBool)), {0, 1, 4, 5, 6, 7, 10, 11});
  EXPECT_DENSE(x.masked_select(dense({0, 1}, kBool)), {1, 3, 5, 7, 9, 11});
}

TEST_P(StridedLookups, WritesCostWhatTheyWrite) {
  for (const ScalarType dtype : {kFloat32, kBFloat16}) {
    const std::vector<Tensor> all = writable(dtype);
    const Tensor slices = numbers({4, kLookupColumns, kLookupDepth}, dtype);
    const Tensor few = numbers({4, kLookupDepth}, dtype);
    const Tensor singles = numbers({2, 3, 1}, dtype);
    expect_cheap(all, [&](const Tensor& x) { return x.index_add_(0, rows(), slices); });
    expect_cheap(all, [&](const Tensor& x) { return x.index_copy_(0, rows(), slices); });
    expect_cheap(all, [&](const Tensor& x) { return x.index_copy_(0, rows(), x.slice(0, 2, 6)); });
    expect_cheap(all, [&](const Tensor& x) { return x.index_fill_(0, longs({8, 8}), 3); });
    expect_cheap(all, [&](const Tensor& x) { return x.index_put_({rows(), columns()}, few); });
    expect_cheap(all, [&](const Tensor& x) {
      return x.index_put_({rows(), columns()}, few, true);
    });
    expect_cheap(all, [&](const Tensor& x) { return x.scatter_(1, elements(), singles); });
    expect_cheap(all, [&](const Tensor& x) { return x.scatter_add_(1, elements(), singles); });
    expect_cheap(all, [&](const Tensor& x) { return x.add_(entries(dtype), 2); });
    expect_cheap(all, [&](const Tensor& x) { return x.add_(entries(kFloat64)); });
  }
  expect_cheap(writable(kInt16), [&](const Tensor& x) { return x.sub_(entries(kInt16), 2); });
}

TEST_P(StridedLookups, AFewRepeatedIndicesAddUpAndLeaveTheGapsAlone) {
  const Tensor whole = ones({100, 2}, on());

  whole.select(1, 1).index_add_(0, longs({7, 2, 7, 7}), dense({1, 2, 4, 8}));

  EXPECT_DENSE(whole.index_select(0, longs({2, 7})), {{1, 3}, {1, 14}});
  EXPECT_EQ(whole.sum().item<double>(), 215);
}

TEST_P(StridedLookups, TablesAndProductsCostTheRowsTheyRead) {
  constexpr int64_t kCount = 50'000;
  const Tensor ids = longs({kCount - 1, 5, 0, 5});
  for (const ScalarType dtype : {kFloat32, kBFloat16}) {
    const std::vector<Tensor> tables = {numbers({kCount, 8}, dtype),
                                        numbers({8, kCount}, dtype).t(),
                                        numbers({kCount, 9}, dtype).slice(1, 1)};
    const Tensor batch =
        coo({{0, 0, 2, 2}, {kCount - 1, 5, 5, 5}}, {1, 2, -1, 3}, {3, kCount}, dtype);
    const Tensor small = numbers({3, 8}, dtype);
    const Tensor stacked = stack({batch, batch * 2});
    expect_cheap(tables, [&](const Tensor& x) { return embedding(x, ids); });
    for (const char* mode : {"sum", "max"}) {
      expect_cheap(tables, [&](const Tensor& x) {
        return embedding_bag(x, ids.view({2, 2}), {}, {.mode = mode});
      });
    }
    expect_cheap(tables, [&](const Tensor& x) { return mm(batch, x); });
    expect_cheap(tables, [&](const Tensor& x) { return mm(x.t(), batch.t()); });
    expect_cheap(tables, [&](const Tensor& x) { return linear(batch, x.t()); });
    expect_cheap(tables, [&](const Tensor& x) { return linear(batch, x.t(), small[0]); });
    expect_cheap(tables, [&](const Tensor& x) { return addmm(small, batch, x); });
    expect_cheap(tables, [&](const Tensor& x) { return matmul(batch, x.expand({2, -1, -1})); });
    expect_cheap(tables, [&](const Tensor& x) { return matmul(stacked, x.expand({2, -1, -1})); });
    expect_cheap(tables, [&](const Tensor& x) { return sparse::mm(batch, x, "mean"); });
    expect_cheap(tables, [&](const Tensor& x) { return sparse::mm(batch, x, "amax"); });
    expect_cheap(tables, [&](const Tensor& x) { return sparse::sddmm(batch, small, x); });
    expect_cheap(tables, [&](const Tensor& x) { return sparse::sddmm(batch.t(), x, small); });
    expect_cheap(tables,
                 [&](const Tensor& x) { return sparse::sampled_addmm(batch, small, x.t()); });
    EXPECT_TRUE(equal(mm(batch, tables[0]), mm(batch.to_dense(), tables[0])));
  }
}

TEST_P(StridedLookups, AProductOverFewRowsHasTheDenseOnesGradients) {
  const Tensor weight = numbers({4, 600}, kFloat64).requires_grad_();
  const Tensor batch = coo({{0, 0, 1}, {599, 5, 5}}, {1, 2, -3}, {2, 600}).requires_grad_();

  const auto found = autograd::grad({linear(batch, weight).square().sum()}, {batch, weight});
  const auto expected =
      autograd::grad({linear(batch.to_dense(), weight).square().sum()}, {batch, weight});

  EXPECT_TRUE(equal(found[0], expected[0]));
  EXPECT_TRUE(equal(found[1], expected[1]));
}

TEST_P(StridedLookups, TheGradientOfPerSampleWeightsIgnoresTheOtherRows) {
  const Tensor table = ones({500'000, 2}, on());
  const Tensor weights = leaf({{1, 2, 3}});
  const Tensor sums =
      embedding_bag(table, longs({{9, 4, 9}}), {}, {.mode = "sum", .per_sample_weights = weights});

  EXPECT_LT(peak_bytes(device(), [&] { sums.sum().backward(); }), kLookupBytes);
  EXPECT_DENSE(weights.grad(), {{2, 2, 2}});
}

}  // namespace
}  // namespace lacuna::test
