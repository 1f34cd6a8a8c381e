#pragma once

#include <cstdint>

#include "kernels/entry.h"

namespace lacuna::kernels {

/// The positions of the first `kept` elements of each row of input [rows, length] in the stable
/// order of their `order_key`: order [rows, kept].
struct Argsort {
  ScalarType dtype;  ///< one of the four compute types
  bool descending;
  int64_t rows;
  int64_t length;  ///< below 2^31
  int64_t kept;
  const void* input;
  int64_t* order;
};

/// A stable sort of keys, read as unsigned and below 2^bits, with bits >= 1: sorted[i] =
/// keys[order[i]].
struct Sort {
  ScalarType dtype;  ///< int32 or int64
  int64_t count;     ///< below 2^31
  int bits;
  const void* keys;
  void* sorted;
  int32_t* order;
};

/// As `Sort`, for keys that ascend up to `second_run`, and again from there.
struct Merge {
  ScalarType dtype;  ///< int32 or int64
  int64_t count;     ///< below 2^31
  int64_t second_run;
  const void* keys;
  void* sorted;
  int32_t* order;
};

/// For each of values [rows, count], the first position in its row of ascending [rows, length]
/// whose element is above it, or the last position if there is none.
struct SearchSorted {
  ScalarType dtype;  ///< of `ascending`: one of the four compute types
  int64_t rows;
  int64_t length;
  int64_t count;
  const void* ascending;
  /// float64 if `dtype` is floating, else int64.
  const void* values;
  int64_t* positions;
};

}  // namespace lacuna::kernels

#define LACUNA_SORTING_KERNELS(ALL, CPU) \
  ALL(void, argsort, Argsort)            \
  ALL(void, sort, Sort)                  \
  CPU(void, merge, Merge)                \
  CPU(void, search_sorted, SearchSorted)
LACUNA_DECLARE_KERNELS(LACUNA_SORTING_KERNELS)
