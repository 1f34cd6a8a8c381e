#pragma once

#include <string>
#include <string_view>

namespace lacuna {

/// `text` with XML's entities, which Graphviz reads too. Control characters and bytes that are not
/// UTF-8, which would make either refuse the file, become U+FFFD.
std::string escape_markup(std::string_view text);

}  // namespace lacuna
