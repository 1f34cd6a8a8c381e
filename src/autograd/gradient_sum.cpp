#include "autograd/gradient_sum.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "autograd/accumulator.h"
#include "autograd/boundary.h"
#include "autograd/meta.h"
#include "autograd/values.h"
#include "tensor/pattern.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

thread_local Tensor* offered_gradient = nullptr;

bool are_alike_coo(const Tensor& a, const Tensor& b) {
  return a.is_sparse() && b.is_sparse() && pattern_dim(a) == pattern_dim(b) &&
         a.dtype() == b.dtype() && a.device() == b.device();
}

/// The sum of COO tensors, uncoalesced.
Tensor all_entries(const std::vector<Tensor>& terms) {
  const auto join = [&](const auto& part_of) {
    std::vector<Tensor> parts(terms.size());
    std::ranges::transform(terms, parts.begin(), part_of);
    return cat(parts);
  };
  const PatternImpl& first = *terms[0].impl().pattern();
  const Tensor values = join(values_of);
  std::vector<Tensor> coordinates(first.dim());
  for (int64_t dim = 0; dim < first.dim(); ++dim)
    coordinates[dim] =
        join([dim](const Tensor& term) { return term.impl().pattern()->coordinates(dim); });
  return from_values(std::make_shared<PatternImpl>(first.sizes(), values.size(0),
                                                   std::move(coordinates), first.device(), false),
                     kSparse, values);
}

/// Whether `rows` more fit behind those of `array`, where nothing else can see them.
bool has_room(const Tensor& array, int64_t rows) {
  const Geometry& geometry = array.impl().geometry();
  return is_private(array) && geometry.is_contiguous() &&
         geometry.offset + geometry.numel() +
                 rows * product(IntArrayRef(geometry.sizes).slice(1)) <=
             array.impl().capacity();
}

/// The rows of `front` and then of `back`, in the room behind `front` or else with new room.
Tensor followed_by(const Tensor& front, const Tensor& back, bool in_place) {
  const IntArrayRef sizes = front.impl().geometry().sizes;
  const int64_t added = back.impl().geometry().sizes[0];
  const DimVector all_sizes = joined(sizes[0] + added, sizes.slice(1));
  const Tensor room = in_place ? front
                               : raw::empty(joined(2 * all_sizes[0], sizes.slice(1)), front.dtype(),
                                            front.device());
  Tensor all = raw::reshaped(room, all_sizes);
  if (!in_place) raw::copy(raw::subrange(all, 0, sizes[0]), front);
  raw::copy(raw::subrange(all, sizes[0], added), back);
  return all;
}

}  // namespace

void SparseSum::add(Tensor term) {
  const int64_t most =
      std::min(checked_product(term.sizes()).value_or(INT64_MAX), PatternImpl::kMaxEntries / 2);
  if (!parts_.empty()) waiting_elements_ += term.impl().geometry().numel();
  parts_.push_back(std::move(term));
  if (waiting_elements_ <= most) return;
  const Tensor sum = total();
  parts_ = {is_dense(sum) ? sum : sum.coalesce()};
  waiting_elements_ = 0;
}

Tensor SparseSum::total() const {
  const auto is_like_first = [&](const Tensor& part) { return are_alike_coo(parts_[0], part); };
  if (parts_.size() > 2 && std::ranges::all_of(parts_, is_like_first)) return all_entries(parts_);
  return std::accumulate(parts_.begin() + 1, parts_.end(), parts_[0], add_gradients);
}

GradientOffer::GradientOffer(Tensor* total) : offered_(offered_gradient, total) {}

Tensor take_gradient_so_far(const Tensor& grad, IntArrayRef sizes) {
  if (offered_gradient == nullptr || !offered_gradient->defined()) return {};
  Tensor& total = *offered_gradient;
  if (total.sizes() != sizes || total.dtype() != grad.dtype() || total.device() != grad.device() ||
      total.requires_grad() || tracking_of({total, grad}))
    return {};
  if (!is_private(total) || !total.is_contiguous())
    total = raw::copy_of(total, total.dtype(), total.device());
  return std::exchange(total, Tensor());
}

bool is_worth_appending(const Tensor& grad, const Tensor& addend) {
  return are_alike_coo(grad, addend) && addend._nnz() < grad._nnz() / 8 &&
         grad._nnz() < PatternImpl::kMaxEntries / 2 && !grad.requires_grad() &&
         !tracking_of({grad, addend});
}

Tensor appended(const Tensor& grad, const Tensor& addend) {
  const PatternImpl& added = *addend.impl().pattern();
  const auto fits = [&](const Tensor& array) { return has_room(array, added.nnz()); };
  const bool in_place = fits(grad) && grad.impl().pattern().use_count() == 1 &&
                        std::ranges::all_of(grad.impl().pattern()->coordinates(), fits);
  // Merging at each move keeps the memory within a multiple of the distinct entries.
  const Tensor front = in_place ? grad : grad.coalesce();
  std::vector<Tensor> coordinates = front.impl().pattern()->coordinates();
  for (int64_t dim = 0; dim < added.dim(); ++dim)
    coordinates[dim] = followed_by(coordinates[dim], added.coordinates(dim), in_place);
  return raw::sparse(std::make_shared<PatternImpl>(added.sizes(), front._nnz() + added.nnz(),
                                                   std::move(coordinates), added.device(), false),
                     kSparse, followed_by(front, addend, in_place));
}

}  // namespace lacuna::autograd
