#include "io/text/edge_table.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "io/text/edge_attributes.h"
#include "io/text/text_reader.h"
#include "io/text/words.h"

namespace lacuna::io {
namespace {

/// A field may hold a later one unquoted, as a decimal comma between semicolons does.
constexpr std::array<std::string_view, 4> kSeparators = {"\t", ";", ",", "|"};
/// Excel's way to name the separator, on a line of its own.
constexpr std::string_view kSeparatorHint = "sep=";
/// The rest of a longer row is not looked at.
constexpr size_t kMaxColumns = 1 << 16;

/// KONECT has four: the ids, a weight and a time.
constexpr int64_t kUsualColumns = 4;
constexpr std::array<std::string_view, 8> kMissingValues = {"",    "-",    "?",    "na",
                                                            "n/a", "#n/a", "null", "none"};

/// With either decimal mark. A comma at either end is a separator.
bool is_numeric(std::string_view field) {
  return to_real(field, '.') ||
         (to_real(field, ',') && !field.starts_with(',') && !field.ends_with(','));
}

/// One of the first rows, in lower case and without attributes and empty fields at its end.
struct Row {
  Row(LineScanner scanner, const Syntax& syntax)
      : line(scanner.line()), text(scanner.whole_line()) {
    const std::string_view columns = before_attributes(text);
    has_attributes = columns.size() < text.size();
    // Short of the third field, and in "#N/A", a comment's mark may be data.
    const auto is_comment = [&](const std::string& field) {
      return syntax.separator.empty() && fields.size() >= 2 && field.size() == 1 &&
             syntax.comments.find(field[0]) != std::string_view::npos;
    };
    Syntax plain = syntax;
    plain.comments = {};
    for (scanner = {columns, plain, line}; !scanner.at_line_end();) {
      std::string field = lower_case(scanner.field());
      if (is_comment(field)) break;
      if (fields.size() == kMaxColumns) break;
      fields.push_back(std::move(field));
    }
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
  }

  bool is_empty_at(size_t column) const {
    return column >= fields.size() || fields[column].empty();
  }
  bool starts_with_blank() const { return text.starts_with(' ') || text.starts_with('\t'); }
  /// Whether the fields from `start` on are 0, 1 and so on, as pandas calls unnamed columns.
  bool counts_from(size_t start) const {
    for (size_t column = start; column < fields.size(); ++column) {
      if (fields[column] != std::to_string(column - start)) return false;
    }
    return fields.size() >= start + 2;
  }
  bool has_any_number() const { return std::ranges::any_of(fields, is_numeric); }
  bool has_number(size_t column) const {
    return column < fields.size() && is_numeric(fields[column]);
  }

  int64_t line;
  /// As written.
  std::string text;
  std::vector<std::string> fields;
  bool has_attributes;
};

/// Empty for runs of blanks.
std::string_view find_separator(std::string_view line, const Syntax& syntax) {
  line = before_attributes(line);
  // Among bare numbers, spaces and tabs mix freely.
  if (line.find('"') == std::string_view::npos) {
    const Row row({line, {}, 1}, {.comments = syntax.comments});
    if (row.fields.size() >= 2 && std::ranges::all_of(row.fields, is_numeric)) return {};
  }
  std::string unquoted;
  bool is_quoted = false;
  for (const char byte : line) {
    if (byte == '"') is_quoted = !is_quoted;
    if (!is_quoted && byte != syntax.decimal) unquoted += byte;
  }
  for (const std::string_view separator : kSeparators) {
    if (unquoted.find(separator) != std::string::npos) return separator;
  }
  return {};
}

std::vector<std::string> chosen_names(const EdgeListOptions& options) {
  std::vector<std::string> names;
  for (const auto* column : {&options.source(), &options.target(), &options.weight()}) {
    if (const auto* name = std::get_if<std::string>(column)) names.push_back(lower_case(*name));
  }
  return names;
}

/// What the first rows and the comments above them tell about the columns.
class Survey {
 public:
  Survey(Row first, Row second, bool has_more_rows, const std::vector<std::string>& comments,
         const Syntax& syntax, const EdgeListOptions& options)
      : first_(std::move(first)),
        second_(std::move(second)),
        has_more_rows_(has_more_rows),
        syntax_(syntax),
        options_(options) {
    for (const std::string& comment : comments) consider(words_of(comment));
  }

