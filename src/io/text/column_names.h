#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The usual names of the columns of an edge list. All come in lower case.

namespace lacuna::io {

using ColumnNames = std::vector<std::string>;

struct IdColumns {
  size_t source;
  size_t target;
  /// True for "from" and "to". False for "u" and "v", which might also be nodes.
  bool states_direction;
};

/// The columns with usual names for the ids, unless there is more than one such pair.
std::optional<IdColumns> find_id_columns(const ColumnNames& names);
/// Whether edges may well run from the column `second` to the column `first`.
bool may_be_reversed(std::string_view first, std::string_view second);
/// Whether `first` is a usual name for targets, and `second` one for sources.
bool are_reversed(std::string_view first, std::string_view second);

bool names_weights(std::string_view name);
/// Whether it is a usual name for something else, such as times.
bool names_no_weights(std::string_view name);
/// Whether it is empty, or one that programs give an unnamed column, such as "0" or "v1".
bool is_placeholder(std::string_view name);

/// The words of a comment after its last colon.
ColumnNames words_of(std::string_view comment);

}  // namespace lacuna::io
