#pragma once

#include "support/function_ref.h"

namespace lacuna::python {

/// Calls `work`, and runs its loops on `threads` of OpenMP's threads in place of lacuna's own.
///
/// Those are PyTorch's threads. They spin for a while after each op, so a second pool would have to
/// fight them for the cores.
void on_host_threads(int threads, FunctionRef<void()> work);

}  // namespace lacuna::python
