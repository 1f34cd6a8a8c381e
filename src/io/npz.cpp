#include "io/npz.h"

#include <algorithm>
#include <optional>

#include "io/formats.h"
#include "io/words.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

const std::string kSuffix = ".npy";
constexpr size_t kSmallFile = 1 << 16;
constexpr int64_t kMaxTasks = 16;

}  // namespace

NpzReader::NpzReader(std::string_view bytes) : bytes_(bytes), archive_(bytes) {
  for (size_t member = 0; member < archive_.names().size(); ++member) {
    std::string name = archive_.names()[member];
    LACUNA_CHECK(!name.ends_with("/data.pkl"),
                 "this is a zip archive, as torch.save writes. Save the tensors with "
                 "safetensors.torch.save_file.");
    // Archivers add folders and notes of their own.
    if (!name.ends_with(kSuffix) || name.starts_with("__MACOSX/")) continue;
    name.resize(name.size() - kSuffix.size());
    LACUNA_CHECK(!contains(name), "there are two arrays named {}.", quote_name(name));
    members_.insert(name, member);
  }
}

void NpzReader::read(const ZipReader& archive, const std::string& name,
                     FunctionRef<void(ByteStream)> use) const {
  if (!contains(name)) {
    std::string known;
    for (const auto& member : members_) known += (known.empty() ? "" : ", ") + member.key();
    fail("there is no array {}, only {}.", quote_name(name), quote_name(known));
  }
  try {
    archive.read(members_[name], use);
  } catch (const Error& error) {
    fail("array {}: {}", quote_name(name), error.what());
  }
}

std::vector<Tensor> NpzReader::arrays(const std::vector<std::string>& names) const {
  std::vector<Tensor> arrays(names.size());
  const int64_t count = std::ssize(names);
  const int64_t grain = bytes_.size() < kSmallFile ? count : (count + kMaxTasks - 1) / kMaxTasks;
  parallel_for(0, count, grain, [&](int64_t first, int64_t last) {
    // libzip does not let threads share an archive.
    const auto own = first == 0 ? std::nullopt : std::make_optional<ZipReader>(bytes_);
    for (int64_t i = first; i < last; ++i) {
      read(own ? *own : archive_, names[i],
           [&](ByteStream bytes) { arrays[i] = read_npy_stream(bytes); });
    }
  });
  return arrays;
}

std::string NpzReader::word(const std::string& name) const {
  constexpr size_t kLongest = 1024;
  std::string text;
  read(archive_, name, [&](ByteStream bytes) {
    LACUNA_CHECK(bytes.left <= kLongest, "it should be one word, but has {} bytes.", bytes.left);
    text.resize(bytes.left);
    bytes.take(text.data(), text.size());
  });
  // A line end closes the header, and a string pads each letter with zeros.
  text.erase(0, text.rfind('\n') + 1);
  std::erase(text, '\0');
  return text;
}

NamedTensors read_npz_arrays(std::string_view bytes, const std::vector<std::string>& names) {
  const NpzReader file(bytes);
  const std::vector<std::string> wanted = names.empty() ? file.names() : names;
  try {
    const std::vector<Tensor> found = file.arrays(wanted);
    NamedTensors arrays;
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!arrays.contains(wanted[i])) arrays.insert(wanted[i], found[i]);
    }
    return arrays;
  } catch (const Error& error) {
    if (!names.empty()) throw;
    fail("{} {}", error.what(),
         file.contains("format") ? "Read a sparse matrix of SciPy's with io::load."
                                 : "To do without it, list the names to read.");
  }
}

void write_npz_images(const NpyImages& images, const std::filesystem::path& path, bool compress) {
  std::vector<ZipMember> members;
  for (const auto& [name, image] : images) {
    LACUNA_CHECK(name.find('\0') == std::string::npos && name.size() + kSuffix.size() <= UINT16_MAX,
                 "the name {} holds a zero byte or is too long. Choose another.", quote_name(name));
    members.push_back({name + kSuffix, {image.header, image.body()}});
  }
  write_zip(members, path, compress);
}

void write_npz_arrays(const NamedTensors& arrays, const std::filesystem::path& path,
                      bool compress) {
  LACUNA_CHECK(!arrays.is_empty(), "there are no tensors. Pass at least one.");
  NpyImages images;
  for (const auto& item : arrays) {
    LACUNA_CHECK(item->defined() && item->layout() == kStrided,
                 "tensor {} is undefined or sparse. Use io::save_safetensors for sparse ones.",
                 quote_name(item.key()));
    images.emplace_back(item.key(), npy_image(*item));
  }
  write_npz_images(images, path, compress);
}

}  // namespace lacuna::io
