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
///
/// Two columns are the edges, and run from the first to the second unless their names say
/// otherwise. With more columns, the ids and the weight are those that you name or that have usual
/// names. If the weight leaves just two columns, they are the ids. The last of three unnamed
/// columns is a weight only if it holds fractions and all of it is below 10^8. Whole numbers may as
/// well be times or kinds, so for them set `weight(2)` or `weighted(false)`.
///
/// Names come from the header, or from a leading comment such as SNAP's `# FromNodeId ToNodeId`.
/// Letter case and punctuation do not matter, and the name of an id may have "id" or "node" on
/// either side. The usual names are these and their like:
/// - for the source: source, src, from, origin, sender, start;
/// - for the target: target, dst, to, destination, receiver, end;
/// - for both, in this order: u and v, node1 and node2, row and col, user and item;
/// - for the weight: weight, w, value, rating;
/// - for columns to ignore: id, key, label, type, relation, date, time, timestamp.
///
/// The row labels of pandas and R, Excel's `sep=` line, and empty rows and columns are ignored. In
/// networkx's `5 7 {'weight': 0.5}`, an edge without the attribute weighs 1. A quoted field may not
/// span lines.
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
  /// are negative or too large for that (from 2^28, in all but huge files) raise. If false, they
  /// stay whatever their size.
  LACUNA_OPTION(std::optional<bool>, renumber);
  /// Takes all ids as text, so that numbers and names may mix, and 007 differs from 7. By default
  /// they are text only if the first edge has no number. Text is numbered in the order of its
  /// bytes.
  LACUNA_OPTION(bool, text_ids) = false;

  /// Whether the first row names the columns. By default it does if it has words where the second
  /// has numbers, or usual names. You must say if the first row counts the nodes and the edges, or
  /// is `0,1`, which pandas writes over unnamed columns. With a space or a tab, `0 1` is an edge.
  LACUNA_OPTION(std::optional<bool>, header);
  /// Any text, such as "::". A space stands for any run of spaces and tabs. By default it is the
  /// first of tab, semicolon, comma and vertical bar that the first row has, or else a space.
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
