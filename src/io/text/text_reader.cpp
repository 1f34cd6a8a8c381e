#include "io/text/text_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "lacuna/core/runtime.h"
#include "lacuna/ops/factories.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
// A fuzzer's short inputs should be cut too.
constexpr size_t kPieceBytes = 64;
#else
constexpr size_t kPieceBytes = 1 << 16;
#endif
constexpr size_t kPiecesPerThread = 32;
constexpr size_t kMostPieces = 1024;
constexpr size_t kLongestLine = 64 << 20;

/// The length of the first piece of `text`; 0 if its end is not in view.
size_t piece_length(std::string_view text, bool is_whole, const Syntax& syntax) {
  if (text.size() <= kPieceBytes) return is_whole ? text.size() : 0;
  // The byte after a cut must be in view, since it may be the rest of a CRLF.
  const std::string_view head = text.substr(0, kPieceBytes);
  size_t length = head.rend() - std::find_if(head.rbegin(), head.rend(), is_line_end);
  if (length == 0 && syntax.has_endless_lines) length = head.find_last_of(" \t") + 1;
  if (length == 0) {
    const std::string_view line = text.substr(0, std::min(text.size() - 1, kLongestLine));
    length = std::ranges::find_if(line, is_line_end) - line.begin() + 1;
    if (length > line.size()) return is_whole && text.size() <= kLongestLine ? text.size() : 0;
  }
  return length + (text.substr(length - 1, 2) == "\r\n" ? 1 : 0);
}

/// What one thread makes of one piece. Neighbours share no cache line.
struct alignas(128) Piece {
  Lists lists;
  int64_t records = 0;
  int64_t line_ends = 0;
  bool is_complete = false;
  /// Where each list goes in its vector.
  std::array<int64_t, kMaxLists> starts = {};
};

/// A vector that lists are appended to.
class Collector {
 public:
  explicit Collector(Output output) : output_(output), elements_(empty(0, output.dtype)) {}

  /// Returns the start of a place for `list`, which exists after `make_room`.
  int64_t reserve(const List& list) { return std::exchange(length_, length_ + list.words.size()); }

  /// `growth` is how many times longer the vector may yet become.
  void make_room(double growth) {
    if (length_ > elements_.numel()) {
      const auto expected = static_cast<int64_t>(static_cast<double>(length_) * growth);
      move_to(std::max(length_, std::min(expected, output_.longest)));
    }
    written_ = length_;
  }

  void write(const List& list, int64_t start) const {
    if (output_.dtype == kInt32) {
      std::ranges::copy(list.words, elements_.data_ptr<int32_t>() + start);
    } else if (!list.words.empty()) {
      std::memcpy(static_cast<int64_t*>(elements_.data_ptr()) + start, list.words.data(),
                  list.words.size() * sizeof(int64_t));
    }
  }

  Tensor finish() {
    if (elements_.numel() > length_ + length_ / 4) move_to(length_);
    return elements_.resize_(length_);
  }

 private:
  void move_to(int64_t capacity) {
    const Tensor moved = empty(capacity, output_.dtype);
    if (written_ > 0) moved.narrow(0, 0, written_).copy_(elements_.narrow(0, 0, written_));
    elements_ = moved;
  }

  Output output_;
  Tensor elements_;
  int64_t length_ = 0;
  int64_t written_ = 0;
};

}  // namespace

