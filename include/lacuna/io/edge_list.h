#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/core/tensor.h"

namespace lacuna::io {

/// What is left unset follows from the file's first rows. Where those leave doubt, an error names
/// the option to set.
struct EdgeListOptions {
  /// A position from 0, or a name in the header, in any letter case.
  using Column = std::variant<std::monostate, int64_t, std::string>;

  /// By default the columns with usual names, such as "source" and "target", or else the only two.
  LACUNA_OPTION(Column, source);
  LACUNA_OPTION(Column, target);
  /// By default the column with a usual name, such as "weight", or the last of three unnamed ones
  /// if it holds small fractions. A name may also be that of an attribute of networkx's.
  LACUNA_OPTION(Column, weight);
  LACUNA_OPTION(bool, weighted) = true;
  /// The file has two rows, the sources and the targets, as a saved `edge_index` does.
  LACUNA_OPTION(bool, transposed) = false;

  /// If true, the nodes that occur are numbered from 0, in the order of their ids. By default
  /// integer ids are the numbers, so that they match the rows of a feature matrix, and those that
  /// are too large for that raise. If false, they stay whatever their size.
  LACUNA_OPTION(std::optional<bool>, renumber);
  /// Takes all ids as text, so that numbers and names may mix, and 007 differs from 7.
  LACUNA_OPTION(bool, text_ids) = false;

  /// Whether the first row names the columns.
  LACUNA_OPTION(std::optional<bool>, header);
  /// Any text, such as "::". A space stands for any run of spaces and tabs.
  LACUNA_OPTION(std::string, separator);
  LACUNA_OPTION(char, decimal) = '.';
  /// The characters that start a comment; by default # and %.
  LACUNA_OPTION(std::optional<std::string>, comments);
};

/// `graph::from_edge_index(edge_index, nodes, weights)` makes the adjacency.
struct EdgeList {
  /// int64 [2, edges]: sources and targets, in the file's order, with repeats and self loops.
  Tensor edge_index;
  /// float64 [edges]; undefined if there are none.
  Tensor weights;
  int64_t nodes = 0;
  /// int64 [nodes]: the id of each node. Undefined if there are `names`, or if ids are kept.
  Tensor ids;
  /// The id of each node, if the ids are text or some integer is beyond int64.
  std::vector<std::string> names;
};

/// Reads a table with one edge a line, such as SNAP's, CSV or TSV, plain or compressed, on all
/// threads. Cost follows the number of edges, not the size of their ids.
EdgeList load_edge_list(const std::filesystem::path& path, const EdgeListOptions& options = {});

}  // namespace lacuna::io
