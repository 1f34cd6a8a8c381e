#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lacuna/core/tensor.h"

// A graph is its adjacency: a sparse matrix in any layout whose entry (i, j) is the edge from
// source j to target i. Its values are edge weights, or with a dense dim edge features, and all
// functions here are differentiable in them.
//
// Here and in the graph layers each stored entry is an edge of its own, even a repeat or a zero.
// Only a false, or a zero in a block of BSR or BSC, is none. Given an edge list, or COO with
// repeats, these functions return an edge list in the same order.

namespace lacuna::graph {

/// An edge list [nodes, nodes] from PyTorch Geometric's `edge_index` [2, edges], which lists
/// sources and then targets. `values` is [edges, ...], by default float32 ones, and is shared.
///
/// It is a COO tensor that keeps the order and the repeats of the edges, in `values()`,
/// `indices()`, `with_values` and its gradient. See `Tensor::is_edge_list`.
Tensor from_edge_index(const Tensor& edge_index, int64_t nodes, const Tensor& values = {});

/// Gives each target exactly one edge from itself, as PyTorch Geometric's
/// `add_remaining_self_loops` does. It has the value of the last that there was, or else `fill`. In
/// an edge list the loops come after all other edges. The new pattern is cached on the old.
Tensor add_self_loops(const Tensor& adjacency, double fill = 1);
/// Drops the entries on the diagonal.
Tensor remove_self_loops(const Tensor& adjacency);

/// Divides each weight (i, j) by the square roots of the sums of rows i and j, as a GCN does. Where
/// a sum is 0, the weight becomes 0. A negative sum raises.
Tensor normalize_symmetric(const Tensor& adjacency);
/// Divides each weight by the sum of its row, with the same rule for 0.
Tensor normalize_rows(const Tensor& adjacency);

/// Several graphs as one, without edges between them.
struct Batch {
  /// Block-diagonal. It is an edge list if any graph is one, and otherwise in the layout of the
  /// first but without blocks.
  Tensor adjacency;
  /// The features of one graph's nodes after another's. Undefined if none were given.
  Tensor x;
  /// The graph of each node, for `nn::global_mean_pool` and the like.
  Tensor batch;
  /// The first node of each graph, and then the number of nodes.
  Tensor ptr;
};
/// `features` is empty, or has a dense or sparse [nodes, ...] for each square adjacency.
Batch batch(TensorList adjacencies, TensorList features = {});

/// What a network needs to compute the outputs of a few seed nodes.
struct Sample {
  /// The nodes whose features go into the first layer, as int64. The seeds come first.
  Tensor nodes;
  /// An adjacency [targets, sources] for each layer, the first layer's first. Its sources are the
  /// leading `nodes`, and its targets the leading sources; those of the last are the seeds. They
  /// are CSR, or edge lists if the graph repeats an edge.
  std::vector<Tensor> blocks;
};

/// A sample as one graph for all layers, as PyTorch Geometric's `NeighborLoader` gives it. The
/// tensors are int64.
struct Subgraph {
  /// The seeds, and then the nodes that each hop is the first to reach.
  Tensor nodes;
  /// [2, edges]: sources and then targets, as places in `nodes`, hop after hop.
  Tensor edge_index;
  /// The place of each edge among the adjacency's stored values.
  Tensor edges;
  /// It starts with the number of seeds.
  std::vector<int64_t> nodes_per_hop;
  std::vector<int64_t> edges_per_hop;
};

/// Draws neighbours uniformly and without replacement, as GraphSAGE does, on all CPU threads. A
/// sample costs time by its own size, not the graph's, and lies on the adjacency's device. It is
/// drawn from the adjacency as that is then, so it follows training and loading.
class NeighborSampler {
 public:
  /// `fanouts[0]` is the most neighbours of a seed, `fanouts[1]` the most of each node so reached,
  /// seeds included, and so on. -1 takes all.
  NeighborSampler(const Tensor& adjacency, std::vector<int64_t> fanouts);

  /// `seeds` is an integer vector, and may have repeats. The draws come from the global random
  /// stream, unless a `random_seed` is given, as it should be on a prefetching thread.
  Sample sample(const Tensor& seeds, std::optional<uint64_t> random_seed = std::nullopt) const;
  /// The same, except that each hop draws only for the nodes that the last one added.
  Subgraph subgraph(const Tensor& seeds, std::optional<uint64_t> random_seed = std::nullopt) const;

 private:
  struct Source;
  std::shared_ptr<Source> source_;
  std::vector<int64_t> fanouts_;
};

}  // namespace lacuna::graph
