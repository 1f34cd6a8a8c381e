#include "lacuna/nn/graph_convolution.h"

#include <ostream>
#include <utility>

#include "autograd/meta.h"
#include "graph/layer_inputs.h"
#include "graph/weighted_edges.h"
#include "lacuna/cuda.h"
#include "lacuna/nn/losses.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "support/check.h"
#include "tensor/memo.h"

namespace lacuna::nn {
namespace {

void check_weights(const char* layer, const Tensor& adjacency) {
  LACUNA_REQUIRE(
      adjacency.dim() == 2,
      "{}: adjacency has sizes {}, but this layer takes one weight for each edge. Reduce "
      "the edge features with with_values().",
      layer, adjacency.sizes());
}

/// All that the edges of a GCN depend on, besides the adjacency.
struct GcnSettings {
  GcnSettings(const GCNConvOptions& options, ScalarType compute_type)
      : dtype(compute_type),
        adds_loops(options.add_self_loops().value_or(options.normalize())),
        improved(options.improved()),
        normalizes(options.normalize()) {}

  WeightedEdges edges_of(const Tensor& adjacency) const {
    graph::Edges edges("GCNConv", adjacency, graph::Edges::Order::Sorted);
    if (adds_loops) edges = edges.with_self_loops(improved ? 2 : 1);
    const Tensor weights = edges.values(dtype);
    return {edges.pattern(),
            normalizes ? graph::symmetrically_normalized("GCNConv", edges, weights) : weights};
  }

  bool operator==(const GcnSettings&) const = default;

  ScalarType dtype;
  bool adds_loops;
  bool improved;
  bool normalizes;
};

using Pool = Tensor (*)(const Tensor&, const Tensor&, int64_t);

Tensor pooled(Pool pool, const Tensor& x, const Tensor& batch, std::optional<int64_t> size) {
  if (!size) size = batch.numel() > 0 ? batch.max().item<int64_t>() + 1 : 0;
  return pool(x, batch, *size);
}

}  // namespace

struct GCNConvImpl::Cache {
  struct Entry {
    Fingerprint adjacency;
    GcnSettings settings;
    WeightedEdges edges;
  };

  WeightedEdges edges_of(const Tensor& adjacency, const GcnSettings& settings) const {
    const auto is_current = [&](const Entry& entry) {
      return entry.adjacency.matches(adjacency) && entry.settings == settings;
    };
    const auto compute = [&] {
      Entry entry = {Fingerprint(adjacency), settings, settings.edges_of(adjacency)};
      // A GPU reports a negative degree only once, so the result must not be kept before it has.
      if (adjacency.is_cuda() && !cuda::is_capturing())
        cuda::getCurrentCUDAStream(adjacency.device().index()).synchronize();
      return entry;
    };
    return memo.get(is_current, compute)->edges;
  }

  Memo<Entry> memo;
};

GCNConvImpl::GCNConvImpl(const GCNConvOptions& layer_options) : options(layer_options) { reset(); }

void GCNConvImpl::reset() {
  check_channels("GCNConv", options.in_channels(), options.out_channels());
  if (options.bias()) bias = register_parameter("bias", zeros(options.out_channels()));
  lin = register_module("lin", glorot_linear(options.in_channels(), options.out_channels(), false));
  cache_ = std::make_shared<Cache>();
}

void GCNConvImpl::pretty_print(std::ostream& stream) const {
  stream << message("lacuna::nn::GCNConv({}, {})", options.in_channels(), options.out_channels());
}

Tensor GCNConvImpl::forward(const Tensor& x, const Tensor& adjacency) const {
  check_graph("GCNConv", x, adjacency, lin->weight);
  check_weights("GCNConv", adjacency);
  LACUNA_REQUIRE(!options.normalize() || adjacency.size(0) == adjacency.size(1),
                 "GCNConv: adjacency has sizes {}, and only a square one can be normalised. "
                 "Normalise the whole graph before sampling it, and set normalize(false).",
                 adjacency.sizes());
  const Tensor features = in_compute_type(x);
  const GcnSettings settings(options, features.dtype());
  const bool caches =
      options.cached() && !adjacency.requires_grad() && !autograd::tangent_of(adjacency).defined();
  return (caches ? cache_->edges_of(adjacency, settings) : settings.edges_of(adjacency))
      .aggregate_and_transform(features, "sum", lin->weight, bias, options.activation())
      .to(x.dtype());
}

SAGEConvImpl::SAGEConvImpl(SAGEConvOptions layer_options) : options(std::move(layer_options)) {
  reset();
}

void SAGEConvImpl::reset() {
  const int64_t in = options.in_channels();
  const int64_t out = options.out_channels();
  const std::string& aggr = options.aggr();
  check_channels("SAGEConv", in, out);
  LACUNA_REQUIRE(aggr == "mean" || aggr == "sum" || aggr == "max" || aggr == "min",
                 R"(SAGEConv: aggr is "{}". Pass "mean", "sum", "max" or "min".)", aggr);
  if (options.project()) lin = register_module("lin", Linear(in, in));
  lin_l = register_module("lin_l", Linear(LinearOptions(in, out).bias(options.bias())));
  if (options.root_weight())
    lin_r = register_module("lin_r", Linear(LinearOptions(in, out).bias(false)));
}

void SAGEConvImpl::pretty_print(std::ostream& stream) const {
  stream << message("lacuna::nn::SAGEConv({}, {}, aggr={})", options.in_channels(),
                    options.out_channels(), options.aggr());
}

Tensor SAGEConvImpl::forward(const Tensor& x, const Tensor& adjacency) const {
  check_graph("SAGEConv", x, adjacency, lin_l->weight);
  check_weights("SAGEConv", adjacency);
  const Tensor features = in_compute_type(x);
  const graph::Edges edges("SAGEConv", adjacency, graph::Edges::Order::Sorted);
  const WeightedEdges weighted = {edges.pattern(), edges.values(features.dtype())};
  const Tensor sources = lin ? transformed(lin, features).relu() : features;
  const std::string& aggr = options.aggr();
  Tensor output = aggr == "mean" || aggr == "sum"
                      ? weighted.aggregate_and_transform(sources, aggr, lin_l->weight, lin_l->bias)
                      : transformed(lin_l, weighted.aggregate(sources, "a" + aggr));
  if (lin_r) output = output + transformed(lin_r, rows_of_targets("SAGEConv", features, adjacency));
  return (options.normalize() ? functional::normalize(output) : output).to(x.dtype());
}

Tensor global_add_pool(const Tensor& x, const Tensor& batch, std::optional<int64_t> size) {
  return pooled(sparse::segment_sum, x, batch, size);
}
Tensor global_mean_pool(const Tensor& x, const Tensor& batch, std::optional<int64_t> size) {
  return pooled(sparse::segment_mean, x, batch, size);
}
Tensor global_max_pool(const Tensor& x, const Tensor& batch, std::optional<int64_t> size) {
  return pooled(sparse::segment_max, x, batch, size);
}

}  // namespace lacuna::nn
