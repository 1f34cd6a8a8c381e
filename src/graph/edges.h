#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/pattern.h"

namespace lacuna::graph {

/// The edges of an adjacency, which is how everything in this folder reads one.
///
/// Each stored entry is an edge of its own, even if it repeats another. Only a false, or a zero in
/// a block, is none. Patterns are cached, and values are read only when they are asked for.
class Edges {
 public:
  /// `Sorted` is by target and then source, as kernels need. An adjacency that is no edge list, and
  /// has no repeats, has only that order.
  enum class Order : uint8_t { Given, Sorted };

  /// Raises, naming `op`, unless `adjacency` is a sparse matrix, perhaps with dense dims.
  Edges(const char* op, const Tensor& adjacency, Order order);

  /// With exactly one self loop for each target. It has the value of the last that there was, or
  /// else `fill`. In the given order they come after all other edges.
  Edges with_self_loops(double fill) const;

  const PatternPtr& pattern() const { return pattern_; }
  /// [edges, dense sizes...], differentiable. It may be shared, and must not be written.
  Tensor values(ScalarType dtype) const;
  /// Where the adjacency stores some of the edges, before any loops are added.
  Tensor stored_places(const Tensor& edges) const;

  /// From each edge to its target, and to its source.
  const IndexMapPtr& targets() const;
  const IndexMapPtr& sources() const;
  Tensor is_self_loop() const;

  /// An adjacency of these edges with a row of `values` each. It is an edge list, or as near to the
  /// first adjacency's layout as the edges allow.
  Tensor adjacency_with(const Tensor& values) const;
  /// The same for the edges at which a bool vector is set, with their own values.
  Tensor adjacency_where(const Tensor& flags) const;

 private:
  /// Other edges, and for each the place of its value. Without a pattern, the edges stay.
  struct Choice {
    PatternPtr pattern;
    IndexMapPtr picks;
  };
  static Choice flagged(const PatternImpl& pattern, const Tensor& flags);
  static Choice looped(const PatternImpl& pattern, bool sorts);
  void drop_zeros();
  Tensor to_format(const PatternPtr& pattern, const Tensor& values) const;

  const char* op_;
  Tensor adjacency_;
  PatternPtr pattern_;
  // The steps from the stored values to those of the edges.
  bool sorts_;
  IndexMapPtr nonzero_;
  /// It picks from the values so far, followed by a `fill_` for each target.
  IndexMapPtr loops_;
  double fill_ = 0;
};

/// Raises unless `adjacency` is a sparse matrix, perhaps with dense dims.
void check_adjacency(const char* op, const Tensor& adjacency);
/// The same, and that its targets are its sources.
void check_square(const char* op, const Tensor& adjacency);

/// Each weight divided by the square roots of the sums of the weights into its two ends. Raises,
/// naming `op`, if a sum is negative.
Tensor symmetrically_normalized(const char* op, const Edges& edges, const Tensor& weights);

}  // namespace lacuna::graph
