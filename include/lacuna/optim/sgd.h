#pragma once

#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/optim/optimizer.h"

namespace lacuna::optim {

struct SGDOptions : OptimizerCloneableOptions<SGDOptions> {
  SGDOptions(double lr) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  LACUNA_OPTION(double, momentum) = 0;
  LACUNA_OPTION(double, dampening) = 0;
  LACUNA_OPTION(double, weight_decay) = 0;
  LACUNA_OPTION(bool, nesterov) = false;
};

/// Stochastic gradient descent, with libtorch's form of momentum. Without momentum and weight decay
/// it touches only the rows that a sparse gradient has.
class SGD final : public FusedOptimizer {
 public:
  SGD(const std::vector<OptimizerParamGroup>& groups, const SGDOptions& defaults)
      : FusedOptimizer("SGD", groups, defaults.clone()) {}
  SGD(std::vector<Tensor> params, const SGDOptions& defaults)
      : SGD({OptimizerParamGroup(std::move(params))}, defaults) {}

 private:
  Buffers buffers(const OptimizerOptions& options) const override;
  UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const override;
};

}  // namespace lacuna::optim
