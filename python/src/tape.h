#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lacuna/core/tensor.h"

namespace lacuna::python {

/// lacuna's graph of one call, kept so that the first backward pass need not compute it again.
///
/// It is only a cache. PyTorch saves the inputs, checks their versions and passes them to backward,
/// and a tape serves only the very arrays that it was recorded on.
struct Tape {
  /// It keeps the history of `outputs`, but not their memory.
  Tape(std::vector<Tensor> inputs, TensorList outputs);

  /// Whether it was recorded on these arrays, and tracked those that are `wanted`.
  bool covers(TensorList inputs, const std::vector<bool>& wanted) const;

  std::vector<Tensor> leaves;
  std::vector<Tensor> roots;
};

/// A tensor of one zero, which owns `tape`. PyTorch saves and frees it like any other tensor.
Tensor make_token(Tape tape);
/// Takes the tape from the token whose element is at `address`. A copy of a token has none.
std::optional<Tape> take_tape(uintptr_t address);

}  // namespace lacuna::python
