#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lacuna/core/tensor.h"
#include "tensor/pattern.h"

namespace lacuna::python {

/// A pattern that is copied from PyTorch's index tensors. Its entries keep their order and repeats.
class Structure {
 public:
  /// By `form`, `indices` are an "edge_index" [2, edges], the "coo" indices [dims, entries], or the
  /// offsets and indices of "csr" or "csc". `sizes` of a graph are its targets and then its
  /// sources.
  Structure(const char* op, std::string_view form, const std::vector<Tensor>& indices,
            IntArrayRef sizes);

  /// Whether `indices` hold what was copied. A write through NumPy leaves no other trace.
  bool matches(const std::vector<Tensor>& indices) const;

  const PatternPtr& pattern() const { return pattern_; }
  /// A sparse tensor that shares `values`, which has a row for each entry.
  Tensor with_values(const Tensor& values) const;
  /// The same with a 1 at each entry.
  Tensor with_ones(ScalarType dtype) const;

 private:
  /// The index vectors as they were given, one after another.
  std::vector<Tensor> copies_;
  PatternPtr pattern_;
};

}  // namespace lacuna::python
