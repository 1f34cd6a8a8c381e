#pragma once

#include <vector>

#include "table/op.h"

// Derivatives without any rule: a program's leaves move along a line, and the table's references
// carry that motion through each op by central differences.

namespace lacuna::test::programs {

/// The first and second derivatives of some numbers along the line.
struct Motion {
  explicit Motion(int64_t count = 0) : first(count), second(count) {}

  /// The largest first derivative or root of a second one, and at least 1. Infinite if any is NaN.
  double speed() const;

  Numbers first;
  Numbers second;
};

/// A row of the table at one point of a program.
struct Call {
  const table::Op* op;
  table::Arguments<Array> arguments;
  /// Of each input; empty for one that stands still.
  std::vector<Motion> motions;
  Array result = 0;
};

/// How the result moves, up to the derivative of this `order`.
Motion differentiate(const Call& call, int order);

// Where the following hold, two right computations may differ.

/// Whether the motion meets a kink, a jump or a pole.
bool is_rough_along_motion(const Call& call, int order);
/// Whether a motion in another direction would, or if rounding errors in the motion would grow.
bool is_rough_nearby(const Call& call);
/// Whether errors of `unit` times the inputs can move the result by more than `tolerance`.
bool is_ill_conditioned(const Call& call, double unit, double tolerance);

}  // namespace lacuna::test::programs
