// A training job for `scenarios`, which comes to the end that its first argument names.

#include <lacuna/distributed.h>
#include <lacuna/lacuna.h>
#include <mpi.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <string>
#include <thread>

namespace {

using namespace lacuna;
namespace dist = lacuna::distributed;

void befall(const std::string& fate) {
  if (fate == "exit") std::exit(0);
  if (fate == "kill") std::raise(SIGKILL);
  if (fate == "stall") std::this_thread::sleep_for(std::chrono::hours(1));
}

/// It has all the state that a run may have: patterns, buffers, random numbers and a place in an
/// epoch.
void train(const std::string& fate, const std::string& file) {
  const dist::ProcessGroup group;
  const data::TensorDataset samples(randn({100, 8}), randn({100, 1}));
  nn::Sequential network(nn::SparseLinear(8, 16, 0.3), nn::BatchNorm1d(16), nn::Dropout(0.2),
                         nn::Linear(16, 1));
  const dist::DistributedDataParallel model(network, group);
  optim::Adam optimizer(model->parameters(), 0.01);
  dist::PruneAndRegrow rigl(model, optimizer, optim::PruneAndRegrowOptions(30).interval(4));
  const auto batches = dist::make_data_loader(samples, dist::DistributedSampler(group), 13);
  manual_seed(group.rank());

  int step = 0;
  Checkpoint checkpoint;
  checkpoint.add("model", network).add("optimizer", optimizer).add("rigl", rigl);
  checkpoint.add("batches", *batches).add("step", step);
  if (!file.empty()) dist::resume(group, checkpoint, file);
  if (group.rank() == 0) std::cout << "from step " << step << '\n';
  while (batches->epoch() < 3) {
    for (const auto& [batch, count] : *batches) {
      if (step == 13 && group.rank() == 1) befall(fate);
      if (step == 13 && fate == "stall") group.set_timeout(std::chrono::milliseconds(100));
      optimizer.zero_grad();
      model.set_weight(count);
      (model(batch.data + 0.1 * randn_like(batch.data)) - batch.target).square().mean().backward();
      optimizer.step();
      rigl.step();
      if (++step % 5 == 0 && !file.empty()) dist::save(group, checkpoint, file);
    }
  }

  if (group.rank() != 0) return;
  for (const auto& item : model->state_dict()) {
    for (const Tensor& element : item->detach().to_dense().flatten().unbind())
      std::cout << std::hexfloat << element.item<double>() << '\n';
  }
}

/// For a program that has started MPI for one thread at a time, and so may use it in any hook.
bool exchanges_only_when_called() {
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  const dist::ProcessGroup group;
  const nn::Linear first(2, 2);
  const nn::Linear second(2, 1);
  const dist::DistributedDataParallel model(
      nn::Sequential(first, second), group,
      dist::DistributedDataParallelOptions().bucket_cap_mb(0));
  const int64_t before = group.bytes_received();
  bool was_idle = false;
  const Tensor hidden = first(ones({2}));
  hidden.register_hook([&](const Tensor&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    MPI_Barrier(MPI_COMM_WORLD);
    was_idle = group.bytes_received() == before;
  });

  (second(hidden) * 2 * group.rank()).sum().backward();

  MPI_Finalize();
  return was_idle && second->bias.grad().item<int>() == group.size() - 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argv[1] == std::string("own_mpi")) return exchanges_only_when_called() ? 0 : 1;
    train(argv[1], argc > 2 ? argv[2] : "");
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
