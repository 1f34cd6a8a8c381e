#pragma once

#include <zlib.h>

#include <string>
#include <string_view>

namespace lacuna::io {

inline bool is_gzip(std::string_view bytes) { return bytes.starts_with("\x1F\x8B"); }

/// One member of a gzip file. Members may be written one after another.
std::string gzip(std::string_view text);

/// Unpacks the members of a gzip file a little at a time.
class Gunzip {
 public:
  explicit Gunzip(std::string_view bytes);
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  bool is_done() const { return is_done_; }
  /// Appends at most 64 KiB.
  void append_to(std::string& text);

 private:
  z_stream stream_ = {};
  std::string_view rest_;
  bool is_done_ = false;
};

}  // namespace lacuna::io
