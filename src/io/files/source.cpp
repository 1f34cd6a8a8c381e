#include "io/files/source.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "io/files/gzip.h"
#include "io/text/words.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

namespace fs = std::filesystem;
using Kind = ArchiveReader::Kind;

/// How the names of the files start that only accompany an archive's data.
constexpr std::array<std::string_view, 4> kNotes = {".", "readme", "license", "meta."};
constexpr size_t kMostListedMembers = 20;

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

fs::path without_compression(const fs::path& path) {
  return compression_of(path).empty() ? path.filename() : path.stem();
}

bool names_archive(const fs::path& path) {
  const std::string extension = extension_of(without_compression(path));
  return extension == ".tar" || extension == ".tgz" || extension_of(path) == ".zip";
}

/// The archive that `path` leads through, or else all of it.
fs::path path_on_disk(const fs::path& path) {
  std::error_code error;
  for (fs::path outer = path; outer.has_relative_path(); outer = outer.parent_path()) {
    if (names_archive(outer) && fs::is_regular_file(outer, error)) return outer;
  }
  return path;
}

bool is_note(const fs::path& member) {
  const std::string name = lower_case(member.filename().string());
  return std::ranges::any_of(kNotes, [&](auto start) { return name.starts_with(start); });
}

/// Browsers unpack gzip and keep its name, so for gzip the first bytes decide.
template <class Open>
std::unique_ptr<Stream> decompressed(const Open& open, const std::string& compression) {
  std::array<char, 2> start = {};
  open()->read(start.data(), start.size());
  std::unique_ptr<Stream> stream = open();
  if (is_gzip({start.data(), start.size()})) return gunzip(std::move(stream));
  if (compression.empty() || compression == ".gz") return stream;
  auto contents = std::make_unique<ArchiveReader>(std::move(stream), Kind::CsrView);
  contents->next();
  return contents;
}

}  // namespace

std::string compression_of(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".gz" || extension == ".bz2" || extension == ".xz" || extension == ".zst"
             ? extension
             : "";
}

Source::Source(const fs::path& path, bool keeps_zip) : name_(path_on_disk(path)), file_(name_) {
  LACUNA_REQUIRE(file_.size() > 0, "the file is empty.");
  member_ = file_.unless_changed([&] {
    return path != name_ || is_archive(keeps_zip) ? choose_member(path.lexically_relative(name_))
                                                  : "";
  });
}

Source::Source(std::string bytes, fs::path name)
    : name_(std::move(name)), file_(InputFile::in_memory(std::move(bytes))) {
  if (is_archive(false)) member_ = choose_member(".");
}

bool Source::is_archive(bool keeps_zip) const {
  if (!names_archive(name_)) return false;
  if (extension_of(name_) == ".zip") return !keeps_zip && file_.text(0, 4) == "PK\3\4";
  constexpr std::string_view kTarMark = "ustar";
  constexpr size_t kTarMarkStart = 257;
  std::string start(kTarMarkStart + kTarMark.size(), '\0');
  open_file()->read(start.data(), start.size());
  return start.ends_with(kTarMark);
}

std::string Source::extension() const {
  return extension_of(without_compression(member_.empty() ? name_ : fs::path(member_)));
}

std::unique_ptr<Stream> Source::open_file() const {
  return decompressed([&] { return std::make_unique<FileStream>(file_); }, compression_of(name_));
}

std::unique_ptr<ArchiveReader> Source::open_archive() const {
  if (extension_of(name_) == ".zip")
    return std::make_unique<ArchiveReader>(std::make_unique<FileStream>(file_), Kind::Zip);
  return std::make_unique<ArchiveReader>(open_file(), Kind::Tar);
}

std::string Source::choose_member(const fs::path& wanted) const {
  // SuiteSparse ships right-hand sides and coordinates beside each matrix.
  const fs::path matrix = without_compression(name_).replace_extension(".mtx");
  std::vector<std::string> data;
  std::vector<std::string> chosen;
  for (const auto archive = open_archive(); const auto member = archive->next();) {
    const fs::path path = fs::path(member->name).lexically_normal();
    if (!is_note(path)) data.push_back(member->name);
    if (wanted == "." ? path.filename() == matrix : path == wanted) chosen.push_back(member->name);
  }
  if (chosen.size() == 1) return chosen[0];
  if (wanted == "." && data.size() == 1) return data[0];
  LACUNA_REQUIRE(!data.empty(), "the archive holds no data.");
  std::string listed;
  for (size_t i = 0; i < std::min(data.size(), kMostListedMembers); ++i)
    listed += (i == 0 ? "" : ", ") + quote_name(data[i]);
  fail("the path names no single file of the archive, which holds {}{}. Go on to one, as in {}.",
       listed, data.size() > kMostListedMembers ? " and more" : "",
       quote_name((name_.filename() / data[0]).string()));
}

std::unique_ptr<Stream> Source::open() const {
  if (member_.empty()) return open_file();
  const auto open_member = [&]() -> std::unique_ptr<Stream> {
    std::unique_ptr<ArchiveReader> archive = open_archive();
    LACUNA_REQUIRE(archive->find(member_), "the archive has lost {}.", quote_name(member_));
    return archive;
  };
  const std::string compression = compression_of(member_);
  return compression.empty() ? open_member() : decompressed(open_member, compression);
}

InputFile Source::unpacked() const {
  std::string bytes;
  Stream::Block block;
  const std::unique_ptr<Stream> stream = open();
  for (size_t count = block.size(); count == block.size();) {
    count = stream->read(block.data(), block.size());
    bytes.append(block.data(), count);
  }
  return InputFile::in_memory(std::move(bytes));
}

}  // namespace lacuna::io
