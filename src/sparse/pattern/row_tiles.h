#pragma once

#include <cstdint>

#include "kernels/segment_bounds.h"
#include "support/function_ref.h"
#include "tensor/pattern.h"

// Fusion by tiling: several kernels run on a few lines of a matrix before any moves on, so what
// they pass each other stays in the cache, and is never held for all entries at once.

namespace lacuna::sparse {

/// Consecutive rows or columns of a matrix, with at least one entry. All tensors here are
/// contiguous and untracked.
struct RowTile {
  int64_t first_line;
  int64_t first_entry;
  /// Counted from the tile's first entry.
  Tensor offsets;
  Tensor indices;
  /// As in `PatternImpl::CsrView`.
  Tensor order;
  /// The line of each entry in the whole matrix. Undefined if there is an `order`.
  Tensor ids;

  int64_t line_count() const { return offsets.numel() - 1; }
  int64_t entry_count() const { return indices.numel(); }
  kernels::SegmentBounds segments() const;

  /// The tile's part of an array with a row for each line.
  Tensor lines_of(const Tensor& per_line) const;
  /// The same for entries. It is a copy if there is an `order`, and otherwise an alias.
  Tensor entries_of(const Tensor& per_entry) const;
  /// For each entry, the row of its own line.
  Tensor spread(const Tensor& per_line) const;

  /// For each entry (i, j), the dot products of own[i] and other[j], both [.., heads, width].
  Tensor sddmm(const Tensor& own, const Tensor& other) const;
  /// Writes, for each line, the sum of `weights` [entries, heads] times the rows of `other`.
  void spmm_into(const Tensor& per_line, const Tensor& weights, const Tensor& other) const;
  /// Writes the sum of each line's `terms` [entries, ...].
  void sum_into(const Tensor& per_line, const Tensor& terms) const;
};

/// Calls `body` on tiles that together are all rows (`dim` 0) or columns of a matrix with entries,
/// perhaps from several threads. `body` passes on about `width` numbers for each entry.
void for_each_row_tile(const PatternImpl& pattern, int64_t dim, int64_t width,
                       FunctionRef<void(const RowTile&)> body);

}  // namespace lacuna::sparse
