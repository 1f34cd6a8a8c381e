#pragma once

#include <cstdint>
#include <vector>

#include "lacuna/core/tensor.h"

namespace lacuna::autograd {

/// Which passes to run for a matrix pattern, and where each entry is read from. Its tensors are on
/// the pattern's device.
struct PassPlan {
  /// Pass c has ones at the lines of colour c. Lines without entries have -1.
  Tensor colors;
  /// For each pass, the elements of its result that are entries.
  std::vector<Tensor> reads;
  /// The place of each entry among those elements, end to end.
  Tensor places;

  int64_t count() const { return std::ssize(reads); }
};

// These take a pattern without duplicates, in any order, and cache their result on it.

/// Colours rows, for `dim` 0, or columns, so that no two of a colour have an entry in one line.
const PassPlan& plan_for_lines(const PatternImpl& pattern, int64_t dim);
/// Whether columns take fewer colours than rows.
bool columns_are_cheaper(const PatternImpl& pattern);
/// Colours a symmetric matrix, so that each entry or its mirror image stands alone in some pass.
const PassPlan& plan_for_symmetric(const PatternImpl& pattern);

}  // namespace lacuna::autograd
