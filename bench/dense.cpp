// The cost of one op, large elementwise ops, and training steps of dense parameters.

#include <memory>

#include "workload.h"

namespace bench {
namespace {

void add_overheads() {
  add(
      "tiny add",
      []() -> Step {
        return [a = randn({2, 2}), b = randn({2, 2})] { a + b; };
      },
      1000);
  add(
      "tiny reshape",
      []() -> Step {
        return [a = randn({2, 2})] { a.reshape({4}); };
      },
      1000);
  add(
      "tiny chain of 100 ops fwd+bwd",
      []() -> Step {
        return [leaf = randn({2, 2}).requires_grad_(), b = randn({2, 2})] {
          Tensor x = leaf;
          for (int i = 0; i < 50; ++i) x = (x * b).tanh();
          x.sum().backward();
        };
      },
      10);
}

void add_large(const std::string& name, void (*op)(const Tensor& a, const Tensor& b)) {
  add(name, [op]() -> Step {
    return [op, a = randn({2048, 2048}), b = randn({2048, 2048})] { op(a, b); };
  });
}

Step mlp_step() {
  lib::nn::Linear first(784, 256);
  lib::nn::Linear second(256, 10);
  first->to(device());
  second->to(device());
  return training_step([=, x = randn({128, 784})]() mutable { return second(first(x).relu()); },
                       {first->weight, first->bias, second->weight, second->bias});
}

Step sparse_embedding_step() {
  constexpr int64_t kRows = 1'000'000;
  lib::nn::Embedding table(lib::nn::EmbeddingOptions(kRows, 64).sparse(true));
  table->to(device());
  const auto optimizer = std::make_shared<lib::optim::SGD>(table->parameters(), 1e-3);
  return [=, ids = randint(kRows, {8192})]() mutable {
    optimizer->zero_grad();
    table(ids).square().sum().backward();
    optimizer->step();
  };
}

}  // namespace

void add_dense_workloads() {
  add_overheads();
  add_large("add 4M", [](const Tensor& a, const Tensor& b) { a + b; });
  add_large("add 4M transposed", [](const Tensor& a, const Tensor& b) { a + b.t(); });
  add_large("add 4M broadcast", [](const Tensor& a, const Tensor& b) { a + b[0]; });
  add_large("tanh 4M", [](const Tensor& a, const Tensor&) { a.tanh(); });
  add_large("sum 4M dim=0", [](const Tensor& a, const Tensor&) { a.sum(0); });
  add_large("softmax 4M", [](const Tensor& a, const Tensor&) { a.softmax(1); });
  add_large("matmul 2048", [](const Tensor& a, const Tensor& b) { a.matmul(b); });
  add("mlp step", mlp_step);
  add("sparse embedding step", sparse_embedding_step);
}

}  // namespace bench
