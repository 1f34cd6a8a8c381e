#include <array>
#include <utility>

#include "graph/edges.h"
#include "lacuna/graph.h"
#include "lacuna/ops/factories.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/raw.h"

namespace lacuna::graph {
namespace {

constexpr const char* kOp = "graph::batch";

void check_member(size_t index, const Tensor& adjacency, const Tensor& first,
                  const Tensor* features) {
  check_square(kOp, adjacency);
  check_same_device(kOp, "the first adjacency", first, "another", adjacency);
  LACUNA_REQUIRE(
      adjacency.sizes().slice(2) == first.sizes().slice(2),
      "{}: adjacency {} has sizes {}, but the first has {}. Give all edges the same features.", kOp,
      index, adjacency.sizes(), first.sizes());
  if (features == nullptr) return;
  check_defined(kOp, "an element of features", *features);
  LACUNA_REQUIRE(
      features->dim() > 0 && features->size(0) == adjacency.size(0),
      "{}: graph {} has {} nodes, but its features have sizes {}. Give a row for each node.", kOp,
      index, adjacency.size(0), features->sizes());
}

/// The segment of each row, from offsets on the host.
Tensor owners(const std::vector<int64_t>& offsets, Device device) {
  return raw::expand_offsets(tensor(offsets).to(device, kInt32), offsets.back());
}

}  // namespace

Batch batch(TensorList adjacencies, TensorList features) {
  LACUNA_REQUIRE(
      !adjacencies.empty() && (features.empty() || features.size() == adjacencies.size()),
      "{}: there are {} adjacencies and {} feature tensors. Pass at least one graph, and "
      "features for all or none.",
      kOp, adjacencies.size(), features.size());
  std::array<std::vector<Tensor>, 2> ends;
  std::vector<Tensor> values;
  std::vector<int64_t> first_nodes = {0};
  std::vector<int64_t> first_edges = {0};
  bool lists_edges = false;
  for (size_t i = 0; i < adjacencies.size(); ++i) {
    check_member(i, adjacencies[i], adjacencies[0], features.empty() ? nullptr : &features[i]);
    const Edges edges(kOp, adjacencies[i], Edges::Order::Given);
    lists_edges |= edges.pattern()->is_edge_list();
    LACUNA_REQUIRE(adjacencies[i].size(0) < INT32_MAX - first_nodes.back(),
                   "{}: the graphs have more than 2^31 - 2 nodes in all. Make smaller batches.",
                   kOp);
    for (const int64_t dim : {0, 1}) ends[dim].push_back(edges.pattern()->coordinates(dim));
    values.push_back(edges.values(adjacencies[i].dtype()));
    first_nodes.push_back(first_nodes.back() + adjacencies[i].size(0));
    first_edges.push_back(first_edges.back() + edges.pattern()->nnz());
  }
  PatternImpl::check_entry_count(first_edges.back());

  const Device device = adjacencies[0].device();
  const Tensor ptr = tensor(first_nodes).to(device);
  const Tensor shifts = raw::gather(ptr.to(kInt32), owners(first_edges, device));
  const DimVector sizes(2, first_nodes.back());
  const std::vector<Tensor> shifted = {cat(ends[0]).add_(shifts), cat(ends[1]).add_(shifts)};
  return {lists_edges
              ? sparse::from_values(PatternImpl::of_edges(sizes, shifted), kSparse, cat(values))
              : sparse::CoalescedPattern(kOp, "adjacency", adjacencies[0])
                    .with(std::make_shared<PatternImpl>(sizes, first_edges.back(), shifted, device,
                                                        true),
                          cat(values)),
          features.empty() ? Tensor() : cat(features), owners(first_nodes, device).to(kInt64), ptr};
}

}  // namespace lacuna::graph
