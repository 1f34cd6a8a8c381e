#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lacuna/core/error.h"

namespace lacuna {

/// Values under unique text keys, in the order of their insertion.
template <class Key, class Value>
class OrderedDict {
 public:
  class Item {
   public:
    Item(Key key, Value value) : pair_(std::move(key), std::move(value)) {}

    const Key& key() const { return pair_.first; }
    Value& value() { return pair_.second; }
    const Value& value() const { return pair_.second; }
    const std::pair<Key, Value>& pair() const { return pair_; }
    Value& operator*() { return value(); }
    const Value& operator*() const { return value(); }
    Value* operator->() { return &value(); }
    const Value* operator->() const { return &value(); }

   private:
    std::pair<Key, Value> pair_;
  };

  OrderedDict() = default;
  OrderedDict(std::initializer_list<Item> items) {
    for (const Item& item : items) insert(item.key(), item.value());
  }

  /// Raises if the key is taken.
  Value& insert(Key key, Value value) {
    if (!places_.emplace(key, items_.size()).second)
      throw Error("OrderedDict: the key \"" + key + "\" is taken. Assign to it, or erase it.");
    return items_.emplace_back(std::move(key), std::move(value)).value();
  }
  void erase(const Key& key) {
    const size_t place = place_of(key);
    places_.erase(key);
    items_.erase(items_.begin() + static_cast<ptrdiff_t>(place));
    for (size_t i = place; i < items_.size(); ++i) places_[items_[i].key()] = i;
  }
  void clear() { *this = {}; }

  bool contains(const Key& key) const { return places_.contains(key); }
  /// Null if the key is absent.
  Value* find(const Key& key) { return contains(key) ? &(*this)[key] : nullptr; }
  const Value* find(const Key& key) const { return contains(key) ? &(*this)[key] : nullptr; }
  /// Raises if the key is absent.
  Value& operator[](const Key& key) { return items_[place_of(key)].value(); }
  const Value& operator[](const Key& key) const { return items_[place_of(key)].value(); }
  Item& operator[](size_t index) { return items_[checked(index)]; }
  const Item& operator[](size_t index) const { return items_[checked(index)]; }

  size_t size() const { return items_.size(); }
  bool is_empty() const { return items_.empty(); }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  const std::vector<Item>& items() const { return items_; }

  std::vector<Key> keys() const {
    std::vector<Key> result;
    result.reserve(size());
    for (const Item& item : items_) result.push_back(item.key());
    return result;
  }
  std::vector<Value> values() const {
    std::vector<Value> result;
    result.reserve(size());
    for (const Item& item : items_) result.push_back(item.value());
    return result;
  }

 private:
  size_t place_of(const Key& key) const {
    const auto found = places_.find(key);
    if (found == places_.end())
      throw Error("OrderedDict: there is no key \"" + key + "\". keys() lists them.");
    return found->second;
  }
  size_t checked(size_t index) const {
    if (index >= size()) {
      throw IndexError("OrderedDict: index " + std::to_string(index) + " is out of range for " +
                       std::to_string(size()) + " items.");
    }
    return index;
  }

  std::vector<Item> items_;
  std::unordered_map<Key, size_t> places_;
};

}  // namespace lacuna
