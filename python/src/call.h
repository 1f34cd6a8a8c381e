#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "arguments.h"
#include "lacuna/core/tensor.h"

namespace lacuna::python {

/// A function with its settings, or a derivative of any order of one. It holds no tensor, so
/// PyTorch's autograd decides what is saved. An undefined tensor stands for `None`.
class Call {
 public:
  Call(std::string_view function, Settings settings);

  /// Takes this call's inputs and then a gradient for each output. Gives a gradient for each input
  /// that is `wanted`.
  Call vjp(std::vector<bool> wanted) const;
  /// Takes this call's inputs and then a tangent for each one that is `given`. Gives a tangent for
  /// each output.
  Call jvp(std::vector<bool> given) const;

  /// The outputs, each contiguous and in memory of its own, and then a token. A sparse result is
  /// two outputs: its values and its COO indices.
  ///
  /// If some inputs are `tracked`, the token owns a tape for the `vjp` of this call. That one gets
  /// its address as `token`, or 0.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<bool>& tracked,
                          uintptr_t token) const;

 private:
  struct Derivative {
    bool is_forward;
    /// With respect to which inputs of the order below it is.
    std::vector<bool> mask;
  };

  Call with(Derivative derivative) const;
  std::vector<Tensor> evaluate(size_t order, TensorList inputs, bool create_graph) const;
  std::vector<Tensor> evaluate_function(TensorList inputs) const;

  const Function* function_;
  std::shared_ptr<const Settings> settings_;
  std::vector<Derivative> derivatives_;
};

}  // namespace lacuna::python
