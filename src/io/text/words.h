#pragma once

#include <string>
#include <string_view>

namespace lacuna::io {

/// Lowers ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

/// Text from a file as an error shows it: quoted, escaped, and cut short if it is long.
std::string quote(std::string_view text, size_t longest = 40);
/// The names of tensors run long, and differ at their ends.
inline std::string quote_name(std::string_view name) { return quote(name, 200); }

}  // namespace lacuna::io
