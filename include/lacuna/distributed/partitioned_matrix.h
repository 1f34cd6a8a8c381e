#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lacuna/distributed/process_group.h"

namespace lacuna::distributed {

struct Partition;

/// A sparse matrix [m, n] of which each rank holds a run of rows, in the order of the ranks. The
/// features [n, ...] that it multiplies are dealt out in runs too. Any run may be empty.
///
/// All ranks construct it, multiply and run backward together. Construction plans which feature
/// rows each rank needs from each other, and only those, or their gradients, ever travel.
class PartitionedMatrix {
 public:
  /// `rows` is this rank's [own rows, n] in any sparse layout, perhaps with a dense dim of heads.
  /// It is shared: its values may be trained, but its pattern must stay. The rank holds
  /// `own_columns` feature rows, by default as many as it has rows.
  PartitionedMatrix(const ProcessGroup& group, const Tensor& rows,
                    std::optional<int64_t> own_columns = std::nullopt);
  /// From a square matrix that each rank has whole. The runs even out entries plus rows. `rows()`
  /// is CSR, unless entries repeat: then it is COO, and keeps them in their order.
  static PartitionedMatrix split(const ProcessGroup& group, const Tensor& whole);

  const Tensor& rows() const { return rows_; }
  /// The numbers in the whole of this rank's first row, and of its first feature row.
  int64_t first_row() const;
  int64_t first_column() const;
  /// The feature rows that this rank receives in each product.
  int64_t halo_size() const;

  /// The same plan with `rows().with_values(values)`. It exchanges nothing.
  PartitionedMatrix with_values(const Tensor& values) const;

  /// This rank's rows of the product with the features, of which `x` is this rank's: dense, and
  /// shaped as for `sparse::mm`. The part that needs no other rank is computed while the rest
  /// travels, in backward too. It is differentiable, to any order, in the values and in `x`.
  Tensor mm(const Tensor& x) const;

  /// `x` followed by the rows that this rank needs from the others. Differentiable.
  Tensor sources(const Tensor& x) const;
  /// This rank's rows as COO, with a column for each row of `sources`. So the graph layers take the
  /// two as they take a sampled block: `layer(matrix.sources(x), block)`. Repeated entries stay
  /// edges of their own. Each call makes a new pattern, so keep the result unless values are
  /// learned.
  Tensor block() const;

 private:
  PartitionedMatrix(std::shared_ptr<const Partition> plan, Tensor rows);
  void check_pattern(const char* op) const;
  void check_features(const char* op, const Tensor& x) const;

  std::shared_ptr<const Partition> plan_;
  Tensor rows_;
};

}  // namespace lacuna::distributed
