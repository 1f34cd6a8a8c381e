// The public functions, and which format a file's name asks for.

#include "io/formats.h"

#include <array>
#include <string>
#include <string_view>

#include "io/text/words.h"

namespace lacuna::io {
namespace {

namespace fs = std::filesystem;

struct Format {
  enum class Packing : uint8_t { None, Gzip, Zip };

  std::string_view extension;
  Packing packing;
  Tensor (*read)(const Source& source);
  void (*write)(const Tensor& tensor, const fs::path& path, bool compress);
};
using Packing = Format::Packing;

template <auto kRead>
Tensor read_binary(const Source& source) {
  return source.with_contents(kRead);
}

Tensor read_only_safetensor(const InputFile& file) {
  return only_tensor(read_safetensors_file(file).tensors);
}

constexpr std::array kFormats = {
    Format{".mtx", Packing::Gzip, read_matrix_market, write_matrix_market},
    Format{".smtx", Packing::Gzip, read_smtx, write_smtx},
    Format{".npz", Packing::Zip, read_binary<read_npz>, write_npz},
    Format{".npy", Packing::None, read_binary<read_npy>,
           [](const Tensor& tensor, const fs::path& path, bool) { write_npy(tensor, path); }},
    Format{".safetensors", Packing::None, read_binary<read_only_safetensor>,
           [](const Tensor& tensor, const fs::path& path, bool) {
             write_safetensors({{kValueKey, tensor}}, {}, path);
           }}};

const Format& format_named(const std::string& extension) {
  for (const Format& format : kFormats) {
    if (extension == format.extension) return format;
  }
  fail(
      "the extension {} names no supported format. Use .mtx (Matrix Market), .npy (NumPy), .npz "
      "(SciPy), .smtx or .safetensors. Other text has readers of its own: io::load_edge_list and "
      "io::load_libsvm.",
      quote(extension));
}

template <class Read>
auto read_file(const char* op, const fs::path& path, const Read& read, bool keeps_zip = false) {
  return naming_file(op, path, [&] {
    const Source source(path, keeps_zip);
    return source.file().unless_changed([&] { return read(source); });
  });
}

}  // namespace

Tensor load(const fs::path& path) {
  return read_file("io::load", path, [](const Source& source) {
    return format_named(source.extension()).read(source);
  });
}

NamedTensors load_npz(const fs::path& path, const std::vector<std::string>& names) {
  const auto read_arrays = [&](const InputFile& file) { return read_npz_arrays(file, names); };
  return read_file(
      "io::load_npz", path, [&](const Source& source) { return source.with_contents(read_arrays); },
      /*keeps_zip=*/true);
}

Safetensors load_safetensors(const fs::path& path) {
  return naming_file("io::load_safetensors", path, [&] { return read_safetensors(path); });
}

EdgeList load_edge_list(const fs::path& path, const EdgeListOptions& options) {
  return read_file("io::load_edge_list", path,
                   [&](const Source& source) { return read_edge_list(source, options); });
}

Libsvm load_libsvm(const fs::path& path, const LibsvmOptions& options) {
  return read_file("io::load_libsvm", path,
                   [&](const Source& source) { return read_libsvm(source, options); });
}

void save(const Tensor& tensor, const fs::path& path, const SaveOptions& options) {
  naming_file("io::save", path, [&] {
    LACUNA_REQUIRE(tensor.defined(), "the tensor is undefined. Give it a value.");
    const std::string compression = compression_of(path);
    const bool gzips = !compression.empty();
    const Format& format =
        format_named(lower_case((gzips ? path.stem() : path).extension().string()));
    LACUNA_REQUIRE(!gzips || (compression == ".gz" && format.packing == Packing::Gzip),
                   "only text formats are compressed by name, and only with gzip. Leave out {}.",
                   compression);
    LACUNA_REQUIRE(!options.compress() || format.packing == Packing::Zip || gzips,
                   "compress is for .npz files. To compress a text format, add .gz to its name.");
    format.write(tensor.detach().cpu(), path, options.compress() || gzips);
  });
}

void save_npz(const NamedTensors& tensors, const fs::path& path, const SaveOptions& options) {
  naming_file("io::save_npz", path, [&] { write_npz_arrays(tensors, path, options.compress()); });
}

void save_safetensors(const NamedTensors& tensors, const fs::path& path, const Metadata& metadata) {
  naming_file("io::save_safetensors", path, [&] { write_safetensors(tensors, metadata, path); });
}

}  // namespace lacuna::io
