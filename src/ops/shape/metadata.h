#pragma once

#include <optional>

#include "lacuna/core/tensor.h"

namespace lacuna {

/// `resize_`, with errors that name `op`.
const Tensor& resize(const char* op, const Tensor& self, IntArrayRef sizes,
                     std::optional<MemoryFormat> format);

/// Makes the untracked, dense `self` a copy of `result` in new storage, with its sizes and history.
const Tensor& renew(const char* op, const Tensor& self, const Tensor& result);

}  // namespace lacuna
