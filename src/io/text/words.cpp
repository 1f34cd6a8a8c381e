#include "io/text/words.h"

#include <fmt/format.h>

#include <locale>

namespace lacuna::io {

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = std::tolower(letter, std::locale::classic());
  return lowered;
}

std::string quote(std::string_view text, size_t longest) {
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

}  // namespace lacuna::io
