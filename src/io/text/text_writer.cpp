#include "io/text/text_writer.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "io/files/gzip.h"
#include "lacuna/core/runtime.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

constexpr int64_t kPieceRecords = 1 << 13;
constexpr int64_t kWrittenPiecesPerThread = 8;
/// A number takes at most 24 characters.
constexpr int64_t kLongestRecord = 3 * 25;

}  // namespace

void TextWriter::write(std::string_view text) { file_.write(is_gzipped_ ? gzip(text) : text); }

void TextWriter::write_pieces(int64_t count,
                              FunctionRef<char*(char*, int64_t, int64_t)> write_piece) {
  const int64_t at_once = kWrittenPiecesPerThread * get_num_threads() * kPieceRecords;
  const auto buffer =
      std::make_unique_for_overwrite<char[]>(std::min(count, at_once) * kLongestRecord);
  for (int64_t start = 0; start < count; start += at_once) {
    const int64_t records = std::min(at_once, count - start);
    std::vector<std::string_view> pieces((records - 1) / kPieceRecords + 1);
    std::vector<std::string> packed(pieces.size());
    parallel_for(0, records, kPieceRecords, [&](int64_t first, int64_t last) {
      const int64_t i = first / kPieceRecords;
      char* const out = &buffer[first * kLongestRecord];
      pieces[i] = {out, write_piece(out, start + first, start + last)};
      if (is_gzipped_) pieces[i] = packed[i] = gzip(pieces[i]);
    });
    for (const std::string_view piece : pieces) file_.write(piece);
  }
}

}  // namespace lacuna::io
