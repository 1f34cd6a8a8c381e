#pragma once

#include <filesystem>

namespace lacuna::cpu {

/// How many CPUs' worth of time the control groups of this process allow it, rounded up, or
/// INT_MAX. It reads proc/ and sys/ under `root`, for either version of control groups.
int cpu_quota(const std::filesystem::path& root);

}  // namespace lacuna::cpu
