#pragma once

#include <memory>

#include "lacuna/core/device.h"

namespace lacuna {

/// A place for a cached value, which `empty_cache` clears. Any thread may use it.
class Evictable {
 public:
  explicit Evictable(Device device);
  Evictable(const Evictable&) = delete;
  Evictable& operator=(const Evictable&) = delete;
  ~Evictable();

  /// Null if there is none.
  std::shared_ptr<const void> get();
  void set(std::shared_ptr<const void> value);

  static void evict_all(Device device);

 private:
  Device device_;
  std::shared_ptr<const void> value_;
  /// Finds an evicted value again while something else holds it.
  std::weak_ptr<const void> still_in_use_;
};

}  // namespace lacuna
