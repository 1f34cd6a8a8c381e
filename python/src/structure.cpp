#include "structure.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "autograd/values.h"
#include "cpu/parallel.h"
#include "lacuna/ops/factories.h"
#include "sparse/pattern/construct.h"
#include "sparse/pattern/layouts.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna::python {
namespace {

std::vector<Tensor> vectors_of(const std::vector<Tensor>& indices) {
  return indices.size() == 1 ? indices[0].unbind() : indices;
}

Tensor checked_nodes(const char* op, const Tensor& nodes, int64_t count, const char* format) {
  return checked_indices({format, op}, nodes, count, raw::index_type(count));
}

std::vector<Tensor> copy_edge_index(const char* op, const Tensor& edge_index, IntArrayRef sizes) {
  LACUNA_REQUIRE(
      edge_index.dim() == 2 && edge_index.size(0) == 2,
      "{}: edge_index has sizes {}, but must be [2, edges]. If it has an edge a row, pass its t().",
      op, edge_index.sizes());
  return {checked_nodes(op, edge_index[0], sizes[1],
                        "{0}: edge_index[0, {1}] is {2}, but there are {3} source nodes. Number "
                        "them from 0."),
          checked_nodes(op, edge_index[1], sizes[0],
                        "{0}: edge_index[1, {1}] is {2}, but there are {3} target nodes. Number "
                        "them from 0.")};
}

std::vector<Tensor> copy_coo(const char* op, const Tensor& indices, IntArrayRef sizes) {
  LACUNA_REQUIRE(!sizes.empty(), "{}: a sparse tensor has no sparse dim. Use its to_dense().", op);
  std::vector<Tensor> copies;
  copies.reserve(sizes.size());
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    copies.push_back(sparse::own_coordinates(op, message("indices[{}]", dim), indices[dim], dim,
                                             sizes[dim], kCPU));
  }
  return copies;
}

/// PyTorch does not check these by default, and leaves some results unsorted within a line.
std::vector<Tensor> copy_compressed(const char* op, const std::vector<Tensor>& indices,
                                    IntArrayRef sizes, int64_t dim) {
  const Tensor offsets = indices[0].to(kInt64);
  const int64_t count = indices[1].numel();
  LACUNA_REQUIRE(offsets.sizes() == IntArrayRef(sizes[dim] + 1) && indices[1].dim() == 1 &&
                     offsets[0].item<int64_t>() == 0 && offsets[-1].item<int64_t>() == count &&
                     (offsets.slice(0, 1) >= offsets.slice(0, 0, -1)).all().item<bool>(),
                 "{}: the compressed indices must be {} offsets that ascend from 0 to {}. Make the "
                 "tensor with check_invariants=True to find the fault.",
                 op, sizes[dim] + 1, count);
  return {raw::copy_of(offsets, kInt32, kCPU),
          sparse::own_coordinates(op, dim == 0 ? "col_indices" : "row_indices", indices[1], 1 - dim,
                                  sizes[1 - dim], kCPU)};
}

template <class Given>
bool same_numbers(const Given* given, const int32_t* copy, int64_t count) {
  std::atomic<bool> same = true;
  cpu::for_each_range(count, 4 * cpu::kTaskElements, [&](int64_t begin, int64_t end) {
    Given difference = 0;
    for (int64_t i = begin; i < end; ++i) difference |= given[i] ^ copy[i];
    if (difference != 0) same = false;
  });
  return same;
}

bool same_indices(const Tensor& given, const Tensor& copy) {
  if (given.sizes() != copy.sizes()) return false;
  if (copy.dtype() != kInt32 || !given.is_contiguous()) return (given == copy).all().item<bool>();
  if (given.dtype() == kInt64)
    return same_numbers(given.data_ptr<int64_t>(), copy.data_ptr<int32_t>(), copy.numel());
  return same_numbers(given.to(kInt32).data_ptr<int32_t>(), copy.data_ptr<int32_t>(), copy.numel());
}

}  // namespace

Structure::Structure(const char* op, std::string_view form, const std::vector<Tensor>& indices,
                     IntArrayRef sizes) {
  sparse::check_sizes(op, sizes);
  if (form != "coo") sparse::check_format(op, sizes, {kSparseCsr});
  for (const Tensor& index : indices)
    check_index_type(op, form == "edge_index" ? "edge_index" : "indices", index);
  if (indices.back().dim() > 0) PatternImpl::check_entry_count(indices.back().size(-1));

  std::vector<Tensor> coordinates;
  if (form == "edge_index") {
    copies_ = copy_edge_index(op, indices[0], sizes);
    coordinates = {copies_[1], copies_[0]};
  } else if (form == "coo") {
    coordinates = copies_ = copy_coo(op, indices[0], sizes);
  } else {
    copies_ = copy_compressed(op, indices, sizes, form == "csr" ? 0 : 1);
    coordinates = {raw::expand_offsets(copies_[0], copies_[1].numel()), copies_[1]};
    if (form == "csc") std::swap(coordinates[0], coordinates[1]);
  }
  pattern_ = PatternImpl::of_edges(sizes, std::move(coordinates));
  if (PatternPtr sorted = sparse::as_coalesced(pattern_)) pattern_ = std::move(sorted);
}

bool Structure::matches(const std::vector<Tensor>& indices) const {
  return std::ranges::equal(vectors_of(indices), copies_, same_indices);
}

Tensor Structure::with_values(const Tensor& values) const {
  return autograd::from_values(pattern_, kSparse, values);
}

Tensor Structure::with_ones(ScalarType dtype) const {
  return with_values(pattern_->derived({"ones", {static_cast<int64_t>(dtype)}},
                                       [&] { return ones(pattern_->nnz(), dtype); }));
}

}  // namespace lacuna::python
