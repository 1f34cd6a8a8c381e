#pragma once

#include <cstdint>
#include <optional>

#include "lacuna/core/tensor.h"
#include "runtime/device_error.h"
#include "support/assigned.h"

// Checks of elements that make no GPU wait. On the CPU they raise at once, and on a GPU at the
// host's next wait.

namespace lacuna {

using runtime::ErrorFormat;

/// A contiguous copy of `index` as `dtype`, int32 or int64, whose elements are in [0, size) or are
/// `exception`. A GPU puts 0 in place of any other, so the copy is safe to use before it raises.
Tensor checked_indices(const ErrorFormat& error_format, const Tensor& index, int64_t size,
                       ScalarType dtype, std::optional<int64_t> exception = std::nullopt);

/// Raises for a position at which the bool tensor `flags` is set.
void check_none(ErrorFormat error_format, const Tensor& flags);

/// For the scope of the one kernel that writes `target` in place. If that is a parameter or a
/// buffer, a GPU leaves it as it is while it has an error to report.
inline Assigned<bool> unless_device_error(const Tensor& target) {
  return {runtime::halts_at_device_error,
          target.is_cuda() && target.impl().storage()->is_adopted()};
}

}  // namespace lacuna
