#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "autograd/meta.h"
#include "autograd/observer_scope.h"
#include "tensor/arguments.h"

// A differentiable op is one small struct, and `apply` runs any such struct:
//
//   struct Square {
//     static constexpr const char* name = "square";
//     static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
//
//     Tensor forward(const Tensor& x) const;
//     Saves saves(size_t input) const { return Saves::input(0); }
//     Tensor backward(const Saved& saved, const Tensor& grad, size_t input) const {
//       return 2 * grad * saved.input(0);
//     }
//   };
//
// `forward` runs untracked, and returns new storage unless the struct sets `is_view`. `saves` lists
// what the gradient of one input reads, and may be left out. `backward` is called once for each
// input that needs a gradient, after an optional `prepare(saved, grad)` for work they share. It is
// written in public ops, so higher orders follow. Instead of a `forward_rule` a struct may define
// `Tensor tangent(const Saved&, Inputs tangents)`, which gets every input and the output, and zeros
// for missing tangents.

namespace lacuna::autograd {

/// The generic ways to get an op's forward-mode derivative.
enum class ForwardRule : uint8_t {
  /// The op applied to the tangents.
  Linear,
  /// Linear in each input: the sum of the op with one input at a time replaced by its tangent.
  Multilinear,
  /// Each Jacobian is its own transpose, as for elementwise ops: the sum of `backward` of each
  /// tangent.
  Symmetric,
};

/// A set of an op's tensors, among its output and its first few inputs.
class Saves {
 public:
  static constexpr size_t kMaxInputs = 4;
  static constexpr size_t kOutput = kMaxInputs;

  constexpr Saves() = default;
  static constexpr Saves input(size_t index) { return Saves(1U << index); }
  static constexpr Saves inputs(size_t count) { return Saves((1U << count) - 1); }
  static constexpr Saves output() { return input(kOutput); }

  constexpr Saves operator|(Saves other) const { return Saves(bits_ | other.bits_); }
  constexpr bool has(size_t place) const { return (bits_ >> place & 1U) != 0; }

 private:
  constexpr explicit Saves(uint32_t bits) : bits_(bits) {}
  uint32_t bits_ = 0;
};

/// The tensors that a derivative asked for.
struct Saved {
  std::array<Tensor, Saves::kMaxInputs + 1> tensors;

  const Tensor& input(size_t index) const { return tensors[index]; }
  const Tensor& output() const { return tensors[Saves::kOutput]; }
};

/// An alias of `tensor` with the given history and tangent.
Tensor with_derivatives(const Tensor& tensor, Edge history, Tensor tangent);

struct Recomputable;

/// A tensor kept for a backward pass. It holds the elements but not the history, which may lead
/// back to the very node that keeps it.
class SavedTensor {
 public:
  SavedTensor() = default;
  SavedTensor(const Tensor& tensor, bool with_tangent);

  /// Raises, naming `node`, if the elements were written since. While the pass is itself recorded,
  /// the result has `history`.
  Tensor unpack(const Node& node, const Edge& history) const;

 private:
  Tensor alias_;
  /// Stands for the alias under a checkpoint.
  std::shared_ptr<Recomputable> recomputable_;
  int64_t version_ = 0;
};

/// What all op structs share: saving, restoring, and the generic forward rules.
class OpNodeBase : public Node, public std::enable_shared_from_this<OpNodeBase> {
 public:
  /// Makes this node the history of `output`, and gives `output` its tangent.
  void record(Inputs inputs, const Tensor& output, Tracking tracking);

  void backward(std::span<const Tensor> gradients, std::span<Request> inputs) final;
  void release_saved() final;

 protected:
  Tensor generic_tangent(ForwardRule rule, Inputs inputs, const Saved& live) const;
  static std::vector<Tensor> tangents_or_zeros(Inputs inputs);

