#pragma once

#include <filesystem>

#include "lacuna/distributed/process_group.h"
#include "lacuna/serialize.h"

namespace lacuna::distributed {

/// Rank 0 writes its parts, which stand for those of all ranks, and each rank's random state. The
/// file is an ordinary checkpoint. All ranks call this, and all raise if the write fails.
void save(const ProcessGroup& group, const Checkpoint& checkpoint,
          const std::filesystem::path& path);

/// Each rank loads the file, and its own random state; a rank that was not there when it was saved
/// takes rank 0's. False if no rank finds a file. All raise if any fails, or if they find
/// different files; a rank that could read its own has then loaded it.
bool resume(const ProcessGroup& group, const Checkpoint& checkpoint,
            const std::filesystem::path& path);

}  // namespace lacuna::distributed
