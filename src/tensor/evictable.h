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
  std::shared_ptr<const void> get() const;
  void set(std::shared_ptr<const void> value);

  static void evict_all(Device device);

 private:
  Device device_;
  std::shared_ptr<const void> value_;
};

}  // namespace lacuna
