#pragma once

#include <cstdint>

#include "graph/edges.h"
#include "lacuna/nn/linear.h"

// What the graph layers share. In 16 bits they compute in float32 and round once, since a sum over
// a node's neighbours may overflow where the output does not.

namespace lacuna::nn {

void check_channels(const char* layer, int64_t in_channels, int64_t out_channels);

/// Raises unless `x` and `adjacency` fit each other and the layer's first `weight`.
void check_graph(const char* layer, const Tensor& x, const Tensor& adjacency, const Tensor& weight);

/// The leading rows of `per_source`, which are those of the targets.
Tensor rows_of_targets(const char* layer, const Tensor& per_source, const Tensor& adjacency);

/// In the dtype that layers compute in. An undefined tensor stays so.
Tensor in_compute_type(const Tensor& tensor);
/// `layer(x)`, for an `x` in that dtype.
Tensor transformed(const Linear& layer, const Tensor& x);

Linear glorot_linear(int64_t in, int64_t out, bool bias);

}  // namespace lacuna::nn
