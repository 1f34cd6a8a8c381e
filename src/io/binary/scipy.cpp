// One tensor in a `.npz` file: a sparse one as `scipy.sparse.save_npz` lays it out in arrays.

#include <algorithm>

#include "io/binary/npz.h"
#include "io/formats.h"
#include "io/sparse_parts.h"
#include "io/text/words.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"

namespace lacuna::io {
namespace {

/// What one of SciPy's arrays must be. All but "data" are integers.
struct Part {
  const char* name;
  int64_t dims = 1;
};

std::vector<Tensor> read_parts(const NpzReader& file, const std::vector<Part>& parts) {
  std::vector<std::string> names(parts.size());
  std::ranges::transform(parts, names.begin(), &Part::name);
  std::vector<Tensor> arrays = file.arrays(names);
  for (size_t i = 0; i < parts.size(); ++i) {
    LACUNA_REQUIRE(arrays[i].dim() == parts[i].dims,
                   "array \"{}\" has sizes {}, but should have {} dims.", names[i],
                   arrays[i].sizes(), parts[i].dims);
    LACUNA_REQUIRE(names[i] == "data" || isIntegralType(arrays[i].dtype(), false),
                   "array \"{}\" is {}, but should be integers.", names[i], arrays[i].dtype());
  }
  return arrays;
}

Tensor read_coo(const NpzReader& file, IntArrayRef sizes) {
  if (file.contains("coords")) {
    const std::vector<Tensor> parts = read_parts(file, {{"data"}, {"coords", 2}});
    return from_listed(parts[1], parts[0], sizes);
  }
  const std::vector<Tensor> parts = read_parts(file, {{"data"}, {"row"}, {"col"}});
  return from_listed(stack({parts[1], parts[2]}), parts[0], sizes);
}

Tensor read_compressed(const NpzReader& file, IntArrayRef sizes, Layout layout) {
  const std::vector<Tensor> parts =
      read_parts(file, {{"data", layout == kSparseBsr ? 3 : 1}, {"indices"}, {"indptr"}});
  const Tensor& offsets = parts[2];
  LACUNA_REQUIRE(offsets.numel() > 0, "array \"indptr\" is empty.");
  // SciPy lets the arrays have room to spare.
  const auto entries = std::max<int64_t>(offsets[-1].item<int64_t>(), 0);
  return from_compressed(offsets, parts[1].slice(0, 0, entries), parts[0].slice(0, 0, entries),
                         sizes, layout);
}

/// Column j of diagonal d holds the entry (j - offsets[d], j), or padding if there is no such row.
/// Zeros only fill the gaps of a diagonal, so as in SciPy they are no entries.
Tensor read_diagonals(const NpzReader& file, IntArrayRef sizes) {
  const std::vector<Tensor> parts = read_parts(file, {{"data", 2}, {"offsets"}});
  const Tensor& data = parts[0];
  const Tensor offsets = parts[1].to(kInt64);
  LACUNA_REQUIRE(offsets.numel() == data.size(0), "there are {} offsets for {} diagonals.",
                 offsets.numel(), data.size(0));
  const int64_t width = data.numel() == 0 ? 0 : std::min(data.size(1), sizes[1]);
  const Tensor columns = arange(width).expand({data.size(0), width});
  const Tensor rows = columns - offsets.unsqueeze(1);
  const Tensor values = data.slice(1, 0, width);
  const Tensor stored = (rows >= 0) & (rows < sizes[0]) & (values != 0);
  return from_listed(stack({rows.masked_select(stored), columns.masked_select(stored)}),
                     values.masked_select(stored), sizes);
}

Tensor read_sparse(const NpzReader& file) {
  const std::string format = file.word("format");
  const Tensor shape = read_parts(file, {{"shape"}})[0].to(kInt64);
  const DimVector sizes = IntArrayRef(shape.data_ptr<int64_t>(), shape.numel());
  LACUNA_REQUIRE(!sizes.empty() && std::ranges::min(sizes) >= 0, "the shape is {}.", sizes);
  if (format == "coo") return read_coo(file, sizes);
  if (format == "csr" && sizes.size() == 1) {
    const Tensor row = read_compressed(file, {1, sizes[0]}, kSparseCsr);
    return from_listed(row.col_indices().unsqueeze(0), row._values(), sizes);
  }
  LACUNA_REQUIRE(sizes.size() == 2, "the shape is {}, but the format {} is for matrices.", sizes,
                 quote(format));
  if (format == "csr") return read_compressed(file, sizes, kSparseCsr);
  if (format == "csc") return read_compressed(file, sizes, kSparseCsc);
  if (format == "bsr") return read_compressed(file, sizes, kSparseBsr);
  LACUNA_REQUIRE(format == "dia", "the format {} is none of coo, csr, csc, bsr and dia.",
                 quote(format));
  return read_diagonals(file, sizes);
}

/// `sparse` in a layout that SciPy has. It lacks batches, and blocks by columns.
Tensor in_scipy_layout(const Tensor& sparse) {
  if (sparse.dim() != 2 && !sparse.is_sparse()) return sparse.to_sparse();
  if (sparse.layout() != kSparseBsc) return sparse;
  return sparse.to_sparse_bsr(sparse._values().sizes().slice(1));
}

NpyImages images_of(const Tensor& sparse) {
  const ScalarType index = index_dtype(std::max(std::ranges::max(sparse.sizes()), sparse._nnz()));
  NpyImages images;
  const auto add = [&](const char* name, const Tensor& array) {
    images.emplace_back(name, npy_image(array));
  };
  const bool by_columns = sparse.layout() == kSparseCsc;
  std::string format = "coo";
  if (!sparse.is_sparse()) {
    format = by_columns ? "csc" : sparse.is_sparse_csr() ? "csr" : "bsr";
    add("indices", (by_columns ? sparse.row_indices() : sparse.col_indices()).to(index));
    add("indptr", (by_columns ? sparse.ccol_indices() : sparse.crow_indices()).to(index));
  } else if (const Tensor indices = sparse._indices().to(index); sparse.dim() == 2) {
    add("row", indices[0]);
    add("col", indices[1]);
  } else {
    add("coords", indices);
  }
  images.emplace_back("format", NpyImage{write_npy_header("|S3", {}) + format, empty(0)});
  add("shape", tensor(sparse.sizes()));
  // SciPy's sparse arrays have no float16.
  add("data", sparse.dtype() == kFloat16 ? sparse._values().to(kFloat32) : sparse._values());
  add("_is_array", scalar_tensor(true, kBool));
  return images;
}

}  // namespace

Tensor read_npz(const InputFile& file) {
  const NpzReader npz(file);
  if (npz.contains("format") && npz.contains("shape")) return read_sparse(npz);
  const std::vector<std::string> names = npz.names();
  LACUNA_REQUIRE(names.size() == 1,
                 "there are {} arrays, and they are no sparse matrix of SciPy's. Read them with "
                 "io::load_npz.",
                 names.size());
  return npz.array(names[0]);
}

void write_npz(const Tensor& tensor, const std::filesystem::path& path, bool compress) {
  // The name is the one that `numpy.savez` gives.
  if (tensor.layout() == kStrided) return write_npz_arrays({{"arr_0", tensor}}, path, compress);
  LACUNA_REQUIRE(tensor.dense_dim() == 0 && tensor.dim() > 0,
                 "SciPy has no sparse tensors with dense dims, or without dims. Use .safetensors.");
  write_npz_images(images_of(in_scipy_layout(tensor)), path, compress);
}

}  // namespace lacuna::io
