#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/files/stream.h"

// gzip is left to zlib, because libarchive does not verify its checksum.

namespace lacuna::io {

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

/// One member of a gzip file. Members may be written one after another.
std::string gzip(std::string_view text);
/// The contents of all members.
std::unique_ptr<Stream> gunzip(std::unique_ptr<Stream> packed);

}  // namespace lacuna::io
