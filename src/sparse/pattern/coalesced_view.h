#pragma once

#include "autograd/values.h"
#include "lacuna/core/tensor.h"
#include "sparse/pattern/layouts.h"
#include "tensor/pattern.h"

// A sparse op sees its operand as sorted, unique entries, whatever the layout, and the same view
// puts the result back in that layout. So each op is written once.

namespace lacuna::sparse {

using autograd::from_values;
using autograd::values_of;
using autograd::with_values;

/// The entries of a sparse operand, sorted and unique, and how the operand presents them.
struct CoalescedPattern {
  /// Raises, naming `op` and the argument, if `tensor` is not sparse.
  CoalescedPattern(const char* op, const char* name, const Tensor& tensor);

  /// The operand, coalesced, with other values for the sorted entries.
  Tensor with(const Tensor& values) const;
  /// A result with other coalesced entries. It is compressed like the operand, though without
  /// blocks, if it still has two sparse dims; otherwise it is COO.
  Tensor with(const PatternPtr& other, const Tensor& values) const;

  /// The coordinates of the sorted entries that `picks` lists.
  std::vector<Tensor> coordinates_at(const IndexMap& picks) const;

  /// The pattern of the coalesced operand, in the order of its layout.
  PatternPtr stored;
  PatternPtr pattern;
  Format format;
};

/// The same with its values, duplicates summed.
struct CoalescedView : CoalescedPattern {
  CoalescedView(const char* op, const char* name, const Tensor& tensor);

  /// A result in storage of its own. `in_order` promises that its entries are sorted and unique.
  Tensor rebuilt(IntArrayRef sparse_sizes, std::vector<Tensor> coordinates,
                 const Tensor& other_values, bool in_order) const;
  /// The entries for which a bool vector is set.
  Tensor where(const Tensor& flags) const;

  Tensor values;
};

/// `tensor` without repeats, for an op that works in any order: itself if it is on its
/// `coalesced_pattern`, and otherwise coalesced.
inline Tensor without_duplicates(const Tensor& tensor) {
  return coalesced_pattern(tensor) == tensor.impl().pattern() ? tensor : tensor.coalesce();
}

/// The entries for which a bool vector is set, as a map onto all of them.
IndexMapPtr picks_where(const Tensor& flags);

}  // namespace lacuna::sparse
