#include "cpu/quota.h"

#include <gtest/gtest.h>

#include <climits>
#include <cstdlib>
#include <fstream>
#include <locale>
#include <string>

namespace lacuna::test {
namespace {

namespace fs = std::filesystem;

/// A folder that stands for the root of a container.
class CpuQuota : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& name, const char* text) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }
  int quota() const { return cpu::cpu_quota(root_); }

 private:
  std::string root_ = fs::temp_directory_path() / "lacuna-XXXXXX";
};

TEST_F(CpuQuota, OfVersionTwoIsTheLeastOfAGroupAndItsParentsRoundedUp) {
  write("proc/self/cgroup", "0::/pods/a:b/job");
  write("sys/fs/cgroup/pods/a:b/job/cpu.max", "max 100000");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), INT_MAX);

  write("sys/fs/cgroup/pods/cpu.max", "400000 100000");
  EXPECT_EQ(quota(), 4);
  write("sys/fs/cgroup/pods/a:b/job/cpu.max", "125000 50000");
  EXPECT_EQ(quota(), 3);
  write("sys/fs/cgroup/cpu.max", "10000 100000");
  EXPECT_EQ(quota(), 1);
}

TEST_F(CpuQuota, OfVersionOneIsFoundThoughAContainerHidesItsPath) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(quota(), INT_MAX);

  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "600000");
  EXPECT_EQ(quota(), 6);
}

TEST_F(CpuQuota, IsReadThoughTheLocaleGroupsDigitsWithSpaces) {
  struct French : std::numpunct<char> {
    char do_thousands_sep() const override { return ' '; }
    std::string do_grouping() const override { return "\3"; }
  };
  write("proc/self/cgroup", "0::/");
  write("sys/fs/cgroup/cpu.max", "200000 100000");
  const std::locale former = std::locale::global({std::locale::classic(), new French()});

  EXPECT_EQ(quota(), 2);

  std::locale::global(former);
}

TEST_F(CpuQuota, IsAbsentWhereTheFilesAreMissingOrMakeNoSense) {
  EXPECT_EQ(quota(), INT_MAX);

  write("proc/self/cgroup", "0::/");
  for (const char* text : {"", "many", "100000", "100000 0", "0 100000"}) {
    write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(quota(), INT_MAX) << text;
  }
}

}  // namespace
}  // namespace lacuna::test
