#include "lacuna/optim/adam.h"

#include <cmath>

#include "optim/checks.h"

namespace lacuna::optim {
namespace {

using Betas = std::tuple<double, double>;

Betas mapped(const Betas& betas, const OptimizerOptions::NumberMap& map) {
  return {map("beta1", std::get<0>(betas)), map("beta2", std::get<1>(betas))};
}

void check_betas(const char* optimizer, const Betas& betas) {
  const auto [beta1, beta2] = betas;
  LACUNA_REQUIRE(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1,
                 "{}: betas are {} and {}, but each must be at least 0 and below 1.", optimizer,
                 beta1, beta2);
}

template <class Options>
AdamStep step_of(const Options& options, int64_t number) {
  const auto [beta1, beta2] = options.betas();
  return {
      .lr = options.lr(), .beta1 = beta1, .beta2 = beta2, .eps = options.eps(), .number = number};
}

}  // namespace

void AdamOptions::map_numbers(const NumberMap& map) {
  lr_ = map("lr", lr_);
  betas_ = mapped(betas_, map);
  eps_ = map("eps", eps_);
  weight_decay_ = map("weight_decay", weight_decay_);
  amsgrad_ = map("amsgrad", amsgrad_) != 0;
}

void AdamOptions::check(const char* optimizer) const {
  check_not_negative(optimizer, {{"lr", lr_}, {"eps", eps_}, {"weight_decay", weight_decay_}});
  check_betas(optimizer, betas_);
}

Optimizer::Buffers Adam::buffers(const OptimizerOptions& options) const {
  const bool amsgrad = static_cast<const AdamOptions&>(options).amsgrad();
  return {{{"exp_avg"}, {"exp_avg_sq"}, {amsgrad ? "max_exp_avg_sq" : nullptr}}};
}

UpdateStep Adam::hyperparameters(const OptimizerOptions& options, int64_t number) const {
  const auto& adam = static_cast<const AdamOptions&>(options);
  AdamStep step = step_of(adam, number);
  step.weight_decay = adam.weight_decay();
  return step;
}

void AdamWOptions::map_numbers(const NumberMap& map) {
  lr_ = map("lr", lr_);
  betas_ = mapped(betas_, map);
  eps_ = map("eps", eps_);
  // Under its own name, so that Adam's state does not load here with another meaning.
  weight_decay_ = map("decoupled_weight_decay", weight_decay_);
  amsgrad_ = map("amsgrad", amsgrad_) != 0;
}

void AdamWOptions::check(const char* optimizer) const {
  check_not_negative(optimizer, {{"lr", lr_}, {"eps", eps_}, {"weight_decay", weight_decay_}});
  check_betas(optimizer, betas_);
}

Optimizer::Buffers AdamW::buffers(const OptimizerOptions& options) const {
  const bool amsgrad = static_cast<const AdamWOptions&>(options).amsgrad();
  return {{{"exp_avg"}, {"exp_avg_sq"}, {amsgrad ? "max_exp_avg_sq" : nullptr}}};
}

UpdateStep AdamW::hyperparameters(const OptimizerOptions& options, int64_t number) const {
  const auto& adam = static_cast<const AdamWOptions&>(options);
  AdamStep step = step_of(adam, number);
  step.weight_decay = adam.weight_decay();
  step.decoupled = true;
  return step;
}

void SparseAdamOptions::map_numbers(const NumberMap& map) {
  lr_ = map("lr", lr_);
  betas_ = mapped(betas_, map);
  eps_ = map("eps", eps_);
}

void SparseAdamOptions::check(const char* optimizer) const {
  check_not_negative(optimizer, {{"lr", lr_}, {"eps", eps_}});
  check_betas(optimizer, betas_);
}

Optimizer::Buffers SparseAdam::buffers(const OptimizerOptions& /*options*/) const {
  return {{{"exp_avg"}, {"exp_avg_sq"}}};
}

UpdateStep SparseAdam::hyperparameters(const OptimizerOptions& options, int64_t number) const {
  AdamStep step = step_of(static_cast<const SparseAdamOptions&>(options), number);
  // As in PyTorch, eps joins the root of the mean square before its bias is corrected.
  step.eps /= std::sqrt(1 - std::pow(step.beta2, static_cast<double>(number)));
  step.lazy = true;
  return step;
}

}  // namespace lacuna::optim
