#include "lacuna/nn/graph_attention.h"

#include <cmath>
#include <ostream>

#include "graph/layer_inputs.h"
#include "lacuna/nn/init.h"
#include "lacuna/ops/factories.h"
#include "sparse/ops/fused_attention.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/softmax.h"
#include "sparse/ops/spmm.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

using graph::Edges;
using sparse::Scoring;

/// The sizes of a layer, and what follows from them alone.
class Heads {
 public:
  template <class Derived>
  Heads(const char* layer, const GraphAttentionOptions<Derived>& options)
      : layer_(layer),
        in_(options.in_channels()),
        count_(options.heads()),
        width_(options.out_channels()),
        concat_(options.concat()),
        edge_dim_(options.edge_dim()) {
    check_channels(layer, in_, width_);
    LACUNA_REQUIRE(count_ > 0 && edge_dim_.value_or(1) > 0,
                   "{}: heads is {} and edge_dim {}, but both must be positive.", layer, count_,
                   edge_dim_.value_or(1));
    LACUNA_REQUIRE(options.dropout() >= 0 && options.dropout() <= 1,
                   "{}: dropout is {}, but a probability must be from 0 to 1.", layer,
                   options.dropout());
  }

  const char* layer() const { return layer_; }
  int64_t total() const { return count_ * width_; }
  int64_t output_width() const { return concat_ ? total() : width_; }

  Tensor split(const Tensor& rows) const {
    return rows.to_dense().contiguous().view({rows.size(0), count_, width_});
  }
  Tensor join(const Tensor& heads) const {
    return concat_ || count_ == 1 ? heads.flatten(1) : heads.mean(1);
  }

  /// [1, heads, width], by Glorot's rule for the last two dims.
  Tensor new_vectors() const { return init::xavier_uniform_(empty({count_, width_})).unsqueeze(0); }

  /// [edges, edge_dim].
  Tensor edge_features(const Tensor& adjacency, const Edges& edges, ScalarType dtype) const {
    LACUNA_REQUIRE(
        adjacency.dim() == 2 ? edge_dim_ == 1
                             : adjacency.dim() == 3 && adjacency.size(2) == edge_dim_,
        "{}: adjacency has sizes {}, but edge_dim is {}. Give it a dense dim of that size "
        "with with_values().",
        layer_, adjacency.sizes(), *edge_dim_);
    return edges.values(dtype).reshape({edges.pattern()->nnz(), *edge_dim_});
  }

  void print(std::ostream& stream) const {
    stream << message("lacuna::nn::{}({}, {}, heads={})", layer_, in_, width_, count_);
  }

 private:
  const char* layer_;
  int64_t in_;
  int64_t count_;
  int64_t width_;
  bool concat_;
  std::optional<int64_t> edge_dim_;
};

/// The softmax of `scores` [edges, heads] over the edges into each target.
Tensor softmax_at_targets(const Edges& edges, const Tensor& scores) {
  return sparse::segment_softmax(scores, edges.pattern()->grouped_by(only_dim(0)).map, false);
}

/// Replaces the features of every self loop with the mean of those of its target's other edges.
Tensor with_mean_loops(const Edges& edges, const Tensor& features) {
  const Tensor is_loop = edges.is_self_loop().unsqueeze(1);
  const Tensor others = features.masked_fill(is_loop, 0);
  const Tensor counts = (run_lengths(edges.pattern()->compressed(0).offsets) - 1).clamp_min(1);
  const Tensor means = sparse::segment_sum(others, edges.targets()) / counts.unsqueeze(1);
  return where(is_loop, sparse::gather(means, edges.targets()), others);
}

/// What `GATConv` and `GATv2Conv` attend with.
struct Additive {
  /// Leaves the query, key, bias, weight and value to the layer.
  template <class Derived>
  Additive(const Heads& heads, const AdditiveGraphAttentionOptions<Derived>& options,
           const Tensor& adjacency, Edges::Order order, ScalarType dtype)
      : edges(heads.layer(), adjacency, order) {
    if (options.add_self_loops()) edges = edges.with_self_loops(0);
    if (options.edge_dim()) {
      features = heads.edge_features(adjacency, edges, dtype);
      if (options.add_self_loops()) features = with_mean_loops(edges, features);
    }
    scoring.pattern = edges.pattern();
    scoring.slope = options.negative_slope();
  }

  Edges edges;
  /// Of the edges, with an `edge_dim`.
  Tensor features;
  Scoring scoring;
  Tensor value;
};

/// A matrix [heads, heads * width] that takes each head's dot product with its own vector.
Tensor head_by_head(const Tensor& vectors) {
  const Tensor wide = in_compute_type(vectors);
  return (eye(wide.size(1), wide.options()).unsqueeze(2) * wide).flatten(1);
}

