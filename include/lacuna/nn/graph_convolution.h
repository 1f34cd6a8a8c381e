#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "lacuna/core/option.h"
#include "lacuna/nn/linear.h"
#include "lacuna/ops/products.h"

// PyTorch Geometric's layers, with its options, parameter names and initialisation.
//
// `forward(x, adjacency)` takes dense or sparse features [sources, in_channels] and a sparse
// [targets, sources] in any layout; see `lacuna/graph.h`. With fewer targets than sources, as in a
// sampled block, the targets are the leading sources. It gives a dense row for each target. In 16
// bits a layer computes in float32, and rounds once.

namespace lacuna::nn {

struct GCNConvOptions {
  GCNConvOptions(int64_t in_channels, int64_t out_channels)
      : in_channels_(in_channels), out_channels_(out_channels) {}

  LACUNA_OPTION(int64_t, in_channels);
  LACUNA_OPTION(int64_t, out_channels);
  /// Gives the added self loops the weight 2.
  LACUNA_OPTION(bool, improved) = false;
  /// Normalises an adjacency once, and again only when another is passed or it has been written.
  /// Writes through `data_ptr` go unnoticed.
  LACUNA_OPTION(bool, cached) = false;
  /// By default as `normalize`.
  LACUNA_OPTION(std::optional<bool>, add_self_loops);
  /// Applies `graph::normalize_symmetric`, which needs a square adjacency.
  LACUNA_OPTION(bool, normalize) = true;
  LACUNA_OPTION(bool, bias) = true;
  /// Follows the bias. Where the layer ends in a dense product, it takes no pass of its own.
  LACUNA_OPTION(Activation, activation) = Activation::None;
};

/// The graph convolution of Kipf and Welling (2017). The adjacency's values weigh the edges.
class GCNConvImpl : public Cloneable<GCNConvImpl> {
 public:
  GCNConvImpl(int64_t in_channels, int64_t out_channels)
      : GCNConvImpl(GCNConvOptions(in_channels, out_channels)) {}
  explicit GCNConvImpl(const GCNConvOptions& layer_options);

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& x, const Tensor& adjacency) const;

  GCNConvOptions options;
  Linear lin = nullptr;
  Tensor bias;

 private:
  struct Cache;
  std::shared_ptr<Cache> cache_;
};
LACUNA_MODULE(GCNConv);

struct SAGEConvOptions {
  SAGEConvOptions(int64_t in_channels, int64_t out_channels)
      : in_channels_(in_channels), out_channels_(out_channels) {}

  LACUNA_OPTION(int64_t, in_channels);
  LACUNA_OPTION(int64_t, out_channels);
  /// "mean", "sum", "max" or "min".
  LACUNA_OPTION(std::string, aggr) = "mean";
  /// Scales each output row to length 1.
  LACUNA_OPTION(bool, normalize) = false;
  /// Adds a linear function of the target's own features.
  LACUNA_OPTION(bool, root_weight) = true;
  /// Passes the sources through a linear layer and a ReLU first.
  LACUNA_OPTION(bool, project) = false;
  LACUNA_OPTION(bool, bias) = true;
};

/// GraphSAGE (Hamilton, Ying and Leskovec, 2017). The adjacency's values weigh the edges, and a
/// mean divides by their number.
class SAGEConvImpl : public Cloneable<SAGEConvImpl> {
 public:
  SAGEConvImpl(int64_t in_channels, int64_t out_channels)
      : SAGEConvImpl(SAGEConvOptions(in_channels, out_channels)) {}
  explicit SAGEConvImpl(SAGEConvOptions layer_options);

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& x, const Tensor& adjacency) const;

  SAGEConvOptions options;
  /// For the projection, the neighbours and the target.
  Linear lin = nullptr;
  Linear lin_l = nullptr;
  Linear lin_r = nullptr;
};
LACUNA_MODULE(SAGEConv);

// One row for each graph of a `graph::Batch`, from the rows of its nodes. By default there are as
// many graphs as `batch` names.
Tensor global_add_pool(const Tensor& x, const Tensor& batch,
                       std::optional<int64_t> size = std::nullopt);
Tensor global_mean_pool(const Tensor& x, const Tensor& batch,
                        std::optional<int64_t> size = std::nullopt);
Tensor global_max_pool(const Tensor& x, const Tensor& batch,
                       std::optional<int64_t> size = std::nullopt);

}  // namespace lacuna::nn
