#include "harness/fixture.h"
#include "lacuna/autograd/checkpoint.h"
#include "lacuna/autograd/sparse_jacobian.h"
#include "stress/blank.h"

namespace lacuna::test {
namespace {

constexpr int64_t kTooMany = int64_t{1} << 31U;

/// It takes no memory, however long it is.
Tensor repeated(IntArrayRef sizes, ScalarType dtype = kFloat32) {
  return ones({}, dtype).expand(sizes);
}

Tensor one_entry(IntArrayRef sizes) {
  return sparse_coo_tensor(zeros({std::ssize(sizes), 1}, kInt64), ones({1}), sizes);
}

// A refusal that takes little memory has not started on the work.
#define EXPECT_REFUSED(...) \
  EXPECT_LT(peak_bytes(kCPU, [&] { EXPECT_RAISES(__VA_ARGS__); }), 16U << 20U)

TEST(Limits, SixteenDims) {
  const std::vector<int64_t> too_many(17, 1);
  const Tensor most = ones(std::vector<int64_t>(16, 1));

  EXPECT_REFUSED(ones(too_many), "16");
  EXPECT_REFUSED(most.view(too_many), "16");
  EXPECT_REFUSED(most.unsqueeze(0), "16");
  EXPECT_REFUSED(stack({most, most}), "16");
  EXPECT_REFUSED(one_entry(too_many), "16");
}

TEST(Limits, TheEntriesOfASparseTensor) {
  const Tensor column = ones({50'000, 1}).to_sparse();

  EXPECT_REFUSED(sparse_coo_tensor(repeated({2, kTooMany}, kInt64), repeated({kTooMany}), {2, 2}),
                 "2^31 - 1");
  EXPECT_REFUSED(sparse_coo_tensor(repeated({2, kTooMany}, kInt64), repeated({kTooMany})),
                 "2^31 - 1");
  EXPECT_REFUSED(sparse_csr_tensor(arange(2) * kTooMany, repeated({kTooMany}, kInt64),
                                   repeated({kTooMany}), {1, 9}),
                 "2^31 - 1");
  EXPECT_REFUSED(
      sparse_bsr_tensor(arange(2), arange(1), repeated({1, 1 << 16, 1 << 15}), {1 << 16, 1 << 15}),
      "2^31 - 1");
  EXPECT_REFUSED(one_entry({1 << 16, 1 << 15}).to_sparse_bsr({1 << 16, 1 << 15}), "2^31 - 1");
  EXPECT_REFUSED(column.index_select(1, zeros({50'000}, kInt64)), "2^31 - 1");
  EXPECT_REFUSED(column * column.t(), "2^31 - 1");
  EXPECT_REFUSED(sparse::mm(column, column.t()), "2^31 - 1");
}

TEST(Limits, TheRowsAndColumnsOfCompressedLayoutsAndProducts) {
  const Tensor tall = one_entry({kTooMany - 1, 1});

  EXPECT_REFUSED(tall.to_sparse_csr(), "2^31 - 2");
  EXPECT_REFUSED(tall.t().to_sparse_csr(), "2^31 - 2");
  EXPECT_REFUSED(one_entry({1 << 16, 1 << 15, 1}).to_sparse_csr(), "2^31 - 2");
  EXPECT_REFUSED(sparse::mm(tall, ones({1, 1})), "2^31 - 2");
  EXPECT_REFUSED(sparse::mm(tall, one_entry({1, 1})), "2^31 - 2");
  EXPECT_REFUSED(sparse::sddmm(tall, repeated({kTooMany - 1, 1}), ones({1, 1})), "2^31 - 2");
}

TEST(Limits, TheLengthOfWhatIsSortedOrGrouped) {
  const Tensor line = repeated({kTooMany});
  const Tensor index = repeated({kTooMany}, kInt64);

  EXPECT_REFUSED(line.sort(), "sort", "2^31 - 1");
  EXPECT_REFUSED(line.topk(1), "topk", "2^31 - 1");
  EXPECT_REFUSED(randperm(kTooMany), "randperm", "2^31 - 1");
  EXPECT_REFUSED(zeros({2}).index_add(0, index, line), "2^31 - 1");
  EXPECT_REFUSED(zeros({2}).scatter_add(0, index, line), "2^31 - 1");
  EXPECT_REFUSED(sparse::segment_sum(line, index, 2), "2^31 - 1");
}

TEST(Limits, TheSizeOfMemory) {
  EXPECT_REFUSED(empty({kTooMany, kTooMany, 4}), "empty");
  EXPECT_REFUSED(empty({kTooMany, kTooMany}), "empty");
  EXPECT_REFUSED(empty({kTooMany, kTooMany}, kUInt8), "Out of memory");
  EXPECT_REFUSED(empty({INT64_MAX}, kUInt8), "Out of memory");
}

TEST(Limits, DoNotShrinkForARandomTensor) {
  constexpr int64_t kBytes = 1 << 20;

  EXPECT_LT(peak_bytes(kCPU, [] { rand({kBytes / 4}); }), kBytes + 1024);
  EXPECT_LT(peak_bytes(kCPU, [] { randint(-3, 9, {kBytes / 8}); }), kBytes + 1024);
}

TEST(Limits, DoNotIncludeTheStridesOfAProduct) {
  for (const ScalarType dtype : {kFloat32, kFloat64}) {
    const Tensor memory = blank(kTooMany + 9, dtype);
    if (!memory.defined()) GTEST_SKIP() << "the system will not map 16 GB of addresses";
    const Tensor near = arange(1, 7, dtype).view({2, 3});
    const Tensor far = memory.as_strided({2, 3}, {kTooMany + 5, 1}).copy_(near);

    EXPECT_TRUE(far.mm(far.t()).equal(tensor({{14, 32}, {32, 77}}, dtype)));
    EXPECT_TRUE(far.t().mm(far).equal(tensor({{17, 22, 27}, {22, 29, 36}, {27, 36, 45}}, dtype)));
  }
}

TEST(EmptyFunction, IsRefusedByName) {
  const autograd::UnaryFunction unary;
  const autograd::TensorFunction of_list;
  const Tensor x = ones({1}).requires_grad_();

  EXPECT_RAISES(autograd::jvp(unary, x, x), "jvp", "empty");
  EXPECT_RAISES(autograd::vjp(unary, x, x), "vjp", "empty");
  EXPECT_RAISES(autograd::hvp(unary, x, x), "hvp", "empty");
  EXPECT_RAISES(autograd::jacobian(of_list, {x}), "jacobian", "empty");
  EXPECT_RAISES(autograd::hessian(unary, x), "hessian", "empty");
  EXPECT_RAISES(autograd::sparse_jacobian(unary, x, one_entry({1, 1})), "sparse_jacobian", "empty");
  EXPECT_RAISES(autograd::sparse_hessian(unary, x, one_entry({1, 1})), "sparse_hessian", "empty");
  EXPECT_RAISES(autograd::checkpoint(unary, x), "checkpoint", "empty");
  EXPECT_RAISES(autograd::checkpoint(of_list, {x}), "checkpoint", "empty");
  EXPECT_RAISES(autograd::gradcheck(of_list, {x}), "gradcheck", "empty");
  EXPECT_RAISES(nn::Functional(unary), "Functional", "empty");
  EXPECT_RAISES(data::transforms::TensorLambda<>(nullptr), "TensorLambda", "empty");
  EXPECT_RAISES(data::transforms::Lambda<int>(nullptr), "Lambda", "empty");
  EXPECT_RAISES(data::transforms::BatchLambda<int>(nullptr), "BatchLambda", "empty");
  EXPECT_RAISES(nn::Linear(1, 1)->apply(std::function<void(nn::Module&)>()), "apply", "empty");
  EXPECT_RAISES(x.register_hook(unary), "register_hook", "empty");
  x.register_hook(std::function<void(const Tensor&)>());
  EXPECT_RAISES(x.sum().backward(), "register_hook", "empty");
}

}  // namespace
}  // namespace lacuna::test
