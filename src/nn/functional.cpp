#include "lacuna/nn/functional.h"

#include <array>

#include "nn/in_place.h"

namespace lacuna::nn::functional {

Tensor dropout(const Tensor& input, const DropoutFuncOptions& options) {
  const bool writes = options.inplace() && options.training() && options.p() != 0;
  return with_inplace_option("dropout", writes, input, [&](const Tensor& x) {
    return lacuna::dropout(x, options.p(), options.training());
  });
}

Tensor pad(const Tensor& input, const PadFuncOptions& options) {
  constexpr std::array kModes = {"constant", "reflect", "replicate", "circular"};
  return lacuna::pad(input, options.pad(), kModes.at(static_cast<size_t>(options.mode())),
                     options.value());
}

}  // namespace lacuna::nn::functional
