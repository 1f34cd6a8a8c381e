// Trains the same very sparse network twice on Fashion-MNIST: once on the random pattern that it
// starts with, and once while RigL moves its weights to where they are of most use.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

#include "fashion_data.h"

namespace {

namespace nn = lacuna::nn;
namespace optim = lacuna::optim;

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string device = "cpu";
  int epochs = 20;
  double density = 0.02;
  double rate = 0.2;
  bool with_set = false;
  uint64_t seed = 0;
};

/// Without a `growth`, the pattern stays as it starts.
nn::Sequential trained(const Settings& settings, const FashionData& train, const std::string& name,
                       std::optional<optim::Growth> growth) {
  // Every run starts from the same weights and sees the same batches.
  lacuna::manual_seed(settings.seed);
  nn::Sequential network(nn::SparseLinear(784, 300, settings.density), nn::ReLU(),
                         nn::SparseLinear(300, 100, settings.density), nn::ReLU(),
                         nn::Linear(100, 10));
  network->to(train.images.device());
  const auto batches = train.batches(128);
  const auto steps = static_cast<int64_t>(settings.epochs * batches->size());

  optim::SGD optimizer(network->parameters(),
                       optim::SGDOptions(settings.rate).momentum(0.9).weight_decay(3e-4));
  optim::CosineAnnealingLR schedule(optimizer, steps);
  // The last quarter of the run fits the weights to the final pattern.
  std::optional<optim::PruneAndRegrow> rewiring;
  if (growth)
    rewiring.emplace(*network, optimizer,
                     optim::PruneAndRegrowOptions(steps * 3 / 4).growth(*growth));

  lacuna::ProgressBar progress(steps, name);
  for (int epoch = 0; epoch < settings.epochs; ++epoch) {
    for (const auto& [images, labels] : *batches) {
      optimizer.zero_grad();
      const lacuna::Tensor loss = nn::functional::cross_entropy(network->forward(images), labels);
      loss.backward();
      optimizer.step();
      schedule.step();
      if (rewiring) rewiring->step();
      progress.step(loss);
    }
  }
  return network;
}

void run(const Settings& settings) {
  const lacuna::Device device(settings.device);
  const FashionData train(settings.data, "train", device);
  const FashionData test(settings.data, "t10k", device);
  // A pixel that hardly varies still has a large gradient unless it is centred, and RigL would
  // spend weights on what a bias can do.
  const lacuna::Tensor mean_image = train.images.mean({0});
  train.images.sub_(mean_image);
  test.images.sub_(mean_image);

  const auto report = [&](const std::string& name, std::optional<optim::Growth> growth) {
    nn::Sequential network = trained(settings, train, name, growth);
    fmt::print("{}: test accuracy {:.1f}%\n", name, test.accuracy(network));
  };
  report("fixed pattern", std::nullopt);
  if (settings.with_set) report("SET", optim::Growth::SET);
  report("RigL", optim::Growth::RigL);
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Compares RigL with a fixed random pattern on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "The folder of the four IDX files");
  app.add_option("--device", settings.device, "cpu, cuda or cuda:N");
  app.add_option("--epochs", settings.epochs, "Passes over the training set")
      ->check(CLI::Range(1, 1000000));
  app.add_option("--density", settings.density, "The fraction of hidden weights stored")
      ->check(CLI::Range(0.001, 1.0));
  app.add_option("--rate", settings.rate, "The first learning rate");
  app.add_flag("--set", settings.with_set, "Also train with SET, which regrows at random");
  app.add_option("--seed", settings.seed, "The random seed");
  CLI11_PARSE(app, argc, argv);
  try {
    run(settings);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
