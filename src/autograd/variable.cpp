// The Variable layer: the methods of Tensor that concern its place in a graph.

#include "autograd/accumulator.h"
#include "autograd/hooks.h"
#include "autograd/in_place.h"
#include "autograd/meta.h"
#include "lacuna/autograd/backward.h"
#include "lacuna/autograd/grad_mode.h"

namespace lacuna {

using autograd::AutogradMeta;
using autograd::ensure_meta;
using autograd::find_meta;

AutogradMeta& autograd::ensure_meta(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  if (impl.autograd_meta() == nullptr) impl.set_autograd_meta(std::make_unique<AutogradMeta>());
  return static_cast<AutogradMeta&>(*impl.autograd_meta());
}

void autograd::set_history(const Tensor& tensor, Edge history) {
  AutogradMeta& meta = ensure_meta(tensor);
  meta.history = std::move(history);
  if (meta.retained) retain_at_history(tensor);
}

autograd::Edge autograd::gradient_edge(const Tensor& tensor) {
  AutogradMeta* meta = find_meta(tensor);
  if (meta == nullptr) return {};
  if (!meta->is_trainable) return meta->history;
  // Declared before the lock, so that it is freed after it.
  std::shared_ptr<Accumulator> retired;
  const std::lock_guard lock(meta->mutex);
  std::shared_ptr<Accumulator> accumulator = meta->accumulator.lock();
  if (!accumulator || !accumulator->fits_leaf()) {
    retired = std::move(accumulator);
    if (retired) retired->retire();
    accumulator = std::make_shared<Accumulator>(tensor);
    meta->accumulator = accumulator;
  }
  return {std::move(accumulator), 0};
}

bool GradMode::is_enabled() { return autograd::thread_mode.gradients; }
void GradMode::set_enabled(bool enabled) { autograd::thread_mode.gradients = enabled; }

bool Tensor::requires_grad() const {
  const AutogradMeta* meta = find_meta(*this);
  return meta != nullptr && meta->requires_grad();
}

const Tensor& Tensor::requires_grad_(bool value) const {
  check_defined("requires_grad_", "self", *this);
  if (value == requires_grad()) return *this;
  LACUNA_REQUIRE_STATE(
      is_leaf(),
      "requires_grad_: self is the result of {}, and only a leaf can be switched. Use detach().",
      grad_fn()->name());
  check_floating("requires_grad_", "a tensor that requires grad", *this);
  ensure_meta(*this).is_trainable = value;
  // A leaf starts a history of its own, even if it began as a view.
  impl_->view_link().base = {};
  impl_->storage()->adopt();
  // Views that were made before, such as an adjacency on these weights, now lead here.
  if (value) impl_->count_rewrite();
  return *this;
}

std::shared_ptr<autograd::Node> Tensor::grad_fn() const {
  const AutogradMeta* meta = find_meta(*this);
  return meta != nullptr ? meta->history.node : nullptr;
}

const Tensor& Tensor::grad() const {
  static const Tensor none;
  const AutogradMeta* meta = find_meta(*this);
  return meta != nullptr ? mutable_grad() : none;
}

Tensor& Tensor::mutable_grad() const {
  AutogradMeta& meta = ensure_meta(*this);
  return meta.retained ? meta.retained->grad : meta.grad;
}

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                      TensorList inputs) const {
  autograd::backward({*this}, {gradient}, retain_graph, create_graph, inputs.vec());
}

Tensor Tensor::detach() const {
  check_defined("detach", "self", *this);
  return Tensor(impl_->shallow_copy_and_detach(impl_->version_counter(), false));
}

const Tensor& Tensor::detach_() const {
  check_defined("detach_", "self", *this);
  // An op may return a view of a temporary of its own, which is no view to anybody else.
  IntrusivePtr<TensorImpl>& base = impl_->view_link().base;
  LACUNA_REQUIRE_STATE(
      base.use_count() <= 1,
      "detach_: self is a view, and shares its history with its base. Use detach().");
  AutogradMeta* meta = find_meta(*this);
  base = {};
  if (meta != nullptr) {
    meta->is_trainable = false;
    meta->history = {};
    meta->retained.reset();
    meta->tangent.reset();
  }
  return *this;
}

void Tensor::set_data(const Tensor& source) const {
  check_defined("set_data", "self", *this);
  check_defined("set_data", "source", source);
  LACUNA_REQUIRE_TYPE(is_dense(*this) == is_dense(source),
                      "set_data: self is {}, but source is {}. Convert source first.", layout(),
                      source.layout());
  if (requires_grad())
    check_floating("set_data", "the source for a tensor that requires grad", source);
  LACUNA_REQUIRE_STATE(
      is_leaf() || (sizes() == source.sizes() && impl_->pattern() == source.impl_->pattern()),
      "set_data: self is the result of {}, whose gradient would not fit a source with "
      "other sizes or another pattern. Call detach_() first.",
      grad_fn()->name());
  autograd::take_data(*this, source);
  impl_->view_link().base = {};
}

}  // namespace lacuna
