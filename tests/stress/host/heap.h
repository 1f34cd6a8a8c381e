#pragma once

#include <cstdint>
#include <functional>

// This program replaces `operator new`, and the `posix_memalign` that tensors come from.

namespace lacuna::test {

/// The blocks from `operator new` that have not been deleted.
int64_t live_blocks();

/// Runs `call` with every allocation on this thread failing, after `successes` that do not. Returns
/// whether it asked for more than those.
bool run_short_of_memory(int64_t successes, const std::function<void()>& call);

}  // namespace lacuna::test
