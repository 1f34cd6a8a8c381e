#pragma once

#include <string>
#include <type_traits>

#include "lacuna/core/error.h"

namespace lacuna::detail {

/// Raises if `function` is an empty `std::function` or a null pointer.
template <class Function>
void check_callable(const char* op, const Function& function) {
  if constexpr (std::is_pointer_v<Function> || requires { function.target_type(); }) {
    if (function == nullptr)
      throw ValueError(std::string(op) + ": the function is empty. Pass one that can be called.");
  }
}

}  // namespace lacuna::detail
