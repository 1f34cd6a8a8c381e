#include "io/files/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <cstdio>
#include <new>
#include <utility>

#include "io/files/atomic_file.h"
#include "io/text/words.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

/// What has just been summed for the checksum is then written from the cache.
constexpr size_t kWriteStep = 1 << 19;

/// libarchive converts names by the thread's locale, which by default knows ASCII alone.
class Utf8Names {
 public:
  Utf8Names() {
    static const auto utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() { uselocale(previous_); }

 private:
  locale_t previous_;
};

template <class Body>
la_ssize_t keeping_failure(std::exception_ptr& failure, const Body& body) {
  try {
    return static_cast<la_ssize_t>(body());
  } catch (...) {
    failure = std::current_exception();
    return ARCHIVE_FATAL;
  }
}

std::string_view cause_of_error(::archive* archive) {
  const char* const cause = archive_error_string(archive);
  const std::string_view text = cause != nullptr ? cause : "no cause is given";
  return text.substr(0, text.find('\n'));
}

class ZipWriter {
 public:
  ZipWriter(const std::filesystem::path& path, bool compress) : file_(path) {
    if (!archive_) throw std::bad_alloc();
    ::archive* const zip = archive_.get();
    check(archive_write_set_format_zip(zip) == ARCHIVE_OK &&
          archive_write_set_options(zip, compress ? "compression=deflate" : "compression=store") ==
              ARCHIVE_OK &&
          archive_write_set_bytes_per_block(zip, 0) == ARCHIVE_OK &&
          archive_write_open(zip, this, nullptr, write, nullptr) == ARCHIVE_OK);
  }

  void add(const ZipMember& member) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    if (!entry) throw std::bad_alloc();
    archive_entry_set_pathname(entry.get(), member.name.c_str());
    // A reader takes a backslash for a slash.
    LACUNA_REQUIRE(archive_entry_pathname_w(entry.get()) != nullptr &&
                       member.name.find('\\') == std::string::npos,
                   "cannot add {}. A name must be UTF-8, without a backslash.",
                   quote_name(member.name));
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(member.parts[0]) + std::ssize(member.parts[1]));
    check(archive_write_header(archive_.get(), entry.get()) == ARCHIVE_OK);
    for (const std::string_view part : member.parts) {
      for (size_t start = 0; start < part.size(); start += kWriteStep) {
        const std::string_view step = part.substr(start, kWriteStep);
        check(archive_write_data(archive_.get(), step.data(), step.size()) == std::ssize(step));
      }
    }
  }

  void commit() {
    check(archive_write_close(archive_.get()) == ARCHIVE_OK);
    file_.write(pending_);
    file_.commit();
  }

 private:
  static la_ssize_t write(::archive* /*archive*/, void* self, const void* data, size_t count) {
    auto& writer = *static_cast<ZipWriter*>(self);
    return keeping_failure(writer.failure_, [&] {
      writer.append({static_cast<const char*>(data), count});
      return count;
    });
  }

  /// Headers come a few bytes at a time.
  void append(std::string_view bytes) {
    if (pending_.size() + bytes.size() < Stream::kBlockBytes) {
      pending_ += bytes;
    } else {
      file_.write(std::exchange(pending_, {}));
      file_.write(bytes);
    }
  }

  void check(bool succeeded) const {
    if (failure_) std::rethrow_exception(failure_);
    LACUNA_REQUIRE(succeeded, "cannot write the zip archive: {}.", cause_of_error(archive_.get()));
  }

  Utf8Names names_;
  AtomicFile file_;
  std::string pending_;
  std::exception_ptr failure_;
  /// Last, because freeing it may still write.
  ArchiveHandle archive_ = {archive_write_new(), archive_write_free};
};

la_int64_t seek_in(FileStream& file, la_int64_t offset, int origin) {
  const size_t base = origin == SEEK_SET   ? 0
                      : origin == SEEK_CUR ? file.position()
                                           : file.position() + *file.left();
  file.seek(base + offset);
  return static_cast<la_int64_t>(file.position());
}

}  // namespace

ArchiveReader::ArchiveReader(std::unique_ptr<Stream> input, Kind kind)
    : input_(std::move(input)), kind_(kind), archive_(archive_read_new(), archive_read_free) {
  if (!archive_) throw std::bad_alloc();
  ::archive* const archive = archive_.get();
  if (kind == Kind::Zip) {
    archive_read_support_format_zip_seekable(archive);
    archive_read_set_seek_callback(archive, [](::archive*, void* self, la_int64_t by, int origin) {
      auto& file = static_cast<FileStream&>(*static_cast<ArchiveReader*>(self)->input_);
      return seek_in(file, by, origin);
    });
  } else if (kind == Kind::Tar) {
    archive_read_support_format_tar(archive);
  } else {
    archive_read_support_format_raw(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
  }
  const auto read_block = [](::archive*, void* self, const void** block) {
    auto& reader = *static_cast<ArchiveReader*>(self);
    *block = reader.block_.data();
    return keeping_failure(reader.failure_,
                           [&] { return reader.input_->read(reader.block_.data(), kBlockBytes); });
  };
  check(archive_read_open(archive, this, nullptr, read_block, nullptr) == ARCHIVE_OK);
}

void ArchiveReader::check(bool succeeded) const {
  if (failure_) std::rethrow_exception(failure_);
  LACUNA_REQUIRE(succeeded, "cannot unpack it: {}. The file is truncated, damaged or misnamed.",
                 cause_of_error(archive_.get()));
}

std::optional<ArchiveReader::Member> ArchiveReader::next() {
  const Utf8Names names;
  for (archive_entry* entry = nullptr;;) {
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) return std::nullopt;
    check(status == ARCHIVE_OK && archive_entry_pathname(entry) != nullptr);
    if (archive_entry_filetype(entry) == AE_IFREG)
      return Member{archive_entry_pathname(entry), static_cast<size_t>(archive_entry_size(entry))};
  }
}

bool ArchiveReader::find(std::string_view name) {
  while (const auto member = next()) {
    if (member->name == name) return true;
  }
  return false;
}

size_t ArchiveReader::read(char* out, size_t count) {
  size_t done = 0;
  for (la_ssize_t got = 1; done < count && got > 0; done += got) {
    got = archive_read_data(archive_.get(), out + done, count - done);
    check(got >= 0);
  }
  // The checksum of a compressed tar archive is at the end of it all.
  if (done < count && kind_ == Kind::Tar) input_->skip_rest();
  return done;
}

void write_zip(const std::vector<ZipMember>& members, const std::filesystem::path& path,
               bool compress) {
  ZipWriter zip(path, compress);
  for (const ZipMember& member : members) zip.add(member);
  zip.commit();
}

}  // namespace lacuna::io
