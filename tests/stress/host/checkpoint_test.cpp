#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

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

  /// Writes past `bytes` fail, as on a disk that has no more room.
  static void limit_files(rlim_t bytes) {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = std::min(bytes, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
  }

  static pid_t start(const std::function<void()>& work) {
    const pid_t child = fork();
    if (child != 0) return child;
    work();
    _exit(0);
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
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t room : cuts()) {
    std::string message;
    limit_files(room);
    try {
      save_step(2);
    } catch (const Error& error) {
      message = error.what();
    }
    limit_files(RLIM_INFINITY);

    EXPECT_THAT(message, testing::HasSubstr("run.safetensors"));
    EXPECT_EQ(load_step(), 1);
    EXPECT_EQ(std::distance(fs::directory_iterator(folder()), {}), 1);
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
