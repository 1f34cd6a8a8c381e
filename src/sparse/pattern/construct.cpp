#include "sparse/pattern/construct.h"

#include <algorithm>

#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::sparse {

void check_sizes(const char* op, IntArrayRef sizes) {
  LACUNA_REQUIRE(sizes.size() <= kMaxDims, "{}: sizes has {} dims, but at most {} are supported.",
                 op, sizes.size(), kMaxDims);
  LACUNA_REQUIRE(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }),
                 "{}: sizes {} has a negative size. Pass 0 or more.", op, sizes);
}

void check_layout_option(const char* op, const TensorOptions& options, Layout layout) {
  LACUNA_REQUIRE(options.layout_opt().value_or(layout) == layout,
                 "{}: options ask for the layout {}. Leave the layout unset.", op,
                 options.layout());
}

Tensor converted_values(const char* op, const Tensor& values, Inputs indices,
                        const TensorOptions& options) {
  check_dense(op, "values", values);
  LACUNA_REQUIRE(values.dim() > 0,
                 "{}: values has no dims, but must be [nnz, dense sizes...]. Use unsqueeze(0).",
                 op);
  for (const Tensor& index : indices) {
    if (!options.has_device()) check_same_device(op, "the index tensor", index, "values", values);
  }
  return values.to(options.device_opt().value_or(values.device()),
                   options.dtype_opt().value_or(values.dtype()));
}

IntArrayRef sparse_sizes(const char* op, IntArrayRef sizes, int64_t sparse_dim,
                         IntArrayRef dense_sizes) {
  LACUNA_REQUIRE(
      sizes.size() == sparse_dim + dense_sizes.size() && sizes.slice(sparse_dim) == dense_sizes,
      "{}: sizes {} must list {} sparse dims and then the dense sizes {} of values.", op, sizes,
      sparse_dim, dense_sizes);
  check_sizes(op, sizes);
  return sizes.slice(0, sparse_dim);
}

Tensor own_coordinates(const char* op, const std::string& name, const Tensor& index, int64_t dim,
                       int64_t size, Device device) {
  if (index.is_cpu() && device.is_cpu() && index.is_contiguous() && index.numel() > 0) {
    Tensor copy = raw::empty(index.sizes(), raw::index_type(size), device);
    if (Backend(device)->check_indices({.error_format = {},
                                        .count = index.numel(),
                                        .size = size,
                                        .has_exception = false,
                                        .exception = 0,
                                        .input_dtype = index.dtype(),
                                        .input = raw::data(index),
                                        .output_dtype = copy.dtype(),
                                        .output = raw::data(copy)}))
      return copy;
  }
  if (const auto bad = find_out_of_range(index, size)) {
    fail<IndexError>(
        "{}: {}[{}] is {}, but size[{}] is {}. Indices start at 0: shift 1-based input, or pass a "
        "larger size.",
        op, name, bad->position, bad->value, dim, size);
  }
  return raw::copy_of(index, raw::index_type(size), device);
}

int64_t size_to_hold(const Tensor& index) {
  if (index.numel() == 0) return 0;
  // Negative indices, and one that no size can hold, are left for the range check to report.
  return std::clamp<int64_t>(index.max().item<int64_t>(), -1, INT64_MAX - 1) + 1;
}

PatternPtr as_coalesced(const PatternPtr& pattern) {
  if (pattern->is_coalesced()) return pattern;
  const PatternImpl::Grouping& merged = pattern->coalescing();
  return merged.map->is_distinct() && !merged.map->groups().order.defined() ? merged.pattern
                                                                            : nullptr;
}

Tensor without_entries(const char* op, IntArrayRef sizes, int64_t sparse_dim,
                       const TensorOptions& options, BlockSize block) {
  check_sizes(op, sizes);
  const Format format = {options.layout(), is_blocked(options.layout()) ? block : BlockSize()};
  check_format(op, sizes.slice(0, sparse_dim), format);
  const Tensor values =
      raw::empty(joined(0, sizes.slice(sparse_dim)), options.dtype(), options.device());
  return finish(to_format(PatternImpl::without_entries(sizes.slice(0, sparse_dim), values.device()),
                          values, format),
                options);
}

}  // namespace lacuna::sparse
