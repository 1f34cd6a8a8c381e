#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <utility>

#include "lacuna/core/error.h"

namespace lacuna::io {

/// Bytes that any thread may read at any place. Those of a file are copied, never mapped: a mapping
/// kills the process when another truncates the file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  static InputFile in_memory(std::string bytes);

  size_t size() const { return size_; }
  /// The range must lie within `size`. A long one is read on all threads.
  void read(size_t offset, size_t count, char* out) const;
  /// Up to `count` bytes.
  std::string text(size_t offset, size_t count) const;

  /// Raises if the file has been written since it was opened. One that is replaced by a rename
  /// stays as it was.
  void check_unchanged() const;

  /// Returns `body()` if the file is unchanged after it. A change also explains any of its errors.
  template <class Body>
  auto unless_changed(const Body& body) const {
    try {
      auto result = body();
      check_unchanged();
      return result;
    } catch (const Error&) {
      check_unchanged();
      throw;
    }
  }

 private:
  struct Descriptor {
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number = -1;
  };

  InputFile(std::in_place_t, std::string bytes) : size_(bytes.size()), bytes_(std::move(bytes)) {}
  void read_from_disk(size_t offset, size_t count, char* out) const;

  Descriptor descriptor_;
  size_t size_ = 0;
  std::chrono::nanoseconds write_time_ = {};
  /// All of them, or none.
  std::string bytes_;
};

}  // namespace lacuna::io
