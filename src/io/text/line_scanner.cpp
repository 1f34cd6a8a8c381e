#include "io/text/line_scanner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <type_traits>

#include "io/text/words.h"

namespace lacuna::io {
namespace {

/// These look like comments, but stand for data.
constexpr std::array<std::string_view, 7> kFormulaErrors = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                                            "#NAME?", "#NUM!",   "#NULL!"};

/// Neither parser takes a plus sign.
std::string_view without_plus(std::string_view field) {
  return field.starts_with('+') && !field.starts_with("+-") ? field.substr(1) : field;
}

/// Whether `field`, which reads as `real`, leaves no doubt about an integer, as 12.0 and 1.2e+01
/// do. In 1.23457E+11 digits were rounded away, and 1.000 is a thousand in many countries.
bool spells_integer(std::string_view field, double real, char decimal) {
  const std::string_view mantissa = field.substr(0, field.find_first_of("eE"));
  const size_t point = field.find(decimal);
  if (mantissa == field && point != std::string_view::npos && point + 4 == field.size())
    return false;
  // Common writers keep at least 6 digits, and a double keeps 15. R shortens a round number, as in
  // 2e+06, but unlike a spreadsheet it never rounds one.
  const int64_t written = std::ranges::count_if(mantissa, is_digit);
  const bool is_round =
      written <= 2 && field.substr(mantissa.size()).starts_with('e') && !mantissa.ends_with('0');
  const int64_t digits = is_round ? 15 : std::clamp<int64_t>(written, 6, 15);
  return real == std::trunc(real) && std::abs(real) < std::pow(10.0, digits);
}

}  // namespace

bool is_integer(std::string_view field) {
  if (field.starts_with('+') || field.starts_with('-')) field.remove_prefix(1);
  return !field.empty() && std::ranges::all_of(field, is_digit);
}

std::optional<double> to_real(std::string_view field, char decimal) {
  field = without_plus(field);
  const char* const first = field.data();
  const char* const last = first + field.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal);
  double value = 0;
  if (field.empty() || fast_float::from_chars_advanced(first, last, value, options).ptr != last)
    return std::nullopt;
  return value;
}

bool is_formula_error(std::string_view field) {
  return std::ranges::find(kFormulaErrors, field) != kFormulaErrors.end();
}

std::string_view LineScanner::whole_line() const {
  const char* first = cursor_;
  while (first != begin_ && !is_line_end(first[-1])) --first;
  return {first, std::find_if(cursor_, end_, is_line_end)};
}

std::string_view LineScanner::rest_of_line() {
  const char* const first = cursor_;
  cursor_ = std::find_if(cursor_, end_, is_line_end);
  return {first, cursor_};
}

bool LineScanner::at_comment() const {
  const auto comes_next = [&](std::string_view text) { return starts_with(cursor_, text); };
  return syntax_.comments.find(*cursor_) != std::string_view::npos &&
         std::ranges::none_of(kFormulaErrors, comes_next);
}

const char* LineScanner::end_of_idle_line() const {
  if (at_comment()) {
    const std::string_view comment(cursor_, std::find_if(cursor_, end_, is_line_end));
    if (syntax_.doubts_comments && comment.size() > 1 && comment[1] != comment[0] &&
        !is_blank(comment[1])) {
      reject(R"({} may be a comment or data. Set comments("{}") or comments("").)", quote(comment),
             comment[0]);
    }
    return comment.data() + comment.size();
  }
  if (syntax_.separator.empty()) return nullptr;
  for (const char* at = cursor_;; at = after_blanks(at)) {
    if (at == end_ || is_line_end(*at)) return at;
    const std::string_view filler = *at == '"' ? "\"\"" : syntax_.separator;
    if (!starts_with(at, filler)) return nullptr;
    at += filler.size();
  }
}

std::string_view LineScanner::field() {
  if (accept("\"")) return quoted_field();
  const char* const first = cursor_;
  const char* last = first;
  // Jumping over blanks keeps a long run of them from being walked once for each.
  while (!end_field(last)) last = after_blanks(last) + 1;
  return {first, last};
}

std::string_view LineScanner::quoted_field() {
  unquoted_.clear();
  for (;; ++cursor_) {
    if (cursor_ == end_ || is_line_end(*cursor_))
      reject("a quote is not closed on its line. Close it, or remove the line break.");
    // A doubled quote stands for one.
    if (*cursor_ == '"' && !starts_with(++cursor_, "\"")) break;
    unquoted_ += *cursor_;
  }
  if (!end_field(cursor_))
    reject("text follows the closing quote of {}. Double any quote within.", quote(unquoted_));
  return unquoted_;
}

template <class T>
T LineScanner::unusual_number(const char* name, const char* remedy) {
  if (at_line_end()) reject("the {} ends before the {}.", cursor_ == end_ ? "file" : "line", name);
  const std::string_view text = field();
  if (text.empty()) reject("the {} is empty.", name);
  const std::optional<double> real = to_real(text, syntax_.decimal);
  if constexpr (std::is_floating_point_v<T>) {
    if (real) return *real;
  } else if (is_integer(text)) {
    const std::string_view digits = without_plus(text);
    int64_t value = 0;
    if (parse(digits.data(), digits.data() + digits.size(), value) != digits.data()) return value;
    throw IntegerOverflow(
        message("line {}: the {} {} does not fit in int64.", line_, name, quote(text)));
  } else if (real && spells_integer(text, *real, syntax_.decimal)) {
    return static_cast<int64_t>(*real);
  }

  if (real && std::isfinite(*real) && *real == std::trunc(*real)) {
    remedy = " Write all of its digits, and nothing else.";
  } else if (*remedy == '\0' && text.find_first_of(",;") != std::string_view::npos) {
    remedy =
        " Separate numbers by spaces or tabs, and write them with a decimal point and no commas.";
  }
  reject("the {} {} is not {}.{}", name, quote(text),
         std::is_integral_v<T> ? "an integer" : "a number", remedy);
}
template int64_t LineScanner::unusual_number<int64_t>(const char*, const char*);
template double LineScanner::unusual_number<double>(const char*, const char*);

void LineScanner::skip_empty_fields(const char* last_name, const char* remedy) {
  while (!at_line_end()) {
    const std::string_view stray = field();
    if (stray.empty()) continue;
    reject("unexpected {} after the {}.{}", quote(stray), last_name,
           *remedy != '\0'
               ? remedy
               : message(" Remove it, or start a comment with {}.", syntax_.comments.substr(0, 1)));
  }
}

}  // namespace lacuna::io
