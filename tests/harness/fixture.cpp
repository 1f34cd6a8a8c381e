#include "harness/fixture.h"

#include <hwy/targets.h>

#include <ostream>

namespace lacuna::test {
namespace {

void allow_targets(int64_t targets) {
  hwy::SetSupportedTargetsForTest(targets);
  hwy::GetChosenTarget().DeInit();
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Setting& setting) {
  return stream << setting.name;
}

std::vector<Setting> devices() { return {{"cpu", kCPU}, {"cuda", kCUDA}}; }

std::vector<Setting> layouts() {
  return {{"coo_cpu", kCPU, kSparse},
          {"csr_cpu", kCPU, kSparseCsr},
          {"coo_cuda", kCUDA, kSparse},
          {"csr_cuda", kCUDA, kSparseCsr}};
}

std::vector<Setting> targets() {
  std::vector<Setting> settings;
  // The last is HWY_NEON_WITHOUT_AES, where Highway has it.
  for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_NEON, 2 * HWY_NEON}) {
    if ((hwy::SupportedTargets() & target) != 0) {
      settings.push_back({hwy::TargetName(target), kCPU, kSparse, target});
    }
  }
  settings.push_back({"scalar", kCPU, kSparse, HWY_EMU128 | HWY_SCALAR});
  settings.push_back({"cuda", kCUDA});
  return settings;
}

void SettingTest::SetUp() {
  if (setting().device == kCUDA && !cuda::is_available()) GTEST_SKIP() << "no GPU";
  if (setting().targets != 0) allow_targets(setting().targets);
  manual_seed(0);
}

void SettingTest::TearDown() {
  if (setting().targets != 0) allow_targets(0);
  if (get_num_threads() != threads_) set_num_threads(threads_);
}

Device SettingTest::device() const { return {setting().device, 0}; }

Tensor SettingTest::dense(const Array& array, ScalarType dtype) const {
  return make_dense(array, dtype, device());
}

Tensor SettingTest::sparse(const Array& array, ScalarType dtype) const {
  return make_sparse(array, dtype, device(), layout_for(array.sparse_dim.value_or(array.dim())));
}

Tensor SettingTest::hybrid(const Array& array, int64_t dense_dim) const {
  return sparse(array.as_sparse(dense_dim));
}

Tensor SettingTest::coo(const Array& indices, const Array& values, IntArrayRef sizes,
                        ScalarType dtype) const {
  return sparse_coo_tensor(longs(indices), dense(values, dtype), sizes);
}

testing::AssertionResult SettingTest::is_dense(const Tensor& tensor, const Array& expected,
                                               std::optional<Tolerance> tolerance) const {
  return holds(tensor, kStrided, expected, tolerance);
}

testing::AssertionResult SettingTest::is_sparse(const Tensor& tensor, const Array& expected,
                                                std::optional<Tolerance> tolerance) const {
  if (!tensor.defined() || tensor.layout() == kStrided) {
    return holds(tensor, layout(), expected, tolerance);
  }
  if (!tensor.is_coalesced()) return testing::AssertionFailure() << "it is not coalesced";
  return holds(tensor, layout_for(tensor.sparse_dim()), expected, tolerance);
}

testing::AssertionResult SettingTest::holds(const Tensor& tensor, Layout layout,
                                            const Array& expected,
                                            std::optional<Tolerance> tolerance) const {
  if (!tensor.defined()) return testing::AssertionFailure() << "it is undefined";
  if (tensor.layout() != layout) {
    return testing::AssertionFailure() << "its layout is " << tensor.layout() << ", not " << layout;
  }
  if (tensor.device() != device()) {
    return testing::AssertionFailure() << "it is on " << tensor.device() << ", not " << device();
  }
  return matches(read(tensor), expected, tolerance.value_or(tolerance_of(tensor.dtype())));
}

testing::AssertionResult raises(const std::function<void()>& call,
                                std::initializer_list<std::string_view> words) {
  try {
    call();
    // A GPU raises what it finds in the data at the next wait.
    if (cuda::is_available()) cuda::synchronize();
  } catch (const Error& error) {
    for (const std::string_view word : words) {
      if (std::string_view(error.what()).find(word) == std::string_view::npos) {
        return testing::AssertionFailure() << "'" << word << "' is not in: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was raised";
}

size_t peak_bytes(Device device, const std::function<void()>& call) {
  reset_peak_memory(device);
  const size_t before = memory_stats(device).allocated;
  call();
  return memory_stats(device).peak - before;
}

}  // namespace lacuna::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& run = *testing::UnitTest::GetInstance();
  const bool all_skipped = run.skipped_test_count() > 0 && run.successful_test_count() == 0;
  // CTest reports an entry that exits with 77 as skipped.
  return status == 0 && all_skipped ? 77 : status;
}
