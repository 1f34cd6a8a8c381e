#include "support/duplicates.h"

#include <vector>

#include "autograd/values.h"
#include "kernels/portable.h"
#include "sparse/index_ops.h"

namespace lacuna {

Tensor stored_values(const Tensor& coo) { return autograd::values_of(coo); }

Tensor widened_entries(const Tensor& tensor) {
  const ScalarType wide = promote_types(tensor.dtype(), kFloat32);
  if (wide == tensor.dtype() || is_dense(tensor)) return tensor.to(wide);
  return autograd::with_values(tensor, autograd::values_of(tensor).to(wide));
}

void write_sums(const Tensor& coo, const Tensor& sums) {
  const Tensor values = coo._values();
  if (coo.is_coalesced() || values.numel() == 0) {
    values.copy_(sums);
    return;
  }
  const IndexMapPtr& map = coo.impl().pattern()->coalescing().map;
  const Tensor wide = values.to(kernels::compute_type(values.dtype()));
  const Tensor before = sparse::gather(sparse::sum_by_target(wide, map), map);
  const Tensor after = sparse::gather(sums.to(wide), map);
  std::vector<int64_t> column(values.dim(), 1);
  column[0] = -1;
  const Tensor counts = sparse::gather(map->counts(), map).view(column);
  // Going by the distance from the mean keeps a lone entry exact, and gets over an earlier NaN.
  const Tensor distances = where(before.isfinite(), wide - before / counts, 0);
  values.copy_(where(after == before, wide, distances + after / counts));
}

}  // namespace lacuna
