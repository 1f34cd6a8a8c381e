#include "graph/layer_inputs.h"

#include "lacuna/nn/init.h"
#include "sparse/pattern/layouts.h"
#include "support/check.h"
#include "support/widened.h"

namespace lacuna::nn {

void check_channels(const char* layer, int64_t in_channels, int64_t out_channels) {
  LACUNA_REQUIRE(in_channels > 0 && out_channels > 0,
                 "{}: in_channels is {} and out_channels {}, but both must be positive.", layer,
                 in_channels, out_channels);
}

void check_graph(const char* layer, const Tensor& x, const Tensor& adjacency,
                 const Tensor& weight) {
  LACUNA_REQUIRE(x.defined() && adjacency.defined(),
                 "{}: x or adjacency is an undefined tensor. Give it a value first.", layer);
  graph::check_adjacency(layer, adjacency);
  sparse::check_format(layer, adjacency.sizes().slice(0, 2), {kSparseCsr});
  LACUNA_REQUIRE(
      x.dim() == 2 && x.size(0) == adjacency.size(1) && x.size(1) == weight.size(1),
      "{}: x has sizes {}, but must be [{}, {}]: in_channels for each column of the adjacency.",
      layer, x.sizes(), adjacency.size(1), weight.size(1));
  LACUNA_REQUIRE(x.device() == weight.device() && adjacency.device() == weight.device(),
                 "{}: the layer is on {}, x on {} and adjacency on {}. Move them with to(device).",
                 layer, weight.device(), x.device(), adjacency.device());
  LACUNA_REQUIRE_TYPE(x.dtype() == weight.dtype(),
                      "{}: x is {}, but the layer is {}. Convert one with to(dtype).", layer,
                      x.dtype(), weight.dtype());
}

Tensor rows_of_targets(const char* layer, const Tensor& per_source, const Tensor& adjacency) {
  const int64_t targets = adjacency.size(0);
  LACUNA_REQUIRE(targets <= per_source.size(0),
                 "{}: adjacency has sizes {}, but its targets (rows) must be its leading sources "
                 "(columns). Pass its t() if its rows are sources.",
                 layer, adjacency.sizes());
  return targets == per_source.size(0) ? per_source : per_source.narrow(0, 0, targets);
}

Tensor in_compute_type(const Tensor& tensor) { return tensor.defined() ? widened(tensor) : tensor; }

Tensor transformed(const Linear& layer, const Tensor& x) {
  return linear(x, in_compute_type(layer->weight), in_compute_type(layer->bias));
}

Linear glorot_linear(int64_t in, int64_t out, bool bias) {
  Linear layer(LinearOptions(in, out).bias(bias));
  init::xavier_uniform_(layer->weight);
  return layer;
}

}  // namespace lacuna::nn
