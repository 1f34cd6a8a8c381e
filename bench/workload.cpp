#include "workload.h"

#include <memory>

namespace bench {

Tensor randn(lib::IntArrayRef sizes) { return lib::randn(sizes, device()); }
Tensor randint(int64_t high, lib::IntArrayRef sizes) {
  return lib::randint(high, sizes, lib::dtype(lib::kInt64).device(device()));
}

Step with_backward(const std::function<Tensor()>& forward, const std::vector<Tensor>& inputs) {
  for (const Tensor& input : inputs) input.requires_grad_();
  return [forward, inputs, cotangent = std::vector{forward().detach().clone()}] {
    lib::autograd::grad({forward()}, inputs, cotangent);
  };
}

Step training_step(const std::function<Tensor()>& forward, const std::vector<Tensor>& parameters) {
  for (const Tensor& parameter : parameters) parameter.requires_grad_();
  const Tensor scores = forward();
  return [forward, labels = randint(scores.size(1), {scores.size(0)}),
          optimizer = std::make_shared<lib::optim::Adam>(parameters)] {
    optimizer->zero_grad();
    lib::nn::functional::cross_entropy(forward(), labels).backward();
    optimizer->step();
  };
}

}  // namespace bench
