#include "io/sparse_parts.h"

#include <algorithm>
#include <span>

#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

std::span<const int64_t> span_of(const Tensor& vector) {
  return {vector.data_ptr<int64_t>(), static_cast<size_t>(vector.numel())};
}

/// Whether the indices fail to rise only where a line starts.
bool lines_ascend(const Tensor& offsets, const Tensor& indices) {
  const Tensor falls = nonzero(indices.slice(0, 1) <= indices.slice(0, 0, -1)).flatten() + 1;
  return std::ranges::includes(span_of(offsets), span_of(falls));
}

}  // namespace

Tensor from_listed(Tensor indices, const Tensor& values, IntArrayRef sizes) {
  const Tensor listed = sparse_coo_tensor(indices, values, sizes);
  indices.reset();
  const Tensor coalesced = listed.coalesce();
  return coalesced._nnz() == listed._nnz() ? coalesced : listed;
}

Tensor lines_of_entries(const Tensor& offsets, int64_t entries) {
  const std::span<const int64_t> starts = span_of(offsets);
  LACUNA_REQUIRE(!starts.empty() && starts.front() == 0 && starts.back() == entries &&
                     std::ranges::is_sorted(starts),
                 "the offsets must ascend from 0 to the number of entries, {}.", entries);
  Tensor lines = empty(entries, kInt64);
  auto* const out = lines.data_ptr<int64_t>();
  for (size_t line = 0; line + 1 < starts.size(); ++line)
    std::fill(out + starts[line], out + starts[line + 1], line);
  return lines;
}

Tensor from_compressed(const Tensor& offsets, const Tensor& indices, const Tensor& values,
                       IntArrayRef sizes, Layout layout) {
  const Tensor starts = offsets.to(kInt64).contiguous();
  if (lines_ascend(starts, indices))
    return sparse_compressed_tensor(starts, indices, values, sizes, layout);
  // As CSR with dense dims, the lines of any layout are sorted alike.
  const Tensor lines = lines_of_entries(starts, indices.numel());
  DimVector sorted_sizes = {starts.numel() - 1, sizes[layout == kSparseCsc ? 0 : 1]};
  sorted_sizes.append(values.sizes().slice(1));
  const Tensor sorted =
      sparse_coo_tensor(stack({lines, indices.to(kInt64)}), values, sorted_sizes).to_sparse_csr();
  return sparse_compressed_tensor(sorted.crow_indices(), sorted.col_indices(), sorted._values(),
                                  sizes, layout);
}

void check_plain_matrix(const Tensor& tensor, const char* format) {
  LACUNA_REQUIRE(
      tensor.dim() == 2,
      "{} holds a matrix, but the sizes are {}. Reshape the tensor, or use .safetensors.", format,
      tensor.sizes());
  LACUNA_REQUIRE(tensor.layout() == kStrided || tensor.dense_dim() == 0,
                 "{} has no place for the dense dim of a sparse tensor. Use .safetensors.", format);
}

}  // namespace lacuna::io
