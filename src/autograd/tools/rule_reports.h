#pragma once

#include <string>

#include "lacuna/core/error.h"

// What tools can learn about the rules of a custom function.

namespace lacuna::autograd {

/// Raised when a dual reaches a custom function without `jvp`.
class NoForwardRule : public Error {
 public:
  using Error::Error;
};

/// While this is set, a custom function writes its name there if it returns a sparse gradient with
/// nonzeros off its input's pattern. They are dropped, which may be meant, so it is only a hint.
inline constinit thread_local std::string* off_pattern_report = nullptr;

}  // namespace lacuna::autograd
