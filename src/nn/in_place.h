#pragma once

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/core/tensor.h"
#include "support/check.h"

namespace lacuna::nn {

/// `function(input)`. With `inplace`, that is written into `input`, which is returned.
template <class Function>
Tensor with_inplace_option(const char* op, bool inplace, const Tensor& input,
                           const Function& function) {
  if (!inplace || !input.defined()) return function(input);
  const bool is_recorded = GradMode::is_enabled() && input.requires_grad();
  LACUNA_REQUIRE(
      !is_recorded || !input.is_leaf(),
      "{}: inplace is set, but input is a leaf that requires grad. Leave the option out.", op);
  // The derivative may need the elements that are about to be overwritten.
  return input.copy_(function(is_recorded ? input.clone() : input));
}

}  // namespace lacuna::nn
