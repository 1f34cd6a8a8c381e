#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "distributed/transport.h"

// All that calls MPI, from one thread at a time. An error within MPI ends the job.

namespace lacuna::distributed::world {

using Seconds = std::chrono::duration<double>;

/// Joins the job, once, and returns the transport of CPU tensors. `leave` is called just before MPI
/// ends: as the program exits or, if the program started MPI itself, as it calls `MPI_Finalize`.
Transport& join(void (*leave)());

/// Whether a thread of ours may call MPI while the program does. It needs `join` first.
bool allows_concurrent_calls();

/// Each rank's note. Empty if they have not all come in time; then only `abort` may follow.
std::optional<std::vector<std::string>> gather_notes(const std::string& note, Seconds timeout);

/// Ends all ranks.
void abort();

}  // namespace lacuna::distributed::world
