#pragma once

#include <array>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/files/stream.h"

struct archive;

namespace lacuna::io {

using ArchiveHandle = std::unique_ptr<::archive, int (*)(::archive*)>;

/// Goes through the files of an archive in their order. As a stream it is the current one.
class ArchiveReader : public Stream {
 public:
  /// `CsrView` is bzip2, xz or zstd around a single file.
  enum class Kind : uint8_t { Zip, Tar, CsrView };

  struct Member {
    std::string name;
    /// What the archive claims.
    size_t size;
  };

  /// A zip archive is read from its end, so its `input` must be a `FileStream`.
  ArchiveReader(std::unique_ptr<Stream> input, Kind kind);

  /// Moves to the next regular file, if there is one.
  std::optional<Member> next();
  /// Moves on to the file `name`. False if none follows.
  bool find(std::string_view name);
  size_t read(char* out, size_t count) override;

 private:
  void check(bool succeeded) const;

  std::unique_ptr<Stream> input_;
  Kind kind_;
  Block block_;
  /// What `input_` raised, since no exception may pass through C.
  std::exception_ptr failure_;
  ArchiveHandle archive_;
};

struct ZipMember {
  std::string name;
  /// The contents, one part after the other.
  std::array<std::string_view, 2> parts;
};

/// Replaces the file atomically. The same members give the same bytes.
void write_zip(const std::vector<ZipMember>& members, const std::filesystem::path& path,
               bool compress);

}  // namespace lacuna::io
