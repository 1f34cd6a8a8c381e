#include "io/archive.h"

#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <new>

#include "io/atomic_file.h"
#include "io/words.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

/// A member that claims to inflate by more is counted before it is believed.
constexpr uint64_t kTrustedRatio = 16;
constexpr size_t kSkipStep = 1 << 16;
constexpr size_t kWriteStep = 1 << 19;
/// The first day that the format knows, 1 January 1980.
constexpr zip_uint16_t kFirstDosDate = 0x21;

struct ZipError : zip_error_t {
  ZipError() { zip_error_init(this); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(this); }
};

/// Takes over `source`.
ZipHandle open_archive(zip_source_t* source, int flags) {
  if (source == nullptr) throw std::bad_alloc();
  ZipError error;
  ZipHandle archive(zip_open_from_source(source, flags, &error), zip_discard);
  if (archive) return archive;
  zip_source_free(source);
  fail("cannot open the zip archive: {}. The file is truncated, or is no .npz.",
       zip_error_strerror(&error));
}

zip_stat_t describe(zip_t* archive, size_t member) {
  zip_stat_t facts;
  LACUNA_CHECK(zip_stat_index(archive, member, 0, &facts) == 0, "the zip archive is damaged: {}.",
               zip_strerror(archive));
  return facts;
}

void read_member(zip_t* archive, size_t member, size_t size, FunctionRef<void(ByteStream)> use) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, member, 0),
                                                               zip_fclose);
  LACUNA_CHECK(file, "cannot unpack it: {}.", zip_strerror(archive));
  const auto read_some = [&](char* out, size_t count) {
    // libzip 1.7 gives zlib a length of 32 bits.
    const zip_int64_t got = zip_fread(file.get(), out, std::min<size_t>(count, INT32_MAX));
    LACUNA_CHECK(got >= 0, "it is damaged: {}.", zip_file_strerror(file.get()));
    return static_cast<size_t>(got);
  };
  const auto copy = [&](char* out, size_t count) {
    for (size_t done = 0, got = 0; done < count; done += got) {
      got = read_some(out + done, count - done);
      LACUNA_CHECK(got > 0, "it holds less than the {} bytes that the archive claims.", size);
    }
  };
  use({size, copy});
  // Reading at the end makes libzip compare the checksum.
  char beyond = 0;
  LACUNA_CHECK(read_some(&beyond, 1) == 0,
               "it holds more than the {} bytes that the archive claims.", size);
}

void skip_all(ByteStream bytes) {
  std::array<char, kSkipStep> unused;
  while (bytes.left > 0) bytes.take(unused.data(), std::min(bytes.left, unused.size()));
}

/// Shows libzip an `AtomicFile` as an archive that does not exist yet.
class Destination {
 public:
  explicit Destination(const std::filesystem::path& path) : file_(path) {}

  zip_source_t* source() { return zip_source_function_create(obey, this, &error_); }
  void rethrow_failure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static zip_int64_t obey(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& destination = *static_cast<Destination*>(self);
    // No exception may pass through C.
    try {
      return destination.run(command, data, length);
    } catch (...) {
      destination.failure_ = std::current_exception();
      zip_error_set(&destination.error_, ZIP_ER_WRITE, EIO);
      return -1;
    }
  }

  zip_int64_t run(zip_source_cmd_t command, void* data, zip_uint64_t length) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        zip_error_set(&error_, ZIP_ER_READ, ENOENT);
        return -1;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, length);
      case ZIP_SOURCE_WRITE:
        // libzip writes 8 KiB at a time.
        pending_.append(static_cast<const char*>(data), length);
        if (pending_.size() >= kWriteStep) flush();
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_SEEK_WRITE:
        flush();
        position_ = zip_source_seek_compute_offset(position_, file_.size(), data, length, &error_);
        return position_ < 0 ? -1 : 0;
      case ZIP_SOURCE_TELL_WRITE:
        return position_ + std::ssize(pending_);
      case ZIP_SOURCE_COMMIT_WRITE:
        flush();
        file_.commit();
        return 0;
      default:
        return 0;
    }
  }

  void flush() {
    file_.write_at(position_, pending_);
    position_ += std::ssize(pending_);
    pending_.clear();
  }

  AtomicFile file_;
  /// Where `pending_` belongs.
  zip_int64_t position_ = 0;
  std::string pending_;
  ZipError error_;
  std::exception_ptr failure_;
};

void add_member(zip_t* archive, const ZipMember& member, bool compress) {
  std::vector<zip_buffer_fragment_t> fragments;
  for (const std::string_view part : member.parts) {
    if (!part.empty())
      fragments.push_back(
          {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())), part.size()});
  }
  zip_source_t* const source =
      zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  const zip_int64_t index = zip_file_add(archive, member.name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  // The level is zlib's default, and NumPy's. That of libzip is the slowest.
  LACUNA_CHECK(
      index >= 0 &&
          zip_set_file_compression(archive, index, compress ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                   compress ? 6 : 0) == 0 &&
          zip_file_set_dostime(archive, index, 0, kFirstDosDate, 0) == 0,
      "cannot add {}: {}. A name must be UTF-8.", quote_name(member.name), zip_strerror(archive));
}

}  // namespace

ZipReader::ZipReader(std::string_view bytes)
    : archive_(open_archive(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                            ZIP_RDONLY)) {
  uint64_t room = bytes.size();
  for (zip_int64_t member = 0; member < zip_get_num_entries(archive_.get(), 0); ++member) {
    const zip_stat_t facts = describe(archive_.get(), member);
    // Members that overlap would let a small file fill any amount of memory.
    LACUNA_CHECK(facts.comp_size <= room,
                 "the members up to {} claim more bytes than the zip archive has.",
                 quote_name(facts.name));
    room -= facts.comp_size;
    names_.emplace_back(facts.name);
  }
}

void ZipReader::read(size_t member, FunctionRef<void(ByteStream)> use) const {
  const zip_stat_t facts = describe(archive_.get(), member);
  // Other methods inflate without a bound, and NumPy writes none.
  LACUNA_CHECK(facts.comp_method == ZIP_CM_STORE || facts.comp_method == ZIP_CM_DEFLATE,
               "it is packed by method {}, not deflate. Write the file with NumPy or SciPy.",
               facts.comp_method);
  if (facts.size > kTrustedRatio * facts.comp_size)
    read_member(archive_.get(), member, facts.size, &skip_all);
  read_member(archive_.get(), member, facts.size, use);
}

void write_zip(const std::vector<ZipMember>& members, const std::filesystem::path& path,
               bool compress) {
  Destination destination(path);
  ZipHandle archive = open_archive(destination.source(), ZIP_CREATE | ZIP_TRUNCATE);
  for (const ZipMember& member : members) add_member(archive.get(), member, compress);
  if (zip_close(archive.get()) != 0) {
    destination.rethrow_failure();
    fail("cannot write the zip archive: {}.", zip_strerror(archive.get()));
  }
  // Closing has freed it.
  [[maybe_unused]] const zip_t* const closed = archive.release();
}

}  // namespace lacuna::io
