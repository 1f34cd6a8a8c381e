#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "lacuna/lacuna.h"

namespace lacuna::io {

/// A test with a temporary folder of its own.
class FileFixture : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string name = std::filesystem::temp_directory_path() / "lacuna-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  const std::filesystem::path& folder() const { return folder_; }

  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    std::filesystem::path path = folder_ / name;
    // Some file systems flush a file that is truncated and written again.
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return path;
  }

  static std::string read(const std::filesystem::path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
  }

 private:
  std::filesystem::path folder_;
};

/// A text, and a part of the error that it causes.
struct Fault {
  std::string text;
  std::string error;
};

/// What `load` raises for `path`; empty if it loads.
inline std::string load_error(const std::filesystem::path& path) {
  try {
    load(path);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

/// The elements of a dense or sparse tensor of dtype `T`, in row-major order.
template <class T = double>
std::vector<T> elements_of(const Tensor& tensor) {
  const Tensor dense = (tensor.layout() == kStrided ? tensor : tensor.to_dense()).contiguous();
  const T* first = dense.data_ptr<T>();
  return {first, first + dense.numel()};
}

}  // namespace lacuna::io
