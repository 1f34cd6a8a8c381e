#include "lacuna/optim/sgd.h"

#include "optim/checks.h"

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

UpdateStep SGD::hyperparameters(const OptimizerOptions& options, int64_t number) const {
  const auto& sgd = static_cast<const SGDOptions&>(options);
  // The first velocity is the gradient itself.
  const double dampening = number == 1 ? 0 : sgd.dampening();
  return SgdStep{sgd.lr(), sgd.momentum(), dampening, sgd.weight_decay(), sgd.nesterov()};
}

}  // namespace lacuna::optim
