#pragma once

#include <cstdint>
#include <functional>

// Test programs replace the `posix_memalign` that the CPU's tensors come from.

namespace lacuna::test {

enum class Scarce : uint8_t {
  /// The elements of tensors, and the scratch arrays of kernels.
  Elements,
  /// Also the aligned blocks of other libraries, such as oneDNN.
  Blocks,
  /// Also what `operator new` gives, in a program whose own one asks `grants`.
  Everything
};

/// Empties the cache and runs `call`, with every allocation of that kind on this thread failing
/// after `successes` that do not. Returns whether it asked for more than those.
bool run_short_of(Scarce what, int64_t successes, const std::function<void()>& call);

/// Whether an allocation may succeed, if it is of a kind that fails when `what` is scarce.
bool grants(Scarce what);

}  // namespace lacuna::test