TextReader::TextReader(const Source& source) : stream_(source.open()) {
  constexpr size_t kSample = 1024;
  fill(kSample);
  LACUNA_REQUIRE(unread_.substr(0, kSample).find('\0') == std::string_view::npos,
                 "the file holds zero bytes, as UTF-16 and workbooks do. Save it as ASCII or UTF-8 "
                 "text, and let the name of an archive end as usual, such as in .zip.");
  if (unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
}

void TextReader::fill(size_t bytes) {
  if (is_all_in_view_ || unread_.size() >= bytes) return;
  // A little more spares the next few calls, and one byte past the end shows where it is.
  const size_t wanted = std::min(std::max(bytes - unread_.size(), kPieceBytes),
                                 stream_->left().value_or(SIZE_MAX - 1) + 1);
  if (unread_.size() + wanted > capacity_) {
    capacity_ = unread_.size() + wanted;
    auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
    std::ranges::copy(unread_, larger.get());
    buffer_ = std::move(larger);
  } else {
    std::memmove(buffer_.get(), unread_.data(), unread_.size());
  }
  const size_t got = stream_->read(&buffer_[unread_.size()], wanted);
  is_all_in_view_ = got < wanted;
  unread_ = {buffer_.get(), unread_.size() + got};
}

void TextReader::advance(size_t bytes, int64_t line) {
  if (bytes > 0) is_after_line_end_ = is_line_end(unread_[bytes - 1]);
  unread_.remove_prefix(bytes);
  bytes_read_ += bytes;
  line_ = line;
}

LineScanner TextReader::at_end(const Syntax& syntax) const {
  return {"", syntax, is_after_line_end_ ? line_ - 1 : line_};
}

std::vector<std::string_view> TextReader::peek_pieces(size_t count, const Syntax& syntax) {
  std::vector<std::string_view> pieces;
  for (fill(count * kPieceBytes + 1);; fill(std::min(2 * unread_.size(), kLongestLine + 1))) {
    for (std::string_view rest = unread_; pieces.size() < count;) {
      const size_t length = piece_length(rest, is_all_in_view_, syntax);
      if (length == 0) break;
      pieces.push_back(rest.substr(0, length));
      rest.remove_prefix(length);
    }
    if (!pieces.empty() || unread_.empty()) return pieces;
    LACUNA_REQUIRE(unread_.size() <= kLongestLine, "line {}: a line may be at most {} MiB long.",
                   line_, kLongestLine >> 20U);
  }
}

LineScanner TextReader::skip_to_line(const Syntax& syntax) {
  for (auto pieces = peek_pieces(1, syntax); !pieces.empty(); pieces = peek_pieces(1, syntax)) {
    LineScanner scanner(pieces[0], syntax, line_);
    const bool has_data = scanner.skip_to_data();
    advance(has_data ? scanner.whole_line().data() - unread_.data() : pieces[0].size(),
            scanner.line());
    if (has_data) return scanner;
  }
  return at_end(syntax);
}

LineScanner TextReader::next_line(const Syntax& syntax) {
  LineScanner scanner = skip_to_line(syntax);
  advance(scanner.whole_line().size(), line_);
  return scanner;
}

std::string_view TextReader::peek_line(const Syntax& syntax) {
  return skip_to_line(syntax).whole_line();
}

std::vector<std::string> TextReader::read_comments(std::string_view marks) {
  constexpr size_t kMostComments = 64;
  std::vector<std::string> comments;
  for (std::string_view line = peek_line({});
       !line.empty() && !LineScanner(line, {.comments = marks}, line_).skip_to_data();
       line = peek_line({})) {
    if (comments.size() == kMostComments) comments.erase(comments.begin());
    const size_t start = line.find_first_not_of(std::string(marks) + " \t");
    comments.emplace_back(line.substr(std::min(start, line.size()), kPieceBytes));
    advance(line.size(), line_);
  }
  return comments;
}

std::vector<Tensor> TextReader::read_pieces(const Syntax& syntax,
                                            std::initializer_list<Output> outputs,
                                            std::optional<Declared> declared,
                                            ReadPiece read_piece) {
  std::vector<Collector> collectors(outputs.begin(), outputs.end());
  std::vector<Piece> pieces;
  int64_t room = declared ? declared->records : INT64_MAX;
  const size_t at_once = std::min(kPiecesPerThread * get_num_threads(), kMostPieces);
  for (auto texts = peek_pieces(at_once, syntax); !texts.empty();
       texts = peek_pieces(at_once, syntax)) {
    pieces.resize(texts.size());
    const auto read = [&](size_t i, int64_t first_line) {
      for (List& list : pieces[i].lists) list.words.clear();
      LineScanner scanner(texts[i], syntax, first_line);
      pieces[i].records = read_piece(scanner, pieces[i].lists, room);
      if (scanner.skip_to_data()) {
        scanner.reject("more follows the {} {} that the header declares. Correct its sizes.",
                       declared->records, declared->noun);
      }
      pieces[i].line_ends = scanner.line() - first_line;
    };
    parallel_for(0, std::ssize(texts), 1, [&](int64_t i, int64_t) {
      try {
        read(i, 0);
        pieces[i].is_complete = true;
      } catch (const Error&) {
        pieces[i].is_complete = false;
      }
    });

    for (size_t i = 0; i < pieces.size(); ++i) {
      Piece& piece = pieces[i];
      // Only now are its first line and its share of the records known, which the error needs.
      if (!piece.is_complete || piece.records > room) read(i, line_);
      room -= piece.records;
      advance(texts[i].size(), line_ + piece.line_ends);
      for (size_t list = 0; list < collectors.size(); ++list)
        piece.starts[list] = collectors[list].reserve(piece.lists[list]);
    }

    // The rest of the text is expected to be a little denser than what came before.
    const std::optional<size_t> left = is_all_in_view_ ? 0 : stream_->left();
    const double rest =
        static_cast<double>(unread_.size() + left.value_or(0)) / static_cast<double>(bytes_read_);
    for (Collector& collector : collectors) collector.make_room(left ? 1 + 1.1 * rest : 2);
    parallel_for(0, std::ssize(pieces), 1, [&](int64_t i, int64_t) {
      for (size_t list = 0; list < collectors.size(); ++list)
        collectors[list].write(pieces[i].lists[list], pieces[i].starts[list]);
    });
  }
  if (declared && room > 0) {
    at_end(syntax).reject(
        "the file ends after {} of {} {}. It is truncated, or its header's sizes are wrong.",
        declared->records - room, declared->records, declared->noun);
  }

  std::vector<Tensor> vectors;
  vectors.reserve(collectors.size());
  for (Collector& collector : collectors) vectors.push_back(collector.finish());
  return vectors;
}

}  // namespace lacuna::io
