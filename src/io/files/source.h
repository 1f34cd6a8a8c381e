#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "io/files/archive.h"
#include "io/files/input_file.h"

namespace lacuna::io {

/// The lower-case extension of `path`, if it is that of a compressed file; else empty.
std::string compression_of(const std::filesystem::path& path);

/// The contents that a path stands for: those of a file, which may be compressed, or of one inside
/// a zip or tar archive.
class Source {
 public:
  /// The path may go on inside an archive, as "a.zip/a/edges.csv" does. If it ends at one, it
  /// stands for the matrix there that is named like the archive, or else for the only file.
  /// A `.npz` file is a zip archive whatever its name, which `keeps_zip` leaves closed.
  explicit Source(const std::filesystem::path& path, bool keeps_zip = false);
  Source(std::string bytes, std::filesystem::path name);

  /// The file on the disk.
  const InputFile& file() const { return file_; }
  /// In lower case, and not that of the compression.
  std::string extension() const;

  std::unique_ptr<Stream> open() const;

  /// Calls `read` with an `InputFile` of the contents.
  template <class Read>
  auto with_contents(const Read& read) const {
    return is_packed() ? read(unpacked()) : read(file_);
  }

 private:
  bool is_packed() const { return !member_.empty() || !compression_of(name_).empty(); }
  /// Checkpoints are often named ".tar" without being archives.
  bool is_archive(bool keeps_zip) const;
  InputFile unpacked() const;
  std::unique_ptr<Stream> open_file() const;
  std::unique_ptr<ArchiveReader> open_archive() const;
  std::string choose_member(const std::filesystem::path& wanted) const;

  std::filesystem::path name_;
  InputFile file_;
  /// Empty unless the file is an archive.
  std::string member_;
};

}  // namespace lacuna::io
