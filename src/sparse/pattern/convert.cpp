// Conversions among dense tensors and the sparse layouts.

#include "sparse/ops/index_ops.h"
#include "sparse/pattern/align.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

Tensor from_dense(const Tensor& dense, int64_t sparse_dim, const sparse::Format& format) {
  const IntArrayRef sparse_sizes = dense.sizes().slice(0, sparse_dim);
  const int64_t slices = product(sparse_sizes);
  const bool hybrid = sparse_dim < dense.dim();
  Tensor stored =
      dense.is_contiguous() && !hybrid ? dense : raw::copy_of(dense, kBool, dense.device());
  if (hybrid) stored = stored.view({slices, product(dense.sizes().slice(sparse_dim))}).any(1);
  const PatternPtr pattern = sparse::arranged(
      PatternImpl::at_positions(sparse_sizes, raw::find_flags(stored, raw::index_type(slices))),
      format);
  // Read after arranging, so that the zeros within a block get their gradients too.
  return sparse::from_values(pattern, format.layout, sparse::read_at(dense, *pattern, dense.dim()));
}

Tensor convert(const char* op, const Tensor& tensor, int64_t sparse_dim,
               const sparse::Format& format) {
  sparse::check_format(op, tensor.sizes().slice(0, sparse_dim), format);
  if (is_dense(tensor)) return from_dense(tensor, sparse_dim, format);
  LACUNA_REQUIRE(sparse_dim == pattern_dim(tensor),
                 "{}: asked for {} sparse dims, but self already has {}. Leave that argument out.",
                 op, sparse_dim, pattern_dim(tensor));
  if (sparse::format_of(tensor) == format) return tensor;
  LACUNA_REQUIRE(
      !tensor.is_edge_list() || !tensor.impl().pattern()->has_repeats(),
      "{}: self is an edge list that repeats an edge, and {} cannot keep the repeats apart. "
      "Leave it as it is, or call coalesce() first to sum them.",
      op, format.layout);
  const sparse::CoalescedView entries(op, "self", tensor);
  const Tensor result = sparse::to_format(entries.pattern, entries.values, format);
  // A conversion is a copy, whether or not entries had to move.
  return result.impl().storage() == tensor.impl().storage() ? result.clone() : result;
}

Tensor to_layout(const char* op, const Tensor& tensor, Layout layout, IntArrayRef blocksize,
                 std::optional<int64_t> dense_dim) {
  check_defined(op, "self", tensor);
  LACUNA_REQUIRE(layout != kStrided, "{}: the layout is dense. Use to_dense().", op);
  LACUNA_REQUIRE(blocksize.size() == (is_blocked(layout) ? 2U : 0U),
                 "{}: blocksize is {}, but {} takes {}.", op, blocksize, layout,
                 is_blocked(layout) ? "[rows, columns]" : "none");
  const int64_t kept = dense_dim.value_or(is_dense(tensor) ? 0 : tensor.dense_dim());
  LACUNA_REQUIRE(kept >= 0 && kept <= tensor.dim(),
                 "{}: dense_dim is {}, but must be from 0 to {}.", op, kept, tensor.dim());
  return convert(op, tensor, tensor.dim() - kept,
                 {layout, blocksize.empty() ? BlockSize() : BlockSize{blocksize[0], blocksize[1]}});
}

}  // namespace

Tensor Tensor::to_dense() const {
  check_defined("to_dense", "self", *this);
  if (is_dense(*this)) return *this;
  Geometry::packed("to_dense", sizes());
  const Tensor unique = sparse::without_duplicates(*this);
  return sparse::segment_sum(sparse::values_of(unique), unique.impl_->pattern()->positions())
      .view(sizes());
}

Tensor Tensor::to_sparse() const {
  return to_layout("to_sparse", *this, kSparse, {}, std::nullopt);
}

Tensor Tensor::to_sparse(int64_t sparse_dim) const {
  check_defined("to_sparse", "self", *this);
  const int64_t least = is_dense(*this) ? std::min<int64_t>(dim(), 1) : 0;
  LACUNA_REQUIRE(sparse_dim >= least && sparse_dim <= dim(),
                 "to_sparse: sparse_dim is {}, but must be from {} to {}.", sparse_dim, least,
                 dim());
  return convert("to_sparse", *this, sparse_dim, {kSparse});
}

Tensor Tensor::to_sparse(Layout layout, IntArrayRef blocksize,
                         std::optional<int64_t> dense_dim) const {
  return to_layout("to_sparse", *this, layout, blocksize, dense_dim);
}
Tensor Tensor::to_sparse_csr(std::optional<int64_t> dense_dim) const {
  return to_layout("to_sparse_csr", *this, kSparseCsr, {}, dense_dim);
}
Tensor Tensor::to_sparse_csc(std::optional<int64_t> dense_dim) const {
  return to_layout("to_sparse_csc", *this, kSparseCsc, {}, dense_dim);
}
Tensor Tensor::to_sparse_bsr(IntArrayRef blocksize, std::optional<int64_t> dense_dim) const {
  return to_layout("to_sparse_bsr", *this, kSparseBsr, blocksize, dense_dim);
}
Tensor Tensor::to_sparse_bsc(IntArrayRef blocksize, std::optional<int64_t> dense_dim) const {
  return to_layout("to_sparse_bsc", *this, kSparseBsc, blocksize, dense_dim);
}

Tensor Tensor::sparse_mask(const Tensor& mask) const {
  check_defined("sparse_mask", "self", *this);
  check_sparse("sparse_mask", "mask", mask);
  LACUNA_REQUIRE(sizes() == mask.sizes(),
                 "sparse_mask: self has sizes {}, but mask has {}. Give them the same.", sizes(),
                 mask.sizes());
  check_same_device("sparse_mask", "self", *this, "mask", mask);
  if (!is_dense(*this)) sparse::check_alike("sparse_mask", *this, mask);
  const PatternPtr& pattern = coalesced_pattern(mask);
  const Tensor values =
      is_dense(*this) ? sparse::read_at(*this, *pattern, dim()) : sparse::stored_at(*this, pattern);
  return sparse::from_values(pattern, mask.layout(),
                             values.impl().storage() == impl_->storage() ? values.clone() : values);
}

}  // namespace lacuna
