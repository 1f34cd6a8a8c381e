#pragma once

#include <optional>
#include <string_view>

#include "io/text/line_scanner.h"
#include "lacuna/io/edge_list.h"

// networkx ends each line with the edge's attributes as a Python dictionary: `{'weight': 0.5}`.

namespace lacuna::io {

/// All of `line` if it has none.
std::string_view before_attributes(std::string_view line);

/// Reads the rest of the line. Returns the weight, if the edge has one and `options` want it.
std::optional<double> read_attributes(LineScanner& scanner, const EdgeListOptions& options);

}  // namespace lacuna::io
