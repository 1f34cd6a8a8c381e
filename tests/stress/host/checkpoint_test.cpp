#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "io/file_fixture.h"

namespace lacuna::test {
namespace {

namespace fs = std::filesystem;

/// A run whose weights all equal its step, with that of step 1 saved.
class InterruptedCheckpoint : public io::FileFixture {
 protected:
  void SetUp() override {
    FileFixture::SetUp();
    checkpoint_.add("dense", dense_).add("sparse", sparse_).add("step", step_);
    save_step(1);
  }

  fs::path path() const { return folder() / "run.safetensors"; }

  void save_step(int64_t step) {
    step_ = step;
    dense_ = full({100, 100}, step, kFloat32);
    sparse_ = (eye(100) * step).to_sparse_csr();
    checkpoint_.save(path());
  }

  int64_t load_step() {
    checkpoint_.load(path());
    EXPECT_TRUE((dense_ == step_).all().item<bool>());
    EXPECT_TRUE(sparse_.to_dense().equal(eye(100) * step_));
    return step_;
  }

  /// Writes past `bytes` fail.
  static void limit_files(rlim_t bytes) {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = std::min(bytes, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
  }

  /// Covers the folder with an empty disk of 256 KiB, which only this process sees.
  bool mount_small_disk() const {
    const std::string user = "0 " + std::to_string(geteuid()) + " 1";
    const std::string group = "0 " + std::to_string(getegid()) + " 1";
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           std::ofstream("/proc/self/setgroups") << "deny" << std::flush &&
           std::ofstream("/proc/self/uid_map") << user << std::flush &&
           std::ofstream("/proc/self/gid_map") << group << std::flush &&
           mount("none", folder().c_str(), "tmpfs", 0, "size=256k") == 0;
  }

  /// `save` must raise, name the file and the cause, and leave no file behind.
  void expect_refusal(const std::function<void()>& save, const fs::path& file,
                      const char* cause) const {
    const auto files = [&] { return std::distance(fs::directory_iterator(folder()), {}); };
    const auto before = files();
    EXPECT_THAT(save, testing::ThrowsMessage<Error>(testing::AllOf(
                          testing::HasSubstr(file.string()), testing::HasSubstr(cause))));
    EXPECT_EQ(files(), before);
  }

  static pid_t start(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child != 0) return child;
    work();
    std::fflush(stdout);
    _exit(HasFailure() ? 1 : 0);
  }

  static bool was_killed(pid_t child) {
    int status = 0;
    return waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
           WTERMSIG(status) == SIGKILL;
  }

  std::vector<rlim_t> cuts() const {
    const rlim_t size = fs::file_size(path());
    return {0, 5, 100, size / 2, size - 1};
  }

 private:
  Tensor dense_;
  Tensor sparse_;
  int64_t step_ = 0;
  Checkpoint checkpoint_;
};

TEST_F(InterruptedCheckpoint, ByAFullDiskRaisesAndKeepsTheLastOne) {
  constexpr int kNoDisk = 2;
  const pid_t child = start([&] {
    if (!mount_small_disk()) _exit(kNoDisk);
    save_step(1);
    for (const size_t room : {0, 4096, 20'480}) {
      write("filler", "");
      write("filler", std::string(fs::space(folder()).available - room, 'x'));

      expect_refusal([&] { save_step(2); }, path(), "No space left");
      for (const char* name : {"a.mtx", "a.mtx.gz", "a.npy", "a.npz"})
        expect_refusal([&] { io::save(rand({100, 100}), folder() / name); }, name, "No space left");

      EXPECT_EQ(load_step(), 1);
    }
    fs::remove(folder() / "filler");
    save_step(3);
    EXPECT_EQ(load_step(), 3);
  });

  int status = 0;
  ASSERT_TRUE(waitpid(child, &status, 0) == child && WIFEXITED(status));
  if (WEXITSTATUS(status) == kNoDisk) GTEST_SKIP() << "needs user namespaces, to mount a disk";
  EXPECT_EQ(WEXITSTATUS(status), 0);
}

TEST_F(InterruptedCheckpoint, ByALimitOnFileSizeRaisesAndKeepsTheLastOne) {
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t room : cuts()) {
    const auto save = [&] {
      const std::shared_ptr<void> lifts(nullptr, [](void*) { limit_files(RLIM_INFINITY); });
      limit_files(room);
      save_step(2);
    };

    expect_refusal(save, path(), "File too large");

    EXPECT_EQ(load_step(), 1);
  }
  std::signal(SIGXFSZ, handler);

  save_step(3);
  EXPECT_EQ(load_step(), 3);
}

TEST_F(InterruptedCheckpoint, ByAKillInMidWriteKeepsTheLastOne) {
  for (const rlim_t written : cuts()) {
    const pid_t child = start([&] {
      std::signal(SIGXFSZ, [](int) { raise(SIGKILL); });
      limit_files(written);
      save_step(2);
    });

    ASSERT_TRUE(was_killed(child));
    EXPECT_EQ(load_step(), 1);
  }
}

TEST_F(InterruptedCheckpoint, ByAKillAtAnyMomentLeavesAWholeOne) {
  for (int microseconds = 0; microseconds < 20'000; microseconds += 1000) {
    const int64_t before = load_step();
    const pid_t child = start([&] {
      for (int64_t step = before + 1;; ++step) save_step(step);
    });
    ASSERT_GT(child, 0);
    usleep(microseconds);
    kill(child, SIGKILL);

    ASSERT_TRUE(was_killed(child));
    EXPECT_GE(load_step(), before);
  }
}

}  // namespace
}  // namespace lacuna::test
