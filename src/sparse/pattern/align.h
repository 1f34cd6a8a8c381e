#pragma once

#include "sparse/pattern/coalesced_view.h"

// Bringing two operands onto one pattern, after which an op is a dense op on values.

namespace lacuna::sparse {

/// The union of two patterns without duplicates, and where in it the entries of each went.
struct Union {
  Union(const PatternImpl& a, const PatternImpl& b);

  PatternPtr pattern;
  IndexMapPtr first;
  IndexMapPtr second;
};

/// The values of two sparse operands on a common pattern, with zeros where one has no entry.
struct Aligned {
  /// A result on that pattern, in the first operand's layout. It has blocks if both had the same.
  Tensor with(const Tensor& values) const;

  CoalescedPattern form;
  bool keeps_blocks;
  PatternPtr pattern;
  Tensor first;
  Tensor second;
};

// These broadcast their operands. Where the result has just the entries of `a`, it shares its
// pattern.
Aligned on_union(const char* op, const Tensor& a, const Tensor& b);
Aligned on_intersection(const char* op, const Tensor& a, const Tensor& b);

/// The values of the sparse `source` at a `pattern` without duplicates, or zero.
Tensor stored_at(const Tensor& source, const PatternPtr& pattern);

/// `tensor` broadcast to `sizes`; itself if it has them.
Tensor stretched(const char* op, const Tensor& tensor, IntArrayRef sizes);

/// The slices of `dense` at a `pattern` without duplicates. `dense` broadcasts to a tensor of
/// `rank` dims with that pattern, and is not stretched to it: the result broadcasts to [nnz, dense
/// sizes...].
Tensor read_at(const Tensor& dense, const PatternImpl& pattern, int64_t rank);

/// Raises unless two sparse tensors have the same sizes, sparse dims and device.
void check_alike(const char* op, const Tensor& a, const Tensor& b);

}  // namespace lacuna::sparse