  void describe(EdgeTable& table) const {
    const bool has_header = options_.header() ? *options_.header() : starts_with_header();
    const Row& edge = has_header ? second_ : first_;
    if (has_header) {
      ++table.leading_rows;
      table.header = first_.text;
    } else {
      check_is_not_transposed();
    }
    ColumnNames names = has_header ? first_.fields : commented_names_;
    names.resize(first_.fields.size());
    std::vector<ColumnRole> roles(names.size(), ColumnRole::Unused);
    if (has_header && omits_row_labels()) {
      names.insert(names.begin(), "");
      roles.insert(roles.begin(), role_of_row_labels());
    } else if (has_header && (names[0].empty() || names[0] == "unnamed: 0")) {
      roles[0] = ColumnRole::RowLabel;
    } else {
      table.cells = cells_to_keep();
    }
    for (size_t column = 0; column < names.size(); ++column) {
      if (names[column].empty() && edge.is_empty_at(column)) roles[column] = ColumnRole::Empty;
    }
    if (edge.has_attributes) roles.push_back(ColumnRole::Attributes);
    table.roles = assign_columns(std::move(roles), names, options_);

    const auto position_of = [&](ColumnRole role) {
      return std::ranges::find(table.roles, role) - table.roles.begin();
    };
    const size_t source = position_of(ColumnRole::Source);
    const size_t target = position_of(ColumnRole::Target);
    table.starts_with_names =
        !edge.fields.empty() && !edge.has_number(source) && !edge.has_number(target);
    const bool goes_by_position = !has_header && commented_names_.empty();
    table.may_start_with_sizes = goes_by_position && !options_.header() && !edge.has_attributes;
    LACUNA_REQUIRE(!goes_by_position || !comment_reverses_ || has_chosen_ids(),
                   "a comment above names targets before sources. Set source(column) and "
                   "target(column).");
  }

 private:
  bool has_chosen_ids() const {
    return !std::holds_alternative<std::monostate>(options_.source()) ||
           !std::holds_alternative<std::monostate>(options_.target());
  }

  /// Takes the `words` of a comment for the names of the columns, if they fit.
  void consider(ColumnNames words) {
    comment_reverses_ |= std::ranges::adjacent_find(words, are_reversed) != words.end();
    if (words.size() != first_.fields.size()) return;
    const ColumnNames chosen = chosen_names(options_);
    if (find_id_columns(words) || std::ranges::find_first_of(words, chosen) != words.end() ||
        (words.size() > 2 && (names_weights(words.back()) || names_no_weights(words.back()))))
      commented_names_ = std::move(words);
  }

  /// R gives the labels of the rows no field in the header. Between blanks, pandas' is not seen.
  bool omits_row_labels() const {
    return second_.fields.size() == first_.fields.size() + 1 &&
           (syntax_.separator.empty() || !first_.text.ends_with(syntax_.separator));
  }
  bool marks_row_labels() const {
    return (first_.text.starts_with('"') && second_.text.starts_with('"')) ||
           (first_.starts_with_blank() && !second_.starts_with_blank());
  }

  ColumnRole role_of_row_labels() const {
    if (marks_row_labels() || std::holds_alternative<int64_t>(options_.source()))
      return ColumnRole::RowLabel;
    // A decimal comma adds a field too, and a path numbers its rows by chance.
    LACUNA_REQUIRE(syntax_.separator != "," && second_.fields[1] != "2",
                   "the first column may or may not number the rows.{}", kShortHeader);
    return ColumnRole::RowNumber;
  }

  bool has_header_over_row_labels() const {
    if (omits_row_labels() && marks_row_labels())
      return !first_.has_any_number() || first_.counts_from(0);
    return first_.is_empty_at(0) && !second_.is_empty_at(0) &&
           (!first_.has_any_number() || first_.counts_from(1));
  }

  /// Between blanks, `0 1` is far more often an edge.
  bool may_be_pandas_header() const {
    if (!first_.counts_from(0) || !commented_names_.empty()) return false;
    if (!syntax_.separator.empty()) return first_.text.find(' ') == std::string::npos;
    return first_.fields.size() == 3 && options_.weighted() &&
           std::holds_alternative<std::monostate>(options_.weight());
  }

  bool has_words_over_numbers() const {
    // A word such as "12a" may be a mistyped id.
    const auto is_word = [&](size_t column) {
      return first_.fields[column].empty() || !is_digit(first_.fields[column][0]);
    };
    if (!options_.text_ids() && is_word(0) && is_word(1) && second_.has_number(0) &&
        second_.has_number(1))
      return true;
    for (size_t column = 2; column < first_.fields.size(); ++column) {
      const std::string& field = first_.fields[column];
      if (second_.has_number(column) && std::ranges::none_of(field, is_digit) &&
          std::ranges::count(kMissingValues, field) == 0)
        return true;
    }
    return false;
  }

