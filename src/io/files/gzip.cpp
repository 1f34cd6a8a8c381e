#include "io/files/gzip.h"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>

#include "support/check.h"

namespace lacuna::io {
namespace {

/// Adding 16 asks zlib for gzip's wrapping.
constexpr int kWindowBits = MAX_WBITS + 16;
constexpr int kMemoryLevel = 8;

void connect(z_stream& stream, std::string_view input, char* output, size_t room) {
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output);
  stream.avail_out = room;
}

class Gunzip : public Stream {
 public:
  explicit Gunzip(std::unique_ptr<Stream> packed) : packed_(std::move(packed)) {
    if (inflateInit2(&stream_, kWindowBits) != Z_OK) throw std::bad_alloc();
  }
  ~Gunzip() override { inflateEnd(&stream_); }

  size_t read(char* out, size_t count) override {
    size_t done = 0;
    while (done < count && has_input()) {
      const size_t room = std::min<size_t>(count - done, INT32_MAX);
      connect(stream_, input_, out + done, room);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      LACUNA_REQUIRE(status == Z_OK || status == Z_STREAM_END, "the gzip data is damaged: {}.",
                     stream_.msg != nullptr ? stream_.msg : zError(status));
      done += room - stream_.avail_out;
      input_.remove_prefix(input_.size() - stream_.avail_in);
      is_in_member_ = status == Z_OK;
      if (!is_in_member_) inflateReset(&stream_);
    }
    return done;
  }

 private:
  bool has_input() {
    do {
      // Archivers pad files with zeros.
      if (!is_in_member_)
        input_.remove_prefix(std::min(input_.find_first_not_of('\0'), input_.size()));
      if (!input_.empty()) return true;
      input_ = {block_.data(), packed_->read(block_.data(), block_.size())};
    } while (!input_.empty());
    LACUNA_REQUIRE(!is_in_member_, "the gzip data ends early: the file is truncated.");
    return false;
  }

  std::unique_ptr<Stream> packed_;
  z_stream stream_ = {};
  Block block_;
  std::string_view input_;
  bool is_in_member_ = false;
};

}  // namespace

std::string gzip(std::string_view text) {
  z_stream stream = {};
  // Digits hardly repeat, so a longer search would gain little.
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kWindowBits, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  connect(stream, text, packed.data(), packed.size());
  LACUNA_REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib could not compress the text.");
  packed.resize(stream.total_out);
  return packed;
}

std::unique_ptr<Stream> gunzip(std::unique_ptr<Stream> packed) {
  return std::make_unique<Gunzip>(std::move(packed));
}

}  // namespace lacuna::io
