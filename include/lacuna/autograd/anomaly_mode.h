#pragma once

#include <memory>

namespace lacuna::autograd {

class Observer;

struct AnomalyOptions {
  /// Whether results are checked as well as gradients. Turn it off for a forward pass that holds
  /// NaN on purpose, as for missing values.
  bool check_forward = true;
};

/// In its scope the first NaN on this thread raises, in a result or in a gradient. The error names
/// the forward op behind it, that op's inputs, and the `profiler::RecordFunction` scopes around it.
/// Every result is read once more, so this is for debugging.
///
/// An in-place op that autograd does not record is not checked, so its NaN raises in the next op
/// that reads it.
class DetectAnomalyGuard {
 public:
  explicit DetectAnomalyGuard(AnomalyOptions options = {});
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;
  ~DetectAnomalyGuard();

 private:
  std::unique_ptr<Observer> observer_;
};

}  // namespace lacuna::autograd
