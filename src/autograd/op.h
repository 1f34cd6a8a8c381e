#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "autograd/meta.h"
#include "autograd/observer_scope.h"
#include "support/function_ref.h"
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
// `forward` runs untracked, and returns new storage unless the struct sets `is_view`. An optional
// input is an undefined tensor. `saves` lists what the gradient of one input reads, and may be left
// out. `backward` is called for each input that needs a gradient. It is written in public ops, so
// higher orders follow. Instead of a `forward_rule` a struct may define
// `Tensor tangent(const Saved&, Inputs tangents)`, which gets every input and output, and zeros for
// missing tangents.
//
// Larger ops may use any of these:
//
// - Shared work. `void backward(saved, grad, Requests)` fills in all wanted gradients in one call.
// - A gradient kernel. `void fused_backward(saved, grad, Requests)` runs in place of `backward`
//   unless the gradient is itself tracked, so it need not be differentiable.
// - Several outputs. `forward` returns a `std::array` or `std::vector` of tensors. `grad` is then a
//   `TensorList`, with zeros for unused outputs, and `tangent` returns a list.
// - Intermediates. Outputs after the first `differentiable_outputs` are saved like any other, but
//   have no derivative, so `backward` recomputes those that depend on a tracked input. With one
//   differentiable output, `grad` and the tangent are single tensors.
// - A decomposition. `Tensor composed(TensorList inputs)` is the op's one differentiable output in
//   public ops. It stands for both `backward` and the forward rule, and `saves` lists all inputs.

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

/// A set of an op's tensors, among its first few inputs and outputs.
class Saves {
 public:
  static constexpr size_t kMaxInputs = 7;
  static constexpr size_t kMaxOutputs = 3;

  constexpr Saves() = default;
  static constexpr Saves input(size_t index) { return Saves(1U << index); }
  static constexpr Saves inputs(size_t count = kMaxInputs) { return Saves((1U << count) - 1); }
  static constexpr Saves output(size_t index = 0) { return input(kMaxInputs + index); }

  constexpr Saves operator|(Saves other) const { return Saves(bits_ | other.bits_); }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool has_outputs() const { return bits_ >> kMaxInputs != 0; }
  constexpr bool has_input(size_t index) const { return index < kMaxInputs && has(input(index)); }
  constexpr bool has_output(size_t index) const {
    return index < kMaxOutputs && has(output(index));
  }

 private:
  constexpr explicit Saves(uint32_t bits) : bits_(bits) {}
  constexpr bool has(Saves one) const { return (bits_ & one.bits_) != 0; }

  uint32_t bits_ = 0;
};

/// The tensors that a derivative asked for. The others are undefined.
struct Saved {
  std::array<Tensor, Saves::kMaxInputs> inputs;
  std::array<Tensor, Saves::kMaxOutputs> outputs;

  const Tensor& input(size_t index) const { return inputs[index]; }
  const Tensor& output(size_t index = 0) const { return outputs[index]; }
};

/// One for each input. A gradient that is not wanted is ignored.
using Requests = std::span<Node::Request>;

/// An alias of `tensor` with the given history and tangent.
Tensor with_derivatives(const Tensor& tensor, Edge history, Tensor tangent);

struct Recomputable;

/// A tensor kept for a backward pass. It holds the elements but not the history, which may lead
/// back to the very node that keeps it. An undefined tensor comes back undefined.
class SavedTensor {
 public:
  SavedTensor() = default;
  SavedTensor(const Tensor& tensor, bool with_tangent);

  /// Raises, naming `node`, if the elements were written since. While the pass is itself recorded,
  /// the result has `history`.
  Tensor unpack(const Node& node, const Edge& history) const;

 private:
  static constexpr int64_t kUndefined = -1;

  Tensor alias_;
  /// Stands for the alias under a checkpoint.
  std::shared_ptr<Recomputable> recomputable_;
  int64_t version_ = 0;
};

