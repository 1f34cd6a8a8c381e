#include "autograd/op.h"

#include "autograd/boundary.h"
#include "autograd/checkpoint.h"
#include "lacuna/autograd/backward.h"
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

SavedTensor::SavedTensor(const Tensor& tensor, bool with_tangent) : version_(kUndefined) {
  if (!tensor.defined()) return;
  alias_ = alias_of(tensor);
  version_ = alias_._version();
  if (with_tangent) ensure_meta(alias_).tangent = tangent_of(tensor);
  if (active_checkpoint != nullptr) [[unlikely]] {
    recomputable_ = pack_for_checkpoint(alias_);
    if (recomputable_) alias_.reset();
  }
}

Tensor SavedTensor::unpack(const Node& node, const Edge& history) const {
  if (version_ == kUndefined) return {};
  Tensor alias = recomputable_ ? unpack_from_checkpoint(*recomputable_) : alias_;
  LACUNA_REQUIRE_STATE(
      alias.defined(),
      "backward: an earlier pass freed the tensors that {} saved. Pass retain_graph to "
      "that one to go through the graph a second time.",
      node.name());
  LACUNA_REQUIRE_STATE(
      alias._version() == version_,
      "backward: a tensor of sizes {} that {} saved was written in place afterwards: it is "
      "at version {}, but was saved at version {}. Write to a clone(), or after backward.",
      alias.sizes(), node.name(), alias._version(), version_);
  if (!thread_mode.gradients || !history.node) return alias;
  return with_derivatives(alias, history, tangent_of(alias));
}

void OpNodeBase::record(Inputs inputs, TensorList outputs, Tracking tracking,
                        size_t differentiable) {
  if (tracking.gradients) record_history(inputs, outputs, tracking, differentiable);
  if (tracking.tangents) record_tangents(inputs, outputs, differentiable);
}

void OpNodeBase::record_history(Inputs inputs, TensorList outputs, Tracking tracking,
                                size_t differentiable) {
  std::vector<Edge> edges;
  edges.reserve(inputs.size());
  Saves wanted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    edges.push_back(inputs[i]->defined() ? gradient_edge(inputs[i]) : Edge());
    if (edges.back().node) wanted = wanted | saves(i);
  }
  connect(std::move(edges));
  for (size_t i = 0; i < differentiable; ++i) {
    add_output(outputs[i]);
    // An output's tangent has a history that leads back here, so keeping it would leak the graph.
    recomputes_outputs_ |= tracking.tangents && wanted.has_output(i);
  }
  if (recomputes_outputs_) wanted = Saves::inputs();
  if (!wanted.empty()) {
    is_checkpointed_ = active_checkpoint != nullptr;
    const std::span<SavedTensor> places = storage();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (wanted.has_input(i)) places[i] = {inputs[i], tracking.tangents};
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (wanted.has_output(i)) places.rbegin()[i] = {outputs[i], false};
    }
  }
  for (uint32_t i = 0; i < differentiable; ++i) set_history(outputs[i], {shared_from_this(), i});
}

void OpNodeBase::record_tangents(Inputs inputs, TensorList outputs, size_t differentiable) const {
  const ModeGuard no_second_tangent({thread_mode.gradients, false});
  Saved live;
  std::copy_n(inputs.begin(), std::min(inputs.size(), Saves::kMaxInputs), live.inputs.begin());
  std::copy_n(outputs.begin(), std::min(outputs.size(), Saves::kMaxOutputs), live.outputs.begin());
  const std::vector<Tensor> found = tangents(inputs, live);
  for (size_t i = 0; i < differentiable; ++i) {
    const Slot slot(outputs[i]);
    Tensor result = found[i].to(slot.device, slot.dtype);
    // A rule may pass on a tangent, or a view of one, whose history would tie a leaf's gradient to
    // the leaf.
    if (!thread_mode.gradients) result = result.detach();
    ensure_meta(outputs[i]).tangent =
        result.sizes() == slot.sizes ? std::move(result) : result.expand(slot.sizes);
  }
}

std::vector<Tensor> OpNodeBase::tangents_or_zeros(Inputs inputs) {
  std::vector<Tensor> tangents(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]->defined()) continue;
    tangents[i] = tangent_of(inputs[i]);
    if (!tangents[i].defined()) tangents[i] = zeros_for(Slot(inputs[i]));
  }
  return tangents;
}

