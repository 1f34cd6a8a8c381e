// Runs the graph layers in the files that compare.py names, and saves their results beside them.

#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "lacuna/lacuna.h"

namespace {

using namespace lacuna;

/// The keyword arguments of PyTorch Geometric's constructor, as Python prints them.
struct Keywords {
  bool flag(const std::string& name) const { return text.at(name) == "True"; }
  int64_t number(const std::string& name) const { return std::stoll(text.at(name)); }

  template <class Options>
  Options common() const {
    Options options(number("in_channels"), number("out_channels"));
    options.bias(flag("bias"));
    if constexpr (requires { options.heads(); }) {
      options.heads(number("heads")).concat(flag("concat"));
      if (text.at("edge_dim") != "None") options.edge_dim(number("edge_dim"));
    }
    if constexpr (requires { options.add_self_loops(); })
      options.add_self_loops(flag("add_self_loops"));
    if constexpr (requires { options.residual(); }) options.residual(flag("residual"));
    if constexpr (requires { options.normalize(); }) options.normalize(flag("normalize"));
    if constexpr (requires { options.root_weight(); }) options.root_weight(flag("root_weight"));
    return options;
  }

  nn::AnyModule layer() const {
    const std::string& kind = text.at("layer");
    if (kind == "GCNConv")
      return nn::AnyModule(nn::GCNConv(common<nn::GCNConvOptions>().improved(flag("improved"))));
    if (kind == "SAGEConv") {
      return nn::AnyModule(nn::SAGEConv(
          common<nn::SAGEConvOptions>().aggr(text.at("aggr")).project(flag("project"))));
    }
    if (kind == "GATConv") return nn::AnyModule(nn::GATConv(common<nn::GATConvOptions>()));
    if (kind == "GATv2Conv") {
      return nn::AnyModule(
          nn::GATv2Conv(common<nn::GATv2ConvOptions>().share_weights(flag("share_weights"))));
    }
    return nn::AnyModule(
        nn::TransformerConv(common<nn::TransformerConvOptions>().beta(flag("beta"))));
  }

  io::Metadata text;
};

/// Applies the layer twice, to the whole graph or to a sample of all neighbours of the seeds.
void run(const std::filesystem::path& path) {
  const auto [given, metadata] = io::load_safetensors(path);
  const Keywords keywords = {metadata};
  nn::AnyModule layer = keywords.layer();
  layer.ptr()->to(kFloat64);
  for (const auto& item : layer.ptr()->named_parameters()) item->data().copy_(given[item.key()]);
  const Tensor x = given["x"].requires_grad_();
  const Tensor values = given["values"].requires_grad_();
  const Tensor adjacency = graph::from_edge_index(given["edge_index"], x.size(0), values);

  const bool samples = keywords.flag("samples");
  const graph::Sample sample =
      samples ? graph::NeighborSampler(adjacency, {-1, -1}).sample(given["seeds"])
              : graph::Sample{arange(x.size(0)), {adjacency, adjacency}};
  Tensor hidden = x.index_select(0, sample.nodes);
  for (const Tensor& block : sample.blocks) hidden = layer.forward(hidden, block).tanh();
  const Tensor output = samples ? hidden : hidden.index_select(0, given["seeds"]);
  output.backward(given["direction"]);

  io::NamedTensors inputs = layer.ptr()->named_parameters();
  inputs.insert("x", x);
  inputs.insert("values", values);
  io::NamedTensors results;
  results.insert("output", output.detach());
  for (const auto& item : inputs)
    results.insert(item.key(), item->grad().defined() ? item->grad() : zeros_like(*item));
  io::save_safetensors(results, std::filesystem::path(path).replace_extension("results"));
}

}  // namespace

int main(int argc, char** argv) try {
  for (const std::string& path : std::vector<std::string>(argv + 1, argv + argc)) run(path);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
