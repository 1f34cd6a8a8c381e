#pragma once

#include <string>
#include <utility>

#include "lacuna/autograd/gradcheck.h"

namespace lacuna::autograd {

/// A function at a point, seen as a map from the stored elements of each input to those of all its
/// outputs, end to end. Directions, weights and results are float64 vectors.
class Subject {
 public:
  Subject(const char* op, const CheckedFunction& function, const variable_list& inputs);

  const variable_list& inputs() const { return inputs_; }
  /// Tracked.
  const Tensor& value() const { return value_; }
  /// Whether another call gives the same value.
  bool repeats() const;

  Tensor value_after(size_t input, const Tensor& move) const;
  /// The Jacobian times `direction`, by central differences.
  Tensor numeric(size_t input, const Tensor& direction, double eps) const;
  /// The same, by forward mode.
  Tensor forward(size_t input, const Tensor& direction) const;
  /// `weights` times the Jacobian.
  Tensor reverse(size_t input, const Tensor& weights) const;
  /// The same, from a call that gets this sparse input without duplicates.
  Tensor reverse_if_coalesced(size_t input, const Tensor& weights) const;

  int64_t columns(size_t input) const;
  Tensor unit_direction(size_t input, int64_t column) const;
  Tensor unit_weights(int64_t row) const;
  /// Which output an element of the value belongs to, and its coordinates there.
  std::pair<size_t, DimVector> locate(int64_t row) const;

  /// The value for other outputs of the same function.
  Tensor joined_elements(const variable_list& outputs) const;

 private:
  const char* op_;
  const CheckedFunction& function_;
  const variable_list& inputs_;
  /// Coalesced, and undefined where not floating.
  variable_list outputs_;
  Tensor value_;
};

/// The gradient of `input`'s stored elements, zero where `output` does not depend on it.
Tensor stored_gradient(const Tensor& output, const Tensor& input, const Tensor& weights,
                       bool create_graph);

/// One element of a Jacobian, by autograd and by finite differences.
struct Mismatch {
  size_t input;
  int64_t column;
  int64_t row;
  bool forward;
  double analytic;
  double numeric;
};

/// A sentence or two, with the remedy.
std::string likely_cause(const Subject& subject, const Mismatch& mismatch, double eps);

}  // namespace lacuna::autograd
