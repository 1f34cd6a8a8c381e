// Trains a 784-512-256-10 network whose two hidden weight matrices are sparse tensors.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <string>

#include "fashion_data.h"

namespace {

namespace nn = lacuna::nn;
using lacuna::Tensor;

struct Settings {
  std::string data = "/usr/share/datasets/fashion-mnist";
  std::string device = "cpu";
  int epochs = 8;
  size_t batch = 128;
  double density = 0.1;
  double rate = 0.002;
  uint64_t seed = 0;
};

void run(const Settings& settings) {
  lacuna::manual_seed(settings.seed);
  const lacuna::Device device(settings.device);
  const FashionData train(settings.data, "train", device);
  const FashionData test(settings.data, "t10k", device);

  const nn::SparseLinear first(784, 512, settings.density);
  const nn::SparseLinear second(512, 256, settings.density);
  nn::Sequential network(first, nn::ReLU(), second, nn::ReLU(), nn::Linear(256, 10));
  network->to(device);
  lacuna::optim::Adam optimizer(network->parameters(), settings.rate);
  fmt::print("Fashion-MNIST on {}: the hidden layers store {} of {} and {} of {} weights\n",
             settings.device, first->weight._nnz(), first->weight.numel(), second->weight._nnz(),
             second->weight.numel());

  const auto batches = train.batches(settings.batch);
  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    const Tensor total = lacuna::zeros({}, device);
    for (const auto& [images, labels] : *batches) {
      optimizer.zero_grad();
      const Tensor loss = nn::functional::cross_entropy(network->forward(images), labels);
      loss.backward();
      optimizer.step();
      total.add_(loss.detach(), labels.size(0));
    }
    const auto loss = (total / train.labels.size(0)).item<double>();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    fmt::print("epoch {}/{}  loss {:.4f}  {:.3f} s\n", epoch, settings.epochs, loss, took.count());
    std::fflush(stdout);
  }
  fmt::print("test accuracy: {:.1f}%\n", test.accuracy(network));
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains a network with sparse weights on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "The folder of the four IDX files");
  app.add_option("--device", settings.device, "cpu, cuda or cuda:N");
  app.add_option("--epochs", settings.epochs, "Passes over the training set")
      ->check(CLI::Range(1, 1000000));
  app.add_option("--batch", settings.batch, "Images per step")->check(CLI::Range(1, 1000000));
  app.add_option("--density", settings.density, "The fraction of hidden weights stored")
      ->check(CLI::Range(0.001, 1.0));
  app.add_option("--rate", settings.rate, "Adam's learning rate");
  app.add_option("--seed", settings.seed, "The random seed");
  CLI11_PARSE(app, argc, argv);
  try {
    run(settings);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
