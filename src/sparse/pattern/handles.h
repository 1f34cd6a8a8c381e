#pragma once

#include <utility>

#include "lacuna/sparse_pattern.h"
#include "support/lazy.h"
#include "tensor/index_map.h"

namespace lacuna::sparse {

struct Segments::Impl {
  explicit Impl(IndexMapPtr of_rows) : map(std::move(of_rows)) {}

  /// From each row to its segment.
  IndexMapPtr map;
  /// The same onto just the segments that have rows.
  Lazy<IndexMapPtr> onto_occupied;
  Lazy<Tensor> offsets;
};

/// A checked copy of a user's `index`, whose elements name `count` segments.
Tensor checked_segment_index(const char* op, const Tensor& index, int64_t count);

}  // namespace lacuna::sparse
