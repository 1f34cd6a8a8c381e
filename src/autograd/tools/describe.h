#pragma once

#include <span>
#include <string>

#include "lacuna/autograd/node.h"

// Tensors and their elements in words, for errors, profiles and pictures.

namespace lacuna::autograd {

/// As "float32 [3, 4]" or "sparse CSR float64 [3, 4], nnz 5".
std::string describe(const Tensor& tensor);
/// Those that are defined, between semicolons.
std::string describe(std::span<const Tensor> tensors);
std::string describe_output(const Node& node, uint32_t output);

/// The index of a row-major `position`.
DimVector unravel(int64_t position, IntArrayRef sizes);
/// The coordinates of a tensor's stored element.
DimVector coordinates_of(const Tensor& tensor, int64_t position);

}  // namespace lacuna::autograd
