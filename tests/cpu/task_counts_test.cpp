// Large calls must keep many cores busy, which a machine with few can only tell by counting.

#include <algorithm>

#include "cpu/loop_runner.h"
#include "harness/fixture.h"

namespace lacuna::test {
namespace {

constexpr int64_t kCores = 16;
constexpr int64_t kManyNodes = 1 << 16;
constexpr int64_t kManyEdges = 2'200'000;

/// How many parallel loops of `work` have a task for each core, those of nested loops included.
int64_t wide_loops(FunctionRef<void()> work) {
  std::vector<int64_t> loops;
  int depth = 0;
  const auto count_tasks = [&](int64_t count, FunctionRef<void(int64_t)> task) {
    if (depth == 0) loops.push_back(1);
    loops.back() += count - 1;
    ++depth;
    for (int64_t i = 0; i < count; ++i) task(i);
    --depth;
  };
  cpu::with_loop_runner(count_tasks, work);
  return std::ranges::count_if(loops, [](int64_t tasks) { return tasks >= kCores; });
}

/// Expects a wide loop for each of so many passes over the data.
#define EXPECT_WIDE(passes, ...) \
  EXPECT_GE(wide_loops([&] { static_cast<void>(__VA_ARGS__); }), passes) << #__VA_ARGS__

Tensor random_graph() {
  manual_seed(1);
  return sparse_coo_tensor(randint(kManyNodes, {2, kManyEdges}), randn(kManyEdges),
                           {kManyNodes, kManyNodes});
}

TEST(TaskCounts, AreThoseOfTheLoopsThatRun) {
  const auto nothing = [](int64_t, int64_t) {};

  EXPECT_EQ(wide_loops([&] { parallel_for(0, kCores, 1, nothing); }), 1);
  EXPECT_EQ(wide_loops([&] { parallel_for(0, kCores, 2, nothing); }), 0);
}

TEST(TaskCounts, FillManyCoresInBuildingAPattern) {
  const Tensor a = random_graph();
  const Tensor dense = eye(2048);

  EXPECT_WIDE(3, a.coalesce());
  const Tensor sorted = a.coalesce();
  EXPECT_WIDE(3, sorted.to_sparse_csc());
  EXPECT_WIDE(2, dense.to_sparse());
}

TEST(TaskCounts, FillManyCoresInSumsAndSoftmaxAlongEitherDim) {
  const Tensor a = random_graph().coalesce().requires_grad_();
  for (const int64_t dim : {0, 1}) {
    // The first calls also group the entries.
    const Tensor sums = sparse::sum(a, dim).detach();
    const Tensor weights = sparse::softmax(a, dim).detach();

    EXPECT_WIDE(2, autograd::grad({sparse::sum(a, dim)}, {a}, {sums}));
    EXPECT_WIDE(2, autograd::grad({sparse::softmax(a, dim)}, {a}, {weights}));
  }
}

TEST(TaskCounts, FillManyCoresInProducts) {
  const Tensor a = random_graph().coalesce().requires_grad_();
  const Tensor x = randn({kManyNodes, 64}).requires_grad_();
  const Tensor square = ones({512, 512});
  const Tensor weight = ones({64, 64});
  sparse::mm(a, x).sum().backward();

  EXPECT_WIDE(1, sparse::mm(a, x));
  EXPECT_WIDE(1, sparse::sddmm(a, x, x));
  // The product, and then reordering the values, the walk for both gradients, and reordering back.
  EXPECT_WIDE(4, autograd::grad({sparse::mm(a, x)}, {a, x}, {x.detach()}));
  EXPECT_WIDE(1, square.mm(square));
  EXPECT_WIDE(1, x.mm(weight));
  EXPECT_WIDE(1, x.t().mm(x));
}

TEST(TaskCounts, FillManyCoresInSampling) {
  const graph::NeighborSampler sampler(random_graph().coalesce(), {10});
  const Tensor seeds = arange(kManyNodes);
  sampler.sample(seeds);

  EXPECT_WIDE(3, sampler.sample(seeds));
}

TEST(TaskCounts, FillManyCoresAlongOneLongVector) {
  const Tensor numbers = ones(kManyEdges);
  const Tensor integers = ones(kManyEdges, kInt64);

  EXPECT_WIDE(3, numbers.softmax(0));
  EXPECT_WIDE(2, integers.cumsum(0));
}

}  // namespace
}  // namespace lacuna::test
