#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "lacuna/core/tensor.h"

// The structure of a sparse tensor, for those who write their own ops and kernels. Both classes are
// cheap handles to immutable data, which any thread may use. They sort once and cache the result,
// so keep them from step to step. Their index tensors are lacuna's own arrays and refuse writes.

namespace lacuna::sparse {

/// Assigns each row of a dense tensor to one of `count()` segments, for the segment ops.
class Segments {
 public:
  /// Row e belongs to segment `index[e]`, in any order. `index` is checked and copied.
  Segments(const Tensor& index, int64_t count);

  int64_t count() const;
  /// The segment of each row: int32, or int64 if `count()` needs it.
  Tensor index() const;
  /// int32 [rows]: the rows, one segment after another and ascending within each. Undefined if
  /// they are in that order already.
  Tensor permutation() const;
  /// int32 [count() + 1]: where each segment starts in that order, and then the number of rows.
  Tensor offsets() const;

  struct Impl;
  explicit Segments(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// A matrix's entries row by row, or column by column. All three are int32.
struct CsrView {
  /// Where each row starts, and then the number of entries.
  Tensor offsets;
  /// The column of each entry. Within a row they stand in the order of the stored values.
  Tensor indices;
  /// Where each entry's value is stored. Undefined if the values are in this order already.
  Tensor permutation;
};

/// Where the entries of a sparse tensor stand, as `Tensor::pattern()` gives it.
///
/// It lists single entries in the order of the stored values, whatever the layout: a block counts
/// as its elements, and an uncoalesced tensor has its duplicates.
class Pattern {
 public:
  Pattern(PatternPtr impl, Layout layout) : impl_(std::move(impl)), layout_(layout) {}

  /// Of the sparse dims, those of a batch included.
  IntArrayRef sizes() const;
  int64_t nnz() const;
  Device device() const;
  Layout layout() const { return layout_; }

  /// A sparse tensor on these entries that shares `values` [nnz, dense sizes...]. Gradients reach
  /// `values`.
  Tensor with_values(const Tensor& values) const;
  /// The entries grouped by their coordinate in `dim`: for a matrix, 0 gives its rows. The
  /// segments' `index()` is those coordinates.
  Segments segments(int64_t dim) const;

  // These need two sparse dims.

  CsrView csr() const;
  /// The same with rows and columns swapped.
  CsrView csc() const;
  /// The transpose with its entries in the same order, so that it takes the same values. CSR and
  /// CSC give each other, and the other layouts give COO without blocks.
  Pattern transposed() const;

  /// A `Plan` of your own, which is constructed from this pattern at the first call and lives as
  /// long as it does. It must not keep the pattern, or a sparse tensor on it. Threads that come at
  /// once may each construct one, and then all get the same.
  template <class Plan>
  const Plan& plan() const {
    // Each type has this variable at an address of its own.
    static char key = 0;
    return *static_cast<const Plan*>(
        cached(&key, [this] { return std::make_shared<const Plan>(*this); }));
  }

  /// Whether both list the same entries in the same order and blocks. It is instant for a shared
  /// pattern.
  bool operator==(const Pattern& other) const;

 private:
  const void* cached(const void* key,
                     const std::function<std::shared_ptr<const void>()>& make) const;

  PatternPtr impl_;
  Layout layout_;
};

/// A differentiable view of the values of `input` in the order of its pattern, [nnz, dense
/// sizes...]. Unlike `values()` it spells out blocks and batches, and takes unsorted entries. If
/// `input` requires grad and has duplicates, it must be an edge list.
Tensor stored_values(const Tensor& input);

// Reductions of the rows of a dense `values` [rows, ...] within each segment. Results are
// [segments, ...], with 0 for a segment that has no rows. All have derivatives of every order.

Tensor segment_sum(const Tensor& values, const Segments& segments);
Tensor segment_mean(const Tensor& values, const Segments& segments);
/// Tied rows share the gradient evenly.
Tensor segment_max(const Tensor& values, const Segments& segments);
Tensor segment_min(const Tensor& values, const Segments& segments);
/// Has the sizes of `values`.
Tensor segment_softmax(const Tensor& values, const Segments& segments);
/// The reverse of a reduction: from [segments, ...], it gives each row that of its segment.
Tensor segment_gather(const Tensor& per_segment, const Segments& segments);

}  // namespace lacuna::sparse
