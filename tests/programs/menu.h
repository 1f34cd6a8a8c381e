#pragma once

#include <cstdint>
#include <vector>

#include "table/op.h"

namespace lacuna::test::programs {

/// Whether the result of a row shows the memory of an input.
enum class Aliasing : uint8_t { Never, Sometimes, IfDense };

struct Row {
  table::Op op;
  Aliasing aliasing;
  /// Whether its operands may differ in dtype.
  bool promotes;
};

/// The rows that programs choose from: the whole table, and the views and writes that it tries
/// only on copies. A row may be listed more than once.
struct Menu {
  std::vector<Row> rows;
  std::vector<const Row*> calls;
  /// Those that do more than map elements.
  std::vector<const Row*> kernels;
  std::vector<const Row*> views;
  std::vector<const Row*> in_place;
  std::vector<const Row*> into;
};

const Menu& menu();

}  // namespace lacuna::test::programs
