#include "io/edge_table.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "io/text_reader.h"
#include "io/words.h"

namespace lacuna::io {
namespace {

using Column = EdgeListOptions::Column;
using Role = EdgeTable::Role;
using Names = std::initializer_list<std::string_view>;

/// A field may hold a later one unquoted, as a decimal comma between semicolons does.
constexpr std::array<std::string_view, 4> kSeparators = {"\t", ";", ",", "|"};
/// Excel's way to name the separator, on a line of its own.
constexpr std::string_view kSeparatorHint = "sep=";
constexpr size_t kMaxColumns = 1 << 16;

/// Only a whole pair counts, since a lone "source" may well say where a row came from.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kIdNames = {{
    {"source", "target"},
    {"source", "destination"},
    {"src", "dst"},
    {"from", "to"},
    {"source_id", "target_id"},
    {"from_id", "to_id"},
    {"fromnodeid", "tonodeid"},
}};
const Names kNamesOfNoWeights = {"", "id", "label", "type", "date", "time", "timestamp"};
const Names kOtherNamesOfNoIds = {"index", "unnamed: 0", "edge", "edge_id", "relation"};
const Names kMissingValues = {"", "-", "?", "na", "n/a", "#n/a", "null", "none"};

bool is_one_of(std::string_view field, Names names) {
  return std::ranges::find(names, field) != names.end();
}

/// With either decimal mark. A comma at either end is a separator.
bool is_numeric(std::string_view field) {
  return is_number(field, '.') ||
         (is_number(field, ',') && !field.starts_with(',') && !field.ends_with(','));
}

/// One of the first rows, in lower case and without empty fields at its end.
struct Row {
  Row(LineScanner scanner, const Syntax& syntax)
      : line(scanner.line()), text(scanner.whole_line()) {
    // Short of the third field, and in "#N/A", a comment's mark may be data.
    const auto is_comment = [&](const std::string& field) {
      return syntax.separator.empty() && fields.size() >= 2 && field.size() == 1 &&
             syntax.comments.find(field[0]) != std::string_view::npos;
    };
    Syntax plain = syntax;
    plain.comments = {};
    for (scanner = {text, plain, line}; !scanner.at_line_end();) {
      std::string field = lower_case(scanner.field());
      if (is_comment(field)) break;
      if (fields.size() == kMaxColumns) scanner.reject("there are over {} columns.", kMaxColumns);
      fields.push_back(std::move(field));
    }
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
  }

  std::optional<size_t> find(std::string_view name) const {
    const auto found = std::ranges::find(fields, name);
    return found == fields.end() ? std::nullopt : std::optional<size_t>(found - fields.begin());
  }
  /// The usual names that it has for the source and the target, if any.
  const auto* id_names() const {
    const auto* const found = std::ranges::find_if(
        kIdNames, [&](const auto& names) { return find(names.first) && find(names.second); });
    return found == kIdNames.end() ? nullptr : found;
  }
  bool has_number(size_t column) const {
    return column < fields.size() && is_numeric(fields[column]);
  }

  int64_t line;
  /// As written.
  std::string text;
  std::vector<std::string> fields;
};

