#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "distributed/channel.h"
#include "lacuna/nn/module.h"

namespace lacuna::distributed {

/// Finds replicas that differ, whatever has written them, by checksums of their parameters.
///
/// The cost follows that of a step. Of a table with sparse gradients it reads the rows of this pass
/// and the last, and the whole only once those add up to as much. A parameter without a gradient is
/// read only if it has been written.
class DriftCheck {
 public:
  /// The averaged gradients of one pass, which have the same entries on all ranks.
  using Gradients = std::unordered_map<const TensorImpl*, Tensor>;

  /// Notes that the ranks have found their parameters equal, by these gradients.
  void mark(const nn::Module::Tensors& parameters, const Gradients& gradients);
  bool watches(const Tensor& parameter) const { return marks_.contains(&parameter.impl()); }

  /// One for each parameter.
  std::vector<int64_t> checksums(const nn::Module::Tensors& parameters,
                                 const Gradients& gradients) const;
  /// Raises unless they match. Each rank's start at its fact number `first`.
  static void compare(const nn::Module::Tensors& parameters, const RankMetadata& metadata,
                      size_t first);

 private:
  struct Mark {
    int64_t version = 0;
    /// The last gradient, if that was a sparse one of a dense parameter.
    Tensor rows;
    /// The elements of such gradients since the whole parameter was read.
    int64_t elements_read = 0;
  };

  std::unordered_map<const TensorImpl*, Mark> marks_;
};

}  // namespace lacuna::distributed
