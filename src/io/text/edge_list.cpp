// The rows of an edge list.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>

#include "io/formats.h"
#include "io/text/edge_attributes.h"
#include "io/text/edge_table.h"
#include "io/text/node_ids.h"
#include "io/text/text_reader.h"
#include "io/text/words.h"
#include "lacuna/ops/factories.h"

namespace lacuna::io {
namespace {

using Role = ColumnRole;

/// `kOwnWeights` has a word for each edge whose attributes hold a weight.
enum EdgePart : uint8_t { kWeights, kIds, kLetters, kOwnWeights, kRowNumbers };

constexpr const char* kIdRemedy = " If ids are names, set text_ids(true).";
/// A tenth of the Unix times of this century.
constexpr double kLargestLikelyWeight = 1e8;
/// More than the nodes of the largest public graphs.
constexpr int64_t kMostLikelyNodes = 1 << 28;

/// Read between blanks, a row whose empty cells lie elsewhere would have its fields shifted.
[[gnu::noinline]] void check_cells(const LineScanner& scanner, const std::string& first) {
  const std::string cells = cells_of(scanner.whole_line());
  if (cells != first && cells.size() == first.size() &&
      std::ranges::count(cells, kFullCell) == std::ranges::count(first, kFullCell)) {
    scanner.reject(
        R"(other cells are empty than in the first row. Fill them, or set separator(" ") )"
        "if the tabs only align the numbers.");
  }
}

/// Reads a field that is no id and no weight.
[[gnu::noinline]] void read_other_field(LineScanner& scanner, Role role, const EdgeTable& table,
                                        const EdgeListOptions& options, Lists& lists) {
  if (role == Role::Attributes) {
    const std::optional<double> weight = read_attributes(scanner, options);
    if (weight) lists[kOwnWeights].push(int64_t{1});
    // As in networkx, an edge without a weight has that of 1.
    if (std::ranges::count(table.roles, Role::Weight) == 0)
      lists[kWeights].push(weight.value_or(1));
  } else if (role == Role::RowNumber) {
    lists[kRowNumbers].push(scanner.number<int64_t>("number of the row", kShortHeader));
  } else if (table.syntax.separator.empty() && scanner.at_line_end()) {
    // Between blanks there is no telling which field is the missing one.
    scanner.reject("there are fewer than the {} fields of the first row.", table.roles.size());
  } else if (!scanner.field().empty() && role == Role::Empty) {
    scanner.reject(
        "a column is filled that is empty in the first row. Fill it there, or start the file with "
        "a header that names all columns.");
  }
}

bool holds_small_fractions(const Tensor& numbers) {
  const std::span all(numbers.data_ptr<double>(), numbers.numel());
  const auto is_fraction = [](double x) { return std::isfinite(x) && x != std::trunc(x); };
  const auto is_large = [](double x) {
    return std::abs(x) >= kLargestLikelyWeight && std::isfinite(x);
  };
  return all.empty() ||
         (std::ranges::any_of(all, is_fraction) && std::ranges::none_of(all, is_large));
}

/// Raises unless the rows bear out what their first ones suggested. Drops weights that are none.
void confirm_roles(std::vector<Tensor>& parts, const EdgeTable& table,
                   const EdgeListOptions& options) {
  const auto likely = std::ranges::find(table.roles, Role::LikelyWeight);
  LACUNA_REQUIRE(likely == table.roles.end() || holds_small_fractions(parts[kWeights]),
                 "column {0} holds whole or large numbers, which may be weights, times, kinds or "
                 "ids. If the two before it are the ids, set weight({0}) or weighted(false). "
                 "Otherwise also set source(column) and target(column), or transposed(true) for a "
                 "saved edge_index.",
                 likely - table.roles.begin());
  const Tensor& numbers = parts[kRowNumbers];
  LACUNA_REQUIRE(numbers.numel() == 0 || numbers.equal(arange(1, numbers.numel() + 1)),
                 "the first column does not number the rows.{}", kShortHeader);
  if (likely != table.roles.end() || std::ranges::count(table.roles, Role::Weight) > 0 ||
      parts[kOwnWeights].numel() > 0)
    return;
  const auto* const name = std::get_if<std::string>(&options.weight());
  LACUNA_REQUIRE(name == nullptr || !options.weighted() || parts[kIds].numel() == 0,
                 "no edge has the attribute {}. Correct weight(name).", quote(*name));
  parts[kWeights].reset();
}

TextReader past_leading_rows(const Source& source, const EdgeTable& table) {
  TextReader text(source);
  for (int row = 0; row < table.leading_rows; ++row) text.next_line(table.syntax);
  return text;
}

/// The vectors of the `EdgePart`s. `read_id(scanner, name)` gives an `Id`, and `push_ids(scanner,
/// source, target, lists)` takes an edge's two.
template <class Id, class ReadId, class PushIds>
std::vector<Tensor> read_rows(const Source& file, const EdgeTable& table,
                              const EdgeListOptions& options, bool doubts_comments,
                              const ReadId& read_id, const PushIds& push_ids) {
  Syntax syntax = table.syntax;
  syntax.doubts_comments = doubts_comments;
  std::vector<Tensor> parts =
      past_leading_rows(file, table)
          .read_records(syntax, {{kFloat64}, {kInt64}, {kInt64}, {kInt64}, {kInt64}}, {},
                        [&](LineScanner& scanner, Lists& lists) {
                          if (!table.cells.empty()) check_cells(scanner, table.cells);
                          Id source = {};
                          Id target = {};
                          for (const Role role : table.roles) {
                            if (role == Role::Source) {
                              source = read_id(scanner, "source");
                            } else if (role == Role::Target) {
                              target = read_id(scanner, "target");
                            } else if (role == Role::Weight || role == Role::LikelyWeight) {
                              lists[kWeights].push(
                                  scanner.number<double>("weight",
                                                         " Set decimal(',') for decimal commas, "
                                                         "and weight(column) or weighted(false) if "
                                                         "this column holds no weights."));
                            } else {
                              read_other_field(scanner, role, table, options, lists);
                            }
                          }
                          scanner.expect_line_end(
                              "last column of the first row",
                              " Give all rows the same columns, and quote a field that holds "
                              "the separator.");
                          push_ids(scanner, source, target, lists);
                        });
  confirm_roles(parts, table, options);
  return parts;
}

EdgeList with_weights(EdgeList edges, const Tensor& weights) {
  edges.weights = weights;
  return edges;
}

[[noreturn, gnu::cold, gnu::noinline]] void reject_id(const LineScanner& scanner, const char* name,
                                                      int64_t id) {
  scanner.reject("the {} is {}, which cannot be a row. Set renumber(true).", name, id);
}

int64_t read_integer_id(LineScanner& scanner, const char* name, bool renumbers) {
  const auto id = scanner.number<int64_t>(name, kIdRemedy);
  if ((id < 0 || id == INT64_MAX) && !renumbers) reject_id(scanner, name, id);
  return id;
}

EdgeList from_integer_ids(const Tensor& pairs, const EdgeListOptions& options) {
  if (options.renumber().value_or(false)) return number_integer_ids(pairs);
  EdgeList edges = keep_integer_ids(pairs);
  LACUNA_REQUIRE(options.renumber() || edges.nodes <= std::max(kMostLikelyNodes, pairs.numel()),
                 "the id {} is too large to be a row. Set renumber(true) to number the nodes that "
                 "occur, or renumber(false) to keep the ids.",
                 edges.nodes - 1);
  return edges;
}

/// Some programs start with the numbers of nodes and of edges, or of rows, columns and entries.
/// They may count an edge once and list it both ways.
void check_first_row_is_edge(const Tensor& pairs, const Tensor& weights) {
  constexpr int64_t kFewestTellingRows = 3;
  const int64_t others = pairs.numel() / 2 - 1;
  if (others < kFewestTellingRows) return;
  const int64_t* const ids = pairs.data_ptr<int64_t>();
  const double last = weights.defined() ? *weights.data_ptr<double>() : static_cast<double>(ids[1]);
  const int64_t size = weights.defined() ? std::max(ids[0], ids[1]) : ids[0];
  LACUNA_REQUIRE((last != static_cast<double>(others) && 2 * last != static_cast<double>(others)) ||
                     size < pairs.slice(0, 2).max().item<int64_t>(),
                 "the first row may be an edge, or count the nodes and the edges. Set "
                 "header(false) or header(true).");
}

EdgeList read_integer_ids(const Source& file, const EdgeTable& table,
                          const EdgeListOptions& options) {
  const std::vector<Tensor> parts = read_rows<int64_t>(
      file, table, options, false,
      [renumbers = options.renumber().value_or(false)](LineScanner& scanner, const char* name) {
        return read_integer_id(scanner, name, renumbers);
      },
      [](const LineScanner&, int64_t source, int64_t target, Lists& lists) {
        lists[kIds].push(source);
        lists[kIds].push(target);
      });
  if (table.may_start_with_sizes) check_first_row_is_edge(parts[kIds], parts[kWeights]);
  return with_weights(from_integer_ids(parts[kIds], options), parts[kWeights]);
}

EdgeList read_transposed(const Source& file, const EdgeTable& table,
                         const EdgeListOptions& options) {
  TextReader text = past_leading_rows(file, table);
  std::array<std::vector<int64_t>, 2> rows;
  for (size_t row = 0; row < rows.size(); ++row) {
    for (LineScanner scanner = text.next_line(table.syntax); !scanner.at_line_end();) {
      rows[row].push_back(read_integer_id(scanner, row == 0 ? "source" : "target",
                                          options.renumber().value_or(false)));
    }
  }
  LACUNA_REQUIRE(
      rows[0].size() == rows[1].size() && text.peek_line(table.syntax).empty(),
      "transposed(true) takes two rows of the same length: the sources and the targets.");
  return from_integer_ids(stack({tensor(rows[0]), tensor(rows[1])}, 1).view(-1), options);
}

std::string read_name(LineScanner& scanner, const char* name) {
  const std::string_view id = scanner.field();
  if (id.empty()) scanner.reject("the {} is missing.", name);
  if (id.starts_with(kByteOrderMark))
    scanner.reject("the {} starts with a byte-order mark, as in joined files. Remove it.", name);
  if (std::ranges::any_of(id, [](unsigned char byte) { return byte < ' ' && byte != '\t'; }))
    scanner.reject("the {} {} holds a control character. Remove it.", name, quote(id));
  return std::string(id);
}

/// Raises for what is rather the trace of a mishap than an edge between names.
void check_names(const LineScanner& scanner, const EdgeTable& table, const std::string& source,
                 const std::string& target) {
  if (is_integer(source) && is_integer(target)) {
    scanner.reject(
        "these ids are numbers, but the first edge has names. Start a line that is no edge "
        "with #, or set text_ids(true).");
  }
  if (is_formula_error(source) || is_formula_error(target))
    scanner.reject("an id is a spreadsheet's error. Correct it, or set text_ids(true).");
  if (table.header.find(source) != std::string::npos && scanner.whole_line() == table.header)
    scanner.reject("the header comes again. Remove it, or set text_ids(true).");
}

/// In its one plain spelling.
std::string read_huge_integer(LineScanner& scanner, const char* name) {
  const std::string id = read_name(scanner, name);
  if (!is_integer(id)) scanner.reject("the {} {} is not an integer.{}", name, quote(id), kIdRemedy);
  const size_t first = id.find_first_not_of("+-0");
  return first == std::string::npos ? "0" : (id[0] == '-' ? "-" : "") + id.substr(first);
}

EdgeList read_text_ids(const Source& file, const EdgeTable& table, const EdgeListOptions& options,
                       bool are_integers) {
  const bool only_names = !are_integers && !options.text_ids();
  const std::vector<Tensor> parts =
      read_rows<std::string>(file, table, options, !are_integers && !options.comments(),
                             are_integers ? read_huge_integer : read_name,
                             [&](const LineScanner& scanner, const std::string& source,
                                 const std::string& target, Lists& lists) {
                               if (only_names) check_names(scanner, table, source, target);
                               push_text_id(source, lists[kIds], lists[kLetters]);
                               push_text_id(target, lists[kIds], lists[kLetters]);
                             });
  return with_weights(number_text_ids(parts[kIds], parts[kLetters], are_integers), parts[kWeights]);
}

}  // namespace

EdgeList read_edge_list(const Source& source, const EdgeListOptions& options) {
  const bool keeps_ids = !options.renumber().value_or(true);
  LACUNA_REQUIRE(!keeps_ids || !options.text_ids(),
                 "text ids cannot be the numbers of nodes. Leave renumber or text_ids unset.");
  const auto is_unset = [](const auto& column) {
    return std::holds_alternative<std::monostate>(column);
  };
  LACUNA_REQUIRE(
      !options.transposed() || (!options.text_ids() && is_unset(options.source()) &&
                                is_unset(options.target()) && is_unset(options.weight())),
      "transposed(true) takes two rows of integers. Leave source, target, weight and "
      "text_ids unset.");
  const EdgeTable table = survey_edge_table(source, options);
  if (options.transposed()) return read_transposed(source, table, options);
  if (options.text_ids() || (table.starts_with_names && !keeps_ids))
    return read_text_ids(source, table, options, false);
  try {
    return read_integer_ids(source, table, options);
  } catch (const IntegerOverflow& error) {
    LACUNA_REQUIRE(options.renumber().value_or(false), "{} Set renumber(true).", error.what());
    return read_text_ids(source, table, options, true);
  }
}

}  // namespace lacuna::io
