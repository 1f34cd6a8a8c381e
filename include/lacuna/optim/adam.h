#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/optim/optimizer.h"

namespace lacuna::optim {

struct AdamOptions : OptimizerCloneableOptions<AdamOptions> {
  using betas_t = std::tuple<double, double>;

  AdamOptions(double lr = 1e-3) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  LACUNA_OPTION(betas_t, betas) = {0.9, 0.999};
  LACUNA_OPTION(double, eps) = 1e-8;
  /// An L2 penalty, added to the gradient.
  LACUNA_OPTION(double, weight_decay) = 0;
  /// Divides by the largest mean square so far.
  LACUNA_OPTION(bool, amsgrad) = false;
};

/// Adam (Kingma and Ba, 2015).
class Adam final : public FusedOptimizer {
 public:
  explicit Adam(const std::vector<OptimizerParamGroup>& groups, const AdamOptions& defaults = {})
      : FusedOptimizer("Adam", groups, defaults.clone()) {}
  explicit Adam(std::vector<Tensor> params, const AdamOptions& defaults = {})
      : Adam({OptimizerParamGroup(std::move(params))}, defaults) {}

 private:
  Buffers buffers(const OptimizerOptions& options) const override;
  UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const override;
};

struct AdamWOptions : OptimizerCloneableOptions<AdamWOptions> {
  using betas_t = std::tuple<double, double>;

  AdamWOptions(double lr = 1e-3) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  LACUNA_OPTION(betas_t, betas) = {0.9, 0.999};
  LACUNA_OPTION(double, eps) = 1e-8;
  /// Each step multiplies the parameter by 1 - lr * weight_decay.
  LACUNA_OPTION(double, weight_decay) = 1e-2;
  /// Divides by the largest mean square so far.
  LACUNA_OPTION(bool, amsgrad) = false;
};

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
class AdamW final : public FusedOptimizer {
 public:
  explicit AdamW(const std::vector<OptimizerParamGroup>& groups, const AdamWOptions& defaults = {})
      : FusedOptimizer("AdamW", groups, defaults.clone()) {}
  explicit AdamW(std::vector<Tensor> params, const AdamWOptions& defaults = {})
      : AdamW({OptimizerParamGroup(std::move(params))}, defaults) {}

 private:
  Buffers buffers(const OptimizerOptions& options) const override;
  UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const override;
};

struct SparseAdamOptions : OptimizerCloneableOptions<SparseAdamOptions> {
  using betas_t = std::tuple<double, double>;

  SparseAdamOptions(double lr = 1e-3) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  LACUNA_OPTION(betas_t, betas) = {0.9, 0.999};
  LACUNA_OPTION(double, eps) = 1e-8;
};

/// Adam that touches only the rows that a sparse gradient has, so the averages of the others do not
/// decay. A dense gradient has all rows.
class SparseAdam final : public FusedOptimizer {
 public:
  explicit SparseAdam(const std::vector<OptimizerParamGroup>& groups,
                      const SparseAdamOptions& defaults = {})
      : FusedOptimizer("SparseAdam", groups, defaults.clone()) {}
  explicit SparseAdam(std::vector<Tensor> params, const SparseAdamOptions& defaults = {})
      : SparseAdam({OptimizerParamGroup(std::move(params))}, defaults) {}

 private:
  Buffers buffers(const OptimizerOptions& options) const override;
  UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const override;
};

}  // namespace lacuna::optim
