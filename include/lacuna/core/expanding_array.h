#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "lacuna/core/array_ref.h"
#include "lacuna/core/error.h"

namespace lacuna {

/// An option with a number for each of `kDims` dims, which may be given as one number for all.
template <size_t kDims, class T = int64_t>
class ExpandingArray {
 public:
  ExpandingArray(int64_t value) { values_.fill(value); }
  ExpandingArray(std::initializer_list<T> values) : ExpandingArray(ArrayRef<T>(values)) {}
  ExpandingArray(const std::vector<T>& values) : ExpandingArray(ArrayRef<T>(values)) {}
  ExpandingArray(ArrayRef<T> values) {
    if (values.size() != kDims && values.size() != 1) {
      throw ValueError("An option for " + std::to_string(kDims) + " dims was given " +
                       std::to_string(values.size()) +
                       " numbers. Give one for each dim, or one for all.");
    }
    for (size_t i = 0; i < kDims; ++i) values_[i] = values[i % values.size()];
  }

  const std::array<T, kDims>& operator*() const { return values_; }
  const std::array<T, kDims>* operator->() const { return &values_; }
  operator ArrayRef<T>() const { return values_; }

 private:
  std::array<T, kDims> values_;
};

}  // namespace lacuna
