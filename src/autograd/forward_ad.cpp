#include "lacuna/autograd/forward_ad.h"

#include "autograd/boundary.h"
#include "autograd/meta.h"

namespace lacuna::autograd::forward_ad {
namespace {

Tensor copy_without_tangent(const Tensor& tensor) {
  const ModeGuard mode({thread_mode.gradients, false});
  return tensor.clone();
}

}  // namespace

Tensor make_dual(const Tensor& primal, const Tensor& tangent) {
  check_floating("make_dual", "primal", primal);
  check_defined("make_dual", "tangent", tangent);
  LACUNA_REQUIRE(
      !tangent_of(primal).defined() && !tangent_of(tangent).defined(),
      "make_dual: an argument is already a dual, and forward mode does not nest. Take the "
      "other derivative in reverse mode.");
  Tensor direction = import_tangent("make_dual", tangent, primal);
  Tensor dual = copy_without_tangent(primal);
  // A sparse clone is a view of its values, which know nothing of this tangent.
  dual.impl().view_link().base = {};
  ensure_meta(dual).tangent = std::move(direction);
  return dual;
}

Dual unpack_dual(const Tensor& tensor) {
  check_defined("unpack_dual", "the tensor", tensor);
  const Tensor tangent = tangent_of(tensor);
  if (!tangent.defined()) return {tensor, Tensor()};
  return {copy_without_tangent(tensor), export_tangent(tangent, tensor)};
}

}  // namespace lacuna::autograd::forward_ad
