#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "lacuna/autograd/node.h"

namespace lacuna::autograd {

/// The node at which a leaf's gradient arrives. The engine never runs it: it collects what arrives,
/// and commits all leaves together once the pass has succeeded.
class Accumulator final : public Node {
 public:
  explicit Accumulator(Tensor leaf);

  std::string name() const override { return "AccumulateGrad"; }
  void backward(std::span<const Tensor>, std::span<Request>) override {}

  /// Raises if it no longer fits.
  const Tensor& leaf() const;
  /// False once the leaf has been given other sizes, dtype, device or pattern.
  bool fits_leaf() const;
  /// The leaf has a new accumulator, so this one must not fit again if the leaf changes back.
  void retire() { retired_ = true; }
  bool is_of(const Tensor& tensor) const { return leaf_.is_same(tensor); }

 private:
  Tensor leaf_;
  PatternPtr pattern_;
  std::atomic<bool> retired_ = false;
};

/// Null for any other node.
inline const Accumulator* as_accumulator(const Node* node) {
  return node->next_edges().empty() ? dynamic_cast<const Accumulator*>(node) : nullptr;
}

/// Whether nothing else can see the elements of `tensor`.
bool is_private(const Tensor& tensor);
/// Whether `addend` can be added into `grad` in place, which then cannot fail.
bool adds_in_place(const Tensor& grad, const Tensor& addend);
void add_in_place(const Tensor& grad, const Tensor& addend);

/// A gradient on its way out of the graph, to the `grad()` of a leaf or of a result that retains
/// it.
struct Delivery {
  Tensor* grad;
  /// The tensor that it is the gradient of, or a stand-in with its sizes and pattern.
  const Tensor* owner;
  Tensor gradient;
};

/// Adds each gradient to its `grad`: all of them or, if it raises, none.
void commit(std::vector<Delivery> deliveries);

}  // namespace lacuna::autograd
