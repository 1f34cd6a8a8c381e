#include <lacuna/lacuna.h>

#include <iostream>

namespace nn = lacuna::nn;

// Learns whether the numbers in a row have a positive sum, with a quarter of the hidden weights.
int main() {
  const lacuna::Tensor x = lacuna::randn({512, 16});
  const lacuna::Tensor labels = (x.sum(1) > 0).to(lacuna::kInt64);

  nn::Sequential model(nn::SparseLinear(16, 64, /*density=*/0.25), nn::ReLU(), nn::Linear(64, 2));
  lacuna::optim::Adam optimizer(model->parameters(), 0.01);
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    nn::functional::cross_entropy(model->forward(x), labels).backward();
    optimizer.step();
  }

  const auto right = (model->forward(x).argmax(1) == labels).sum().item<int64_t>();
  std::cout << right << " of 512 are right\n";
  return right > 500 ? 0 : 1;
}
