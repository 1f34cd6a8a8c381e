#pragma once

#include <cstdint>
#include <vector>

#include "io/text/column_names.h"
#include "lacuna/io/edge_list.h"

namespace lacuna::io {

enum class ColumnRole : uint8_t {
  Source,
  Target,
  Weight,
  /// The last of three unnamed columns, whose numbers must show that they are weights.
  LikelyWeight,
  /// networkx's dictionary, which takes the rest of the line.
  Attributes,
  /// What pandas and R put before each row.
  RowLabel,
  /// The same, if only the numbers 1, 2, 3 and so on show that.
  RowNumber,
  /// Has no name, and is empty in the first row.
  Empty,
  Unused
};

/// Gives the ids and the weight their columns, among those that are `Unused` in `roles`, and
/// returns the result. A column without a name has an empty one. Raises where that takes a guess.
std::vector<ColumnRole> assign_columns(std::vector<ColumnRole> roles, const ColumnNames& names,
                                       const EdgeListOptions& options);

}  // namespace lacuna::io
