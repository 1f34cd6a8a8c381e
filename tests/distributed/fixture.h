#pragma once

#include <chrono>
#include <cstdlib>
#include <string>

#include "harness/fixture.h"
#include "lacuna/distributed.h"

// Every rank runs every test. So none may stop early on one rank alone, as an ASSERT could.

namespace lacuna::test {

namespace dist = lacuna::distributed;

class RankTest : public DeviceTest {
 protected:
  void SetUp() override {
    group.set_timeout(std::chrono::seconds(30));
    if (setting().device == kCUDA && !all_have_gpus()) GTEST_SKIP() << "no GPU for each rank";
    DeviceTest::SetUp();
  }

  /// Whether the two have one layout, device and pattern, and the same values to rounding.
  static testing::AssertionResult alike(const Tensor& actual, const Tensor& expected) {
    if (!actual.defined() || !expected.defined())
      return testing::AssertionResult(actual.defined() == expected.defined()) << "one is undefined";
    if (actual.layout() != expected.layout() || actual.device() != expected.device() ||
        actual.dtype() != expected.dtype())
      return testing::AssertionFailure() << actual << "\nis of another kind than\n" << expected;
    return matches(read(actual), read(expected), tolerance_of(expected.dtype()));
  }

  /// Whether all ranks have the same bits.
  bool is_replicated(const Tensor& tensor) const {
    const Tensors all = group.all_gather(tensor.detach());
    return std::ranges::all_of(all, [&](const Tensor& t) { return t.equal(all[0]); });
  }

  int64_t bytes_received(const std::function<void()>& call) const {
    const int64_t before = group.bytes_received();
    call();
    return group.bytes_received() - before;
  }

  /// More than ranks receive when they compare the arguments of a few calls.
  static constexpr int64_t kOverhead = 4096;

  /// First, since it sets the number of threads.
  static inline const dist::ProcessGroup group;
  const int rank = group.rank();
  const int ranks = group.size();
  const bool is_last = rank == ranks - 1;

 private:
  static bool all_have_gpus() {
#ifdef LACUNA_EXCHANGES_GPU_TENSORS
    // The harness uses the first GPU that it sees.
    setenv("CUDA_VISIBLE_DEVICES", std::to_string(group.local_rank()).c_str(), /*replace=*/0);
    const Tensor has_gpu = tensor(cuda::is_available());
    group.all_reduce(has_gpu, dist::ReduceOp::MIN);
    return has_gpu.item<bool>();
#else
    return false;
#endif
  }
};

}  // namespace lacuna::test

#define LACUNA_RANK_SUITE(Name) \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::ValuesIn(devices()), testing::PrintToStringParamName())
