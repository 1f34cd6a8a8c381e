#pragma once

#include <string>

#include "harness/tensors.h"
#include "programs/dice.h"
#include "table/op.h"

namespace lacuna::test::programs {

/// A new tensor and what it stands for.
struct Operand {
  Array array;
  Tensor tensor;
};

/// Random values within the input's domain, in any layout and strides. A sparse one may have
/// duplicates, and is anywhere from empty to full.
Operand draw_operand(const table::Input& input, ScalarType dtype, Device device, Dice& dice,
                     bool may_repeat = true);

/// Whether values from earlier in a program lie within `domain`, and are of moderate size.
bool lies_in(table::Domain domain, const Array& array);

Block block_of(const Tensor& tensor);

/// Its layout, sizes and strides, and its values if they are few.
std::string describe(const Tensor& tensor);

}  // namespace lacuna::test::programs
