#pragma once

#include <cstdint>

// This program replaces `operator new`, to count its blocks and to make it fail.

namespace lacuna::test {

/// The blocks from `operator new` that have not been deleted.
int64_t live_blocks();

}  // namespace lacuna::test
