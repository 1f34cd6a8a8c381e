#pragma once

#include <filesystem>
#include <string>

#include "io/files/source.h"
#include "lacuna/io.h"
#include "support/check.h"

// A reader sees only bytes, wherever they came from. Its errors give the place and the cause, and
// the caller adds the file's name. The writer of a single tensor gets one on the CPU.

namespace lacuna::io {

/// The most that one sparse tensor stores.
inline constexpr int64_t kMaxEntries = INT32_MAX;

Tensor read_matrix_market(const Source& source);
Tensor read_smtx(const Source& source);
EdgeList read_edge_list(const Source& source, const EdgeListOptions& options);
Libsvm read_libsvm(const Source& source, const LibsvmOptions& options);
Tensor read_npy(const InputFile& file);
Tensor read_npz(const InputFile& file);
NamedTensors read_npz_arrays(const InputFile& file, const std::vector<std::string>& names);
Safetensors read_safetensors_file(const InputFile& file);
/// One file, or all the shards of an index.
Safetensors read_safetensors(const std::filesystem::path& path);

void write_matrix_market(const Tensor& tensor, const std::filesystem::path& path, bool compress);
void write_smtx(const Tensor& tensor, const std::filesystem::path& path, bool compress);
void write_npy(const Tensor& tensor, const std::filesystem::path& path);
void write_npz(const Tensor& tensor, const std::filesystem::path& path, bool compress);
void write_npz_arrays(const NamedTensors& arrays, const std::filesystem::path& path, bool compress);
void write_safetensors(const NamedTensors& tensors, Metadata metadata,
                       const std::filesystem::path& path);

/// The name under which a lone tensor or number is stored.
inline constexpr const char* kValueKey = "value";
/// The one tensor of `stored`, whatever its name.
const Tensor& only_tensor(const NamedTensors& stored);

/// Runs `body`, and puts `op` and `path` before the message of any error.
template <class Body>
auto naming_file(const char* op, const std::filesystem::path& path, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail_again(error, "{}: {}: {}", op, path.string(), error.what());
  }
}

}  // namespace lacuna::io
