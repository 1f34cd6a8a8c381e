#pragma once

#include <filesystem>
#include <string_view>

namespace lacuna::io {

/// New contents for a file, which readers see whole after `commit` and otherwise never.
class AtomicFile {
 public:
  /// A symbolic link is followed, and a file that exists keeps its permissions.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Appends.
  void write(std::string_view bytes) { write_at(size_, bytes); }
  void write_at(size_t offset, std::string_view bytes);
  size_t size() const { return size_; }
  /// Returns once the contents and the name are on the disk.
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
  size_t size_ = 0;
  /// How much the system has been asked to put on the disk.
  size_t handed_on_ = 0;
  bool draft_has_name_ = false;
};

}  // namespace lacuna::io
