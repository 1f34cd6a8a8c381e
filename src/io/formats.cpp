// The public functions, and which format a file's name asks for.

#include "io/formats.h"

#include <array>
#include <string>
#include <string_view>

#include "io/mapped_file.h"
#include "io/words.h"

namespace lacuna::io {
namespace {

namespace fs = std::filesystem;

struct Format {
  enum class Packing : uint8_t { None, Gzip, Zip };

  std::string_view extension;
  Packing packing;
  Tensor (*read)(std::string_view bytes);
  void (*write)(const Tensor& tensor, const fs::path& path, bool compress);
};
using Packing = Format::Packing;

constexpr std::array kFormats = {
    Format{".mtx", Packing::Gzip, read_matrix_market, write_matrix_market},
    Format{".smtx", Packing::Gzip, read_smtx, write_smtx},
    Format{".npz", Packing::Zip, read_npz, write_npz},
    Format{".npy", Packing::None, read_npy,
           [](const Tensor& tensor, const fs::path& path, bool) { write_npy(tensor, path); }},
    Format{".safetensors", Packing::None,
           [](std::string_view bytes) { return only_tensor(read_safetensors(bytes).tensors); },
           [](const Tensor& tensor, const fs::path& path, bool) {
             write_safetensors({{kValueKey, tensor}}, {}, path);
           }}};

struct Compression {
  std::string_view extension;
  std::string_view program;
};
constexpr std::array kOtherCompressions = {Compression{".bz2", "bzip2"}, Compression{".xz", "xz"},
                                           Compression{".zst", "zstd"}};

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }
bool names_gzip(const fs::path& path) { return extension_of(path) == ".gz"; }

void check_compression(const fs::path& path) {
  for (const auto& [extension, program] : kOtherCompressions) {
    LACUNA_CHECK(extension_of(path) != extension,
                 "files compressed with {0} are not supported. Unpack one with `{0} -d`, or use "
                 "gzip.",
                 program);
  }
}

const Format& format_of(const fs::path& path) {
  const std::string extension = extension_of(names_gzip(path) ? path.stem() : path);
  for (const Format& format : kFormats) {
    if (extension != format.extension) continue;
    LACUNA_CHECK(!names_gzip(path) || format.packing == Packing::Gzip,
                 "gzip serves only the text formats, not {}. Unpack such a file with `gzip -d`.",
                 extension);
    return format;
  }
  fail(
      "the extension {} names no supported format. Use .mtx (Matrix Market), .npy (NumPy), .npz "
      "(SciPy), .smtx or .safetensors. Other text has readers of its own: io::load_edge_list and "
      "io::load_libsvm.",
      quote(extension));
}

template <class Read>
auto read_file(const char* op, const fs::path& path, const Read& read) {
  return naming_file(op, path, [&] {
    const MappedFile file(path);
    check_compression(path);
    LACUNA_CHECK(!file.bytes().empty(), "the file is empty.");
    return read(file.bytes());
  });
}

}  // namespace

Tensor load(const fs::path& path) {
  return read_file("io::load", path, [&](auto bytes) { return format_of(path).read(bytes); });
}

NamedTensors load_npz(const fs::path& path, const std::vector<std::string>& names) {
  return read_file("io::load_npz", path, [&](auto bytes) { return read_npz_arrays(bytes, names); });
}

Safetensors load_safetensors(const fs::path& path) {
  return read_file("io::load_safetensors", path, read_safetensors);
}

EdgeList load_edge_list(const fs::path& path, const EdgeListOptions& options) {
  return read_file("io::load_edge_list", path,
                   [&](auto bytes) { return read_edge_list(bytes, options); });
}

Libsvm load_libsvm(const fs::path& path, const LibsvmOptions& options) {
  return read_file("io::load_libsvm", path,
                   [&](auto bytes) { return read_libsvm(bytes, options); });
}

void save(const Tensor& tensor, const fs::path& path, const SaveOptions& options) {
  naming_file("io::save", path, [&] {
    LACUNA_CHECK(tensor.defined(), "the tensor is undefined. Give it a value.");
    check_compression(path);
    const Format& format = format_of(path);
    LACUNA_CHECK(!options.compress() || format.packing == Packing::Zip || names_gzip(path),
                 "compress is for .npz files. To compress a text format, add .gz to its name.");
    format.write(tensor.detach().cpu(), path, options.compress() || names_gzip(path));
  });
}

void save_npz(const NamedTensors& tensors, const fs::path& path, const SaveOptions& options) {
  naming_file("io::save_npz", path, [&] { write_npz_arrays(tensors, path, options.compress()); });
}

void save_safetensors(const NamedTensors& tensors, const fs::path& path, const Metadata& metadata) {
  naming_file("io::save_safetensors", path, [&] { write_safetensors(tensors, metadata, path); });
}

}  // namespace lacuna::io
