#include "support/duplicates.h"

#include "autograd/boundary.h"
#include "autograd/values.h"
#include "kernels/portable.h"
#include "sparse/ops/index_ops.h"

namespace lacuna {

Tensor gradient_on(const Tensor& tensor, const Tensor& gradient) {
  if (gradient.impl().pattern() == tensor.impl().pattern() && gradient.layout() == tensor.layout())
    return gradient;
  return autograd::with_values(tensor, autograd::gradient_values(gradient, tensor));
}

Tensor as_edge_list(const Tensor& coo) {
  return autograd::from_values(coo.impl().pattern()->as_edge_list(), kSparse,
                               autograd::values_of(coo));
}

Tensor upcast_entries(const Tensor& tensor) {
  const ScalarType wide = promote_types(tensor.dtype(), kFloat32);
  if (wide == tensor.dtype() || is_dense(tensor)) return tensor.to(wide);
  return autograd::with_values(tensor, autograd::values_of(tensor).to(wide));
}

void distribute_to_duplicates(const Tensor& coo, const Tensor& sums) {
  const Tensor values = coo._values();
  if (coo.is_coalesced() || values.numel() == 0) {
    values.copy_(sums);
    return;
  }
  const IndexMapPtr& map = coo.impl().pattern()->coalescing().map;
  const Tensor wide = values.to(kernels::compute_type(values.dtype()));
  const Tensor before = sparse::gather(sparse::segment_sum(wide, map), map);
  const Tensor after = sparse::gather(sums.to(wide), map);
  const Tensor counts = per_row(sparse::gather(map->counts(), map), values);
  // Going by the distance from the mean keeps a lone entry exact, and gets over an earlier NaN.
  const Tensor distances = where(before.isfinite(), wide - before / counts, 0);
  values.copy_(where(after == before, wide, distances + after / counts));
}

}  // namespace lacuna
