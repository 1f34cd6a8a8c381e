#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/files/source.h"
#include "io/text/edge_columns.h"
#include "io/text/line_scanner.h"
#include "lacuna/io/edge_list.h"

namespace lacuna::io {

/// How the rows of an edge list are to be read.
struct EdgeTable {
  Syntax syntax;
  /// How many rows, such as the header, come before the edges.
  int leading_rows = 0;
  /// Of each column.
  std::vector<ColumnRole> roles = {ColumnRole::Source, ColumnRole::Target};
  /// Whether neither id of the first edge is a number.
  bool starts_with_names = false;
  /// Whether nothing says that the first row is an edge.
  bool may_start_with_sizes = false;
  /// Its whole line; empty if there is none.
  std::string header;
  /// The `cells_of` the first row, if runs of blanks separate fields but would hide an empty cell.
  std::string cells;
};

inline constexpr const char* kShortHeader =
    " The header has one name fewer than the rows have fields. Name every column, or set "
    "source(column), target(column) and weight(column) by position.";

inline constexpr char kEmptyCell = '-';
inline constexpr char kFullCell = 'x';
/// One of those for each stretch of `line` between tabs.
std::string cells_of(std::string_view line);

/// Settles what `options` leaves open from the first rows. The result refers to `options`.
EdgeTable survey_edge_table(const Source& source, const EdgeListOptions& options);

}  // namespace lacuna::io
