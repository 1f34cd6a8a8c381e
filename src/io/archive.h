#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/npy_header.h"
#include "support/function_ref.h"

struct zip;

namespace lacuna::io {

using ZipHandle = std::unique_ptr<::zip, void (*)(::zip*)>;

class ZipReader {
 public:
  /// `bytes` must outlive the reader.
  explicit ZipReader(std::string_view bytes);

  const std::vector<std::string>& names() const { return names_; }
  /// `use` must take all bytes of the member, whose checksum is then verified. Their number is safe
  /// to allocate: it is near what the member takes in the file, or else has been counted.
  void read(size_t member, FunctionRef<void(ByteStream)> use) const;

 private:
  ZipHandle archive_;
  std::vector<std::string> names_;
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
