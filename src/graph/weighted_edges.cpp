#include "graph/weighted_edges.h"

#include "graph/layer_inputs.h"
#include "lacuna/autograd/grad_mode.h"
#include "sparse/ops/products.h"

namespace lacuna::nn {

Tensor WeightedEdges::aggregate(const Tensor& x, std::string_view reduce) const {
  return sparse::reduced_product(pattern, weights, x.to_dense(), reduce);
}

bool WeightedEdges::aggregates_first(const Tensor& x, const Tensor& weight) const {
  const auto walks = [&](bool tracked) {
    return GradMode::is_enabled() ? 1 + int{tracked} + int{weights.requires_grad()} : 1;
  };
  return x.layout() == kStrided &&
         walks(x.requires_grad()) * weight.size(1) <=
             walks(x.requires_grad() || weight.requires_grad()) * weight.size(0);
}

Tensor WeightedEdges::aggregate_and_transform(const Tensor& x, std::string_view reduce,
                                              const Tensor& weight, const Tensor& bias,
                                              Activation activation) const {
  if (aggregates_first(x, weight))
    return linear(aggregate(x, reduce), in_compute_type(weight), in_compute_type(bias), activation);
  Tensor output = aggregate(linear(x, in_compute_type(weight)), reduce);
  if (bias.defined()) output = output + bias;
  return activation == Activation::ReLU ? output.relu() : output;
}

}  // namespace lacuna::nn
