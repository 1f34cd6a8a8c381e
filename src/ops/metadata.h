#pragma once

#include <optional>

#include "lacuna/core/tensor.h"

namespace lacuna {

/// `resize_`, with errors that name `op`.
const Tensor& resize(const char* op, const Tensor& self, IntArrayRef sizes,
                     std::optional<MemoryFormat> format);

/// Gives the dense `self` new, uninitialised storage of `sizes`, which parts it from its aliases.
void reallocate(const char* op, const Tensor& self, IntArrayRef sizes);

}  // namespace lacuna
