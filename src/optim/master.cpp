#include "optim/master.h"

#include "lacuna/ops/factories.h"

namespace lacuna::optim {
namespace {

Tensor copy_suited_to(const Tensor& source, const Tensor& values) {
  return empty_like(values, state_dtype(values)).copy_(source.detach());
}

}  // namespace

Tensor suited_to(const Tensor& state, const Tensor& values) {
  const bool in_order =
      state.strides() == values.strides() || state.dim() <= 1 ||
      state.strides() == values.impl().geometry().for_copy("step", MemoryFormat::Preserve).strides;
  const bool suits =
      in_order && state.dtype() == state_dtype(values) && state.device() == values.device();
  return suits ? state : copy_suited_to(state, values);
}

Tensor fitted_master(const Tensor& master, const Tensor& entries, const Tensor& parameter) {
  const Tensor values = values_of(parameter);
  Tensor fitted = master;
  if (entries.defined() && entries.impl().pattern() != parameter.impl().pattern() &&
      entries.sizes() == parameter.sizes() && entries.dense_dim() == parameter.dense_dim() &&
      parameter.is_coalesced()) {
    fitted = entries.with_values(master.to(entries.device()))
                 .to(parameter.device())
                 .sparse_mask(parameter.detach())
                 ._values();
  }
  const bool fits = fitted.defined() && fitted.sizes() == values.sizes();
  return fits ? suited_to(fitted, values) : copy_suited_to(values, values);
}

Tensor synced_master(const Tensor& master, const Tensor& parameter) {
  const Tensor values = values_of(parameter);
  return where(master.to(values.dtype()) == values, master, values.to(kFloat32));
}

}  // namespace lacuna::optim