 private:
  virtual Saves saves(size_t input) const = 0;
  virtual Tensor prepare(const Saved& saved, const Tensor& grad) const = 0;
  virtual Tensor gradient(const Saved& saved, const Tensor& grad, size_t input) const = 0;
  virtual Tensor tangent(Inputs inputs, const Saved& live) const = 0;
  virtual Tensor reapply(Inputs inputs) const = 0;

  Saved restore(Saves wanted);

  std::mutex mutex_;
  std::array<SavedTensor, Saves::kMaxInputs + 1> saved_;
  bool recomputes_output_ = false;
};

template <class Op, class... Tensors>
Tensor apply(const Op& op, const Tensors&... inputs);
template <class Op>
Tensor apply_to_list(const Op& op, Inputs inputs);

/// Marks an op that takes a list of any length.
inline constexpr size_t kAnyArity = SIZE_MAX;

template <class Op, size_t kArity>
class OpNode final : public OpNodeBase {
 public:
  explicit OpNode(Op op) : op_(std::move(op)) {}

  std::string name() const override { return op_.name; }
  bool is_view() const override {
    return requires { Op::is_view; };
  }

 private:
  Saves saves(size_t input) const override {
    if constexpr (requires { op_.saves(input); }) {
      return op_.saves(input);
    } else {
      return {};
    }
  }

  Tensor prepare(const Saved& saved, const Tensor& grad) const override {
    if constexpr (requires { op_.prepare(saved, grad); }) {
      return op_.prepare(saved, grad);
    } else {
      return grad;
    }
  }

  Tensor gradient(const Saved& saved, const Tensor& grad, size_t input) const override {
    return op_.backward(saved, grad, input);
  }

  Tensor tangent(Inputs inputs, const Saved& live) const override {
    if constexpr (requires { op_.forward_rule; }) {
      return generic_tangent(op_.forward_rule, inputs, live);
    } else {
      const std::vector<Tensor> tangents = tangents_or_zeros(inputs);
      return op_.tangent(live, std::vector<TensorRef>(tangents.begin(), tangents.end()));
    }
  }

  Tensor reapply(Inputs inputs) const override {
    if constexpr (kArity == kAnyArity) {
      return apply_to_list(op_, inputs);
    } else {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return autograd::apply(op_, static_cast<const Tensor&>(inputs[kIndex])...);
      }
      (std::make_index_sequence<kArity>());
    }
  }

  Op op_;
};

/// Ties `view` to the base of `source`.
void link_view(const Tensor& view, const Tensor& source);

template <size_t kArity, class Op, class Forward>
Tensor run_and_record(const Op& op, Inputs inputs, const Forward& forward) {
  const ObserverScope observed(op.name, inputs);
  const Tracking tracking = tracking_of(inputs);
  Tensor output = [&] {
    const ModeGuard untracked({});
    return forward();
  }();
  if constexpr (requires { Op::is_view; }) {
    link_view(output, inputs[0]);
  } else if (output.impl().view_link().base) {
    // `forward` reshaped a temporary of its own.
    output.impl().view_link().base = {};
  }
  if (tracking && output.is_floating_point())
    std::make_shared<OpNode<Op, kArity>>(op)->record(inputs, output, tracking);
  observed.finish(output);
  return output;
}

/// Runs `op.forward(inputs...)`, and records whatever derivatives the inputs call for.
template <class Op, class... Tensors>
Tensor apply(const Op& op, const Tensors&... inputs) {
  return run_and_record<sizeof...(inputs)>(op, {TensorRef(inputs)...},
                                           [&] { return op.forward(inputs...); });
}

/// As `apply`, for an op whose `forward` takes `Inputs`.
template <class Op>
Tensor apply_to_list(const Op& op, Inputs inputs) {
  return run_and_record<kAnyArity>(op, inputs, [&] { return op.forward(inputs); });
}

}  // namespace lacuna::autograd

namespace lacuna {
using autograd::ForwardRule;
using autograd::Saved;
using autograd::Saves;
}  // namespace lacuna
