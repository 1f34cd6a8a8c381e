#include "io/text/edge_attributes.h"

#include <algorithm>
#include <string>

#include "io/text/column_names.h"
#include "io/text/words.h"

namespace lacuna::io {
namespace {

std::string_view trimmed(std::string_view text, std::string_view filler) {
  text.remove_prefix(std::min(text.find_first_not_of(filler), text.size()));
  return text.substr(0, text.find_last_not_of(filler) + 1);
}

/// Takes what precedes the first `mark` outside quotes and brackets off `text`, and the mark too.
std::string_view take_until(char mark, std::string_view& text) {
  size_t length = 0;
  char open_quote = 0;
  for (int64_t depth = 0; length < text.size(); ++length) {
    const char byte = text[length];
    if (open_quote != 0) {
      if (byte == '\\') ++length;
      if (byte == open_quote) open_quote = 0;
    } else if (byte == '\'' || byte == '"') {
      open_quote = byte;
    } else if (byte == '(' || byte == '[' || byte == '{') {
      ++depth;
    } else if (byte == ')' || byte == ']' || byte == '}') {
      --depth;
    } else if (byte == mark && depth == 0) {
      break;
    }
  }
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(std::min(length + 1, text.size()));
  return taken;
}

std::optional<double> number_in(std::string_view value) {
  value = trimmed(value, " ");
  // As in np.float64(0.5).
  if (value.starts_with("np.")) value = trimmed(value.substr(value.find('(') + 1), ")");
  return to_real(value, '.');
}

}  // namespace

std::string_view before_attributes(std::string_view line) {
  const size_t start = line.find('{');
  if (start == 0 || start == std::string_view::npos || line[start - 1] == '"') return line;
  const std::string_view rest = trimmed(line.substr(start), " \t");
  const bool is_dictionary =
      rest == "{}" || ((rest.starts_with("{'") || rest.starts_with("{\"")) && rest.ends_with('}'));
  return is_dictionary ? line.substr(0, start) : line;
}

std::optional<double> read_attributes(LineScanner& scanner, const EdgeListOptions& options) {
  std::string_view text = trimmed(scanner.rest_of_line(), " \t");
  if (!text.starts_with('{') || !text.ends_with('}'))
    scanner.reject("expected attributes in braces, as in the first row, but found {}.",
                   quote(text));
  if (!options.weighted() || std::holds_alternative<int64_t>(options.weight())) return std::nullopt;
  const auto* const chosen = std::get_if<std::string>(&options.weight());
  std::string doubtful;
  for (text = text.substr(1, text.size() - 2); !text.empty();) {
    std::string_view value = take_until(',', text);
    const std::string name = lower_case(trimmed(take_until(':', value), " '\""));
    const std::optional<double> number = number_in(value);
    if (name == (chosen != nullptr ? lower_case(*chosen) : "weight")) {
      if (!number) scanner.reject("the weight {} is not a number.", quote(trimmed(value, " ")));
      return number;
    }
    if (number && chosen == nullptr && !names_no_weights(name)) doubtful = name;
  }
  if (doubtful.empty()) return std::nullopt;
  scanner.reject(
      "the attribute {0} may or may not be a weight. Set weight({0}) or weighted(false).",
      quote(doubtful));
}

}  // namespace lacuna::io
