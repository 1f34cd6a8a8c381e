// What threads may share. These are written for the thread sanitizer, and check results without it.

#include <latch>
#include <thread>

#include "harness/fixture.h"
#include "stress/workload.h"

namespace lacuna::test {
namespace {

constexpr int kThreads = 8;

void on_all_threads(const std::function<void(int thread)>& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
  }
}

TEST(EightThreads, FillEveryCacheOfANewPatternAtOnce) {
  const auto use = [](const Tensor& graph) -> Tensors {
    const Tensor a = graph.narrow_copy(0, 0, 1);
    const Tensor x = arange(graph.size(0) * 4, kFloat32).cos().view({-1, 4});
    return {graph.coalesce().values(),
            graph.t().coalesce().indices(),
            graph.to_sparse_csc().values(),
            graph.to_sparse_bsr({2, 2}).values(),
            graph.sum({0}).values(),
            sparse::softmax(graph, 0).values(),
            sparse::mm(graph.t(), x),
            sparse::sddmm(graph, x, x).values(),
            sparse::attention(graph, x, x, x),
            sparse::mm(graph, a.t()).values(),
            (graph + graph.t()).coalesce().values()};
  };
  const Tensors expected = use(new_graph());
  const Tensor graph = new_graph();

  on_all_threads([&](int) { EXPECT_TRUE(same(use(graph), expected)); });
}

TEST(EightThreads, CallEveryLibraryAtOnce) {
  const Tensors expected = use_every_library(new_graph());
  const Tensor graph = new_graph();

  on_all_threads([&](int) { EXPECT_TRUE(same(use_every_library(graph), expected)); });
}

TEST(EightThreads, RunBackwardIntoSharedDenseAndSparseLeaves) {
  constexpr int kPasses = 20;
  const Tensor a = eye(50).to_sparse_csr().requires_grad_();
  const Tensor x = ones({50, 3}).requires_grad_();
  const Tensor table = ones({10, 2}).requires_grad_();

  on_all_threads([&](int thread) {
    for (int pass = 0; pass < kPasses; ++pass) {
      const Tensor row = embedding(table, full({1}, thread, kInt64), -1, false, true);
      (sparse::mm(a, x).sum() + row.sum()).backward();
    }
  });

  EXPECT_TRUE(a.grad().to_dense().equal(eye(50) * (3 * kThreads * kPasses)));
  EXPECT_TRUE(x.grad().equal(ones({50, 3}) * (kThreads * kPasses)));
  EXPECT_TRUE(table.grad().to_dense().equal(cat({ones({kThreads, 2}) * kPasses, zeros({2, 2})})));
}

TEST(EightThreads, ShareAModelTheRandomStreamAndTheSettings) {
  const int threads = get_num_threads();
  nn::Sequential model(nn::Linear(8, 8), nn::Dropout(0.5), nn::SparseLinear(8, 4, 0.5));
  Tensors draws(kThreads);

  on_all_threads([&](int thread) {
    set_num_threads(1 + thread % 2);
    draws[thread] = rand({10'000, 8});
    model->forward(draws[thread]).sum().backward();
    empty_cache();
  });

  set_num_threads(threads);
  for (int i = 1; i < kThreads; ++i) EXPECT_FALSE(draws[i].equal(draws[i - 1]));
  EXPECT_TRUE((model->parameters().back().grad() == kThreads * 10'000).all().item<bool>());
}

}  // namespace
}  // namespace lacuna::test
