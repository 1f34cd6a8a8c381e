#include "kernels/sparse_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/spmm_backward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/spmm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

void run_spmm_backward(const kernels::SpmmBackward& args) {
  const InRowOrder sorted(args.product);
  kernels::visit_any_floating(args.product.storage, [&]<class Stored>(Stored) {
    for_each_panel(sorted.args(), registers_for<Stored>(kMaxPanelPacks), [&](const Panel& panel) {
      multiply_panel<Stored, Weights::OneWithDots>(sorted.args(), panel,
                                                   {.own = args.own, .dots = args.dots});
    });
  });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_spmm_backward);

void spmm_backward(const kernels::SpmmBackward& args) {
  HWY_DYNAMIC_DISPATCH(run_spmm_backward)(args);
}

}  // namespace lacuna::cpu
#endif
