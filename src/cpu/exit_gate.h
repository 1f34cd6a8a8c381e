#pragma once

#include "support/function_ref.h"

namespace lacuna::cpu {

/// Runs `call`, which uses oneDNN or CBLAS, on this thread alone. Once the program has begun to
/// exit it returns false instead, and the caller must do without them.
///
/// Those libraries free their code and buffers at exit, while other threads still run and before
/// the destructors of older globals. So exit first waits for the calls that are under way.
[[nodiscard]] bool call_unless_exiting(FunctionRef<void()> call);

}  // namespace lacuna::cpu
