#pragma once

#include <initializer_list>
#include <utility>

#include "lacuna/core/tensor.h"
#include "support/check.h"

namespace lacuna::optim {

inline bool is_dense(const Tensor& tensor) { return tensor.layout() == kStrided; }

/// Raises, naming `owner` and the option, if one is negative or NaN.
inline void check_not_negative(const char* owner,
                               std::initializer_list<std::pair<const char*, double>> options) {
  for (const auto& [name, value] : options)
    LACUNA_REQUIRE(value >= 0, "{}: {} is {}, but must be 0 or more.", owner, name, value);
}

}  // namespace lacuna::optim
