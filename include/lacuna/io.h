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
//
// A writer follows a symbolic link, keeps the permissions, and refuses a write-protected file. On
// Linux the new file has no name until it is complete, so a killed process leaves nothing behind.
//
// Text is ASCII or UTF-8, not UTF-16. Real numbers out of range become infinity or zero. In every
// text format, these change nothing:
// - blank lines, and comments, which may follow data only where blanks separate the fields;
// - LF, CRLF or CR line ends, and a missing final one;
// - tabs, extra spaces, quotes around a field, and a byte-order mark;
// - plus signs, exponents and leading zeros, as in `+1.5E3` or `007`;
// - an integer spelt as a real, as in `12.0` or `1.2e+01`. But `1.23457E+11` is refused because it
//   has lost digits, and `1.000` because it may mean a thousand.
//
// Readers have these limits:
// - The path must name a regular file, not a pipe. The result keeps no link to it. If the file is
//   replaced during a load, as `save` does it, the load gives the old contents.
// - A line may be 64 MiB long, or any length in `.smtx`.
// - Compressed text is read in pieces, and other formats are unpacked whole. A `.npz` file that
//   claims to inflate more than 16-fold is counted first. A compressed file may still truly hold
//   many thousand times its size.
// - A text file that is cut inside its last number looks like one without a final line end. Edge
//   lists and LIBSVM files declare no length, so only compression shows that lines are missing.

namespace lacuna::io {

/// Reads one tensor. The format follows the file name, in any letter case:
///
/// | `.mtx`         | Matrix Market: COO or dense, as float64 or int64           |
/// | `.smtx`        | the Deep Learning Matrix Collection: CSR of float64 ones   |
/// | `.npy`         | NumPy: dense                                               |
/// | `.npz`         | SciPy's `save_npz`, in its layout, or one array of NumPy's |
/// | `.safetensors` | one tensor, as saved                                       |
///
/// A Matrix Market file starts with `%%MatrixMarket object format field symmetry`, in any letter
/// case, or with a single percent sign.
/// - The object is `matrix` or `vector`, and the format is `coordinate` or `array`.
/// - The fields `real` and `double` give float64. `integer` and `unsigned-integer` give int64, and
///   raise for a number out of range. `pattern` gives float64 ones, whatever values the file lists.
///   `complex` is refused.
/// - `symmetric` and `hermitian` also store each entry off the diagonal across it. As in SciPy, an
///   entry may be listed on either side, and listing it on both makes duplicates. `skew-symmetric`
///   negates the copy, and refuses a nonzero on the diagonal.
///
/// NumPy's versions 1.0 to 3.0, both byte orders and Fortran order are read. `uint16` gives int32,
/// and `uint32` and `uint64` give int64 if every value fits. Complex numbers, `longdouble`,
/// strings, dates, objects and structured dtypes are refused.
///
/// SciPy's `coo` may have any number of dims, and keeps its duplicates. In `csr`, `csc` and `bsr`
/// the indices are sorted and duplicates are summed, and a `csr` vector gives COO. `dia` gives COO
/// without the zeros that fill the diagonals.
///
/// A `.smtx` file has three lines: `rows, columns, entries`, the CSR offsets and the column
/// indices.
Tensor load(const std::filesystem::path& path);

struct SaveOptions {
  /// Deflates the arrays of a `.npz` file. A text format is compressed if its name ends in `.gz`.
  LACUNA_OPTION(bool, compress) = false;
};

/// Writes one tensor in a format of `load`. No value is rounded: a dtype that the format lacks is
/// widened, and a tensor that it cannot hold raises. `.safetensors` holds any tensor just as it is.
///
/// A `.mtx` file is `general`, and each value has the fewest digits that give it back as a float64.
/// In a `.npz` file a dense tensor is named `arr_0`. A sparse one keeps its layout, but BSC becomes
/// BSR, a batch becomes COO, and float16 becomes float32. In a `.safetensors` file the tensor is
/// named `value`.
void save(const Tensor& tensor, const std::filesystem::path& path, const SaveOptions& options = {});

using NamedTensors = OrderedDict<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

/// Reads the arrays of `numpy.savez` that `names` lists, by default all, in that order. Names are
/// read as paths: a backslash becomes a slash, and accents are composed (NFC).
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

/// Reads a safetensors file, whatever its extension, or all the shards of an `.index.json`. `U16`,
/// `U32` and `U64` are widened as in `load`, and other dtypes that lacuna lacks, such as the 8-bit
/// floats, are refused.
Safetensors load_safetensors(const std::filesystem::path& path);
/// Writes dense and sparse tensors. Names and metadata are any UTF-8 text.
void save_safetensors(const NamedTensors& tensors, const std::filesystem::path& path,
                      const Metadata& metadata = {});

}  // namespace lacuna::io
