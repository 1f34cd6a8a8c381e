// Classifies the nodes of a citation graph with a GCN (Kipf and Welling, 2017) or a GAT (Veličković
// et al., 2018), each with its paper's settings, or with GraphSAGE on sampled mini-batches.

#include <fmt/format.h>
#include <lacuna/lacuna.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

namespace {

namespace nn = lacuna::nn;
namespace optim = lacuna::optim;

using lacuna::Tensor;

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
  Tensor forward(const Tensor& x, const Tensor& outer, const Tensor& inner) const {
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

struct Outcome {
  int epochs;
  /// Of the model that is kept.
  Tensor scores;
};

/// 200 epochs, with weight decay on the first layer, keeping the last weights.
Outcome train_gcn(const Graph& graph) {
  constexpr int kEpochs = 200;
  const auto layer = [](int64_t in, int64_t out) {
    return nn::GCNConv(nn::GCNConvOptions(in, out).bias(false).cached(true));
  };
  Network model(layer(graph.features.size(1), 16), layer(16, graph.classes), 0.5);
  model.to(graph.labels.device());
  optim::Adam optimizer(model.second->parameters(), 0.01);
  optimizer.add_param_group(
      {model.first->parameters(), optim::AdamOptions(0.01).weight_decay(5e-4).clone()});
  for (int epoch = 0; epoch < kEpochs; ++epoch) model.train_step(optimizer, graph);
  return {kEpochs, model.predict(graph)};
}

/// Stops after 100 epochs in which neither validation loss nor accuracy improved, keeping the last
/// model that was best in both.
Outcome train_gat(const Graph& graph) {
  constexpr int kPatience = 100;
  constexpr int kMaxEpochs = 10000;
  Network model(nn::GATConv(nn::GATConvOptions(graph.features.size(1), 8).heads(8).dropout(0.6)),
                nn::GATConv(nn::GATConvOptions(64, graph.classes).dropout(0.6)), 0.6);
  model.to(graph.labels.device());
  optim::Adam optimizer(model.parameters(), optim::AdamOptions(0.005).weight_decay(5e-4));
  Outcome outcome = {0, Tensor()};
  double best_loss = std::numeric_limits<double>::infinity();
  double best_accuracy = 0;
  for (int waited = 0; waited < kPatience && outcome.epochs < kMaxEpochs; ++outcome.epochs) {
    model.train_step(optimizer, graph);
    const Tensor scores = model.predict(graph);
    const auto loss = graph.loss(scores, graph.validation).item<double>();
    const double accuracy = graph.accuracy(scores, graph.validation);
    if (loss <= best_loss && accuracy >= best_accuracy) outcome.scores = scores;
    waited = loss <= best_loss || accuracy >= best_accuracy ? 0 : waited + 1;
    best_loss = std::min(best_loss, loss);
    best_accuracy = std::max(best_accuracy, accuracy);
  }
  return outcome;
}

/// Each step sees 32 training nodes, up to 10 of their neighbours, and up to 10 of each of theirs.
Outcome train_sage(const Graph& graph) {
  constexpr int kEpochs = 40;
  Network model(nn::SAGEConv(graph.features.size(1), 64), nn::SAGEConv(64, graph.classes), 0.5);
  model.to(graph.labels.device());
  optim::Adam optimizer(model.parameters(), optim::AdamOptions(0.01).weight_decay(5e-4));
  const lacuna::graph::NeighborSampler sampler(graph.adjacency, {10, 10});
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const Tensor order = lacuna::randperm(graph.train.numel(), graph.train.device());
    for (const Tensor& seeds : graph.train.index_select(0, order).split(32)) {
      const auto [nodes, blocks] = sampler.sample(seeds);
      const Tensor scores =
          model.forward(graph.features.index_select(0, nodes), blocks[0], blocks[1]);
      optimizer.zero_grad();
      nn::functional::cross_entropy(scores, graph.labels.index_select(0, seeds)).backward();
      optimizer.step();
    }
  }
  return {kEpochs, model.predict(graph)};
}

void run(const Graph& graph, const std::string& model, int first_seed, int seeds) {
  std::vector<double> accuracies;
  for (int seed = first_seed; seed < first_seed + seeds; ++seed) {
    lacuna::manual_seed(seed);
    const auto start = std::chrono::steady_clock::now();
    const Outcome outcome = model == "gcn"   ? train_gcn(graph)
                            : model == "gat" ? train_gat(graph)
                                             : train_sage(graph);
    accuracies.push_back(graph.accuracy(outcome.scores, graph.test));
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    fmt::print("seed {}  {} epochs  {:.3f} s  {:.1f}%\n", seed, outcome.epochs, took.count(),
               accuracies.back());
    std::fflush(stdout);
  }
  fmt::print("test accuracy: {:.1f}%\n", lacuna::tensor(accuracies).mean().item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  std::string folder;
  std::string model = "gcn";
  std::string device = "cpu";
  int seed = 0;
  int seeds = 10;
  CLI::App app("Trains a graph network once per seed, and prints the mean test accuracy.");
  app.option_defaults()->always_capture_default();
  app.add_option("folder", folder,
                 "Holds adjacency.mtx, features.mtx and {labels,train,val,test}.npy")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--model", model, "The network")->check(CLI::IsMember({"gcn", "gat", "sage"}));
  app.add_option("--device", device, "cpu, cuda or cuda:N");
  app.add_option("--seed", seed, "The first seed");
  app.add_option("--seeds", seeds, "The number of runs")->check(CLI::Range(1, 1000000));
  CLI11_PARSE(app, argc, argv);
  try {
    run(Graph(folder, lacuna::Device(device)), model, seed, seeds);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
