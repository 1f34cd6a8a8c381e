#pragma once

#include <cstdint>
#include <functional>

namespace lacuna {

/// Calls `body(first, last)` on lacuna's threads for pieces of [begin, end) that are `grain_size`
/// long, the last perhaps shorter. The pieces do not depend on the number of threads.
///
/// An exception from `body` reaches the caller. Thread-local modes, such as `NoGradGuard`, do not
/// reach `body`. If there are several pieces, ops that it calls stay on its thread.
void parallel_for(int64_t begin, int64_t end, int64_t grain_size,
                  const std::function<void(int64_t, int64_t)>& body);

}  // namespace lacuna
