// Classifies the nodes of a citation graph with a GCN (Kipf and Welling, 2017) or a GAT (Veličković
// et al., 2018), each with its paper's settings, or with GraphSAGE on sampled mini-batches.

#include <limits>

#include "citations.h"

namespace {

using namespace citations;

Outcome train_gcn(const Graph& graph) {
  Gcn<nn::GCNConv> model(graph);
  const auto optimizer = model.make_optimizer();
  for (int epoch = 0; epoch < model.kEpochs; ++epoch) model.train_step(*optimizer, graph);
  return {model.kEpochs, model.predict(graph)};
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

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  std::string model = "gcn";
  CLI::App app("Trains a graph network once per seed, and prints the mean test accuracy.");
  settings.add_flags(app);
  app.add_option("--model", model, "The network")->check(CLI::IsMember({"gcn", "gat", "sage"}));
  CLI11_PARSE(app, argc, argv);
  try {
    const Graph graph(settings.folder, lacuna::Device(settings.device));
    const auto train = model == "gcn" ? train_gcn : model == "gat" ? train_gat : train_sage;
    run(settings, graph, [&] { return train(graph); });
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
