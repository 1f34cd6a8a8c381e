#include "autograd/accumulator.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "autograd/boundary.h"
#include "autograd/gradient_sum.h"
#include "autograd/meta.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

/// The first gradient of a leaf. It takes the leaf's strides, so that optimisers walk both in step,
/// and it is written in place later, so it is copied unless nothing else can see it.
Tensor first_gradient(const Tensor& gradient, const Tensor& leaf) {
  if (tracking_of({gradient})) return export_gradient(gradient.clone(), leaf);
  if (!is_dense(gradient)) {
    const bool is_usable = is_private(gradient) && gradient.impl().geometry().is_contiguous();
    const Tensor values = raw::elements(gradient);
    return raw::sparse(gradient.impl().pattern(), gradient.layout(),
                       is_usable ? values : raw::copy_of(values, values.dtype(), values.device()));
  }
  const Geometry wanted = leaf.impl().geometry().for_copy("backward", MemoryFormat::Preserve);
  const Geometry& given = gradient.impl().geometry();
  if (is_private(gradient) &&
      (given == wanted || (given.is_contiguous() && wanted.is_contiguous()))) {
    return export_gradient(raw::elements(gradient), leaf);
  }
  const Tensor copy = raw::allocate(wanted, gradient.dtype(), gradient.device());
  raw::copy(copy, gradient);
  return export_gradient(copy, leaf);
}

/// Whether `grad` is itself among the gradients to be added, as after `y.backward(x.grad())`.
bool is_delivered(const Tensor& grad, const std::vector<Delivery>& deliveries) {
  return !is_private(grad) && std::ranges::any_of(deliveries, [&](const Delivery& delivery) {
    return delivery.gradient.impl().storage() == grad.impl().storage();
  });
}

/// Whether freeing `tensor` could run a user's code: the deleter of borrowed memory, or the
/// destructor of something that a history or a pattern's cache holds.
bool may_free_user_objects(TensorImpl& tensor) {
  const IntrusivePtr<TensorImpl>& base = tensor.view_link().base;
  return !tensor.storage()->owns_data() || tensor.autograd_meta() != nullptr || tensor.pattern() ||
         (base && may_free_user_objects(*base));
}

/// The last step in adding a gradient to a `grad`, which cannot fail.
enum class Addition : uint8_t { Replace, InPlace, ReplaceEntries };

/// Makes `gradient` what that step needs, and leaves `grad` as it is.
Addition prepare_addition(const Tensor& grad, const Tensor& owner, Tensor& gradient,
                          const std::vector<Delivery>& deliveries) {
  if (adds_in_place(grad, gradient) && !is_delivered(grad, deliveries)) return Addition::InPlace;
  if (is_dense(grad) && !is_dense(gradient) && grad.is_contiguous() &&
      grad.dtype() == gradient.dtype() && grad.device() == gradient.device() &&
      !grad.requires_grad() && !tracking_of({grad, gradient}) && is_private(grad)) {
    const Tensor entries = gradient.coalesce();
    const PatternPtr& pattern = entries.impl().pattern();
    const Tensor sums = pattern->positions()->gather(grad, 0, pattern->dim());
    gradient = raw::sparse(pattern, entries.layout(), sums.add_(raw::elements(entries)));
    return Addition::ReplaceEntries;
  }
  gradient = is_dense(owner) && is_worth_appending(grad, gradient) ? appended(grad, gradient)
                                                                   : add_gradients(grad, gradient);
  return Addition::Replace;
}

}  // namespace

bool is_private(const Tensor& tensor) {
  TensorImpl& impl = tensor.impl();
  const IntrusivePtr<TensorImpl>& base = impl.view_link().base;
  const bool through_base = base && base.use_count() == 1 && base->storage() == impl.storage();
  return tensor.getIntrusivePtr().use_count() == 1 && impl.storage()->owns_data() &&
         impl.storage().use_count() == (through_base ? 2U : 1U);
}

bool adds_in_place(const Tensor& grad, const Tensor& addend) {
  return Slot(grad) == Slot(addend) && grad.impl().pattern() == addend.impl().pattern() &&
         !grad.impl().geometry().repeats_elements() && !grad.requires_grad() &&
         !tracking_of({grad, addend});
}

void add_in_place(const Tensor& grad, const Tensor& addend) {
  raw::map_into(grad, kernels::Function::add, kernels::compute_type(grad.dtype()), {grad, addend});
  grad.impl().version_counter().bump();
}

Accumulator::Accumulator(Tensor leaf) : leaf_(std::move(leaf)), pattern_(leaf_.impl().pattern()) {
  connect({});
  add_output(leaf_);
}

const Tensor& Accumulator::leaf() const {
  LACUNA_REQUIRE_STATE(
      fits_leaf(),
      "backward: a leaf, now of sizes {}, changed its sizes, dtype, device or pattern "
      "after the graph was recorded. Run the forward pass again.",
      leaf_.sizes());
  return leaf_;
}

bool Accumulator::fits_leaf() const {
  return !retired_ && outputs()[0] == Slot(leaf_) && pattern_ == leaf_.impl().pattern();
}

void commit(std::vector<Delivery> deliveries) {
  // Declared before the lock, and so freed after it. Other gradients go at once, to save memory.
  std::vector<Tensor> freed_later;
  freed_later.reserve(deliveries.size());
  // One lock for all leaves, so that concurrent passes commit one whole pass after another.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);

  std::vector<Addition> additions;
  additions.reserve(deliveries.size());
  for (auto& [grad, owner, gradient] : deliveries) {
    Tensor exported =
        grad->defined() ? export_gradient(gradient, *owner) : first_gradient(gradient, *owner);
    if (may_free_user_objects(gradient.impl())) freed_later.push_back(std::move(gradient));
    gradient = std::move(exported);
    additions.push_back(grad->defined() ? prepare_addition(*grad, *owner, gradient, deliveries)
                                        : Addition::Replace);
  }
  for (size_t i = 0; i < deliveries.size(); ++i) {
    auto& [grad, owner, gradient] = deliveries[i];
    if (additions[i] == Addition::Replace) {
      // The old one goes with `deliveries`, after the lock.
      std::swap(*grad, gradient);
    } else if (additions[i] == Addition::InPlace) {
      add_in_place(*grad, gradient);
    } else {
      const PatternImpl& pattern = *gradient.impl().pattern();
      raw::scatter_into(*grad, gradient, pattern.positions()->targets(), 0, pattern.dim());
      grad->impl().version_counter().bump();
    }
  }
}

}  // namespace lacuna::autograd
