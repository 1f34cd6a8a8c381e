#include <lacuna/distributed.h>
#include <lacuna/lacuna.h>

#include <iostream>

namespace dist = lacuna::distributed;
namespace nn = lacuna::nn;

int main() {
  const dist::ProcessGroup group;
  const lacuna::Tensor x = lacuna::randn({512, 16});
  const lacuna::Tensor labels = (x.sum(1) > 0).to(lacuna::kInt64);

  const nn::Sequential network(nn::SparseLinear(16, 64, 0.25), nn::ReLU(), nn::Linear(64, 2));
  const dist::DistributedDataParallel model(network, group);
  lacuna::optim::Adam optimizer(model->parameters(), 0.01);
  const auto batches = dist::make_data_loader(lacuna::data::TensorDataset(x, labels),
                                              dist::DistributedSampler(group), 100);
  for (int epoch = 0; epoch < 30; ++epoch) {
    for (const auto& [batch, count] : *batches) {
      optimizer.zero_grad();
      model.set_weight(count);  // this rank's samples, of the batch's 100
      nn::functional::cross_entropy(model(batch.data), batch.target).backward();
      optimizer.step();
    }
  }

  const auto right = (model(x).argmax(1) == labels).sum().item<int64_t>();
  if (group.rank() == 0) std::cout << right << " of 512 are right\n";
  return right > 500 ? 0 : 1;
}
