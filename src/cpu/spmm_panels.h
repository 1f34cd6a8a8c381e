#pragma once

#include <cstdint>

#include "kernels/sparse_products.h"
#include "runtime/allocator.h"
#include "support/function_ref.h"

// How an SpMM is cut into work that fits the registers and the caches.

namespace lacuna::cpu {

/// Some rows and columns of a product's output, where heads lie side by side.
struct Panel {
  int64_t first_row;
  int64_t last_row;
  int64_t column;
  int64_t columns;
  /// Those columns of the dense operand, which may be a packed copy of them.
  const void* dense;
  int64_t dense_stride;
};

/// What a kernel holds in its registers for one row.
struct Registers {
  int64_t lanes;
  int64_t vectors;
};

/// Calls `multiply` on panels that together are the output, from several threads. Those of one row
/// come one after another, from left to right.
void for_each_panel(const kernels::Spmm& args, Registers registers,
                    FunctionRef<void(const Panel&)> multiply);

/// The arguments with their values in the order of the rows. A pass of its own moves them faster
/// than a product could, whose dense rows would drive them out of the cache.
class InRowOrder {
 public:
  explicit InRowOrder(const kernels::Spmm& args);

  const kernels::Spmm& args() const { return args_; }

 private:
  kernels::Spmm args_;
  runtime::Scratch<char> values_;
};

}  // namespace lacuna::cpu
