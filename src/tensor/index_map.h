#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/indexing.h"
#include "kernels/reductions.h"
#include "lacuna/core/tensor.h"
#include "support/lazy.h"
#include "tensor/raw.h"

namespace lacuna {

/// As `raw::sort`, but with no order if the keys have it already.
raw::Sorted sorted_unless_ascending(const Tensor& keys, int64_t largest);
/// Where each run of equal elements in a vector starts, and then its length, as int32.
Tensor run_offsets(const Tensor& keys);
/// The length of each run that `offsets` marks off.
inline Tensor run_lengths(const Tensor& offsets) {
  return offsets.slice(0, 1) - offsets.slice(0, 0, -1);
}
/// A vector with one number per row, shaped to broadcast over the rows of `like`.
inline Tensor per_row(const Tensor& numbers, const Tensor& like) {
  return numbers.view(joined(numbers.size(0), DimVector(like.dim() - 1, 1)));
}
/// The row-major position, in an array of `sizes`, of each element that `index` picks along `dim`.
Tensor flat_positions(IntArrayRef sizes, int64_t dim, const Tensor& index);

class IndexMap;
using IndexMapPtr = std::shared_ptr<const IndexMap>;

/// An immutable function from `count` sources to `range` targets: entries to their row, duplicates
/// to their coalesced entry, picks to the slice they pick.
///
/// Gathering reads it forwards, through `targets`; summing into the targets reads it backwards,
/// through `groups`. A map is made from one of the two and derives the other on first use.
class IndexMap {
 public:
  /// The sources of each target that has any, by ascending target.
  struct Groups {
    /// The sources, group after group and ascending within each. Undefined if that is 0, 1, 2...
    Tensor order;
    /// Where each group starts in that order, and then `count`.
    Tensor offsets;
    /// The target of each group. Undefined if every target has a group.
    Tensor targets;

    int64_t size() const { return offsets.numel() - 1; }
  };

  /// Says that the sources form an array [groups, length, width] and the targets one
  /// [groups or more, range, width], and that each source picks within its line along the middle
  /// dim.
  struct AlongDim {
    int64_t length;
    int64_t range;
    int64_t width;
  };

  /// `indices` is a contiguous int32 or int64 vector, which nobody will write. It holds the
  /// targets, or with `along` their places within those. `distinct` promises that no target
  /// repeats.
  IndexMap(const Tensor& indices, int64_t range, bool distinct,
           std::optional<AlongDim> along = std::nullopt);
  /// Maps each source to the number of its group.
  IndexMap(Groups groups, int64_t count);

  /// A map for one use, from a caller's index. On an asynchronous device it sums without making
  /// the host wait; see `segments`.
  static IndexMapPtr uncached(const Tensor& indices, int64_t range, bool distinct = false,
                              std::optional<AlongDim> along = std::nullopt);
  /// Maps each key, from 0 to `largest`, to its rank among the distinct keys.
  static IndexMapPtr ranking(const Tensor& keys, int64_t largest);

  int64_t count() const { return count_; }
  int64_t range() const { return range_; }
  bool is_distinct() const { return distinct_; }

  const Tensor& targets() const;
  const Groups& groups() const;
  /// As `groups`, but an uncached map on an asynchronous device has one for every target, even an
  /// empty one. No size then depends on the indices, so the host need not wait.
  const Groups& segments() const;
  /// The inverse of `segments().order`, which must be defined.
  const Tensor& inverse_order() const;
  /// The first source of each group.
  Tensor first_sources() const;

  /// result[i] = input[target of i], along `dim`; `dims` is as in `raw::gather`.
  Tensor gather(const Tensor& input, int64_t dim, int64_t dims = 1) const;
  /// output[target of i] = input[i], along `dim`. Of a target's sources, the last one wins.
  void scatter_into(const Tensor& output, const Tensor& input, int64_t dim, int64_t dims = 1) const;
  /// Which sources win there for such an `input`, as bool. Undefined if all are known to.
  Tensor winners(const Tensor& input) const;
  /// result[t] = the reduction of input[i] over the sources i of t, along `dim`, or 0 if there are
  /// none.
  Tensor segment_reduce(kernels::ReduceKind reduction, const Tensor& input, int64_t dim) const;
  Tensor segment_sum(const Tensor& input, int64_t dim) const {
    return segment_reduce(kernels::ReduceKind::Sum, input, dim);
  }
  /// `output += segment_sum(input, dim)`, at a cost that follows `input`, which may have a wider
  /// dtype.
  void add_into(const Tensor& output, const Tensor& input, int64_t dim, int64_t dims = 1) const;
  /// The same into a copy of `base`.
  Tensor added_to(const Tensor& base, const Tensor& input, int64_t dim) const;
  /// How many sources each target has, as int32.
  Tensor counts() const;

 private:
  Tensor targets_from_lines() const;
  /// With a group for every target.
  const Groups& all_groups() const;
  Tensor last_sources() const;
  /// From each source to the rank of its target among those in use. Its range is `count`, so that
  /// the host need not wait for it.
  IndexMapPtr compacted() const;

  /// Whether the kernels that move elements along a dim take `input`.
  bool moves_along_dim(const Tensor& input, int64_t dims = 1) const;
  bool scatters_along_dim(const Tensor& input) const;
  bool adds_along_dim(const Tensor& output, const Tensor& input) const;
  kernels::MoveAlongDim along_dim_arguments(const Tensor& output, const Tensor& input,
                                            bool accumulate) const;
  void scatter_along_dim(const Tensor& output, const Tensor& input, bool accumulate) const;
  /// Whether few groups are empty and rows are long, so that SpMM puts sums straight in place.
  bool sums_by_spmm(const Tensor& input) const;

  // The two ways to reduce. The first gives an undefined tensor where it would be the slower.
  Tensor reduce_by_scatter(kernels::ReduceKind reduction, const Tensor& input, int64_t dim) const;
  Tensor reduce_by_sort(kernels::ReduceKind reduction, const Tensor& input) const;

  int64_t count_;
  int64_t range_;
  bool distinct_;
  /// Whether the map was made from its groups.
  bool grouped_;
  /// Whether `segments` are `all_groups`.
  bool never_waits_ = false;
  std::optional<AlongDim> along_;
  Tensor indices_;
  Lazy<Tensor> targets_;
  Lazy<Groups> groups_;
  Lazy<Groups> all_groups_;
  Lazy<Tensor> inverse_order_;
};

}  // namespace lacuna
