#include "io/binary/npz.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "io/formats.h"
#include "io/text/words.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

const std::string kSuffix = ".npy";
constexpr size_t kSmallFile = 1 << 16;
constexpr int64_t kMaxTasks = 16;

/// Members that claim to inflate by more are counted before they are believed.
constexpr size_t kTrustedRatio = 16;
/// More than deflate can reach.
constexpr size_t kImpossibleRatio = 1100;

std::unique_ptr<ArchiveReader> open_zip(const InputFile& file) {
  return std::make_unique<ArchiveReader>(std::make_unique<FileStream>(file),
                                         ArchiveReader::Kind::Zip);
}

template <class Body>
void naming_array(const std::string& name, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    fail_again(error, "array {}: {}", quote_name(name), error.what());
  }
}

void read_member(Stream& member, size_t size, FunctionRef<void(ByteStream)> use) {
  use({size, [&](char* out, size_t count) {
         LACUNA_REQUIRE(member.read(out, count) == count,
                        "it holds less than the {} bytes that the archive claims.", size);
       }});
  // Reading at the end has the checksum compared.
  char beyond = 0;
  LACUNA_REQUIRE(member.read(&beyond, 1) == 0,
                 "it holds more than the {} bytes that the archive claims.", size);
}

std::string contents_of(Stream& member, size_t size) {
  std::string contents(size, '\0');
  read_member(member, size, [&](ByteStream bytes) { bytes.take(contents.data(), size); });
  return contents;
}

void skip_all(size_t /*array*/, ByteStream bytes) {
  Stream::Block unused;
  while (bytes.left > 0) bytes.take(unused.data(), std::min(bytes.left, unused.size()));
}

}  // namespace

NpzReader::NpzReader(const InputFile& file) : file_(file) {
  const std::unique_ptr<ArchiveReader> archive = open_zip(file);
  size_t room = kSmallFile;
  for (size_t position = 0; auto member = archive->next(); ++position) {
    std::string& name = member->name;
    LACUNA_REQUIRE(!name.ends_with("/data.pkl"),
                   "this is a zip archive, as torch.save writes. Save the tensors with "
                   "safetensors.torch.save_file.");
    // Archivers add folders and notes of their own.
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    name.resize(name.size() - kSuffix.size());
    LACUNA_REQUIRE(!contains(name), "there are two arrays named {}.", quote_name(name));
    // Members that overlap would let a small file fill any amount of memory.
    LACUNA_REQUIRE(member->size <= kImpossibleRatio * file.size() - claimed_bytes_,
                   "the arrays up to {} claim more bytes than the zip archive can hold.",
                   quote_name(name));
    claimed_bytes_ += member->size;
    Member& listed = members_.insert(name, Member{position, member->size, {}});
    if (listed.size > room) continue;
    room -= listed.size;
    naming_array(name, [&] { listed.bytes = contents_of(*archive, listed.size); });
  }
}

void NpzReader::unpack(const std::vector<std::string>& names,
                       FunctionRef<void(size_t, ByteStream)> use) const {
  // An archive is only read forwards, and by one thread.
  std::vector<size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return members_[names[i]].position; });
  const int64_t count = std::ssize(names);
  const int64_t grain = file_.size() < kSmallFile ? count : (count + kMaxTasks - 1) / kMaxTasks;
  parallel_for(0, count, grain, [&](int64_t first, int64_t last) {
    std::unique_ptr<ArchiveReader> archive;
    size_t passed = 0;
    for (const size_t i : std::span(order).subspan(first, last - first)) {
      const Member& member = members_[names[i]];
      const auto read_from = [&](Stream& stream) {
        read_member(stream, member.size, [&](ByteStream bytes) { use(i, bytes); });
      };
      naming_array(names[i], [&] {
        if (member.bytes) {
          const InputFile kept = InputFile::in_memory(*member.bytes);
          FileStream stream(kept);
          return read_from(stream);
        }
        if (!archive) archive = open_zip(file_);
        for (; passed <= member.position; ++passed) archive->next();
        read_from(*archive);
      });
    }
  });
}

void NpzReader::read(const std::vector<std::string>& names,
                     FunctionRef<void(size_t, ByteStream)> use) const {
  for (const std::string& name : names) {
    if (contains(name)) continue;
    std::string known;
    for (const auto& member : members_) known += (known.empty() ? "" : ", ") + member.key();
    fail("there is no array {}, only {}.", quote_name(name), quote_name(known));
  }
  if (claimed_bytes_ > kTrustedRatio * file_.size()) unpack(names, &skip_all);
  unpack(names, use);
}

std::vector<Tensor> NpzReader::arrays(const std::vector<std::string>& names) const {
  std::vector<Tensor> arrays(names.size());
  read(names, [&](size_t i, ByteStream bytes) { arrays[i] = read_npy_stream(bytes); });
  return arrays;
}

std::string NpzReader::word(const std::string& name) const {
  constexpr size_t kLongest = 1024;
  std::string text;
  read({name}, [&](size_t, ByteStream bytes) {
    LACUNA_REQUIRE(bytes.left <= kLongest, "it should be one word, but has {} bytes.", bytes.left);
    text.resize(bytes.left);
    bytes.take(text.data(), text.size());
  });
  // A line end closes the header, and a string pads each letter with zeros.
  text.erase(0, text.rfind('\n') + 1);
  std::erase(text, '\0');
  return text;
}

NamedTensors read_npz_arrays(const InputFile& file, const std::vector<std::string>& names) {
  const NpzReader npz(file);
  NamedTensors arrays;
  for (const std::string& name : names.empty() ? npz.names() : names) {
    if (!arrays.contains(name)) arrays.insert(name, Tensor());
  }
  try {
    const std::vector<std::string> wanted = arrays.keys();
    const std::vector<Tensor> found = npz.arrays(wanted);
    for (size_t i = 0; i < wanted.size(); ++i) arrays[wanted[i]] = found[i];
    return arrays;
  } catch (const Error& error) {
    if (!names.empty()) throw;
    fail_again(error, "{} {}", error.what(),
               npz.contains("format") ? "Read a sparse matrix of SciPy's with io::load."
                                      : "To do without it, list the names to read.");
  }
}

void write_npz_images(const NpyImages& images, const std::filesystem::path& path, bool compress) {
  std::vector<ZipMember> members;
  for (const auto& [name, image] : images) {
    LACUNA_REQUIRE(
        name.find('\0') == std::string::npos && name.size() + kSuffix.size() <= UINT16_MAX,
        "the name {} holds a zero byte or is too long. Choose another.", quote_name(name));
    members.push_back({name + kSuffix, {image.header, image.body()}});
  }
  write_zip(members, path, compress);
}

void write_npz_arrays(const NamedTensors& arrays, const std::filesystem::path& path,
                      bool compress) {
  LACUNA_REQUIRE(!arrays.is_empty(), "there are no tensors. Pass at least one.");
  NpyImages images;
  for (const auto& item : arrays) {
    LACUNA_REQUIRE(item->defined() && item->layout() == kStrided,
                   "tensor {} is undefined or sparse. Use io::save_safetensors for sparse ones.",
                   quote_name(item.key()));
    images.emplace_back(item.key(), npy_image(*item));
  }
  write_npz_images(images, path, compress);
}

}  // namespace lacuna::io
