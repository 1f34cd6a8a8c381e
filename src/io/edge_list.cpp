// The rows of an edge list.

#include <algorithm>
#include <string>

#include "io/edge_table.h"
#include "io/formats.h"
#include "io/node_ids.h"
#include "io/text_reader.h"
#include "io/words.h"

namespace lacuna::io {
namespace {

using Role = EdgeTable::Role;

enum EdgePart : uint8_t { kWeights, kIds, kLetters };

constexpr const char* kIdRemedy = " If ids are names, set text_ids(true).";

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

/// The vectors of the `EdgePart`s. `read_id(scanner, name)` gives an `Id`, and `push_ids(scanner,
/// source, target, lists)` takes an edge's two.
template <class Id, class ReadId, class PushIds>
std::vector<Tensor> read_rows(std::string_view bytes, const EdgeTable& table, bool doubts_comments,
                              const ReadId& read_id, const PushIds& push_ids) {
  TextReader text(bytes);
  for (int row = 0; row < table.leading_rows; ++row) text.next_line(table.syntax);
  Syntax syntax = table.syntax;
  syntax.doubts_comments = doubts_comments;
  std::vector<Tensor> parts = text.read_records(
      syntax, {{kFloat64}, {kInt64}, {kInt64}}, {}, [&](LineScanner& scanner, Lists& lists) {
        if (!table.cells.empty()) check_cells(scanner, table.cells);
        Id source = {};
        Id target = {};
        for (const Role role : table.roles) {
          if (role == Role::Source) {
            source = read_id(scanner, "source");
          } else if (role == Role::Target) {
            target = read_id(scanner, "target");
          } else if (role == Role::Weight) {
            lists[kWeights].push(scanner.number<double>(
                "weight",
                " Set decimal(',') for decimal commas, and weight(column) or weighted(false) if "
                "this column holds no weights."));
          } else if (syntax.separator.empty() && scanner.at_line_end()) {
            // Between blanks there is no telling which field is the missing one.
            scanner.reject("there are fewer than the {} fields of the first row.",
                           table.roles.size());
          } else if (!scanner.field().empty() && role == Role::Empty) {
            scanner.reject(
                "a column is filled that is empty in the first row. Fill it there, or set "
                "header(true), or source and target.");
          }
        }
        scanner.expect_line_end("last column of the first row",
                                " Give all rows the same columns, and quote a field that holds "
                                "the separator.");
        push_ids(scanner, source, target, lists);
      });
  if (std::ranges::count(table.roles, Role::Weight) == 0) parts[kWeights].reset();
  return parts;
}

EdgeList with_weights(EdgeList edges, const Tensor& weights) {
  edges.weights = weights;
  return edges;
}

EdgeList read_integer_ids(std::string_view bytes, const EdgeTable& table, bool renumber) {
  const std::vector<Tensor> parts = read_rows<int64_t>(
      bytes, table, false,
      [=](LineScanner& scanner, const char* name) {
        return renumber ? scanner.number<int64_t>(name, kIdRemedy)
                        : scanner.count(name, INT64_MAX - 1);
      },
      [](const LineScanner&, int64_t source, int64_t target, Lists& lists) {
        lists[kIds].push(source);
        lists[kIds].push(target);
      });
  return with_weights(renumber ? number_integer_ids(parts[kIds]) : keep_integer_ids(parts[kIds]),
                      parts[kWeights]);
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

EdgeList read_text_ids(std::string_view bytes, const EdgeTable& table,
                       const EdgeListOptions& options, bool are_integers) {
  const bool only_names = !are_integers && !options.text_ids();
  const std::vector<Tensor> parts =
      read_rows<std::string>(bytes, table, !are_integers && !options.comments(),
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

EdgeList read_edge_list(std::string_view bytes, const EdgeListOptions& options) {
  LACUNA_CHECK(options.renumber() || !options.text_ids(),
               "text ids cannot be the numbers of nodes. Leave renumber or text_ids unset.");
  const EdgeTable table = survey_edge_table(bytes, options);
  if (!options.renumber()) return read_integer_ids(bytes, table, false);
  if (options.text_ids() || table.starts_with_names)
    return read_text_ids(bytes, table, options, false);
  try {
    return read_integer_ids(bytes, table, true);
  } catch (const IntegerOverflow&) {
    return read_text_ids(bytes, table, options, true);
  }
}

}  // namespace lacuna::io
