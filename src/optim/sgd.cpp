#include "lacuna/optim/sgd.h"

#include "lacuna/ops/updates.h"
#include "optim/checks.h"
#include "support/transaction.h"

namespace lacuna::optim {

void SGDOptions::map_numbers(const NumberMap& map) {
  lr_ = map("lr", lr_);
  momentum_ = map("momentum", momentum_);
  dampening_ = map("dampening", dampening_);
  weight_decay_ = map("weight_decay", weight_decay_);
  nesterov_ = map("nesterov", nesterov_) != 0;
}

void SGDOptions::check(const char* optimizer) const {
  check_not_negative(optimizer,
                     {{"lr", lr_}, {"momentum", momentum_}, {"weight_decay", weight_decay_}});
  LACUNA_REQUIRE(!nesterov_ || (momentum_ > 0 && dampening_ == 0),
                 "{}: nesterov needs momentum above 0 and dampening 0, but they are {} and {}.",
                 optimizer, momentum_, dampening_);
}

Optimizer::Buffers SGD::buffers(const OptimizerOptions& options) const {
  return {Buffer{static_cast<const SGDOptions&>(options).momentum() != 0 ? "momentum_buffer"
                                                                         : nullptr}};
}

void SGD::update(const Tensor& values, const Tensor& grad, const State& state,
                 const OptimizerOptions& options) const {
  const auto& sgd = static_cast<const SGDOptions&>(options);
  // The first velocity is the gradient itself.
  const double dampening = state.steps == 1 ? 0 : sgd.dampening();
  const Transaction::Postponing postponing;
  sgd_update_(values, grad, state.buffers[0],
              {sgd.lr(), sgd.momentum(), dampening, sgd.weight_decay(), sgd.nesterov()},
              state.master);
}

}  // namespace lacuna::optim
