// PyTorch Geometric's layers, whose parameters come with each call under their own names.

#include <array>
#include <memory>

#include "arguments.h"
#include "graph/layer_inputs.h"
#include "graph/weighted_edges.h"
#include "lacuna/nn/graph_attention.h"
#include "tensor/memo.h"

namespace lacuna::python {
namespace {

using graph::Edges;

Tensor features_of(const Arguments& arguments, const char* name, int64_t nodes, const char* kind) {
  Tensor x = arguments.rows(name, nodes, kind);
  LACUNA_REQUIRE(!x.defined() || x.dim() == 2,
                 "{}: {} has sizes {}, but must be [nodes, channels].", arguments.op(), name,
                 x.sizes());
  return x;
}

/// The weight of a linear layer that is applied to `input`.
Tensor weight_for(const Arguments& arguments, const char* name, const char* input_name) {
  Tensor weight = arguments.floating(name);
  const Tensor input = arguments[input_name];
  LACUNA_REQUIRE(weight.dim() == 2 && weight.size(1) == input.size(-1),
                 "{}: {} has sizes {}, but the layer takes {} channels. Pass that many columns.",
                 arguments.op(), input_name, input.sizes(), weight.size(-1));
  return weight;
}

/// The weights of a GCN. Constant ones are kept on the pattern, and checked at each use.
nn::WeightedEdges normalized(const Arguments& arguments, Edges edges, ScalarType dtype) {
  const int64_t loop_weight = arguments.integer("loop_weight");
  const bool adds_to_loops = arguments.flag("adds_to_loops");
  if (loop_weight > 0)
    edges = edges.with_self_loops(adds_to_loops ? 0 : static_cast<double>(loop_weight));
  const auto compute = [&] {
    Tensor weights = edges.values(dtype);
    if (adds_to_loops) weights = weights + edges.is_self_loop().to(dtype) * loop_weight;
    return graph::symmetrically_normalized(arguments.op(), edges, weights);
  };
  const Tensor given = arguments["edge_weight"];
  if (given.defined() && given.requires_grad()) return {edges.pattern(), compute()};

  struct Kept {
    Tensor given;
    Tensor weights;
  };
  const auto& memo = arguments.graph().pattern()->derived(
      {"normalized weights", {loop_weight, adds_to_loops ? 1 : 0, static_cast<int64_t>(dtype)}},
      [] { return std::make_shared<Memo<Kept>>(); });
  const auto is_current = [&](const Kept& last) {
    if (!given.defined() || !last.given.defined()) return given.defined() == last.given.defined();
    return last.given.dtype() == given.dtype() && equal(last.given, given);
  };
  const auto kept = memo->get(is_current, [&] {
    return Kept{given.defined() ? given.clone() : given, compute()};
  });
  return {edges.pattern(), kept->weights};
}

nn::WeightedEdges weighted_edges(const Arguments& arguments, ScalarType dtype) {
  const Tensor given = arguments.rows("edge_weight", arguments.edges(), "edges");
  LACUNA_REQUIRE(!given.defined() || given.numel() == given.size(0),
                 "{}: edge_weight has sizes {}, but must have one number for each edge.",
                 arguments.op(), given.sizes());
  const Structure& graph = arguments.graph();
  const Edges edges(arguments.op(),
                    given.defined() ? graph.with_values(given.flatten()) : graph.with_ones(dtype),
                    Edges::Order::Sorted);
  if (!arguments.flag("normalize")) return {edges.pattern(), edges.values(dtype)};
  LACUNA_REQUIRE(arguments.targets() == arguments.sources(),
                 "{}: the adjacency has sizes {}, and only a square one can be normalised. Set "
                 "normalize=False.",
                 arguments.op(), graph.pattern()->sizes());
  return normalized(arguments, edges, dtype);
}

/// A layer that is given one tensor for sources and targets passes it once.
const char* name_of_targets(const Arguments& arguments) {
  return arguments["x_target"].defined() ? "x_target" : "x";
}

Tensor target_features(const Arguments& arguments) {
  return nn::in_compute_type(
      features_of(arguments, name_of_targets(arguments), arguments.targets(), "target nodes"));
}

/// `linear(aggregate(x), weight, bias)`, plus `linear(x_target, root_weight)` if there is one.
Tensor convolution(const Arguments& arguments) {
  const Tensor given = features_of(arguments, "x", arguments.sources(), "source nodes");
  const Tensor x = nn::in_compute_type(given);
  Tensor output =
      weighted_edges(arguments, x.dtype())
          .aggregate_and_transform(x, arguments.mode(), weight_for(arguments, "weight", "x"),
                                   arguments.floating("bias"));
  if (arguments["root_weight"].defined()) {
    const Tensor weight = weight_for(arguments, "root_weight", name_of_targets(arguments));
    output = output + linear(target_features(arguments), nn::in_compute_type(weight));
  }
  return output.to(given.dtype());
}

/// `linear(aggregate(x) + (1 + eps) * x_target, weight, bias)`, without the parts whose tensors are
/// left out.
Tensor gin(const Arguments& arguments) {
  const Tensor given = features_of(arguments, "x", arguments.sources(), "source nodes");
  const Tensor x = nn::in_compute_type(given);
  const nn::WeightedEdges edges = weighted_edges(arguments, x.dtype());
  const Tensor eps = nn::in_compute_type(arguments.floating("eps"));
  const Tensor own = eps.defined() ? target_features(arguments) : x;
  LACUNA_REQUIRE(own.size(1) == x.size(1),
                 "{}: the sources have {} channels and the targets {}, but they must be as many.",
                 arguments.op(), x.size(1), own.size(1));
  const auto combine = [&](const Tensor& sources, const Tensor& targets) {
    const Tensor sums = edges.aggregate(sources, arguments.mode());
    return eps.defined() ? addcmul(sums, targets, eps + 1) : sums;
  };
  if (!arguments["weight"].defined()) return combine(x, own).to(given.dtype());

  const Tensor weight = nn::in_compute_type(weight_for(arguments, "weight", "x"));
  const Tensor bias = nn::in_compute_type(arguments.floating("bias"));
  if (arguments["x_target"].defined() || edges.aggregates_first(x, weight))
    return linear(combine(x, own), weight, bias).to(given.dtype());
  const Tensor transformed = linear(x, weight);
  const Tensor output = combine(transformed, transformed);
  return (bias.defined() ? output + bias : output).to(given.dtype());
}

/// Puts PyTorch's parameters in place of those of a layer of lacuna.
class Parameters {
 public:
  explicit Parameters(const Arguments& arguments) : arguments_(arguments) {}

