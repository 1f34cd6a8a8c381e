#pragma once

#include <cstdint>

#include "io/text/text_reader.h"
#include "lacuna/core/dim_vector.h"

namespace lacuna::io {

inline constexpr Syntax kMatrixMarketSyntax = {.comments = "%"};

/// What the banner and the size line of a Matrix Market file say.
struct MatrixMarketHeader {
  enum class Field : uint8_t { Real, Integer, Pattern };
  enum class Symmetry : uint8_t { General, Symmetric, Skew };

  bool is_coordinate = false;
  Field field = Field::Real;
  Symmetry symmetry = Symmetry::General;
  /// One size for a vector, two for a matrix.
  DimVector sizes;
  /// How many entries the file lists, before any are mirrored.
  int64_t entries = 0;
};

/// Reads up to the end of the size line.
MatrixMarketHeader read_matrix_market_header(TextReader& text);

}  // namespace lacuna::io
