#pragma once

#include <cstdint>

#include "support/function_ref.h"

namespace lacuna::cpu {

/// Stands in for the thread pool. It must call `task(i)` for each i below `count`.
using LoopRunner = FunctionRef<void(int64_t count, FunctionRef<void(int64_t)> task)>;

/// Calls `work`, and hands each parallel loop that it starts on this thread to `runner`, nested
/// ones too. That shows how well it would use more cores than there are.
void with_loop_runner(LoopRunner runner, FunctionRef<void()> work);

}  // namespace lacuna::cpu
