// Spreading a tensor over GPUs, and collecting it again.

#include "lacuna/cuda.h"
#include "tensor/arguments.h"

namespace lacuna::cuda {

std::vector<Tensor> scatter(const Tensor& tensor, IntArrayRef devices,
                            const std::optional<std::vector<int64_t>>& chunk_sizes, int64_t dim) {
  check_dense("cuda::scatter", "tensor", tensor);
  LACUNA_REQUIRE(
      !devices.empty() && (!chunk_sizes || chunk_sizes->size() == devices.size()),
      "cuda::scatter: devices is {}. List at least one, and a chunk size for each or none.",
      devices);
  std::vector<Tensor> chunks =
      chunk_sizes ? tensor.split(*chunk_sizes, dim) : tensor.chunk(std::ssize(devices), dim);
  for (size_t i = 0; i < chunks.size(); ++i)
    chunks[i] = chunks[i].to(Device(kCUDA, static_cast<int>(devices[i])), /*non_blocking=*/true);
  return chunks;
}

Tensor gather(TensorList tensors, int64_t dim, std::optional<int> destination) {
  const Device device = destination == -1 ? Device(kCPU) : Device(kCUDA, destination.value_or(-1));
  std::vector<Tensor> moved;
  for (const Tensor& tensor : tensors) moved.push_back(tensor.to(device));
  return cat(moved, dim);
}

}  // namespace lacuna::cuda