/// What all op structs share: saving, restoring, and the generic rules.
class OpNodeBase : public Node, public std::enable_shared_from_this<OpNodeBase> {
 public:
  /// Makes this node the history of the first `differentiable` outputs, and gives them tangents.
  void record(Inputs inputs, TensorList outputs, Tracking tracking, size_t differentiable = 1);

  void backward(std::span<const Tensor> gradients, Requests requests) final;

 protected:
  /// Whether gradients computed from these tensors must be differentiable themselves.
  static bool is_tracked(const Saved& saved, TensorList grads);
  void backward_through(FunctionRef<Tensor(TensorList)> composed, Saved saved, const Tensor& grad,
                        Requests requests) const;
  std::vector<Tensor> generic_tangents(ForwardRule rule, Inputs inputs, const Saved& live) const;
  static std::vector<Tensor> tangents_or_zeros(Inputs inputs);
  static std::vector<TensorRef> refs(TensorList tensors) {
    return {tensors.begin(), tensors.end()};
  }

  /// Guards the saved tensors.
  std::mutex mutex_;

 private:
  virtual Saves saves(size_t input) const = 0;
  /// The inputs from the front, and the outputs from the back.
  virtual std::span<SavedTensor> storage() = 0;
  virtual void run_backward(const Saved& saved, TensorList grads, Requests requests) const = 0;
  virtual std::vector<Tensor> tangents(Inputs inputs, const Saved& live) const = 0;
  virtual std::vector<Tensor> reapply(Inputs inputs) const = 0;

  void record_history(Inputs inputs, TensorList outputs, Tracking tracking, size_t differentiable);
  void record_tangents(Inputs inputs, TensorList outputs, size_t differentiable) const;
  Saved unpack(Saves wanted);
  Saved recompute_outputs();

  bool recomputes_outputs_ = false;
  bool is_checkpointed_ = false;
};

template <class Op, class... Tensors>
auto apply(const Op& op, const Tensors&... inputs);
template <class Op>
auto apply_to_list(const Op& op, Inputs inputs);

/// Marks a list of inputs or outputs of any length.
inline constexpr size_t kAnyCount = SIZE_MAX;

/// The number of tensors in what a `forward` returns.
template <class Result>
inline constexpr size_t kCountOf = std::is_same_v<Result, Tensor> ? 1 : kAnyCount;
template <size_t kCount>
inline constexpr size_t kCountOf<std::array<Tensor, kCount>> = kCount;

template <class Op, size_t kInputs, size_t kOutputs = 1>
class OpNode final : public OpNodeBase {
 public:
  static constexpr size_t kDifferentiable = [] {
    if constexpr (requires { Op::differentiable_outputs; }) return Op::differentiable_outputs;
    return kOutputs;
  }();

  explicit OpNode(Op op) : op_(std::move(op)) {}

  std::string name() const override { return op_.name; }
  bool is_view() const override {
    return requires { Op::is_view; };
  }

  void release_saved() override {
    if constexpr (kSaves) {
      // Freeing a tensor may run a user's deleter, so it happens after the lock is released.
      decltype(saved_) freed;
      const std::lock_guard lock(mutex_);
      freed.swap(saved_);
    }
  }

 private:
  static constexpr bool kSaves = requires(const Op& op) { op.saves(size_t{0}); };
  static_assert(!kSaves || kInputs == kAnyCount || kInputs <= Saves::kMaxInputs);
  static constexpr size_t kSavedCount =
      kSaves ? std::min(kInputs, Saves::kMaxInputs) + std::min(kOutputs, Saves::kMaxOutputs) : 0;

  Saves saves(size_t input) const override {
    if constexpr (kSaves) return op_.saves(input);
    return {};
  }

  std::span<SavedTensor> storage() override { return saved_; }

