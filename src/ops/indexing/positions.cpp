#include "ops/indexing/positions.h"

#include "sparse/ops/index_ops.h"
#include "tensor/index_checks.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// `index` is contiguous, and nobody will write it.
IndexMapPtr element_map(IntArrayRef sizes, int64_t dim, const Tensor& index, bool distinct) {
  for (int64_t i = 1; i < index.dim(); ++i) {
    if (i != dim && index.size(i) != sizes[i])
      return IndexMap::uncached(flat_positions(sizes, dim, index), product(sizes), distinct);
  }
  return IndexMap::uncached(
      raw::reshaped(index, index.numel()), product(sizes), distinct,
      IndexMap::AlongDim{index.size(dim), sizes[dim], product(sizes.slice(dim + 1))});
}

/// A copy of `index`, which must hold integers in [0, size) for `dim` of `input`, on its device.
Tensor checked(const char* op, const Tensor& input, int64_t dim, const Tensor& index) {
  check_index_type(op, "index", index);
  check_same_device(op, "input", input, "index", index);
  return checked_indices({"{0}: index[{1}] is {2}, which is out of range for dim {4} of size {3}. "
                          "Indices run from 0 to the size minus 1.",
                          op, dim},
                         index, input.size(dim), raw::index_type(input.size(dim)));
}

MemoryFormat plain_format_of(const Tensor& input) {
  const MemoryFormat format =
      input.dim() == 5 ? MemoryFormat::ChannelsLast3d : MemoryFormat::ChannelsLast;
  return input.is_contiguous(format) && !input.is_contiguous() ? format : MemoryFormat::Contiguous;
}

}  // namespace

Tensor with_a_dim(const char* op, const char* name, const Tensor& tensor) {
  check_dense(op, name, tensor);
  return tensor.dim() == 0 ? tensor.unsqueeze(0) : tensor;
}

IndexMapPtr slices_at(const char* op, const Tensor& input, int64_t dim, const Tensor& index) {
  const Tensor picks = with_a_dim(op, "index", index);
  LACUNA_REQUIRE(picks.dim() == 1, "{}: index has sizes {}, but must be a vector. Flatten it.", op,
                 index.sizes());
  return element_map(input.size(dim), 0, checked(op, input, dim, picks), false);
}

IndexMapPtr elements_at(const char* op, const Tensor& input, int64_t dim, const Tensor& index) {
  const Tensor picks = with_a_dim(op, "index", index);
  bool fits = picks.dim() == input.dim();
  for (int64_t i = 0; fits && i < input.dim(); ++i)
    fits = i == dim || picks.size(i) <= input.size(i);
  LACUNA_REQUIRE(
      fits,
      "{}: index has sizes {} and input {}. Give index the same number of dims, none but "
      "dim {} larger.",
      op, index.sizes(), input.sizes(), dim);
  return element_map(input.sizes(), dim, checked(op, input, dim, picks), picks.size(dim) == 1);
}

Tensor as_slice_index(const Tensor& input, int64_t dim, const Tensor& index) {
  if (!index.defined() || !is_dense(index) || index.dim() != input.dim() || index.numel() == 0)
    return {};
  for (int64_t i = 0; i < index.dim(); ++i) {
    if (i != dim && (index.size(i) != input.size(i) || (index.size(i) > 1 && index.stride(i) != 0)))
      return {};
  }
  return raw::alias(index, {{index.size(dim)}, {index.stride(dim)}, index.storage_offset()});
}

Tensor gather_distinct(const Tensor& input, int64_t dim, const Tensor& index) {
  if (input.dim() == 0) return input.clone();
  dim = wrap_dim("gather", dim, input.dim());
  const Tensor picks = raw::copy_of(index, raw::index_type(input.size(dim)), index.device());
  return sparse::gather(input, element_map(input.sizes(), dim, picks, true), 0, input.dim())
      .view(index.sizes());
}

Tensor in_format_of(const Tensor& input, const Tensor& result) {
  const MemoryFormat format = plain_format_of(input);
  return format == MemoryFormat::Contiguous ? result : result.contiguous(format);
}

Tensor empty_in_format_of(const char* op, const Tensor& input, IntArrayRef sizes) {
  return raw::allocate(Geometry::packed(op, sizes, plain_format_of(input)), input.dtype(),
                       input.device(), op);
}

}  // namespace lacuna
