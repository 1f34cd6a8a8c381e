#pragma once

#include <sstream>
#include <string>

#include "lacuna/core/error.h"

namespace lacuna::detail {

template <class... Parts>
[[noreturn]] void raise_failed_check(const char* condition, const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  throw Error(text.str().empty() ? std::string("Expected ") + condition + " to be true."
                                 : text.str());
}

}  // namespace lacuna::detail

#define LACUNA_CHECK_WITH_PARTS(condition, ...)                      \
  do {                                                               \
    if (!(condition)) [[unlikely]]                                   \
      ::lacuna::detail::raise_failed_check(#condition, __VA_ARGS__); \
  } while (false)

/// Raises `lacuna::Error` unless its first argument holds. Only then are the others evaluated, and
/// streamed into the message: `LACUNA_CHECK(x.dim() == 2, "x has sizes ", x.sizes())`.
#define LACUNA_CHECK(...) LACUNA_CHECK_WITH_PARTS(__VA_ARGS__, "")
