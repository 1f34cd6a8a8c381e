#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "io/files/input_file.h"

namespace lacuna::io {

/// Bytes that are read once, from the front.
class Stream {
 public:
  static constexpr size_t kBlockBytes = 1 << 16;
  using Block = std::array<char, kBlockBytes>;

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  /// Returns how many bytes it read. That is less than `count` only at the end, where any checksum
  /// has been verified.
  virtual size_t read(char* out, size_t count) = 0;
  /// How many bytes are left, if that is known for certain.
  virtual std::optional<size_t> left() const { return std::nullopt; }

  /// Returns how many bytes were left.
  size_t skip_rest() {
    Block unused;
    size_t skipped = 0;
    while (const size_t count = read(unused.data(), unused.size())) skipped += count;
    return skipped;
  }
};

class FileStream : public Stream {
 public:
  explicit FileStream(const InputFile& file) : file_(file) {}

  size_t read(char* out, size_t count) override {
    count = std::min(count, file_.size() - position_);
    file_.read(position_, count, out);
    position_ += count;
    return count;
  }
  std::optional<size_t> left() const override { return file_.size() - position_; }

  size_t position() const { return position_; }
  void seek(size_t position) { position_ = std::min(position, file_.size()); }

 private:
  const InputFile& file_;
  size_t position_ = 0;
};

}  // namespace lacuna::io