  /// The layer is made one channel wide, so that it draws next to no weights of its own.
  template <class Options>
  Options options() const {
    Options result(1, arguments_.integer("out_channels"));
    result.heads(arguments_.integer("heads"))
        .concat(arguments_.flag("concat"))
        .dropout(arguments_.option("dropout"));
    if (arguments_["edge_attr"].defined()) result.edge_dim(arguments_.integer("edge_dim"));
    return result;
  }

  template <class Options>
  Options additive_options() const {
    return options<Options>()
        .negative_slope(arguments_.option("negative_slope"))
        .add_self_loops(arguments_.flag("add_self_loops"))
        .residual(arguments_["res.weight"].defined());
  }

  void replace(const std::string& name, Tensor& parameter) const {
    const Tensor given = arguments_.floating(name.c_str());
    if (given.defined() && parameter.defined()) check_sizes(name, given, parameter.sizes());
    parameter = parameter.defined() ? given : Tensor();
  }

  /// `input` names what the linear layer is applied to, unless that is computed.
  void replace(const std::string& name, const nn::Linear& linear, const char* input = "x") const {
    if (!linear) return;
    const std::string weight_name = name + ".weight";
    const Tensor weight = input != nullptr ? weight_for(arguments_, weight_name.c_str(), input)
                                           : arguments_.floating(weight_name.c_str());
    check_sizes(weight_name, weight, {linear->weight.size(0), weight.size(-1)});
    linear->weight = weight;
    replace(name + ".bias", linear->bias);
  }

  /// Those that `GATConv` and `GATv2Conv` share.
  template <class Layer>
  void replace_extras(Layer& layer) const {
    replace("bias", layer.bias);
    replace("lin_edge", layer.lin_edge, "edge_attr");
    replace("res", layer.res);
  }

  template <class Layer>
  Tensor forward(const Layer& layer) const {
    const Tensor x = features_of(arguments_, "x", arguments_.sources(), "nodes");
    const Tensor edge_attr = features_of(arguments_, "edge_attr", arguments_.edges(), "edges");
    const Structure& graph = arguments_.graph();
    return layer.forward(
        x, edge_attr.defined() ? graph.with_values(edge_attr) : graph.with_ones(kFloat32));
  }

 private:
  void check_sizes(const std::string& name, const Tensor& given, IntArrayRef sizes) const {
    LACUNA_REQUIRE(given.sizes() == sizes,
                   "{}: the parameter {} has sizes {}, but the layer's options need {}.",
                   arguments_.op(), name, given.sizes(), sizes);
  }

  const Arguments& arguments_;
};

Tensor gat(const Arguments& arguments) {
  const Parameters parameters(arguments);
  nn::GATConvImpl layer(parameters.additive_options<nn::GATConvOptions>());
  parameters.replace("att_src", layer.att_src);
  parameters.replace("att_dst", layer.att_dst);
  parameters.replace("att_edge", layer.att_edge);
  parameters.replace("lin", layer.lin);
  parameters.replace_extras(layer);
  return parameters.forward(layer);
}

Tensor gat_v2(const Arguments& arguments) {
  const Parameters parameters(arguments);
  const bool shares_weights = !arguments["lin_r.weight"].defined();
  nn::GATv2ConvImpl layer(
      parameters.additive_options<nn::GATv2ConvOptions>().share_weights(shares_weights));
  parameters.replace("att", layer.att);
  parameters.replace("lin_l", layer.lin_l);
  if (!shares_weights) parameters.replace("lin_r", layer.lin_r);
  parameters.replace_extras(layer);
  return parameters.forward(layer);
}

Tensor transformer(const Arguments& arguments) {
  const Parameters parameters(arguments);
  const bool has_root = arguments["lin_skip.weight"].defined();
  const nn::TransformerConvImpl layer(
      parameters.options<nn::TransformerConvOptions>().root_weight(has_root).beta(
          arguments["lin_beta.weight"].defined()));
  parameters.replace("lin_key", layer.lin_key);
  parameters.replace("lin_query", layer.lin_query);
  parameters.replace("lin_value", layer.lin_value);
  parameters.replace("lin_edge", layer.lin_edge, "edge_attr");
  if (has_root) parameters.replace("lin_skip", layer.lin_skip);
  parameters.replace("lin_beta", layer.lin_beta, nullptr);
  return parameters.forward(layer);
}

constexpr auto kLayers = std::to_array<Function>({{"GCNConv", convolution},
                                                  {"SAGEConv", convolution},
                                                  {"GINConv", gin},
                                                  {"GraphConv", convolution},
                                                  {"GATConv", gat},
                                                  {"GATv2Conv", gat_v2},
                                                  {"TransformerConv", transformer}});

}  // namespace

ArrayRef<Function> layer_functions() { return kLayers; }

}  // namespace lacuna::python
