#include "lacuna/optim/adagrad.h"

#include "lacuna/ops/updates.h"
#include "optim/checks.h"
#include "support/transaction.h"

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

void Adagrad::update(const Tensor& values, const Tensor& grad, const State& state,
                     const OptimizerOptions& options) const {
  const auto& adagrad = static_cast<const AdagradOptions&>(options);
  const double lr = adagrad.lr() / (1 + static_cast<double>(state.steps - 1) * adagrad.lr_decay());
  const Transaction::Postponing postponing;
  adagrad_update_(values, grad, state.buffers[0], {lr, adagrad.eps(), adagrad.weight_decay()},
                  state.master);
}

}  // namespace lacuna::optim
