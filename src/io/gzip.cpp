#include "io/gzip.h"

#include <array>
#include <memory>
#include <new>

#include "support/check.h"

namespace lacuna::io {
namespace {

/// Adding 16 asks zlib for gzip's wrapping.
constexpr int kWindowBits = MAX_WBITS + 16;
constexpr int kMemoryLevel = 8;
constexpr size_t kStep = 1 << 16;

void connect(z_stream& stream, std::string_view input, char* output, size_t room) {
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(output);
  stream.avail_out = room;
}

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
  LACUNA_CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib could not compress the text.");
  packed.resize(stream.total_out);
  return packed;
}

Gunzip::Gunzip(std::string_view bytes) : rest_(bytes) {
  if (inflateInit2(&stream_, kWindowBits) != Z_OK) throw std::bad_alloc();
}

void Gunzip::append_to(std::string& text) {
  const std::string_view input = rest_.substr(0, kStep);
  std::array<char, kStep> output;
  connect(stream_, input, output.data(), output.size());
  const int status = inflate(&stream_, Z_NO_FLUSH);
  LACUNA_CHECK(status != Z_BUF_ERROR, "the gzip data ends early: the file is truncated.");
  LACUNA_CHECK(status == Z_OK || status == Z_STREAM_END, "the gzip data is damaged: {}.",
               stream_.msg != nullptr ? stream_.msg : zError(status));
  text.append(output.data(), output.size() - stream_.avail_out);
  rest_.remove_prefix(input.size() - stream_.avail_in);
  if (status != Z_STREAM_END) return;
  // Archivers pad files with zeros.
  is_done_ = rest_.find_first_not_of('\0') == std::string_view::npos;
  inflateReset(&stream_);
}

}  // namespace lacuna::io
