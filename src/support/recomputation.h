#pragma once

namespace lacuna {

/// Set while a checkpoint runs its function again, which must not count the batch a second time.
inline constinit thread_local bool is_recomputing = false;

}  // namespace lacuna
