#pragma once

#include <cstdint>

#include "lacuna/core/tensor.h"
#include "tensor/index_map.h"

namespace lacuna {

/// Values bound for some slices of a tensor.
struct Placement {
  /// The tensor is read with these sizes, and `map` picks slices along `dim`.
  DimVector sizes;
  int64_t dim;
  IndexMapPtr map;
  /// One slice per source of the map, in the tensor's dtype or, if they accumulate, a wider one.
  Tensor values;
  /// Whether values add to what is there. Otherwise the last one for each slice replaces it.
  bool accumulate;

  Tensor applied_to(const Tensor& input) const;
  /// Unless the write is tracked, its cost follows the values, not the tensor.
  void write_into(const char* op, const Tensor& self) const;
};

/// `source` checked to be a number or a dense tensor that can join `target`, and converted to it.
Tensor values_for(const char* op, const Tensor& target, const Operand& source);

}  // namespace lacuna
