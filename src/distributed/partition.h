#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "distributed/transfer.h"
#include "lacuna/distributed/process_group.h"

namespace lacuna::distributed {

/// The plan of a `PartitionedMatrix`: all that follows from the ranks' patterns.
///
/// The halo is the feature rows that this rank needs from the others, ascending.
struct Partition {
  /// Some entries of this rank's rows, as a matrix of their own.
  struct Part {
    /// Among the sorted entries.
    Tensor places;
    Tensor pattern;
  };

  /// All ranks construct theirs together.
  Partition(const ProcessGroup& group, const Tensor& rows, int64_t its_own_columns);

  /// Starts to fetch the halo, given this rank's features.
  Transfer fetch(const Tensor& x, const Route& by) const {
    return {x.index_select(0, requested), by};
  }

  PatternPtr pattern;
  int64_t first_row = 0;
  int64_t first_column = 0;
  int64_t own_columns = 0;

  /// The entries in this rank's own columns: [rows, own columns].
  Part inner;
  /// The rest: [boundary, halo].
  Part outer;
  /// The rows that have such entries.
  Tensor boundary;

  /// The rows of this rank's features that the others need, for one rank after another.
  Tensor requested;
  Route route = {"PartitionedMatrix", "", {}, {}};

 private:
  Tensor divide(const Tensor& indices, int64_t rows);
};

/// This rank's rows of the product with the features, given the values of the two parts.
Tensor multiply(const std::shared_ptr<const Partition>& partition, Route route, const Tensor& inner,
                const Tensor& outer, const Tensor& x);

}  // namespace lacuna::distributed
