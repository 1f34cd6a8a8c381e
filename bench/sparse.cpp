// Sparse ops and graph networks, on random power-law graphs.

#include <fmt/format.h>

#include <array>

#include "graphs.h"

namespace bench {
namespace {

namespace nn = lacuna::nn;
namespace sparse = lacuna::sparse;

constexpr std::array<int64_t, 2> kHybridCounts = {1000, 10000};
constexpr std::array kDensities = {0.1, 0.02};
constexpr GraphSize kConverted = {"", 4096, 160'000};
constexpr GraphSize kSquared = {"", 20'000, 160'000};

std::array<GraphSize, 2> graphs(int64_t scale) {
  return {GraphSize{"small", 20'000, 100'000},
          device().is_cuda() ? GraphSize{"large", scale * 1'000'000, scale * 32'000'000}
                             : GraphSize{"large", scale * 170'000, scale * 2'400'000}};
}

// These three set the seed, so that each workload has the indices that are saved for the peers.

Tensor graph_indices(const GraphSize& graph) {
  lacuna::manual_seed(0);
  return graph.indices();
}

Tensor hybrid_indices(int64_t nnz) {
  lacuna::manual_seed(0);
  return randint(1000, {2, nnz});
}

Tensor pruned_indices(double density) {
  lacuna::manual_seed(0);
  return (lacuna::rand({3072, 768}, device()) < density).nonzero().t().contiguous();
}

Tensor adjacency(const GraphSize& graph) { return graph.matrix_at(graph_indices(graph)); }

void add_hybrid_sums(int64_t nnz) {
  const std::vector<std::vector<int64_t>> choices = {{}, {0, 1}, {2, 3}, {0, 2, 3}};
  const std::vector<std::string> names = {"all", "[0, 1]", "[2, 3]", "[0, 2, 3]"};
  const auto input = [nnz] {
    return lacuna::sparse_coo_tensor(hybrid_indices(nnz), randn({nnz, 2, 2}), {1000, 1000, 2, 2})
        .coalesce();
  };
  for (size_t i = 0; i < choices.size(); ++i) {
    const std::string name = fmt::format("sum nnz={} dims={}", nnz, names[i]);
    add(name + " fwd", [input, dims = choices[i]]() -> Step {
      return [dims, s = input()] { sparse::sum(s, dims); };
    });
    add(name + " fwd+bwd", [input, dims = choices[i]] {
      const Tensor s = input();
      return with_backward([dims, s] { return sparse::sum(s, dims); }, {s});
    });
  }
}

void add_row_ops(const GraphSize& graph) {
  add(fmt::format("{} coalesce", graph.name), [graph]() -> Step {
    return [n = graph.nodes, indices = graph_indices(graph), values = randn(graph.draws)] {
      lacuna::sparse_coo_tensor(indices, values, {n, n}).coalesce();
    };
  });
  const auto add_op = [graph](const char* name, int64_t dim, Tensor (*op)(const Tensor&, int64_t)) {
    add(fmt::format("{} {} dim={} fwd+bwd", graph.name, name, dim), [=] {
      const Tensor a = adjacency(graph);
      return with_backward([=] { return op(a, dim); }, {a});
    });
  };
  for (const int64_t dim : {1, 0}) {
    add_op("softmax", dim, sparse::softmax);
    add_op("sum", dim, [](const Tensor& a, int64_t over) { return sparse::sum(a, over); });
  }
  add_op("log_softmax", 1, sparse::log_softmax);
}

void add_products(const GraphSize& graph, int64_t k) {
  add(fmt::format("{} spmm k={} fwd", graph.name, k), [=]() -> Step {
    return [a = adjacency(graph), x = randn({graph.nodes, k})] { sparse::mm(a, x); };
  });
  add(fmt::format("{} bfloat16 spmm k={} fwd", graph.name, k), [=]() -> Step {
    return [a = adjacency(graph).to(lacuna::kBFloat16),
            x = randn({graph.nodes, k}).to(lacuna::kBFloat16)] { sparse::mm(a, x); };
  });
  add(fmt::format("{} sddmm k={} fwd", graph.name, k), [=]() -> Step {
    return [a = adjacency(graph), x = randn({graph.nodes, k}), y = randn({graph.nodes, k})] {
      sparse::sddmm(a, x, y);
    };
  });
  add(fmt::format("{} spmm k={} fwd+bwd", graph.name, k), [=] {
    const Tensor a = adjacency(graph);
    const Tensor x = randn({graph.nodes, k});
    return with_backward([=] { return sparse::mm(a, x); }, {a, x});
  });
}

Step attention(const GraphSize& graph) {
  const std::vector<Tensor> qkv = {randn({graph.nodes, 64}), randn({graph.nodes, 64}),
                                   randn({graph.nodes, 64})};
  return with_backward(
      [qkv, mask = adjacency(graph)] { return sparse::attention(mask, qkv[0], qkv[1], qkv[2]); },
      qkv);
}

/// A `GCNConv` applies it itself.
Tensor with_relu(const nn::GCNConv& /*layer*/, const Tensor& output) { return output; }
Tensor with_relu(const auto& /*layer*/, const Tensor& output) { return output.relu(); }

template <class Layer>
Step graph_network_step(const GraphSize& graph, const Layer& first, const Layer& second) {
  lacuna::nn::Module model;
  model.register_module("first", first);
  model.register_module("second", second);
  model.to(device());
  return training_step(
      [=, a = adjacency(graph).abs(), x = randn({graph.nodes, 128})] {
        return second(with_relu(first, first(x, a)), a);
      },
      model.parameters());
}

void add_graph_networks(const GraphSize& graph) {
  const auto add_step = [graph](const char* name, const auto& first, const auto& second) {
    add(fmt::format("{} {} step", graph.name, name),
        [=] { return graph_network_step(graph, first, second); });
  };
  add_step("gcn",
           nn::GCNConv(
               nn::GCNConvOptions(128, 128).normalize(false).activation(lacuna::Activation::ReLU)),
           nn::GCNConv(nn::GCNConvOptions(128, 40).normalize(false)));
  add_step("gat", nn::GATConv(nn::GATConvOptions(128, 8).heads(8).add_self_loops(false)),
           nn::GATConv(nn::GATConvOptions(64, 40).add_self_loops(false)));
  add_step("sage", nn::SAGEConv(128, 128), nn::SAGEConv(128, 40));
  add_step("gatv2", nn::GATv2Conv(nn::GATv2ConvOptions(128, 8).heads(8)), nn::GATv2Conv(64, 40));
  add_step("transformer", nn::TransformerConv(nn::TransformerConvOptions(128, 8).heads(8)),
           nn::TransformerConv(64, 40));
  // Nodes are numbered at random, so evenly spaced seeds are as good as random ones.
  add(fmt::format("{} neighbour sample", graph.name), [graph]() -> Step {
    return
        [sampler = lacuna::graph::NeighborSampler(adjacency(graph), {25, 10}),
         seeds = lacuna::arange(1024, device()) * (graph.nodes / 1024)] { sampler.sample(seeds); };
  });
}

Step pruned_layer(double density) {
  const Tensor indices = pruned_indices(density);
  const Tensor w =
      lacuna::sparse_coo_tensor(indices, randn(indices.size(1)), {3072, 768}).to_sparse_csr();
  const Tensor x = randn({768, device().is_cuda() ? 4096 : 256});
  return with_backward([=] { return sparse::mm(w, x); }, {w, x});
}

void add_conversions() {
  add("to_dense fwd+bwd", [] {
    const Tensor a = adjacency(kConverted);
    return with_backward([a] { return a.to_dense(); }, {a});
  });
  add("to_sparse",
      []() -> Step { return [dense = adjacency(kConverted).to_dense()] { dense.to_sparse(); }; });
}

void add_sparse_products() {
  add("spgemm fwd", []() -> Step { return [a = adjacency(kSquared)] { sparse::mm(a, a); }; });
  add("spgemm fwd+bwd", [] {
    const Tensor a = adjacency(kSquared);
    return with_backward([a] { return sparse::mm(a, a); }, {a});
  });
  // The two above reuse the product's cached pattern.
  add("spgemm fwd, new pattern",
      []() -> Step { return [a = adjacency(kSquared)] { sparse::mm(a.tril(a.size(0)), a); }; });
}

/// A tenth of the blocks of a pruned layer, in BSR and in CSR.
Step block_product(bool blocked) {
  constexpr int64_t kSide = 16;
  const Tensor kept = lacuna::rand({3072 / kSide, 1, 768 / kSide, 1}, device()) < 0.1;
  const Tensor dense = (randn({3072 / kSide, kSide, 768 / kSide, kSide}) * kept).view({3072, 768});
  return [w = blocked ? dense.to_sparse_bsr({kSide, kSide}) : dense.to_sparse_csr(),
          x = randn({768, 256})] { sparse::mm(w, x); };
}

}  // namespace

void add_sparse_workloads(int64_t scale) {
  for (const int64_t nnz : kHybridCounts) add_hybrid_sums(nnz);
  for (const GraphSize& graph : graphs(scale)) {
    add_row_ops(graph);
    for (const int64_t k : {16, 64, 128}) add_products(graph, k);
    add(fmt::format("{} attention k=64 fwd+bwd", graph.name), [graph] { return attention(graph); });
    add_graph_networks(graph);
  }
  for (const double density : kDensities) {
    add(fmt::format("pruned layer density={} fwd+bwd", density),
        [density] { return pruned_layer(density); });
  }
  add("block layer bsr fwd", [] { return block_product(true); });
  add("block layer csr fwd", [] { return block_product(false); });
  add_conversions();
  add_sparse_products();
}

void save_sparse_inputs(const std::filesystem::path& folder, int64_t scale) {
  const auto save = [&](const std::string& name, const Tensor& indices,
                        const std::vector<int64_t>& sizes) {
    lacuna::io::save(indices, folder / (name + ".npy"));
    lacuna::io::save(lacuna::tensor(sizes), folder / (name + ".sizes.npy"));
  };
  const auto save_graph = [&](const std::string& name, const GraphSize& graph) {
    save(name, graph_indices(graph), {graph.nodes, graph.nodes});
  };
  for (const int64_t nnz : kHybridCounts)
    save(fmt::format("sum nnz={}", nnz), hybrid_indices(nnz), {1000, 1000, 2, 2});
  for (const GraphSize& graph : graphs(scale)) save_graph(graph.name, graph);
  for (const double density : kDensities)
    save(fmt::format("pruned layer density={}", density), pruned_indices(density), {3072, 768});
  save_graph("to_dense", kConverted);
  save_graph("to_sparse", kConverted);
  save_graph("spgemm", kSquared);
}

}  // namespace bench
