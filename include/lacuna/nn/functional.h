#pragma once

#include <cstdint>

#include "lacuna/core/option.h"
#include "lacuna/core/tensor.h"
#include "lacuna/nn/activations.h"
#include "lacuna/nn/losses.h"

namespace lacuna {

/// What `pad` puts beyond the edges.
enum class PadMode : uint8_t { Constant, Reflect, Replicate, Circular };
inline constexpr PadMode kConstant = PadMode::Constant;
inline constexpr PadMode kReflect = PadMode::Reflect;
inline constexpr PadMode kReplicate = PadMode::Replicate;
inline constexpr PadMode kCircular = PadMode::Circular;

namespace nn::functional {

using lacuna::linear;
using lacuna::one_hot;

struct DropoutFuncOptions {
  LACUNA_OPTION(double, p) = 0.5;
  LACUNA_OPTION(bool, training) = true;
  LACUNA_OPTION(bool, inplace) = false;
};
Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {});

struct PadFuncOptions {
  PadFuncOptions(std::vector<int64_t> pad) : pad_(std::move(pad)) {}

  LACUNA_OPTION(std::vector<int64_t>, pad);
  LACUNA_OPTION(PadMode, mode) = kConstant;
  LACUNA_OPTION(double, value) = 0;
};
Tensor pad(const Tensor& input, const PadFuncOptions& options);

}  // namespace nn::functional
}  // namespace lacuna
