// A sparse tensor's parts as users see them: its values, and copies of its indices.

#include "sparse/pattern/coalesced_view.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

void check_coalesced(const char* op, const Tensor& tensor) {
  check_sparse(op, "self", tensor);
  LACUNA_REQUIRE(
      tensor.is_coalesced() || tensor.is_edge_list(),
      "{0}: self may have duplicate or unsorted entries. Call coalesce() first, or _{0}() "
      "for the entries as stored.",
      op);
}

DimVector entry_sizes(const Tensor& tensor) {
  const PatternImpl& pattern = *tensor.impl().pattern();
  return tensor.is_sparse() ? DimVector{pattern.nnz()} : pattern.entry_sizes(tensor.layout());
}

/// Values with one dim for the entries, in the shape that the layout gives them.
Tensor shaped_for(const Tensor& tensor, const Tensor& values) {
  const DimVector leading = entry_sizes(tensor);
  return leading.size() == 1 ? values : values.view(joined(leading, values.sizes().slice(1)));
}

Tensor read_only(Tensor indices) {
  indices.impl().storage()->refuse_writes(
      "self is a copy of a sparse tensor's indices, whose pattern never changes. Write to a "
      "clone(), and build a new tensor from it.");
  return indices;
}

const PatternImpl& coo_pattern(const char* op, const Tensor& tensor) {
  check_defined(op, "self", tensor);
  LACUNA_REQUIRE_TYPE(tensor.is_sparse(),
                      "{}: self is {}, but must be sparse COO. Convert it with to_sparse().", op,
                      tensor.layout());
  return *tensor.impl().pattern();
}

/// The blocks, or entries, of a tensor that is compressed by rows or by columns.
const PatternImpl& compressed_pattern(const char* op, const Tensor& tensor, bool by_columns) {
  check_defined(op, "self", tensor);
  LACUNA_REQUIRE_TYPE(
      !is_dense(tensor) && !tensor.is_sparse() && is_by_columns(tensor.layout()) == by_columns,
      "{}: self is {}, but must be compressed by {}. Convert it with {}().", op, tensor.layout(),
      by_columns ? "columns" : "rows", by_columns ? "to_sparse_csc" : "to_sparse_csr");
  return tensor.impl().pattern()->blocks();
}

Tensor line_offsets(const char* op, const Tensor& tensor, bool by_columns) {
  const PatternImpl& pattern = compressed_pattern(op, tensor, by_columns);
  const int64_t dim = by_columns ? 1 : 0;
  if (pattern.dim() == 2)
    return raw::copy_of(pattern.compressed(dim).offsets, kInt64, tensor.device());
  const IntArrayRef batch = pattern.sizes().slice(0, pattern.dim() - 2);
  const int64_t lines = pattern.sizes()[batch.size() + dim];
  const Tensor offsets = pattern.unbatched(false)->compressed(dim).offsets.to(kInt64).as_strided(
      {product(batch), lines + 1}, {lines, 1});
  return (offsets - offsets.narrow(1, 0, 1)).reshape(joined(batch, lines + 1));
}

Tensor indices_within_lines(const char* op, const Tensor& tensor, bool by_columns) {
  const PatternImpl& pattern = compressed_pattern(op, tensor, by_columns);
  const Tensor indices = raw::copy_of(pattern.coordinates(pattern.dim() - (by_columns ? 2 : 1)),
                                      kInt64, tensor.device());
  return raw::reshaped(indices, tensor.impl().pattern()->entry_sizes(kSparseCsr));
}

}  // namespace

Tensor Tensor::coalesce() const {
  check_sparse("coalesce", "self", *this);
  if (is_coalesced()) return *this;
  const sparse::CoalescedView entries("coalesce", "self", *this);
  return sparse::from_values(entries.pattern, kSparse, entries.values);
}

bool Tensor::is_edge_list() const {
  check_defined("is_edge_list", "self", *this);
  return is_sparse() && impl_->pattern()->is_edge_list();
}

Tensor Tensor::values() const {
  check_coalesced("values", *this);
  return shaped_for(*this, sparse::values_of(*this));
}

Tensor Tensor::_values() const {
  check_sparse("_values", "self", *this);
  return shaped_for(*this, raw::elements(*this));
}

Tensor Tensor::with_values(const Tensor& values) const {
  check_sparse("with_values", "self", *this);
  check_dense("with_values", "values", values);
  const DimVector leading = entry_sizes(*this);
  const int64_t nnz = impl_->pattern()->nnz();
  LACUNA_REQUIRE(
      values.sizes().size() >= leading.size() && values.sizes().slice(0, leading.size()) == leading,
      "with_values: values has sizes {}, but self stores {} entries. Pass sizes that start with "
      "{}.",
      values.sizes(), nnz, leading);
  check_same_device("with_values", "self", *this, "values", values);
  return sparse::with_values(
      *this, leading.size() == 1
                 ? values
                 : values.reshape(joined(nnz, values.sizes().slice(leading.size()))));
}

Tensor Tensor::indices() const {
  const PatternImpl& pattern = coo_pattern("indices", *this);
  check_coalesced("indices", *this);
  return read_only(pattern.indices());
}

Tensor Tensor::_indices() const { return read_only(coo_pattern("_indices", *this).indices()); }
Tensor Tensor::crow_indices() const {
  return read_only(line_offsets("crow_indices", *this, false));
}
Tensor Tensor::ccol_indices() const { return read_only(line_offsets("ccol_indices", *this, true)); }
Tensor Tensor::col_indices() const {
  return read_only(indices_within_lines("col_indices", *this, false));
}
Tensor Tensor::row_indices() const {
  return read_only(indices_within_lines("row_indices", *this, true));
}

}  // namespace lacuna