std::vector<Tensor> OpNodeBase::generic_tangents(ForwardRule rule, Inputs inputs,
                                                 const Saved& live) const {
  if (rule == ForwardRule::Linear) return reapply(refs(tangents_or_zeros(inputs)));
  const auto along = [&](size_t input, const Tensor& direction) -> std::vector<Tensor> {
    if (rule == ForwardRule::Multilinear) {
      std::vector<TensorRef> replaced = inputs.vec();
      replaced[input] = direction;
      return reapply(replaced);
    }
    std::vector<Request> requests(inputs.size());
    requests[input].wanted = true;
    run_backward(live, direction.to(live.output().dtype()), requests);
    return {requests[input].gradient};
  };
  std::vector<Tensor> totals;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor direction = inputs[i]->defined() ? tangent_of(inputs[i]) : Tensor();
    if (!direction.defined()) continue;
    std::vector<Tensor> terms = along(i, direction);
    for (size_t k = 0; k < totals.size(); ++k) terms[k] = totals[k] + terms[k];
    totals = std::move(terms);
  }
  return totals;
}

Saved OpNodeBase::unpack(Saves wanted) {
  Saved saved;
  if (wanted.empty()) return saved;
  std::unique_lock lock(mutex_);
  std::span<SavedTensor> places = storage();
  std::vector<SavedTensor> copies;
  if (is_checkpointed_) {
    // Unpacking may then run the user's function, which must not happen under the lock.
    copies.assign(places.begin(), places.end());
    places = copies;
    lock.unlock();
  }
  const std::vector<Edge>& edges = next_edges();
  for (size_t i = 0; i < edges.size(); ++i) {
    if (wanted.has_input(i)) saved.inputs[i] = places[i].unpack(*this, edges[i]);
  }
  for (uint32_t i = 0; i < Saves::kMaxOutputs; ++i) {
    if (!wanted.has_output(i)) continue;
    const bool has_history = thread_mode.gradients && i < outputs().size();
    saved.outputs[i] =
        places.rbegin()[i].unpack(*this, has_history ? Edge{shared_from_this(), i} : Edge());
  }
  return saved;
}

Saved OpNodeBase::recompute_outputs() {
  Saved saved = unpack(Saves::inputs());
  const std::vector<Tensor> found = reapply(refs({saved.inputs.data(), next_edges().size()}));
  std::copy_n(found.begin(), std::min(found.size(), Saves::kMaxOutputs), saved.outputs.begin());
  return saved;
}

void OpNodeBase::backward(std::span<const Tensor> gradients, Requests requests) {
  Saves wanted;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests[i].wanted) wanted = wanted | saves(i);
  }
  const Saved saved =
      recomputes_outputs_ && wanted.has_outputs() ? recompute_outputs() : unpack(wanted);
  if (gradients.size() == 1) return run_backward(saved, gradients[0], requests);
  std::vector<Tensor> grads(gradients.begin(), gradients.end());
  for (size_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined()) grads[i] = zeros_for(outputs()[i]);
  }
  run_backward(saved, grads, requests);
}

bool OpNodeBase::is_tracked(const Saved& saved, TensorList grads) {
  for (const TensorList tensors : {grads, TensorList(saved.inputs), TensorList(saved.outputs)}) {
    for (const Tensor& tensor : tensors) {
      if (tensor.defined() && tracking_of({tensor})) return true;
    }
  }
  return false;
}

void OpNodeBase::backward_through(FunctionRef<Tensor(TensorList)> composed, Saved saved,
                                  const Tensor& grad, Requests requests) const {
  const bool create_graph = thread_mode.gradients;
  const ModeGuard recording({true, thread_mode.tangents});
  variable_list wanted;
  for (size_t i = 0; i < requests.size(); ++i) {
    if (!requests[i].wanted) continue;
    Tensor& input = saved.inputs[i];
    // A node of its own gives each input its partial derivative, even if they share a history.
    input = with_derivatives(input, next_edges()[i], {}).view(input.sizes());
    wanted.push_back(input);
  }
  const variable_list found =
      autograd::grad({composed({saved.inputs.data(), requests.size()})}, wanted, {grad},
                     /*retain_graph=*/true, create_graph, /*allow_unused=*/true);
  auto next = found.begin();
  for (Request& request : requests) {
    if (request.wanted) request.gradient = *next++;
  }
}

}  // namespace lacuna::autograd
