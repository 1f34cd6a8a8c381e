#pragma once

#include <optional>

#include "lacuna/ops/factories.h"
#include "sparse/pattern/construct.h"

// Factories make a tensor in two steps, so that it is filled before it starts to require grad.

namespace lacuna {

/// An uninitialised dense tensor. Raises, naming `op`, if `options` ask for a sparse one.
Tensor allocate(const char* op, IntArrayRef sizes, const TensorOptions& options,
                std::optional<MemoryFormat> format = std::nullopt);
/// The same, with the sizes, unset options and memory format of `input`.
Tensor allocate_like(const char* op, const Tensor& input, const TensorOptions& options,
                     std::optional<MemoryFormat> format);

using sparse::finish;

}  // namespace lacuna