  /// The one place that chooses between a fused backward and a differentiable one.
  void run_backward(const Saved& saved, TensorList grads, Requests requests) const override {
    const auto& grad = one_or_all(grads);
    if constexpr (requires { op_.fused_backward(saved, grad, requests); }) {
      if (!is_tracked(saved, grads)) return op_.fused_backward(saved, grad, requests);
    }
    if constexpr (requires { &Op::composed; }) {
      backward_through([this](TensorList inputs) { return op_.composed(inputs); }, saved, grad,
                       requests);
    } else if constexpr (requires { op_.backward(saved, grad, requests); }) {
      op_.backward(saved, grad, requests);
    } else {
      for (size_t i = 0; i < requests.size(); ++i) {
        if (requests[i].wanted) requests[i].gradient = op_.backward(saved, grad, i);
      }
    }
  }

  std::vector<Tensor> tangents(Inputs inputs, const Saved& live) const override {
    if constexpr (requires { &Op::composed; }) {
      return {};  // Such an op gets no node in forward mode.
    } else if constexpr (requires { op_.forward_rule; }) {
      return generic_tangents(op_.forward_rule, inputs, live);
    } else {
      return TensorList(op_.tangent(live, refs(tangents_or_zeros(inputs)))).vec();
    }
  }

  std::vector<Tensor> reapply(Inputs inputs) const override {
    if constexpr (kInputs == kAnyCount) {
      return TensorList(apply_to_list(op_, inputs)).vec();
    } else {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return TensorList(autograd::apply(op_, static_cast<const Tensor&>(inputs[kIndex])...))
            .vec();
      }
      (std::make_index_sequence<kInputs>());
    }
  }

  static const auto& one_or_all(const TensorList& grads) {
    if constexpr (kDifferentiable == 1) {
      return grads[0];
    } else {
      return grads;
    }
  }

  std::array<SavedTensor, kSavedCount> saved_;
  Op op_;
};

/// Ties `view` to the base of `source`.
void link_view(const Tensor& view, const Tensor& source);

template <size_t kInputs, class Op, class Forward>
auto run_and_record(const Op& op, Inputs inputs, const Forward& forward) {
  using Result = decltype(forward());
  using NodeOfOp = OpNode<Op, kInputs, kCountOf<Result>>;
  if constexpr (requires { &Op::composed; }) {
    if (tracking_of(inputs).tangents)
      return Result{op.composed(std::vector<Tensor>(inputs.begin(), inputs.end()))};
  }
  const ObserverScope observed(op.name, inputs);
  const Tracking tracking = tracking_of(inputs);
  Result result = [&] {
    const ModeGuard untracked({});
    return forward();
  }();
  const TensorList outputs = result;
  const size_t differentiable = std::min(outputs.size(), NodeOfOp::kDifferentiable);
  for (const Tensor& output : outputs.slice(0, differentiable)) {
    if constexpr (requires { Op::is_view; }) {
      link_view(output, inputs[0]);
    } else if (output.impl().view_link().base) {
      // `forward` reshaped a temporary of its own.
      output.impl().view_link().base = {};
    }
  }
  if (tracking && differentiable > 0 && outputs[0].is_floating_point())
    std::make_shared<NodeOfOp>(op)->record(inputs, outputs, tracking, differentiable);
  observed.finish(std::span(outputs.data(), differentiable));
  return result;
}

/// Returns `op.forward(inputs...)`, and records whatever derivatives the inputs call for.
template <class Op, class... Tensors>
auto apply(const Op& op, const Tensors&... inputs) {
  return run_and_record<sizeof...(inputs)>(op, {TensorRef(inputs)...},
                                           [&] { return op.forward(inputs...); });
}

/// As `apply`, for an op whose `forward` takes `Inputs`.
template <class Op>
auto apply_to_list(const Op& op, Inputs inputs) {
  return run_and_record<kAnyCount>(op, inputs, [&] { return op.forward(inputs); });
}

}  // namespace lacuna::autograd

namespace lacuna {
using autograd::ForwardRule;
using autograd::Requests;
using autograd::Saved;
using autograd::Saves;
}  // namespace lacuna
