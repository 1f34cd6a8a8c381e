#pragma once

#include <vector>

#include "lacuna/lacuna.h"
#include "lacuna/solvers.h"

namespace lacuna::test {

/// Out of order and with duplicates, and large enough for its kernels to be split among threads.
inline Tensor new_graph() {
  constexpr int64_t kNodes = 2000;
  const Tensor i = arange(40'000);
  return sparse_coo_tensor(
      stack({(i * i).remainder(kNodes), (i * i * i / 7).to(kInt64).remainder(kNodes)}),
      i.to(kFloat32).sin(), {kNodes, kNodes});
}

/// Results from lacuna's own kernels, and from oneDNN, OpenBLAS and Eigen.
inline std::vector<Tensor> use_every_library(const Tensor& graph) {
  const Tensor x = arange(graph.size(0) * 64, kFloat32).cos().view({-1, 64}).requires_grad_();
  const Tensor wide = x.detach().to(kFloat64);
  sparse::mm(sparse::softmax(graph, 1), x).square().sum().backward();
  const Tensor images = x.detach().view({-1, 4, 20, 20}).narrow(0, 0, 20);
  const Tensor band = (eye(200, kFloat64) * 3 + eye(200, kFloat64).roll({1}, {0})).to_sparse();
  return {x.grad(), x.detach().t().mm(x.grad()), wide.t().mm(wide),
          conv2d(images, images.narrow(2, 0, 2).narrow(3, 0, 2)),
          sparse::spsolve(band, wide.narrow(0, 0, 200))};
}

inline bool same(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) { return x.equal(y); });
}

}  // namespace lacuna::test
