// The constructors of COO.

#include <utility>
#include <vector>

#include "lacuna/sparse.h"
#include "sparse/pattern/coalesced_view.h"
#include "sparse/pattern/construct.h"

namespace lacuna {
namespace {

void check_coo_indices(const Tensor& indices) {
  check_index_type("sparse_coo_tensor", "indices", indices);
  LACUNA_REQUIRE(indices.dim() == 2,
                 "sparse_coo_tensor: indices has sizes {}, but must be [sparse_dim, nnz].",
                 indices.sizes());
}

}  // namespace

Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, IntArrayRef sizes,
                         const TensorOptions& options, std::optional<bool> is_coalesced) {
  constexpr const char* kOp = "sparse_coo_tensor";
  sparse::check_layout_option(kOp, options, kSparse);
  check_coo_indices(indices);
  const Tensor own_values = sparse::converted_values(kOp, values, {indices}, options);
  const int64_t nnz = indices.size(1);
  LACUNA_REQUIRE(
      nnz == values.size(0),
      "{}: indices lists {} entries, but values has {}. Pass one value per column of indices.", kOp,
      nnz, values.size(0));
  PatternImpl::check_entry_count(nnz);
  const IntArrayRef pattern_sizes =
      sparse::sparse_sizes(kOp, sizes, indices.size(0), values.sizes().slice(1));

  std::vector<Tensor> coordinates;
  coordinates.reserve(indices.size(0));
  for (int64_t dim = 0; dim < indices.size(0); ++dim) {
    coordinates.push_back(sparse::own_coordinates(kOp, message("indices[{}]", dim), indices[dim],
                                                  dim, sizes[dim], own_values.device()));
  }
  PatternPtr pattern = std::make_shared<PatternImpl>(pattern_sizes, nnz, std::move(coordinates),
                                                     own_values.device(), false);
  if (is_coalesced.value_or(false)) {
    pattern = sparse::as_coalesced(pattern);
    LACUNA_REQUIRE(pattern,
                   "{}: is_coalesced is true, but the indices repeat or are out of order. Leave it "
                   "unset, and call coalesce().",
                   kOp);
  }
  return sparse::finish(sparse::from_values(std::move(pattern), kSparse, own_values), options);
}

Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values,
                         const TensorOptions& options) {
  check_coo_indices(indices);
  check_dense("sparse_coo_tensor", "values", values);
  PatternImpl::check_entry_count(indices.size(1));
  DimVector sizes;
  for (int64_t dim = 0; dim < indices.size(0); ++dim)
    sizes.push_back(sparse::size_to_hold(indices[dim]));
  if (values.dim() > 0) sizes.append(values.sizes().slice(1));
  return sparse_coo_tensor(indices, values, sizes, options);
}

Tensor sparse_coo_tensor(IntArrayRef sizes, const TensorOptions& options) {
  sparse::check_layout_option("sparse_coo_tensor", options, kSparse);
  return sparse::without_entries("sparse_coo_tensor", sizes, std::ssize(sizes),
                                 options.layout(kSparse));
}

}  // namespace lacuna
