#pragma once

#include <cstdint>
#include <string>

#include "lacuna/core/tensor.h"
#include "sparse/pattern/layouts.h"

// What the constructors share. Users' indices are validated there, once, and trusted elsewhere.

namespace lacuna::sparse {

/// Sparse sizes may be as large as int64 allows, and their product larger.
void check_sizes(const char* op, IntArrayRef sizes);
void check_layout_option(const char* op, const TensorOptions& options, Layout layout);

/// `values` on the result's device and in its dtype.
Tensor converted_values(const char* op, const Tensor& values, Inputs indices,
                        const TensorOptions& options);
/// The sizes of the sparse dims, once `sizes` is known to end in `dense_sizes`.
IntArrayRef sparse_sizes(const char* op, IntArrayRef sizes, int64_t sparse_dim,
                         IntArrayRef dense_sizes);
/// The pattern's own copy of one dim's indices.
Tensor own_coordinates(const char* op, const std::string& name, const Tensor& index, int64_t dim,
                       int64_t size, Device device);
/// The largest index plus one.
int64_t size_to_hold(const Tensor& index);

/// The same entries known to be coalesced, or null if they are not.
PatternPtr as_coalesced(const PatternPtr& pattern);

/// A tensor in the sparse layout that `options` names.
Tensor without_entries(const char* op, IntArrayRef sizes, int64_t sparse_dim,
                       const TensorOptions& options, BlockSize block = {});

inline Tensor finish(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad()) tensor.requires_grad_();
  return tensor;
}

}  // namespace lacuna::sparse
