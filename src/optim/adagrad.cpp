#include "lacuna/optim/adagrad.h"

#include "optim/checks.h"

namespace lacuna::optim {

void AdagradOptions::map_numbers(const NumberMap& map) {
  lr_ = map("lr", lr_);
  lr_decay_ = map("lr_decay", lr_decay_);
  weight_decay_ = map("weight_decay", weight_decay_);
  initial_accumulator_value_ = map("initial_accumulator_value", initial_accumulator_value_);
  eps_ = map("eps", eps_);
}

void AdagradOptions::check(const char* optimizer) const {
  check_not_negative(optimizer, {{"lr", lr_},
                                 {"lr_decay", lr_decay_},
                                 {"weight_decay", weight_decay_},
                                 {"initial_accumulator_value", initial_accumulator_value_},
                                 {"eps", eps_}});
}

Optimizer::Buffers Adagrad::buffers(const OptimizerOptions& options) const {
  return {Buffer{"sum", static_cast<const AdagradOptions&>(options).initial_accumulator_value()}};
}

UpdateStep Adagrad::hyperparameters(const OptimizerOptions& options, int64_t number) const {
  const auto& adagrad = static_cast<const AdagradOptions&>(options);
  const double lr = adagrad.lr() / (1 + static_cast<double>(number - 1) * adagrad.lr_decay());
  return AdagradStep{lr, adagrad.eps(), adagrad.weight_decay()};
}

}  // namespace lacuna::optim
