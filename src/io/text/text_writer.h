#pragma once

#include <fmt/compile.h>

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "io/files/atomic_file.h"
#include "support/function_ref.h"

namespace lacuna::io {

/// Writes the shortest text that reads back as `number`, an `int64_t` or a `double`, and then
/// `separator`. Returns the end.
template <class T>
char* put(char* out, T number, char separator) {
  out = fmt::format_to(out, FMT_COMPILE("{}"), number);
  *out = separator;
  return out + 1;
}

/// A text file that is formatted, and perhaps gzipped, on all threads.
class TextWriter {
 public:
  TextWriter(const std::filesystem::path& path, bool is_gzipped)
      : file_(path), is_gzipped_(is_gzipped) {}

  void write(std::string_view text);

  /// Calls `out = write_record(out, i)` for each i below `count`. It may `put` up to three numbers.
  template <class WriteRecord>
  void write_records(int64_t count, const WriteRecord& write_record) {
    write_pieces(count, [&](char* out, int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) out = write_record(out, i);
      return out;
    });
  }

  void commit() { file_.commit(); }

 private:
  void write_pieces(int64_t count, FunctionRef<char*(char*, int64_t, int64_t)> write_piece);

  AtomicFile file_;
  bool is_gzipped_;
};

}  // namespace lacuna::io
