#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "lacuna/core/tensor.h"

namespace lacuna {

/// Keeps the last result of a computation on values, which unlike a pattern may change. Threads may
/// share it.
template <class T>
class Memo {
 public:
  /// The result that is kept, if `is_current` says so of it, and otherwise that of `compute`.
  template <class IsCurrent, class Compute>
  std::shared_ptr<const T> get(const IsCurrent& is_current, const Compute& compute) const {
    std::unique_lock lock(mutex_);
    std::shared_ptr<const T> known = last_;
    lock.unlock();
    if (known && is_current(*known)) return known;
    auto fresh = std::make_shared<const T>(compute());
    lock.lock();
    // The old one is freed outside the lock.
    known = std::exchange(last_, fresh);
    lock.unlock();
    return fresh;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const T> last_;
};

/// Tells in constant time whether a tensor is the one that was seen, and no op has written it.
class Fingerprint {
 public:
  explicit Fingerprint(const Tensor& tensor) : seen_(tensor.detach()), version_(seen_._version()) {}

  bool matches(const Tensor& tensor) const {
    const TensorImpl& seen = seen_.impl();
    const TensorImpl& given = tensor.impl();
    return version_ == seen.version() && seen.storage() == given.storage() &&
           seen.pattern() == given.pattern() && seen.geometry() == given.geometry();
  }

 private:
  Tensor seen_;
  int64_t version_;
};

}  // namespace lacuna
