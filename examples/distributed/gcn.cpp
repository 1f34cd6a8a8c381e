// The GCN on a graph that is cut into runs of nodes: mpirun -n 2 distributed_gcn FOLDER. Each rank
// computes its own nodes, and fetches only their neighbours' rows from the others.

#include <lacuna/distributed.h>

#include "citations.h"

namespace {

namespace dist = lacuna::distributed;
using namespace citations;

/// A `GCNConv` without a bias, for an adjacency that is already normalised.
struct PartitionedConv : nn::GCNConv {
  using nn::GCNConv::GCNConv;

  Tensor operator()(const Tensor& x, const dist::PartitionedMatrix& adjacency) const {
    return adjacency.mm(get()->lin(x).to_dense());
  }
};

Outcome train(const dist::ProcessGroup& group, const Graph& graph) {
  const auto adjacency = dist::PartitionedMatrix::split(
      group, lacuna::graph::normalize_symmetric(lacuna::graph::add_self_loops(graph.adjacency)));
  const int64_t first = adjacency.first_row();
  const int64_t end = first + adjacency.rows().size(0);
  const Tensor features = graph.features.slice(0, first, end);
  const Tensor nodes = graph.train.masked_select((graph.train >= first) & (graph.train < end));
  const Tensor labels = graph.labels.index_select(0, nodes);

  const dist::DistributedDataParallel model(std::make_shared<Gcn<PartitionedConv>>(graph), group);
  const auto optimizer = model->make_optimizer();
  // A rank's nodes reach the others' losses too, so the ranks weigh the same, even one without
  // training nodes. The mean of their losses is then that over all training nodes.
  const double scale = group.size() / static_cast<double>(graph.train.numel());
  for (int epoch = 0; epoch < model->kEpochs; ++epoch) {
    optimizer->zero_grad();
    const Tensor scores = model(features, adjacency, adjacency).index_select(0, nodes - first);
    (-scale * scores.log_softmax(1).gather(1, labels.unsqueeze(1)).sum()).backward();
    optimizer->step();
  }

  const lacuna::NoGradGuard no_grad;
  model->eval();
  return {model->kEpochs, lacuna::cat(group.all_gather(model(features, adjacency, adjacency)))};
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Trains a GCN once per seed on the ranks that mpirun starts.");
  settings.add_flags(app);
  CLI11_PARSE(app, argc, argv);
  try {
    const dist::ProcessGroup group;
    const Graph graph(settings.folder, group.local_device(lacuna::Device(settings.device)));
    run(
        settings, graph, [&] { return train(group, graph); }, group.rank() == 0);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
