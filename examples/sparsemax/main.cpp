// Checks sparsemax against values worked out by hand, and its derivatives against finite
// differences. With any argument it also times it beside sparse::softmax.

#include <algorithm>
#include <chrono>
#include <iostream>

#include "sparsemax.h"

namespace {

namespace autograd = lacuna::autograd;
using lacuna::Tensor;

void check_values_and_derivatives() {
  const Tensor dense = lacuna::tensor(
      {{1.0, 0.0, 0.6, -2.0}, {0.0, 0.0, 0.0, 0.0}, {0.0, 5.0, 0.0, 0.0}, {0.3, 0.2, 0.4, -0.2}},
      lacuna::kFloat64);
  const Tensor expected = lacuna::tensor({{0.7, 0.0, 0.3, 0.0},
                                          {0.0, 0.0, 0.0, 0.0},
                                          {0.0, 1.0, 0.0, 0.0},
                                          {10 / 30.0, 7 / 30.0, 13 / 30.0, 0.0}},
                                         lacuna::kFloat64);
  const auto op = [](const autograd::variable_list& inputs) { return sparsemax(inputs[0]); };

  for (const lacuna::Layout layout : {lacuna::kSparse, lacuna::kSparseCsr, lacuna::kSparseCsc}) {
    const Tensor a = dense.to_sparse(layout).requires_grad_();
    LACUNA_CHECK(lacuna::allclose(sparsemax(a).to_dense(), expected), "The values are wrong.");
    const auto first = autograd::gradcheck(op, {a}, {.check_forward_ad = true});
    const auto second = autograd::gradgradcheck(op, {a});
    LACUNA_CHECK(first && second, first, "\n", second);
    std::cout << layout << ": the values, gradcheck and gradgradcheck pass\n";
  }
}

/// A few rows hold many of the entries, as in real graphs.
Tensor skewed_matrix(int64_t size, int64_t entries) {
  const Tensor rows = (lacuna::rand(entries).pow(3) * size).to(lacuna::kInt64);
  const Tensor columns = lacuna::randint(size, {entries});
  return lacuna::sparse_coo_tensor(lacuna::stack({rows, columns}), lacuna::randn(entries),
                                   {size, size})
      .coalesce();
}

void check_rows_sum_to_one(const Tensor& a) {
  const Tensor sums = lacuna::sparse::sum(sparsemax(a), 1).values();
  LACUNA_CHECK(lacuna::allclose(sums, lacuna::ones_like(sums), 1e-4), "A row does not sum to 1.");
}

template <class Work>
double best_milliseconds(const Work& work) {
  std::chrono::duration<double, std::milli> best = std::chrono::hours(1);
  for (int run = 0; run < 100; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

void time_op(const char* name, const Tensor& a, Tensor (*op)(const Tensor&)) {
  const Tensor leaf = a.detach().requires_grad_();
  const Tensor grad = a.with_values(lacuna::randn_like(a.values()));
  std::cout << name << ": " << best_milliseconds([&] { op(a); }) << " ms forward, "
            << best_milliseconds([&] { autograd::grad({op(leaf)}, {leaf}, {grad}); })
            << " ms with backward\n";
}

}  // namespace

int main(int argc, char**) try {
  check_values_and_derivatives();
  const Tensor large = skewed_matrix(70'000, 1'000'000);
  check_rows_sum_to_one(large);
  if (argc > 1) {
    std::cout << large._nnz() << " entries\n";
    time_op("softmax", large, [](const Tensor& a) { return lacuna::sparse::softmax(a, 1); });
    time_op("sparsemax", large, sparsemax);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
