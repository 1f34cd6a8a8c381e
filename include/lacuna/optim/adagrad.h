#pragma once

#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/optim/optimizer.h"

namespace lacuna::optim {

struct AdagradOptions : OptimizerCloneableOptions<AdagradOptions> {
  AdagradOptions(double lr = 1e-2) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  /// Step n, counted from 0, divides the rate by 1 + n * lr_decay.
  LACUNA_OPTION(double, lr_decay) = 0;
  LACUNA_OPTION(double, weight_decay) = 0;
  LACUNA_OPTION(double, initial_accumulator_value) = 0;
  LACUNA_OPTION(double, eps) = 1e-10;
};

/// Adagrad (Duchi, Hazan and Singer, 2011). Without weight decay it touches only the rows that a
/// sparse gradient has.
class Adagrad final : public FusedOptimizer {
 public:
  explicit Adagrad(const std::vector<OptimizerParamGroup>& groups,
                   const AdagradOptions& defaults = {})
      : FusedOptimizer("Adagrad", groups, defaults.clone()) {}
  explicit Adagrad(std::vector<Tensor> params, const AdagradOptions& defaults = {})
      : Adagrad({OptimizerParamGroup(std::move(params))}, defaults) {}

 private:
  Buffers buffers(const OptimizerOptions& options) const override;
  UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const override;
};

}  // namespace lacuna::optim
