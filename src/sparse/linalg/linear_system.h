#pragma once

#include <functional>
#include <memory>

#include "sparse/linalg/singularity.h"
#include "sparse/pattern/coalesced_view.h"

namespace lacuna::sparse {

/// Solves with one matrix, or its transpose, for untracked and contiguous float64 [n, k].
using Solver = std::function<Tensor(const Tensor& rhs, bool transposed)>;

/// The checked arguments of a solve, which gives any solver its derivatives.
class LinearSystem {
 public:
  LinearSystem(const char* op, const Tensor& a, const Tensor& b);

  /// Coalesced.
  const PatternPtr& pattern() const { return pattern_; }
  /// Untracked, contiguous and float64.
  Tensor values() const { return values_.detach(); }

  RoundingTest rounding_test() const { return {op_, pattern_, values(), b_.dtype()}; }

  Tensor solve(Solver solver) const;

 private:
  const char* op_;
  PatternPtr pattern_;
  Tensor values_;
  Tensor b_;
};

}  // namespace lacuna::sparse
