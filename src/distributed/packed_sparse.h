#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lacuna/autograd/forward_ad.h"
#include "lacuna/autograd/grad_mode.h"
#include "lacuna/core/tensor.h"

// How ranks compare tensors, and how a sparse one travels.

namespace lacuna::distributed {

inline bool is_dense(const Tensor& tensor) { return tensor.layout() == kStrided; }

/// Whether an op on `tensor` would now join the graph.
inline bool is_recorded(const Tensor& tensor) {
  return tensor.requires_grad() && GradMode::is_enabled();
}
inline bool is_dual(const Tensor& tensor) {
  return autograd::forward_ad::unpack_dual(tensor).tangent.defined();
}

/// The elements of a dense tensor, or the values of a sparse one.
inline Tensor stored(const Tensor& tensor) { return is_dense(tensor) ? tensor : tensor._values(); }

/// All but the elements and the pattern, such as "float32 [2, 3] on cpu".
std::string describe(const Tensor& tensor);
/// The same, with a * for `size(0)`.
std::string describe_rows(const Tensor& tensor);

/// Empty unless the layout has blocks.
std::vector<int64_t> blocksize_of(const Tensor& tensor);

int64_t checksum(std::string_view bytes);
int64_t checksum(const std::vector<int64_t>& numbers);
/// Of the bits of a dense tensor's elements. It depends on the kind of device.
int64_t checksum(const Tensor& tensor);

/// Tells the patterns of tensors with one description apart. The order of entries counts.
struct Fingerprint {
  int64_t hash = 0;
  /// As `PackedSparse` counts them.
  int64_t entries = 0;
};

/// Zeros for a dense tensor. It reads the indices once for each pattern.
Fingerprint fingerprint(const Tensor& tensor);
/// The fingerprint of a sparse tensor, in words.
std::string describe_pattern(const Tensor& tensor);

/// A sparse tensor as dense ones with a row for each entry. Blocks are spelled out.
struct PackedSparse {
  /// Those of a COO tensor keep their order and their duplicates.
  static PackedSparse of(const Tensor& tensor);

  /// Sums duplicates in their order.
  Tensor to_coo(IntArrayRef sizes) const;
  /// The inverse of `of`, for a tensor with these properties.
  Tensor to_layout(IntArrayRef sizes, Layout layout, IntArrayRef blocksize,
                   bool is_coalesced) const;
  /// In the layout of `like`, and with its sizes, but for `size(0)`.
  Tensor to_layout_of(const Tensor& like, int64_t rows, bool is_coalesced) const;

  /// int64 [entries, sparse dims].
  Tensor indices;
  Tensor values;
};

}  // namespace lacuna::distributed