/// Empty for runs of blanks.
std::string_view find_separator(std::string_view line, const Syntax& syntax) {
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

bool is_header(const Row& first, const Row& second, const EdgeListOptions& options) {
  if (options.header()) return *options.header();
  for (const Column* column : {&options.source(), &options.target(), &options.weight()}) {
    if (std::holds_alternative<std::string>(*column)) return true;
  }
  if (first.id_names() != nullptr) return true;
  for (size_t column = 0; column < first.fields.size(); ++column) {
    if (first.has_number(column)) return false;
  }
  // A word such as "12a" may be a mistyped id.
  const auto is_word = [&](size_t column) {
    return first.fields[column].empty() || !is_digit(first.fields[column][0]);
  };
  if (!options.text_ids() && is_word(0) && is_word(1) && second.has_number(0) &&
      second.has_number(1))
    return true;
  for (size_t column = 2; column < first.fields.size(); ++column) {
    const std::string& field = first.fields[column];
    if (second.has_number(column) && std::ranges::none_of(field, is_digit) &&
        !is_one_of(field, kMissingValues))
      return true;
  }
  fail("line {}: this may be a header or an edge. Set header(true) or header(false).", first.line);
}

/// Gives each role a column: the one asked for, else one with a usual name, else the next free.
class Casting {
 public:
  Casting(const Row& first, bool has_header)
      : first_(first), has_header_(has_header), roles_(first.fields.size(), Role::Unused) {}

  void give_chosen(Role role, const Column& column) {
    size_t position = 0;
    if (const auto* name = std::get_if<std::string>(&column)) {
      const auto found = has_header_ ? first_.find(lower_case(*name)) : std::nullopt;
      LACUNA_CHECK(found, "line {}: no header here names a column {}.", first_.line, quote(*name));
      position = *found;
    } else if (const auto* number = std::get_if<int64_t>(&column)) {
      LACUNA_CHECK(*number >= 0 && *number < std::ssize(roles_),
                   "line {}: there is no column {}, since they count from 0 to {}.", first_.line,
                   *number, roles_.size() - 1);
      position = *number;
    } else {
      return;
    }
    LACUNA_CHECK(roles_[position] == Role::Unused,
                 "column {} is chosen twice. Give source, target and weight one each.", position);
    roles_[position] = role;
  }

  void give_named(Role role, std::string_view name) {
    const auto found = has_header_ ? first_.find(name) : std::nullopt;
    if (found && position_of(role) == roles_.size() && roles_[*found] == Role::Unused)
      roles_[*found] = role;
  }

  /// Passes over the columns that the header gives one of the `unfit` names.
  void give_next(Role role, size_t start, Names unfit) {
    for (size_t column = start; column < roles_.size(); ++column) {
      if (roles_[column] != Role::Unused ||
          (has_header_ && is_one_of(first_.fields[column], unfit)))
        continue;
      if (position_of(role) == roles_.size()) roles_[column] = role;
      return;
    }
  }

  /// Without a header, passes over the columns before the next free one that are empty.
  void give_next_id(Role role) {
    if (position_of(role) < roles_.size()) return;
    for (size_t column = 0; !has_header_ && column < roles_.size(); ++column) {
      if (roles_[column] != Role::Unused) continue;
      if (!first_.fields[column].empty()) break;
      roles_[column] = Role::Empty;
    }
    // pandas and R number the rows in a column without a name.
    give_next(role, 0, {""});
    if (has_header_ && position_of(role) < roles_.size()) guessed_.push_back(position_of(role));
  }

  /// Raises if the header speaks against the ids that were chosen by their position alone.
  void check_guessed_ids() const {
    const auto suits_ids = [&](size_t column) {
      return !is_one_of(first_.fields[column], kNamesOfNoWeights) &&
             !is_one_of(first_.fields[column], kOtherNamesOfNoIds);
    };
    bool has_choice = false;
    for (size_t column = 0; column < roles_.size(); ++column)
      has_choice |= roles_[column] == Role::Unused && suits_ids(column);
    const std::string& source = first_.fields[position_of(Role::Source)];
    const std::string& target = first_.fields[position_of(Role::Target)];
    const bool is_reversed =
        guessed_.size() == 2 && std::ranges::any_of(kIdNames, [&](const auto& names) {
          return source.starts_with(names.second) && target.starts_with(names.first);
        });
    LACUNA_CHECK(!is_reversed && (!has_choice || std::ranges::all_of(guessed_, suits_ids)),
                 "line {}: edges may not run from column {} to {}. Set source and target.",
                 first_.line, quote(source), quote(target));
  }

  /// The number of columns, if it has none.
  size_t position_of(Role role) const { return std::ranges::find(roles_, role) - roles_.begin(); }
  const std::vector<Role>& roles() const { return roles_; }

 private:
  const Row& first_;
  bool has_header_;
  std::vector<Role> roles_;
  std::vector<size_t> guessed_;
};

void check_options(const EdgeListOptions& options) {
  LACUNA_CHECK(options.decimal() == '.' || options.decimal() == ',',
               "decimal must be a point or a comma.");
  const std::string& separator = options.separator();
  LACUNA_CHECK(separator == " " || (separator.find_first_of(" \"\r\n") == std::string::npos &&
                                    !separator.starts_with(options.decimal())),
               "the separator {} holds a space, a quote, a line end or the decimal mark. Leave "
               "those out.",
               quote(separator));
}

/// Its banner would pass for a comment, and its sizes for an edge.
void check_is_no_matrix_market(std::string_view bytes) {
  TextReader text(bytes);
  const std::string line = lower_case(text.next_line({}).whole_line());
  LACUNA_CHECK(!line.starts_with("%%matrixmarket") && !line.starts_with("%matrixmarket"),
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

EdgeTable survey_edge_table(std::string_view bytes, const EdgeListOptions& options) {
  check_options(options);
  check_is_no_matrix_market(bytes);
  EdgeTable table;
  Syntax& syntax = table.syntax;
  syntax.comments = options.comments() ? std::string_view(*options.comments()) : "#%";
  syntax.decimal = options.decimal();
  const std::string opening(TextReader(bytes).next_line(syntax).whole_line());
  if (options.separator().empty()) {
    syntax.separator = find_separator(opening, syntax);
  } else if (options.separator() != " ") {
    syntax.separator = options.separator();
  }

  TextReader text(bytes);
  if (opening.starts_with(kSeparatorHint) && opening.size() == kSeparatorHint.size() + 1) {
    text.next_line(syntax);
    ++table.leading_rows;
  }
  const Row first(text.next_line(syntax), syntax);
  if (first.fields.empty()) return table;
  LACUNA_CHECK(first.fields.size() >= 2,
               "line {}: {} is one field, but an edge needs two. Start a title with #, or set the "
               "separator.",
               first.line, quote(first.fields[0]));
  const Row second(text.next_line(syntax), syntax);
  const bool has_header = is_header(first, second, options);
  if (has_header) {
    ++table.leading_rows;
    table.header = first.text;
  }
  if (const std::string cells = cells_of(first.text);
      syntax.separator.empty() && options.separator().empty() &&
      cells.find(kEmptyCell) != std::string::npos &&
      std::ranges::count(cells, kFullCell) == std::ssize(first.fields))
    table.cells = cells;

  Casting casting(first, has_header);
  casting.give_chosen(Role::Source, options.source());
  casting.give_chosen(Role::Target, options.target());
  casting.give_chosen(Role::Weight, options.weight());
  if (const auto* const names = first.id_names()) {
    casting.give_named(Role::Source, names->first);
    casting.give_named(Role::Target, names->second);
  }
  casting.give_named(Role::Weight, "weight");
  casting.give_next_id(Role::Source);
  casting.give_next_id(Role::Target);
  const size_t source = casting.position_of(Role::Source);
  const size_t target = casting.position_of(Role::Target);
  LACUNA_CHECK(std::max(source, target) < first.fields.size(),
               "line {}: no columns are left for the ids. Set source and target.", first.line);
  casting.check_guessed_ids();
  casting.give_next(Role::Weight, std::max(source, target), kNamesOfNoWeights);
  table.roles = casting.roles();
  if (!options.weighted()) std::ranges::replace(table.roles, Role::Weight, Role::Unused);

  const Row& edge = has_header ? second : first;
  table.starts_with_names =
      !edge.fields.empty() && !edge.has_number(source) && !edge.has_number(target);
  return table;
}

}  // namespace lacuna::io
