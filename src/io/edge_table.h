#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "io/line_scanner.h"
#include "lacuna/io/edge_list.h"

namespace lacuna::io {

/// How the rows of an edge list are to be read.
struct EdgeTable {
  enum class Role : uint8_t { Source, Target, Weight, Unused };

  Syntax syntax;
  /// How many rows, such as the header, come before the edges.
  int leading_rows = 0;
  /// Of each column.
  std::vector<Role> roles = {Role::Source, Role::Target};
  /// Whether neither id of the first edge is a number.
  bool starts_with_names = false;
};

/// Settles what `options` leaves open from the first rows. The result refers to `options`.
EdgeTable survey_edge_table(std::string_view bytes, const EdgeListOptions& options);

}  // namespace lacuna::io
