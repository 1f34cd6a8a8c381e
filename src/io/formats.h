#pragma once

#include <filesystem>
#include <string_view>

#include "lacuna/io.h"
#include "support/check.h"

// A reader sees only bytes, wherever they came from. Its errors give the place and the cause, and
// the caller adds the file's name. The writer of a single tensor gets one on the CPU.

namespace lacuna::io {

/// The most that one sparse tensor stores.
inline constexpr int64_t kMaxEntries = INT32_MAX;

Tensor read_matrix_market(std::string_view bytes);
Tensor read_smtx(std::string_view bytes);
Tensor read_npy(std::string_view bytes);
Tensor read_npz(std::string_view bytes);
NamedTensors read_npz_arrays(std::string_view bytes, const std::vector<std::string>& names);
Safetensors read_safetensors(std::string_view bytes);
EdgeList read_edge_list(std::string_view bytes, const EdgeListOptions& options);
Libsvm read_libsvm(std::string_view bytes, const LibsvmOptions& options);

void write_matrix_market(const Tensor& tensor, const std::filesystem::path& path, bool compress);
void write_smtx(const Tensor& tensor, const std::filesystem::path& path, bool compress);
void write_npy(const Tensor& tensor, const std::filesystem::path& path);
void write_npz(const Tensor& tensor, const std::filesystem::path& path, bool compress);
void write_npz_arrays(const NamedTensors& arrays, const std::filesystem::path& path, bool compress);
void write_safetensors(const NamedTensors& tensors, Metadata metadata,
                       const std::filesystem::path& path);

/// The name under which a lone tensor or number is stored.
inline const std::string kValueKey = "value";
/// The one tensor of `stored`, whatever its name.
const Tensor& only_tensor(const NamedTensors& stored);

/// Runs `body`, and puts `op` and `path` before the message of any error.
template <class Body>
auto naming_file(const char* op, const std::filesystem::path& path, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}: {}", op, path.string(), error.what());
  }
}

}  // namespace lacuna::io
