#pragma once

#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/optim/optimizer.h"

namespace lacuna::optim {

struct RMSpropOptions : OptimizerCloneableOptions<RMSpropOptions> {
  RMSpropOptions(double lr = 1e-2) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  /// How much of the mean square each step keeps.
  LACUNA_OPTION(double, alpha) = 0.99;
  LACUNA_OPTION(double, eps) = 1e-8;
  LACUNA_OPTION(double, weight_decay) = 0;
  LACUNA_OPTION(double, momentum) = 0;
  /// Divides by the gradient's standard deviation, rather than its root mean square.
  LACUNA_OPTION(bool, centered) = false;
};

/// RMSprop (Tieleman and Hinton, 2012).
class RMSprop final : public FusedOptimizer {
 public:
  explicit RMSprop(const std::vector<OptimizerParamGroup>& groups,
                   const RMSpropOptions& defaults = {})
      : FusedOptimizer("RMSprop", groups, defaults.clone()) {}
  explicit RMSprop(std::vector<Tensor> params, const RMSpropOptions& defaults = {})
      : RMSprop({OptimizerParamGroup(std::move(params))}, defaults) {}

 private:
  Buffers buffers(const OptimizerOptions& options) const override;
  UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const override;
};

}  // namespace lacuna::optim
