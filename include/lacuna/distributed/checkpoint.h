#pragma once

#include <filesystem>

#include "lacuna/distributed/process_group.h"
#include "lacuna/serialize.h"

namespace lacuna::distributed {

/// Rank 0 writes an ordinary checkpoint of its parts. It adds the other ranks' tensors that differ
/// from those, and their random states. All ranks call this, and all raise if the write fails.
void save(const ProcessGroup& group, const Checkpoint& checkpoint,
          const std::filesystem::path& path);

/// Each rank gets back what it had. Another number of ranks can resume if the parts were the same
/// on all; a new rank takes rank 0's random state. False if no rank finds a file. All raise if they
/// find different files, or if it does not fit on one; those that it fits have then loaded it.
bool resume(const ProcessGroup& group, const Checkpoint& checkpoint,
            const std::filesystem::path& path);

}  // namespace lacuna::distributed
