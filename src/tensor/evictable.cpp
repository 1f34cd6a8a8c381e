#include "tensor/evictable.h"

#include <mutex>
#include <unordered_set>
#include <utility>
#include <vector>

namespace lacuna {
namespace {

/// A value may own other places, so none is destroyed under the lock.
struct Places {
  std::mutex mutex;
  std::unordered_set<Evictable*> all;
};

Places& evictable_places() {
  // Never destroyed, since a global tensor may outlive it.
  static auto* const places = new Places;
  return *places;
}

}  // namespace

Evictable::Evictable(Device device) : device_(device) {
  const std::lock_guard lock(evictable_places().mutex);
  evictable_places().all.insert(this);
}

Evictable::~Evictable() {
  const std::lock_guard lock(evictable_places().mutex);
  evictable_places().all.erase(this);
}

std::shared_ptr<const void> Evictable::get() {
  const std::lock_guard lock(evictable_places().mutex);
  if (!value_) value_ = still_in_use_.lock();
  return value_;
}

void Evictable::set(std::shared_ptr<const void> value) {
  const std::lock_guard lock(evictable_places().mutex);
  value_.swap(value);
  still_in_use_ = value_;
}

void Evictable::evict_all(Device device) {
  std::vector<std::shared_ptr<const void>> evicted;
  const std::lock_guard lock(evictable_places().mutex);
  for (Evictable* place : evictable_places().all) {
    if (place->device_ == device) evicted.push_back(std::move(place->value_));
  }
}

}  // namespace lacuna