  bool starts_with_header() const {
    if (first_.has_attributes) return false;
    if (has_header_over_row_labels()) return true;
    if (commented_names_.empty() && !chosen_names(options_).empty()) return true;
    LACUNA_REQUIRE(!may_be_pandas_header(),
                   "{} may be an edge, or the header that pandas writes over unnamed columns. Set "
                   "header(false) or header(true).",
                   quote(first_.text));
    if (std::ranges::all_of(first_.fields, is_numeric)) return false;
    if (const auto ids = find_id_columns(first_.fields); ids && ids->states_direction) return true;
    if (first_.has_any_number()) return false;
    if (has_words_over_numbers()) return true;
    LACUNA_REQUIRE(!commented_names_.empty(),
                   "this may be a header or an edge. Set header(true) or header(false).");
    return false;
  }

  void check_is_not_transposed() const {
    LACUNA_REQUIRE(has_more_rows_ || has_chosen_ids() || !commented_names_.empty() ||
                       std::ranges::count_if(second_.fields, is_numeric) <= kUsualColumns,
                   "two long rows may be a saved edge_index. Set transposed(true), or else "
                   "source(column) and target(column).");
  }

  std::string cells_to_keep() const {
    const std::string cells = cells_of(first_.text);
    const bool hides_empty_cell = syntax_.separator.empty() && options_.separator().empty() &&
                                  cells.find(kEmptyCell) != std::string::npos &&
                                  std::ranges::count(cells, kFullCell) == std::ssize(first_.fields);
    return hides_empty_cell ? cells : "";
  }

  Row first_;
  Row second_;
  bool has_more_rows_;
  const Syntax& syntax_;
  const EdgeListOptions& options_;
  ColumnNames commented_names_;
  bool comment_reverses_ = false;
};

void check_options(const EdgeListOptions& options) {
  LACUNA_REQUIRE(options.decimal() == '.' || options.decimal() == ',',
                 "decimal must be a point or a comma.");
  const std::string& separator = options.separator();
  LACUNA_REQUIRE(separator == " " || (separator.find_first_of(" \"\r\n") == std::string::npos &&
                                      !separator.starts_with(options.decimal())),
                 "the separator {} holds a space, a quote, a line end or the decimal mark. Leave "
                 "those out.",
                 quote(separator));
}

/// Its banner would pass for a comment, and its sizes for an edge.
void check_is_no_matrix_market(std::string_view opening) {
  const std::string line = lower_case(opening.substr(0, opening.find(' ')));
  LACUNA_REQUIRE(!line.starts_with("%%matrixmarket") && !line.starts_with("%matrixmarket"),
                 "this is a Matrix Market file. Name it .mtx, and read it with io::load.");
}

}  // namespace

std::string cells_of(std::string_view line) {
  std::string cells(1, kEmptyCell);
  for (const char byte : line) {
    if (byte == '\t') {
      cells += kEmptyCell;
    } else if (byte != ' ') {
      cells.back() = kFullCell;
    }
  }
  return cells;
}

EdgeTable survey_edge_table(const Source& source, const EdgeListOptions& options) {
  check_options(options);
  EdgeTable table;
  Syntax& syntax = table.syntax;
  syntax.comments = options.comments() ? std::string_view(*options.comments()) : "#%";
  syntax.decimal = options.decimal();
  TextReader text(source);
  check_is_no_matrix_market(text.peek_line({}));
  const std::vector<std::string> comments = text.read_comments(syntax.comments);
  const std::string opening(text.peek_line(syntax));
  if (options.separator().empty()) {
    syntax.separator = find_separator(opening, syntax);
  } else if (options.separator() != " ") {
    syntax.separator = options.separator();
  }

  if (opening.starts_with(kSeparatorHint) && opening.size() == kSeparatorHint.size() + 1) {
    text.next_line(syntax);
    ++table.leading_rows;
  }
  if (options.transposed()) {
    table.leading_rows += options.header().value_or(false) ? 1 : 0;
    return table;
  }
  const Row first(text.next_line(syntax), syntax);
  if (first.fields.empty()) return table;
  LACUNA_REQUIRE(first.fields.size() >= 2,
                 "line {}: {} is one field, but an edge needs two. Start a title with #, or set "
                 "separator(text).",
                 first.line, quote(first.fields[0]));
  const Row second(text.next_line(syntax), syntax);
  const bool has_more_rows = text.next_line(syntax).skip_to_data();
  try {
    Survey(first, second, has_more_rows, comments, syntax, options).describe(table);
  } catch (const Error& error) {
    fail_again(error, "line {}: {}", first.line, error.what());
  }
  return table;
}

}  // namespace lacuna::io
