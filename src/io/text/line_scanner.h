#pragma once

#include <fast_float/fast_float.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/check.h"

namespace lacuna::io {

/// How a text format spells its lines.
struct Syntax {
  /// The characters that start a comment.
  std::string_view comments = {};
  /// What stands between fields. If empty, any run of spaces and tabs does.
  std::string_view separator = {};
  char decimal = '.';
  /// Refuses a line such as "#word", in a file where that may as well be data.
  bool doubts_comments = false;
  /// A line is just a run of numbers, of any length, so threads may share one.
  bool has_endless_lines = false;
};

/// Raised for an integer that is well formed, but beyond int64.
struct IntegerOverflow : Error {
  using Error::Error;
};

inline bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }
inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
/// Digits, perhaps after a sign.
bool is_integer(std::string_view field);
std::optional<double> to_real(std::string_view field, char decimal);
/// What a spreadsheet saves for a failed formula, such as #N/A.
bool is_formula_error(std::string_view field);

/// Reads lines of fields, which may be quoted as in CSV. Lines end in LF, CRLF or CR.
class LineScanner {
 public:
  /// `line` is the number of the text's first line.
  LineScanner(std::string_view text, const Syntax& syntax, int64_t line)
      : begin_(text.data()),
        cursor_(begin_),
        end_(begin_ + text.size()),
        line_(line),
        syntax_(syntax),
        tab_(syntax.separator.starts_with('\t') ? ' ' : '\t') {}

  int64_t line() const { return line_; }
  /// All of the current line, without its end.
  std::string_view whole_line() const;

  /// Moves to the end of the line.
  std::string_view rest_of_line();

  /// Moves past blanks, line ends, comments and rows of empty fields. False at the end of the text.
  bool skip_to_data() {
    for (; cursor_ != end_; ++cursor_) {
      if (is_digit(*cursor_)) return true;
      if (is_line_end(*cursor_)) {
        line_ += *cursor_ == '\n' || cursor_ + 1 == end_ || cursor_[1] != '\n';
      } else if (!is_blank(*cursor_)) {
        const char* const last = end_of_idle_line();
        if (last == nullptr) return true;
        cursor_ = last - 1;
      }
    }
    return false;
  }

  /// Whether no field follows on this line. A comment may follow only where blanks separate fields.
  bool at_line_end() {
    cursor_ = after_blanks(cursor_);
    return cursor_ == end_ || is_line_end(*cursor_) ||
           (!is_digit(*cursor_) && syntax_.separator.empty() && at_comment());
  }

  /// Moves past `text`, if it comes next.
  bool accept(std::string_view text) {
    cursor_ = after_blanks(cursor_);
    if (!starts_with(cursor_, text)) return false;
    cursor_ += text.size();
    return true;
  }

  /// The next field on this line, without quotes and the blanks around it; empty if there is none.
  /// It lasts until the next call.
  std::string_view field();

  /// The next field, all of which must be an `int64_t` or a `double`. Errors call it `name`, and
  /// end with `remedy`. A real number beyond the range of `double` becomes infinity or zero.
  template <class T>
  T number(const char* name, const char* remedy = "") {
    cursor_ = after_blanks(cursor_);
    T value = 0;
    const char* const last = parse(cursor_, end_, value);
    if (last != cursor_ && end_field(last)) [[likely]] {
      return value;
    }
    return unusual_number<T>(name, remedy);
  }

  /// The next field as an integer from 0 to `most`.
  int64_t count(const char* name, int64_t most = INT64_MAX) {
    const auto value = number<int64_t>(name);
    if (value < 0 || value > most)
      reject("the {} is {}, but must lie in 0 to {}.", name, value, most);
    return value;
  }

  /// Reads an integer and the `mark` that follows it at once, if both come next.
  bool accept_integer_before(char mark, int64_t& value) {
    cursor_ = after_blanks(cursor_);
    const char* const last = parse(cursor_, end_, value);
    if (last == cursor_ || last == end_ || *last != mark) return false;
    cursor_ = last + 1;
    return true;
  }

  /// Raises if a field that is not empty follows. `last_name` is what should have ended the line.
  void expect_line_end(const char* last_name, const char* remedy = "") {
    if (!at_line_end()) [[unlikely]] {
      skip_empty_fields(last_name, remedy);
    }
  }

  /// Raises an error that starts with the number of the current line.
  template <class... Args>
  [[noreturn, gnu::cold, gnu::noinline]] void reject(const char* format,
                                                     const Args&... args) const {
    fail("line {}: {}", line_, message(format, args...));
  }

 private:
  // These return the end of the number, or `first` if there is none.
  static const char* parse(const char* first, const char* last, int64_t& value) {
    const auto result = std::from_chars(first, last, value);
    return result.ec == std::errc() ? result.ptr : first;
  }
  const char* parse(const char* first, const char* last, double& value) const {
    const fast_float::parse_options options(fast_float::chars_format::general, syntax_.decimal);
    return fast_float::from_chars_advanced(first, last, value, options).ptr;
  }

  bool is_blank(char byte) const { return byte == ' ' || byte == tab_; }
  const char* after_blanks(const char* at) const {
    while (at != end_ && is_blank(*at)) ++at;
    return at;
  }
  bool starts_with(const char* at, std::string_view text) const {
    return at != end_ && *at == text.front() &&
           (text.size() == 1 || std::string_view(at, end_).starts_with(text));
  }

  /// If a field can end at `at`, moves there and past the separator.
  bool end_field(const char* at) {
    if (syntax_.separator.empty()) {
      if (at != end_ && !is_blank(*at) && !is_line_end(*at)) return false;
    } else if (at = after_blanks(at); starts_with(at, syntax_.separator)) {
      at += syntax_.separator.size();
    } else if (at != end_ && !is_line_end(*at)) {
      return false;
    }
    cursor_ = at;
    return true;
  }

  bool at_comment() const;
  /// Null if the rest of the line holds data.
  const char* end_of_idle_line() const;
  std::string_view quoted_field();
  /// One with quotes or a plus sign, an integer spelt as a real, or none at all.
  template <class T>
  T unusual_number(const char* name, const char* remedy);
  void skip_empty_fields(const char* last_name, const char* remedy);

  const char* begin_;
  const char* cursor_;
  const char* end_;
  int64_t line_;
  Syntax syntax_;
  /// A space, where tabs separate fields and so are no blanks.
  char tab_;
  std::string unquoted_;
};

}  // namespace lacuna::io
