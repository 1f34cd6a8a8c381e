#pragma once

// Citation graphs and their networks, whether one process trains them or several.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace citations {

namespace nn = lacuna::nn;
namespace optim = lacuna::optim;

using lacuna::Tensor;

struct Settings {
  void add_flags(CLI::App& app) {
    app.option_defaults()->always_capture_default();
    app.add_option("folder", folder,
                   "Holds adjacency.mtx, features.mtx and {labels,train,val,test}.npy")
        ->required()
        ->check(CLI::ExistingDirectory);
    app.add_option("--device", device, "cpu, cuda or cuda:N");
    app.add_option("--seed", seed, "The first seed");
    app.add_option("--seeds", seeds, "The number of runs")->check(CLI::Range(1, 1000000));
  }

  std::string folder;
  std::string device = "cpu";
  int seed = 0;
  int seeds = 10;
};

struct Graph {
  Graph(const std::filesystem::path& folder, lacuna::Device device) {
    const auto load = [&](const char* name) { return lacuna::io::load(folder / name).to(device); };
    adjacency = load("adjacency.mtx").to(lacuna::kFloat32);
    features = lacuna::graph::normalize_rows(load("features.mtx").to(lacuna::kFloat32));
    labels = load("labels.npy");
    train = load("train.npy");
    validation = load("val.npy");
    test = load("test.npy");
    classes = labels.max().item<int64_t>() + 1;
  }

  Tensor loss(const Tensor& scores, const Tensor& nodes) const {
    return nn::functional::cross_entropy(scores.index_select(0, nodes),
                                         labels.index_select(0, nodes));
  }

  double accuracy(const Tensor& scores, const Tensor& nodes) const {
    return 100 * (scores.argmax(1) == labels)
                     .index_select(0, nodes)
                     .mean(lacuna::kFloat64)
                     .item<double>();
  }

  /// Sparse, with a row for each target.
  Tensor adjacency;
  /// Sparse, each row summing to 1.
  Tensor features;
  Tensor labels;
  Tensor train;
  Tensor validation;
  Tensor test;
  int64_t classes;
};

/// Two graph layers, each after dropout.
template <class Layer>
struct Network : nn::Module {
  Network(const Layer& first_layer, const Layer& second_layer, double dropout)
      : first(register_module("first", first_layer)),
        second(register_module("second", second_layer)),
        p(dropout) {}

  /// In a mini-batch each layer has an adjacency of its own.
  template <class Adjacency>
  Tensor forward(const Tensor& x, const Adjacency& outer, const Adjacency& inner) const {
    const Tensor hidden = first(lacuna::dropout(x, p, is_training()), outer);
    const Tensor active = std::is_same_v<Layer, nn::GATConv> ? lacuna::elu(hidden) : hidden.relu();
    return second(lacuna::dropout(active, p, is_training()), inner);
  }

  void train_step(optim::Adam& optimizer, const Graph& graph) {
    train();
    optimizer.zero_grad();
    graph.loss(forward(graph.features, graph.adjacency, graph.adjacency), graph.train).backward();
    optimizer.step();
  }

  Tensor predict(const Graph& graph) {
    const lacuna::NoGradGuard no_grad;
    eval();
    return forward(graph.features, graph.adjacency, graph.adjacency);
  }

  Layer first;
  Layer second;
  double p;
};

/// The GCN trains for 200 epochs, with weight decay on the first layer, and keeps the last weights.
template <class Layer>
struct Gcn : Network<Layer> {
  static constexpr int kEpochs = 200;

  explicit Gcn(const Graph& graph)
      : Network<Layer>(layer(graph.features.size(1), 16), layer(16, graph.classes), 0.5) {
    this->to(graph.labels.device());
  }

  static Layer layer(int64_t in, int64_t out) {
    return Layer(nn::GCNConvOptions(in, out).bias(false).cached(true));
  }

  std::unique_ptr<optim::Adam> make_optimizer() const {
    auto optimizer = std::make_unique<optim::Adam>(this->second->parameters(), 0.01);
    optimizer->add_param_group(
        {this->first->parameters(), optim::AdamOptions(0.01).weight_decay(5e-4).clone()});
    return optimizer;
  }
};

struct Outcome {
  int epochs;
  /// Of the model that is kept.
  Tensor scores;
};

/// Trains once for each seed, and prints the test accuracies if it `prints`.
inline void run(const Settings& settings, const Graph& graph, const std::function<Outcome()>& train,
                bool prints = true) {
  std::vector<double> accuracies;
  for (int seed = settings.seed; seed < settings.seed + settings.seeds; ++seed) {
    lacuna::manual_seed(seed);
    const auto start = std::chrono::steady_clock::now();
    const Outcome outcome = train();
    accuracies.push_back(graph.accuracy(outcome.scores, graph.test));
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (!prints) continue;
    fmt::print("seed {}  {} epochs  {:.3f} s  {:.1f}%\n", seed, outcome.epochs, took.count(),
               accuracies.back());
    std::fflush(stdout);
  }
  if (prints)
    fmt::print("test accuracy: {:.1f}%\n", lacuna::tensor(accuracies).mean().item<double>());
}

}  // namespace citations
