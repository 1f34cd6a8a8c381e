#pragma once

#include <cstdint>

#include "table/op.h"

namespace lacuna::test::programs {

/// Ways to call a row, which must all give the same values and derivatives.
enum class Route : uint8_t {
  Direct,
  /// Through `autograd::checkpoint`.
  Recomputed,
  /// As a custom function, whose `backward` runs a pass of its own. It has no forward mode.
  Custom
};

Tensor call_by(Route route, const table::Op& op, table::In arguments);

}  // namespace lacuna::test::programs
