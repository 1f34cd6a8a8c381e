#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/core/ordered_dict.h"
#include "lacuna/core/tensor.h"
#include "lacuna/io/edge_list.h"
#include "lacuna/io/libsvm.h"

// Readers give CPU tensors. A malformed file raises an error that gives the file, the place and the
// cause, and memory follows what a file holds, not what its header claims. A file that is written
// meanwhile raises too. A file may be compressed as `.gz`, `.bz2`, `.xz` or `.zst`, and a path may
// lead to a zip or tar archive of one file, or into one, as "a.zip/a/edges.csv" does.
//
// Writers take tensors from any device. They replace the file atomically, and it is on the disk on
// return. A failure leaves the old one whole.

namespace lacuna::io {

/// Reads one tensor. The format follows the file name, in any letter case:
///
/// | `.mtx`         | Matrix Market: COO or dense, as float64 or int64           |
/// | `.smtx`        | the Deep Learning Matrix Collection: CSR of float64 ones   |
/// | `.npy`         | NumPy: dense                                               |
/// | `.npz`         | SciPy's `save_npz`, in its layout, or one array of NumPy's |
/// | `.safetensors` | one tensor, as saved                                       |
Tensor load(const std::filesystem::path& path);

struct SaveOptions {
  /// Deflates the arrays of a `.npz` file. A text format is compressed if its name ends in `.gz`.
  LACUNA_OPTION(bool, compress) = false;
};

/// Writes one tensor in a format of `load`. No value is rounded: a dtype that the format lacks is
/// widened, and a tensor that it cannot hold raises. `.safetensors` holds any tensor just as it is.
void save(const Tensor& tensor, const std::filesystem::path& path, const SaveOptions& options = {});

using NamedTensors = OrderedDict<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

/// Reads the arrays of `numpy.savez` that `names` lists, by default all, in that order.
NamedTensors load_npz(const std::filesystem::path& path,
                      const std::vector<std::string>& names = {});
/// Writes dense tensors for `numpy.load`. Names are UTF-8 text without a backslash.
void save_npz(const NamedTensors& tensors, const std::filesystem::path& path,
              const SaveOptions& options = {});

struct Safetensors {
  /// Sorted by name.
  NamedTensors tensors;
  Metadata metadata;
};

/// Reads a safetensors file, whatever its extension, or all the shards of an `.index.json`.
Safetensors load_safetensors(const std::filesystem::path& path);
/// Writes dense and sparse tensors. Names and metadata are any UTF-8 text.
void save_safetensors(const NamedTensors& tensors, const std::filesystem::path& path,
                      const Metadata& metadata = {});

}  // namespace lacuna::io
