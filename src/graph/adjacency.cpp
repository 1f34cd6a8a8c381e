// Making, editing and normalising adjacencies.

#include <limits>

#include "graph/edges.h"
#include "lacuna/graph.h"
#include "lacuna/ops/factories.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/construct.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna::graph {
namespace {

/// The sum of the weights into each node. It is float64, as it or the derivative of its inverse may
/// leave float32 although the normalised weights and their gradients do not.
Tensor degrees_of(const Edges& edges, const Tensor& weights) {
  return sparse::segment_sum(weights.to(kFloat64), edges.targets());
}

/// With infinity for 0, which makes those weights and their gradients 0.
Tensor as_divisors(const Tensor& degrees) {
  return degrees.masked_fill(degrees == 0, std::numeric_limits<double>::infinity());
}

}  // namespace

Tensor symmetrically_normalized(const char* op, const Edges& edges, const Tensor& weights) {
  const Tensor degrees = degrees_of(edges, weights);
  const Tensor negative = degrees < 0;
  check_none({"{0}: row {1} of the adjacency has a negative sum, which has no square root. Make "
              "the weights positive, as with softplus, or do not normalise them.",
              op},
             negative.dim() > 1 ? negative.flatten(1).any(1) : negative);
  const Tensor scales = as_divisors(degrees).rsqrt().to(weights.dtype());
  return weights * sparse::gather(scales, edges.targets()) *
         sparse::gather(scales, edges.sources());
}

Tensor from_edge_index(const Tensor& edge_index, int64_t nodes, const Tensor& values) {
  constexpr const char* kOp = "graph::from_edge_index";
  check_index_type(kOp, "edge_index", edge_index);
  LACUNA_REQUIRE(
      edge_index.dim() == 2 && edge_index.size(0) == 2,
      "{}: edge_index has sizes {}, but must be [2, edges]. If it has an edge a row, pass its t().",
      kOp, edge_index.sizes());
  if (const auto bad = find_out_of_range(edge_index, nodes)) {
    fail<IndexError>("{}: edge_index holds {}, but nodes is {}. Nodes are numbered from 0.", kOp,
                     bad->value, nodes);
  }
  const int64_t edges = edge_index.size(1);
  const Tensor given = values.defined() ? values : ones(edges, edge_index.device());
  check_dense(kOp, "values", given);
  LACUNA_REQUIRE(given.dim() > 0 && given.size(0) == edges,
                 "{}: values has sizes {}, but must have a row for each of the {} edges.", kOp,
                 given.sizes(), edges);
  check_same_device(kOp, "edge_index", edge_index, "values", given);
  sparse::check_sizes(kOp, joined({nodes, nodes}, given.sizes().slice(1)));
  const auto ends = [&](int64_t row) {
    return raw::copy_of(edge_index[row], raw::index_type(nodes), given.device());
  };
  const PatternPtr pattern = PatternImpl::of_edges({nodes, nodes}, {ends(1), ends(0)});
  // Sorted now, so that no later use waits for a GPU to find the repeats.
  pattern->coalescing();
  return sparse::from_values(pattern, kSparse, given);
}

Tensor add_self_loops(const Tensor& adjacency, double fill) {
  const Edges given("graph::add_self_loops", adjacency, Edges::Order::Given);
  const Edges looped = given.with_self_loops(fill);
  const Tensor values = looped.values(adjacency.dtype());
  return looped.adjacency_with(looped.pattern() == given.pattern() ? values.clone() : values);
}

Tensor remove_self_loops(const Tensor& adjacency) {
  const Edges edges("graph::remove_self_loops", adjacency, Edges::Order::Given);
  return edges.adjacency_where(~edges.is_self_loop());
}

Tensor normalize_symmetric(const Tensor& adjacency) {
  constexpr const char* kOp = "graph::normalize_symmetric";
  check_square(kOp, adjacency);
  check_floating(kOp, "adjacency", adjacency);
  const Edges edges(kOp, adjacency, Edges::Order::Given);
  const Tensor weights = edges.values(kernels::compute_type(adjacency.dtype()));
  return edges.adjacency_with(symmetrically_normalized(kOp, edges, weights).to(adjacency.dtype()));
}

Tensor normalize_rows(const Tensor& adjacency) {
  constexpr const char* kOp = "graph::normalize_rows";
  const Edges edges(kOp, adjacency, Edges::Order::Given);
  check_floating(kOp, "adjacency", adjacency);
  const Tensor weights = edges.values(kFloat64);
  const Tensor divisors = as_divisors(degrees_of(edges, weights));
  return edges.adjacency_with(
      (weights / sparse::gather(divisors, edges.targets())).to(adjacency.dtype()));
}

}  // namespace lacuna::graph