Additive arguments_of(const GATConvImpl& layer, const Tensor& x, const Tensor& adjacency,
                      Edges::Order order) {
  const Heads heads("GATConv", layer.options);
  Additive arguments(heads, layer.options, adjacency, order, x.dtype());
  const Tensor features = transformed(layer.lin, x);
  // One product finds the scores of both ends, in one pass over the features.
  const std::vector<Tensor> ends =
      linear(features, cat({head_by_head(layer.att_dst), head_by_head(layer.att_src)}))
          .unsqueeze(2)
          .chunk(2, 1);
  arguments.scoring.query = rows_of_targets("GATConv", ends[0], adjacency).contiguous();
  arguments.scoring.key = ends[1].contiguous();
  arguments.value = heads.split(features);
  if (layer.lin_edge) {
    const Tensor weight = head_by_head(layer.att_edge).mm(in_compute_type(layer.lin_edge->weight));
    arguments.scoring.bias = linear(arguments.features, weight).unsqueeze(2).contiguous();
  }
  return arguments;
}

Additive arguments_of(const GATv2ConvImpl& layer, const Tensor& x, const Tensor& adjacency,
                      Edges::Order order) {
  const Heads heads("GATv2Conv", layer.options);
  Additive arguments(heads, layer.options, adjacency, order, x.dtype());
  Scoring& scoring = arguments.scoring;
  arguments.value = scoring.key = heads.split(transformed(layer.lin_l, x));
  scoring.query =
      layer.options.share_weights()
          ? rows_of_targets("GATv2Conv", scoring.key, adjacency)
          : heads.split(transformed(layer.lin_r, rows_of_targets("GATv2Conv", x, adjacency)));
  scoring.weight = in_compute_type(layer.att[0]).contiguous();
  if (layer.lin_edge) scoring.bias = heads.split(transformed(layer.lin_edge, arguments.features));
  return arguments;
}

template <class Layer>
void register_extras(const Heads& heads, Layer& layer) {
  const auto& options = layer.options;
  if (options.bias()) layer.bias = layer.register_parameter("bias", zeros(heads.output_width()));
  if (options.edge_dim())
    layer.lin_edge =
        layer.register_module("lin_edge", glorot_linear(*options.edge_dim(), heads.total(), false));
  if (options.residual())
    layer.res = layer.register_module(
        "res", glorot_linear(options.in_channels(), heads.output_width(), false));
}

template <class Layer>
Tensor additive_forward(const char* name, const Layer& layer, const Tensor& x,
                        const Tensor& adjacency) {
  const Tensor features = in_compute_type(x);
  const Additive arguments = arguments_of(layer, features, adjacency, Edges::Order::Sorted);
  Tensor output = Heads(name, layer.options)
                      .join(sparse::attend(name, arguments.scoring, arguments.value,
                                           layer.is_training() ? layer.options.dropout() : 0));
  if (layer.res)
    output = output + transformed(layer.res, rows_of_targets(name, features, adjacency));
  return (layer.bias.defined() ? output + layer.bias : output).to(x.dtype());
}

template <class Layer>
Tensor additive_weights(const Layer& layer, const Tensor& x, const Tensor& adjacency) {
  const Additive arguments =
      arguments_of(layer, in_compute_type(x), adjacency, Edges::Order::Given);
  const Edges& edges = arguments.edges;
  return edges.adjacency_with(
      softmax_at_targets(edges, sparse::scores_of(arguments.scoring)).to(x.dtype()));
}

/// What `TransformerConv` attends with.
struct DotProducts {
  DotProducts(const TransformerConvImpl& layer, const Tensor& x, const Tensor& adjacency,
              Edges::Order order)
      : heads("TransformerConv", layer.options), edges(heads.layer(), adjacency, order) {
    scoring.pattern = edges.pattern();
    scoring.query =
        heads.split(transformed(layer.lin_query, rows_of_targets(heads.layer(), x, adjacency)));
    scoring.key = heads.split(transformed(layer.lin_key, x));
    scoring.scale = 1 / std::sqrt(static_cast<double>(layer.options.out_channels()));
    if (!layer.lin_edge) return;
    features = heads.edge_features(adjacency, edges, x.dtype()).unsqueeze(1);
    edge_weight = in_compute_type(layer.lin_edge->weight).unflatten(0, {layer.options.heads(), -1});
    // The query goes to the edges' features, which are usually fewer than its own.
    const Tensor wanted = einsum("ihc,hce->ihe", {scoring.query, edge_weight}) * scoring.scale;
    scoring.bias = (sparse::gather(wanted, edges.targets()) * features).sum(2);
  }

  Tensor weights() const { return softmax_at_targets(edges, sparse::scores_of(scoring)); }

  Tensor attend(const Tensor& value, double probability) const {
    if (!features.defined()) return sparse::attend(heads.layer(), scoring, value, probability);
    const Tensor kept = dropout(weights(), probability, true);
    const Tensor seen = sparse::segment_sum(kept.unsqueeze(2) * features, edges.targets());
    return sparse::spmm(edges.pattern(), false, kept, value) +
           einsum("ihe,hce->ihc", {seen, edge_weight});
  }

