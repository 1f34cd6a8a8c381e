#include "cpu/quota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <locale>
#include <string>

namespace lacuna::cpu {
namespace {

namespace fs = std::filesystem;

/// The program's own locale might take two numbers for one with grouped digits.
std::ifstream numbers_in(const fs::path& file) {
  std::ifstream stream(file);
  stream.imbue(std::locale::classic());
  return stream;
}

/// A group without a quota has no such file, or "max" or -1 in it.
int quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  numbers_in(group / "cpu.max") >> quota >> period;
  numbers_in(group / "cpu.cfs_quota_us") >> quota;
  numbers_in(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

}  // namespace

int cpu_quota(const fs::path& root) {
  int least = INT_MAX;
  std::ifstream groups(root / "proc/self/cgroup");
  // Lines read "4:cpu,cpuacct:/a/b" in version 1, and "0::/a/b" in version 2.
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Every group on the way down binds. In a container, the top one is its own.
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    least = std::min(least, quota_of(group));
    for (const fs::path& name : fs::path(path).relative_path())
      least = std::min(least, quota_of(group /= name));
  }
  return least;
}

}  // namespace lacuna::cpu
