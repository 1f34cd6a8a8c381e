#include "lacuna/optim/rmsprop.h"

#include "optim/checks.h"

namespace lacuna::optim {

void RMSpropOptions::map_numbers(const NumberMap& map) {
  lr_ = map("lr", lr_);
  alpha_ = map("alpha", alpha_);
  eps_ = map("eps", eps_);
  weight_decay_ = map("weight_decay", weight_decay_);
  momentum_ = map("momentum", momentum_);
  centered_ = map("centered", centered_) != 0;
}

void RMSpropOptions::check(const char* optimizer) const {
  check_not_negative(
      optimizer,
      {{"lr", lr_}, {"eps", eps_}, {"weight_decay", weight_decay_}, {"momentum", momentum_}});
  LACUNA_REQUIRE(alpha_ >= 0 && alpha_ <= 1, "{}: alpha is {}, but must be from 0 to 1.", optimizer,
                 alpha_);
}

Optimizer::Buffers RMSprop::buffers(const OptimizerOptions& options) const {
  const auto& rms = static_cast<const RMSpropOptions&>(options);
  return {{{"square_avg"},
           {rms.momentum() != 0 ? "momentum_buffer" : nullptr},
           {rms.centered() ? "grad_avg" : nullptr}}};
}

UpdateStep RMSprop::hyperparameters(const OptimizerOptions& options, int64_t /*number*/) const {
  const auto& rms = static_cast<const RMSpropOptions&>(options);
  return RmspropStep{rms.lr(), rms.alpha(), rms.eps(), rms.weight_decay(), rms.momentum()};
}

}  // namespace lacuna::optim