  Heads heads;
  Edges edges;
  Scoring scoring;
  /// With an `edge_dim`: [edges, 1, edge_dim] and [heads, width, edge_dim].
  Tensor features;
  Tensor edge_weight;
};

}  // namespace

GATConvImpl::GATConvImpl(const GATConvOptions& layer_options) : options(layer_options) { reset(); }

void GATConvImpl::reset() {
  const Heads heads("GATConv", options);
  att_src = register_parameter("att_src", heads.new_vectors());
  att_dst = register_parameter("att_dst", heads.new_vectors());
  if (options.edge_dim()) att_edge = register_parameter("att_edge", heads.new_vectors());
  lin = register_module("lin", glorot_linear(options.in_channels(), heads.total(), false));
  register_extras(heads, *this);
}

void GATConvImpl::pretty_print(std::ostream& stream) const {
  Heads("GATConv", options).print(stream);
}

Tensor GATConvImpl::forward(const Tensor& x, const Tensor& adjacency) const {
  check_graph("GATConv", x, adjacency, lin->weight);
  return additive_forward("GATConv", *this, x, adjacency);
}

Tensor GATConvImpl::attention_weights(const Tensor& x, const Tensor& adjacency) const {
  check_graph("GATConv", x, adjacency, lin->weight);
  return additive_weights(*this, x, adjacency);
}

GATv2ConvImpl::GATv2ConvImpl(const GATv2ConvOptions& layer_options) : options(layer_options) {
  reset();
}

void GATv2ConvImpl::reset() {
  const Heads heads("GATv2Conv", options);
  const auto new_linear = [&] {
    return glorot_linear(options.in_channels(), heads.total(), options.bias());
  };
  att = register_parameter("att", heads.new_vectors());
  lin_l = register_module("lin_l", new_linear());
  lin_r = register_module("lin_r", options.share_weights() ? lin_l : new_linear());
  register_extras(heads, *this);
}

void GATv2ConvImpl::pretty_print(std::ostream& stream) const {
  Heads("GATv2Conv", options).print(stream);
}

Tensor GATv2ConvImpl::forward(const Tensor& x, const Tensor& adjacency) const {
  check_graph("GATv2Conv", x, adjacency, lin_l->weight);
  return additive_forward("GATv2Conv", *this, x, adjacency);
}

Tensor GATv2ConvImpl::attention_weights(const Tensor& x, const Tensor& adjacency) const {
  check_graph("GATv2Conv", x, adjacency, lin_l->weight);
  return additive_weights(*this, x, adjacency);
}

TransformerConvImpl::TransformerConvImpl(const TransformerConvOptions& layer_options)
    : options(layer_options) {
  reset();
}

void TransformerConvImpl::reset() {
  const Heads heads("TransformerConv", options);
  const auto add = [this](const char* name, int64_t in, int64_t out, bool bias) {
    return register_module(name, Linear(LinearOptions(in, out).bias(bias)));
  };
  const int64_t in = options.in_channels();
  lin_key = add("lin_key", in, heads.total(), options.bias());
  lin_query = add("lin_query", in, heads.total(), options.bias());
  lin_value = add("lin_value", in, heads.total(), options.bias());
  if (options.edge_dim()) lin_edge = add("lin_edge", *options.edge_dim(), heads.total(), false);
  // It is there even if unused, so that PyTorch Geometric's weights load.
  lin_skip = add("lin_skip", in, heads.output_width(), options.bias());
  if (options.root_weight() && options.beta())
    lin_beta = add("lin_beta", 3 * heads.output_width(), 1, false);
}

void TransformerConvImpl::pretty_print(std::ostream& stream) const {
  Heads("TransformerConv", options).print(stream);
}

Tensor TransformerConvImpl::attention_weights(const Tensor& x, const Tensor& adjacency) const {
  check_graph("TransformerConv", x, adjacency, lin_key->weight);
  const DotProducts products(*this, in_compute_type(x), adjacency, Edges::Order::Given);
  return products.edges.adjacency_with(products.weights().to(x.dtype()));
}

Tensor TransformerConvImpl::forward(const Tensor& x, const Tensor& adjacency) const {
  check_graph("TransformerConv", x, adjacency, lin_key->weight);
  const Tensor features = in_compute_type(x);
  const DotProducts products(*this, features, adjacency, Edges::Order::Sorted);
  const Heads& heads = products.heads;
  const Tensor seen = heads.join(products.attend(heads.split(transformed(lin_value, features)),
                                                 is_training() ? options.dropout() : 0));
  if (!options.root_weight()) return seen.to(x.dtype());
  const Tensor own = transformed(lin_skip, rows_of_targets("TransformerConv", features, adjacency));
  if (!lin_beta) return (seen + own).to(x.dtype());
  const Tensor gate = transformed(lin_beta, cat({seen, own, seen - own}, 1)).sigmoid();
  return lerp(seen, own, gate).to(x.dtype());
}

}  // namespace lacuna::nn
