#include "autograd/op.h"

#include "autograd/boundary.h"
#include "autograd/checkpoint.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

Tensor alias_of(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return Tensor(impl.shallow_copy_and_detach(impl.version_counter(), false));
}

}  // namespace

Tensor with_derivatives(const Tensor& tensor, Edge history, Tensor tangent) {
  Tensor alias = alias_of(tensor);
  AutogradMeta& meta = ensure_meta(alias);
  meta.history = std::move(history);
  meta.tangent = std::move(tangent);
  return alias;
}

SavedTensor::SavedTensor(const Tensor& tensor, bool with_tangent)
    : alias_(alias_of(tensor)), version_(alias_._version()) {
  if (with_tangent) ensure_meta(alias_).tangent = tangent_of(tensor);
  if (running_segment != nullptr) [[unlikely]] {
    recomputable_ = hand_over(alias_);
    if (recomputable_) alias_.reset();
  }
}

Tensor SavedTensor::unpack(const Node& node, const Edge& history) const {
  Tensor alias = recomputable_ ? take_back(*recomputable_) : alias_;
  LACUNA_REQUIRE(alias.defined(),
                 "backward: an earlier pass freed the tensors that {} saved. Pass retain_graph to "
                 "that one to go through the graph a second time.",
                 node.name());
  LACUNA_REQUIRE(
      alias._version() == version_,
      "backward: a tensor of sizes {} that {} saved was written in place afterwards: it is "
      "at version {}, but was saved at version {}. Write to a clone(), or after backward.",
      alias.sizes(), node.name(), alias._version(), version_);
  if (!thread_mode.gradients || !history.node) return alias;
  return with_derivatives(alias, history, tangent_of(alias));
}

void OpNodeBase::record(Inputs inputs, const Tensor& output, Tracking tracking) {
  if (tracking.gradients) {
    std::vector<Edge> edges;
    edges.reserve(inputs.size());
    Saves wanted;
    for (size_t i = 0; i < inputs.size(); ++i) {
      edges.push_back(gradient_edge(inputs[i]));
      if (edges.back().node) wanted = wanted | saves(i);
    }
    connect(std::move(edges));
    add_output(output);
    // The output's tangent has a history that leads back here, so keeping it would leak the graph.
    recomputes_output_ = tracking.tangents && wanted.has(Saves::kOutput);
    if (recomputes_output_) wanted = Saves::inputs(inputs.size());
    for (size_t i = 0; i < Saves::kMaxInputs; ++i) {
      if (wanted.has(i)) saved_[i] = {inputs[i], tracking.tangents};
    }
    if (wanted.has(Saves::kOutput)) saved_.back() = {output, false};
    set_history(output, {shared_from_this(), 0});
  }
  if (tracking.tangents) {
    const ModeGuard no_second_tangent({thread_mode.gradients, false});
    Saved live;
    std::copy_n(inputs.begin(), std::min(inputs.size(), Saves::kMaxInputs), live.tensors.begin());
    live.tensors.back() = output;
    const Slot slot(output);
    Tensor result = tangent(inputs, live).to(slot.device, slot.dtype);
    // A rule may pass on a tangent, or a view of one, whose history would tie a leaf's gradient to
    // the leaf.
    if (!thread_mode.gradients) result = result.detach();
    ensure_meta(output).tangent =
        result.sizes() == slot.sizes ? std::move(result) : result.expand(slot.sizes);
  }
}

std::vector<Tensor> OpNodeBase::tangents_or_zeros(Inputs inputs) {
  std::vector<Tensor> tangents;
  for (const Tensor& input : inputs) {
    const Tensor known = tangent_of(input);
    tangents.push_back(known.defined() ? known : zeros_for(Slot(input)));
  }
  return tangents;
}

Tensor OpNodeBase::generic_tangent(ForwardRule rule, Inputs inputs, const Saved& live) const {
  if (rule == ForwardRule::Linear) {
    const std::vector<Tensor> tangents = tangents_or_zeros(inputs);
    return reapply(std::vector<TensorRef>(tangents.begin(), tangents.end()));
  }
  Tensor total;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor direction = tangent_of(inputs[i]);
    if (!direction.defined()) continue;
    std::vector<TensorRef> replaced = inputs.vec();
    replaced[i] = direction;
    const Tensor term = rule == ForwardRule::Multilinear
                            ? reapply(replaced)
                            : gradient(live, direction.to(live.output().dtype()), i);
    total = total.defined() ? total + term : term;
  }
  return total;
}

Saved OpNodeBase::restore(Saves wanted) {
  const std::vector<Edge>& edges = next_edges();
  const bool recomputes = recomputes_output_ && wanted.has(Saves::kOutput);
  if (recomputes) wanted = Saves::inputs(edges.size());
  Saved saved;
  {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < Saves::kMaxInputs; ++i) {
      if (wanted.has(i)) saved.tensors[i] = saved_[i].unpack(*this, edges[i]);
    }
    if (wanted.has(Saves::kOutput)) {
      saved.tensors.back() =
          saved_.back().unpack(*this, thread_mode.gradients ? Edge{shared_from_this(), 0} : Edge());
    }
  }
  if (recomputes)
    saved.tensors.back() = reapply(
        std::vector<TensorRef>(saved.tensors.begin(), saved.tensors.begin() + edges.size()));
  return saved;
}

void OpNodeBase::backward(std::span<const Tensor> gradients, std::span<Request> inputs) {
  Saves wanted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].wanted) wanted = wanted | saves(i);
  }
  const Saved saved = restore(wanted);
  const Tensor grad = prepare(saved, gradients[0]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].wanted) inputs[i].gradient = gradient(saved, grad, i);
  }
}

void OpNodeBase::release_saved() {
  const std::lock_guard lock(mutex_);
  for (SavedTensor& saved : saved_) saved = {};
}

}  // namespace lacuna::autograd
