#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>

#include "lacuna/optim/stateful.h"

namespace lacuna::optim {

/// Whether two tensors store the same positions in the same order, on whichever devices.
bool same_positions(const Tensor& a, const Tensor& b);

Tensor saved_number(double value);
Tensor saved_count(int64_t value);
Tensor saved_pattern(const Tensor& parameter);

/// Takes tensors from a state dict, and raises, naming the key, for one that does not fit.
class StateReader {
 public:
  explicit StateReader(const Stateful::StateDict& state) : state_(state) {}

  bool has(const std::string& key) const { return state_.contains(key); }
  /// Not NaN.
  double number(const std::string& key);
  /// From 0 to `most`.
  int64_t count(const std::string& key, int64_t most = INT64_MAX - 1);
  /// A copy, on `device`, of a dense floating tensor.
  Tensor array(const std::string& key, IntArrayRef sizes, Device device);
  /// A coalesced sparse tensor with the pattern of `parameter`, which must be the stored one.
  Tensor pattern(const std::string& key, const Tensor& parameter);

  /// Raises if a tensor has not been taken.
  void finish() const;

 private:
  const Tensor& take(const std::string& key);
  const Tensor& take_dense(const std::string& key, IntArrayRef sizes, bool floating);

  const Stateful::StateDict& state_;
  std::unordered_set<std::string> taken_;
};

}  // namespace lacuna::optim
