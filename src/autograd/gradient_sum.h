#pragma once

#include <cstdint>
#include <vector>

#include "lacuna/core/tensor.h"
#include "support/assigned.h"

// Summing many small gradients of one large tensor at the cost of the small ones.

namespace lacuna::autograd {

/// A sum of sparse gradients. Each addition would copy all that is there, so terms are joined at
/// the end, or when they outgrow the dense tensor.
class SparseSum {
 public:
  void add(Tensor term);
  /// Perhaps uncoalesced. Needs a term.
  Tensor total() const;

 private:
  /// The sum so far, and then the terms that wait.
  std::vector<Tensor> parts_;
  int64_t waiting_elements_ = 0;
};

/// While the engine runs a node with one input, it offers what that input has received so far.
class GradientOffer {
 public:
  /// `total` is null for any other node.
  explicit GradientOffer(Tensor* total);

 private:
  Assigned<Tensor*> offered_;
};

/// For the `backward` of an op that read a part of its only input, which has `sizes`: the
/// contiguous sum of the input's gradients so far. The op adds `grad` to its part in place, and
/// returns the sum as its own gradient. Undefined if there is none that may be written.
Tensor take_gradient_so_far(const Tensor& grad, IntArrayRef sizes);

/// The sum of two COO gradients of a dense leaf, uncoalesced, with `addend` behind the entries of
/// `grad`. Storage grows by doubling, so many passes without `zero_grad` take linear time.
Tensor appended(const Tensor& grad, const Tensor& addend);
/// Whether that can be done, and saves time.
bool is_worth_appending(const Tensor& grad, const Tensor& addend);

}  // namespace lacuna::autograd
