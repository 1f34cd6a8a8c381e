#pragma once

#include <cstdint>
#include <optional>

#include "lacuna/core/option.h"
#include "lacuna/nn/linear.h"

// PyTorch Geometric's attention layers, called as those of `graph_convolution.h` are. They run
// fused, and ignore the adjacency's values unless they have an `edge_dim`.

/// As `LACUNA_OPTION`, in a base whose setters return `Derived`, so that they chain with its own.
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot be parenthesised
#define LACUNA_SHARED_OPTION(Type, name)       \
 public:                                       \
  Derived& name(Type value) {                  \
    name##_ = value;                           \
    return static_cast<Derived&>(*this);       \
  }                                            \
  const Type& name() const { return name##_; } \
                                               \
 private:                                      \
  Type name##_
// NOLINTEND(bugprone-macro-parentheses)

namespace lacuna::nn {

/// The options of all three.
template <class Derived>
class GraphAttentionOptions {
 public:
  GraphAttentionOptions(int64_t in_channels, int64_t out_channels)
      : in_channels_(in_channels), out_channels_(out_channels) {}

  LACUNA_SHARED_OPTION(int64_t, in_channels);
  /// Of each head.
  LACUNA_SHARED_OPTION(int64_t, out_channels);
  LACUNA_SHARED_OPTION(int64_t, heads) = 1;
  /// Puts the heads side by side, rather than averaging them.
  LACUNA_SHARED_OPTION(bool, concat) = true;
  /// Of the attention weights, while training.
  LACUNA_SHARED_OPTION(double, dropout) = 0;
  /// Reads the adjacency [targets, sources, edge_dim] as edge features. With 1 it may be a matrix.
  LACUNA_SHARED_OPTION(std::optional<int64_t>, edge_dim);
  LACUNA_SHARED_OPTION(bool, bias) = true;
};

template <class Derived>
class AdditiveGraphAttentionOptions : public GraphAttentionOptions<Derived> {
 public:
  using GraphAttentionOptions<Derived>::GraphAttentionOptions;

  LACUNA_SHARED_OPTION(double, negative_slope) = 0.2;
  /// Gives each target one edge from itself, whose features are the mean of its other edges'.
  LACUNA_SHARED_OPTION(bool, add_self_loops) = true;
  /// Adds a linear function of the target's own features.
  LACUNA_SHARED_OPTION(bool, residual) = false;
};

struct GATConvOptions : AdditiveGraphAttentionOptions<GATConvOptions> {
  using AdditiveGraphAttentionOptions::AdditiveGraphAttentionOptions;
};

/// Graph attention (Veličković et al., 2018).
class GATConvImpl : public Cloneable<GATConvImpl> {
 public:
  GATConvImpl(int64_t in_channels, int64_t out_channels)
      : GATConvImpl(GATConvOptions(in_channels, out_channels)) {}
  explicit GATConvImpl(const GATConvOptions& layer_options);

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& x, const Tensor& adjacency) const;
  /// The weights before dropout: sparse [targets, sources, heads], on the edges of the adjacency
  /// or of its `graph::add_self_loops`.
  Tensor attention_weights(const Tensor& x, const Tensor& adjacency) const;

  GATConvOptions options;
  Tensor att_src;
  Tensor att_dst;
  Tensor att_edge;
  Tensor bias;
  Linear lin = nullptr;
  Linear lin_edge = nullptr;
  Linear res = nullptr;
};
LACUNA_MODULE(GATConv);

struct GATv2ConvOptions : AdditiveGraphAttentionOptions<GATv2ConvOptions> {
  using AdditiveGraphAttentionOptions::AdditiveGraphAttentionOptions;

  /// Uses one linear layer for sources and targets.
  LACUNA_OPTION(bool, share_weights) = false;
};

/// Dynamic graph attention (Brody, Alon and Yahav, 2022).
class GATv2ConvImpl : public Cloneable<GATv2ConvImpl> {
 public:
  GATv2ConvImpl(int64_t in_channels, int64_t out_channels)
      : GATv2ConvImpl(GATv2ConvOptions(in_channels, out_channels)) {}
  explicit GATv2ConvImpl(const GATv2ConvOptions& layer_options);

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& x, const Tensor& adjacency) const;
  Tensor attention_weights(const Tensor& x, const Tensor& adjacency) const;

  GATv2ConvOptions options;
  Tensor att;
  Tensor bias;
  /// For the sources and the targets.
  Linear lin_l = nullptr;
  Linear lin_r = nullptr;
  Linear lin_edge = nullptr;
  Linear res = nullptr;
};
LACUNA_MODULE(GATv2Conv);

struct TransformerConvOptions : GraphAttentionOptions<TransformerConvOptions> {
  using GraphAttentionOptions::GraphAttentionOptions;

  /// Adds a linear function of the target's own features.
  LACUNA_OPTION(bool, root_weight) = true;
  /// Mixes that in by a learned gate instead.
  LACUNA_OPTION(bool, beta) = false;
};

/// The graph transformer of Shi et al. (2021). With an `edge_dim` it is not fused, and holds
/// heads x edge_dim numbers for each edge.
class TransformerConvImpl : public Cloneable<TransformerConvImpl> {
 public:
  TransformerConvImpl(int64_t in_channels, int64_t out_channels)
      : TransformerConvImpl(TransformerConvOptions(in_channels, out_channels)) {}
  explicit TransformerConvImpl(const TransformerConvOptions& layer_options);

  void reset() override;
  void pretty_print(std::ostream& stream) const override;
  Tensor forward(const Tensor& x, const Tensor& adjacency) const;
  Tensor attention_weights(const Tensor& x, const Tensor& adjacency) const;

  TransformerConvOptions options;
  Linear lin_key = nullptr;
  Linear lin_query = nullptr;
  Linear lin_value = nullptr;
  Linear lin_edge = nullptr;
  Linear lin_skip = nullptr;
  Linear lin_beta = nullptr;
};
LACUNA_MODULE(TransformerConv);

}  // namespace lacuna::nn

#undef LACUNA_SHARED_OPTION
