#pragma once

#include <cstdint>
#include <optional>

#include "programs/dice.h"
#include "table/op.h"

// The samples of the table's rows, with other sizes, integers and indices.

namespace lacuna::test::programs {

struct Drawn {
  table::Sample sample;
  /// The input that has the sizes and sparse dims of the given array.
  std::optional<size_t> given;
};

/// A valid sample for `op` whose inputs have up to about `elements` elements, and of which one is
/// shaped like `given`, if that is set. It is no error that this often finds none.
std::optional<Drawn> draw_sample(const table::Op& op, const Array* given, int64_t elements,
                                 Dice& dice);

/// Below this many `elements`, dims are short and often of size 0 or 1. Above, they fill the limit.
inline constexpr int64_t kTiny = 64;

int64_t draw_divisor(int64_t number, Dice& dice);

}  // namespace lacuna::test::programs
