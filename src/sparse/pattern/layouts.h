#pragma once

#include "lacuna/core/tensor.h"
#include "tensor/pattern.h"

// Putting sorted entries in the order of a layout. Apart from this and the constructors, no code
// needs to know one layout from another.

namespace lacuna::sparse {

struct Format {
  Layout layout = kSparse;
  BlockSize block = {};

  friend bool operator==(const Format&, const Format&) = default;
};

inline Format format_of(const Tensor& tensor) {
  return {tensor.layout(), tensor.impl().pattern()->block_size()};
}

/// Whether a matrix, or a batch, of these sizes can be held line by line in 32 bits.
bool is_compressible(IntArrayRef sparse_sizes);
/// Raises unless it can, and divides into the blocks of `format`. COO holds anything.
void check_format(const char* op, IntArrayRef sparse_sizes, const Format& format);

/// The coalesced `pattern` in the order of `format`, filled up to whole blocks. It is cached.
PatternPtr arranged(const PatternPtr& pattern, const Format& format);
/// A tensor in `format` from coalesced entries. Blocks are filled up with zeros.
Tensor to_format(const PatternPtr& pattern, const Tensor& values, const Format& format);

/// Swaps rows and columns of a compressed tensor, and with them its layout.
Tensor transposed_lines(const Tensor& tensor);

}  // namespace lacuna::sparse
