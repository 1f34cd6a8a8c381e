#pragma once

#include <fmt/core.h>

#include <string>

#include "lacuna/core/array_ref.h"
#include "lacuna/core/device.h"
#include "lacuna/core/dim_vector.h"
#include "lacuna/core/error.h"
#include "lacuna/core/options.h"

namespace lacuna {

/// What `fail` prints for an argument: lacuna's own types become text, the rest is left to fmt.
template <class T>
const T& printable(const T& value) {
  return value;
}
std::string printable(IntArrayRef values);
inline std::string printable(const DimVector& values) { return printable(IntArrayRef(values)); }
inline std::string printable(Device device) { return device.str(); }
inline std::string printable(ScalarType dtype) { return toString(dtype); }
inline std::string printable(Layout layout) { return toString(layout); }

/// `fmt::vformat`, which since fmt 12 needs a header that is slow to compile.
std::string fill_in(const char* format, fmt::format_args args);

/// `fmt::format` for arguments that may be sizes, devices, dtypes or layouts.
template <class... Args>
std::string message(const char* format, const Args&... args) {
  return [format](const auto&... printed) {
    return fill_in(format, fmt::make_format_args(printed...));
  }(printable(args)...);
}

template <class Kind = ValueError, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* format, const Args&... args) {
  throw Kind(message(format, args...));
}

/// Throws an error of the same class as `like`.
[[noreturn]] void throw_like(const Error& like, const std::string& text);

/// Raises `cause` again with another message, such as one that adds the file's name.
template <class... Args>
[[noreturn]] void fail_again(const Error& cause, const char* format, const Args&... args) {
  throw_like(cause, message(format, args...));
}

}  // namespace lacuna

#define LACUNA_REQUIRE_ELSE(Kind, condition, ...)  \
  do {                                             \
    if (!(condition)) [[unlikely]]                 \
      ::lacuna::fail<::lacuna::Kind>(__VA_ARGS__); \
  } while (false)

/// Raises `ValueError` unless its first argument holds. The message is formatted only then: it
/// starts with the op that the user called, gives the argument and its value, and says what to do.
#define LACUNA_REQUIRE(...) LACUNA_REQUIRE_ELSE(ValueError, __VA_ARGS__)
// The same for the other kinds of error.
#define LACUNA_REQUIRE_INDEX(...) LACUNA_REQUIRE_ELSE(IndexError, __VA_ARGS__)
#define LACUNA_REQUIRE_TYPE(...) LACUNA_REQUIRE_ELSE(TypeError, __VA_ARGS__)
#define LACUNA_REQUIRE_STATE(...) LACUNA_REQUIRE_ELSE(Error, __VA_ARGS__)
