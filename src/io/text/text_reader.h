#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/files/source.h"
#include "io/text/line_scanner.h"
#include "lacuna/core/tensor.h"
#include "support/function_ref.h"

namespace lacuna::io {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Numbers on their way from a piece of text to a tensor.
struct List {
  void push(int64_t number) { words.push_back(number); }
  void push(double number) { words.push_back(std::bit_cast<int64_t>(number)); }

  std::vector<int64_t> words;
};
inline constexpr size_t kMaxLists = 5;
using Lists = std::array<List, kMaxLists>;

/// The vector that a list ends up in.
struct Output {
  /// int32, int64 or float64.
  ScalarType dtype;
  /// Spares room where the header bounds its length.
  int64_t longest = INT64_MAX;
};

/// How many records a header declares, and what errors call them.
struct Declared {
  int64_t records;
  const char* noun;
};

/// The text of a file, plain or compressed. It goes by in pieces, so that memory follows the
/// numbers that it holds, whatever a header claims and however far it inflates.
class TextReader {
 public:
  explicit TextReader(const Source& source);

  /// A scanner at the next line with data, which lasts until the next call. At the end it is empty.
  LineScanner next_line(const Syntax& syntax);
  /// That line, which stays unread.
  std::string_view peek_line(const Syntax& syntax);
  /// Reads the comments that come next, and returns the last few without their marks.
  std::vector<std::string> read_comments(std::string_view marks);

  /// Calls `read_record(scanner, lists)` wherever data comes next, on all threads, and returns what
  /// it pushed in the text's order. Of several errors, the first in the text is raised.
  template <class ReadRecord>
  std::vector<Tensor> read_records(const Syntax& syntax, std::initializer_list<Output> outputs,
                                   std::optional<Declared> declared,
                                   const ReadRecord& read_record) {
    return read_pieces(syntax, outputs, declared,
                       [&](LineScanner& scanner, Lists& lists, int64_t most) {
                         return read_each(scanner, lists, most, read_record);
                       });
  }

 private:
  /// The hot loop, with the number parsers inlined.
  template <class ReadRecord>
  [[gnu::flatten]] static int64_t read_each(LineScanner& scanner, Lists& lists, int64_t most,
                                            ReadRecord read_record) {
    int64_t count = 0;
    for (; scanner.skip_to_data() && count < most; ++count) read_record(scanner, lists);
    return count;
  }

  /// Reads at most so many records, and returns their number.
  using ReadPiece = FunctionRef<int64_t(LineScanner&, Lists&, int64_t)>;

  std::vector<Tensor> read_pieces(const Syntax& syntax, std::initializer_list<Output> outputs,
                                  std::optional<Declared> declared, ReadPiece read_piece);
  /// Reads up to the start of the next line with data.
  LineScanner skip_to_line(const Syntax& syntax);
  /// Up to `count` runs of whole lines from the front of the unread text; none at its end.
  std::vector<std::string_view> peek_pieces(size_t count, const Syntax& syntax);
  /// Makes the unread text at least so long, if there is that much.
  void fill(size_t bytes);
  /// Marks `bytes` as read, after which the text is at `line`.
  void advance(size_t bytes, int64_t line);
  /// An empty scanner on the last line.
  LineScanner at_end(const Syntax& syntax) const;

  std::unique_ptr<Stream> stream_;
  std::unique_ptr<char[]> buffer_;
  size_t capacity_ = 0;
  std::string_view unread_;
  bool is_all_in_view_ = false;
  size_t bytes_read_ = 0;
  int64_t line_ = 1;
  bool is_after_line_end_ = false;
};

}  // namespace lacuna::io
