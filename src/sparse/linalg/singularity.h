#pragma once

#include <cmath>

#include "sparse/pattern/coalesced_view.h"

namespace lacuna::sparse {

/// Tells whether rounding to a dtype narrower than float64 could have made a matrix out of a
/// singular one. A solve in float64 would then return only that rounding, magnified.
class RoundingTest {
 public:
  /// `values` are contiguous and float64, and came from `dtype`.
  RoundingTest(const char* op, PatternPtr pattern, Tensor values, ScalarType dtype);

  /// The condition number from which `check` is needed. Infinite for float64.
  double suspect_condition() const { return epsilon_ > 0 ? 0.25 / epsilon_ : INFINITY; }
  /// Whether `x`, which solves for `rhs`, is so large that `rhs` is lost in the rounding of `a x`.
  bool is_suspect(const Tensor& x, const Tensor& rhs) const;
  /// Takes columns that the matrix nearly annuls from the `left` and the `right`, and `products`,
  /// which is left^T a right for each. Raises if moving each entry by its rounding can make one 0.
  void check(const Tensor& left, const Tensor& right, const Tensor& products) const;

 private:
  /// |left|^T |a| |right| for each column, times the relative rounding of the entries.
  Tensor uncertainty(const Tensor& left, const Tensor& right) const;
  bool looks_exact() const;

  const char* op_;
  PatternPtr pattern_;
  Tensor values_;
  ScalarType dtype_;
  double epsilon_;
};

}  // namespace lacuna::sparse
