#include "distributed/bucket.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "distributed/packed_sparse.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"
#include "support/duplicates.h"
#include "support/widened.h"

namespace lacuna::distributed {
namespace {

// A rank's metadata are its weight, and then a form and a number of entries for each parameter. The
// form of a sparse gradient of a dense parameter is its number of sparse dims.
constexpr int64_t kNoGradient = -2;
constexpr int64_t kDenseGradient = -1;

/// What one rank has for one parameter.
struct Term {
  /// A parameter's stored elements, for their sizes.
  Tensor like;
  /// Shaped as `like`: dense, COO or undefined.
  Tensor gradient;
  PackedSparse entries = {};
};

/// What `grad()` would become in one process, but widened where it is a sum: the mean may fit a
/// narrow dtype although one rank's term does not.
Tensor accumulated(const Tensor& parameter, const Tensor& staged) {
  const Tensor& grad = parameter.grad();
  if (!grad.defined() || !staged.defined()) return grad.defined() ? grad.detach() : staged;
  const bool clash =
      !is_dense(grad) && !is_dense(staged) && grad.sparse_dim() != staged.sparse_dim();
  const Tensor wide = upcast_entries(grad);
  return (clash ? wide.to_dense() : wide) + upcast_entries(staged);
}

Term term_of(const Tensor& parameter, const Tensor& gradient) {
  if (is_dense(parameter)) {
    if (!gradient.defined() || is_dense(gradient)) return {parameter, gradient};
    const Tensor merged = upcast_entries(gradient).coalesce();
    return {parameter, merged, PackedSparse::of(merged)};
  }
  const Tensor unique = independent_entries(parameter);
  return {unique._values(),
          gradient.defined() ? gradient_on(unique, gradient)._values() : gradient};
}

int64_t form_of(const Term& term) {
  if (!term.gradient.defined()) return kNoGradient;
  return is_dense(term.gradient) ? kDenseGradient : term.gradient.sparse_dim();
}

/// The form of the sum of gradients with these forms.
int64_t common_form(const std::vector<int64_t>& forms) {
  int64_t common = kNoGradient;
  for (const int64_t form : forms) {
    if (form != kNoGradient)
      common = common == kNoGradient || common == form ? form : kDenseGradient;
  }
  return common;
}

/// This rank's entries, weighted, or none in the right shape.
PackedSparse entries_to_send(const Term& term, int64_t sparse_dim, double share) {
  if (term.gradient.defined()) return {term.entries.indices, term.entries.values * share};
  std::vector<int64_t> sizes = term.like.sizes().slice(sparse_dim).vec();
  sizes.insert(sizes.begin(), 0);
  return {term.like.new_empty({0, sparse_dim}, kInt64), widened(term.like.new_empty(sizes))};
}

/// An alias that counts its own versions, and is no view.
Tensor standalone(const Tensor& view) {
  return Tensor(view.impl().shallow_copy_and_detach({}, /*allow_tensor_metadata_change=*/true));
}

}  // namespace

/// For each member: dense elements, the entries of all ranks, or neither.
struct Bucket::Sums {
  void gather(const std::vector<Term>& terms, const RankMetadata& metadata, Transport& transport) {
    const std::vector<int64_t> weights = metadata.column(0);
    const double total = std::reduce(weights.begin(), weights.end(), 0.0);
    const double share = static_cast<double>(weights[transport.place().rank]) / total;
    std::vector<size_t> dense;
    std::vector<int64_t> lengths;
    all.resize(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      const int64_t form = common_form(metadata.column(1 + 2 * i));
      if (form == kDenseGradient) {
        dense.push_back(i);
        lengths.push_back(terms[i].like.numel());
      } else if (form != kNoGradient) {
        const auto [indices, values] = entries_to_send(terms[i], form, share);
        const std::vector<int64_t> counts = metadata.column(2 + 2 * i);
        all[i] = {transport.gather(indices, counts), transport.gather(values, counts)};
      }
    }
    if (dense.empty()) return;

    const Tensor& like = terms[0].like;
    const Tensor flat =
        like.new_empty({std::reduce(lengths.begin(), lengths.end())}, sum_type(like.dtype()));
    const std::vector<Tensor> slots = flat.split(lengths);
    for (size_t i = 0; i < dense.size(); ++i) {
      const Term& term = terms[dense[i]];
      const Tensor& slot = all[dense[i]].values = standalone(slots[i].view(term.like.sizes()));
      if (term.gradient.defined()) {
        mul_out(slot, widened(term.gradient).to_dense(), share);
      } else {
        slot.zero_();
      }
    }
    transport.sum(flat);
  }

  std::vector<PackedSparse> all;
};

bool Bucket::is_closed_to(const Tensor& parameter, double capacity_bytes) const {
  const Tensor& first = members_[0].parameter;
  return static_cast<double>(bytes_ + bytes_of(stored(parameter))) > capacity_bytes ||
         first.dtype() != parameter.dtype() || first.device() != parameter.device();
}

size_t Bucket::add(const std::string& name, const Tensor& parameter) {
  members_.push_back({name, parameter, Tensor()});
  bytes_ += bytes_of(stored(parameter));
  return members_.size() - 1;
}

Exchange Bucket::exchange(const std::string& title, int64_t weight) {
  Exchange exchange = {
      .op = kDataParallel,
      .terms = title,
      .metadata = {weight},
      .device = members_[0].parameter.device(),
      .remedy =
          "Run as many backward passes on all ranks, and step, load and freeze their parameters "
          "alike; distributed::PruneAndRegrow does so for patterns."};
  Channel::instance().check_device(kDataParallel, exchange.device);
  std::vector<Term> terms;
  for (auto& [name, parameter, gradient] : members_) {
    const Tensor staged = std::exchange(gradient, Tensor());
    const Term& term = terms.emplace_back(
        term_of(parameter.detach(), weight > 0 ? accumulated(parameter, staged) : Tensor()));
    const Tensor& indices = term.entries.indices;
    exchange.metadata.insert(exchange.metadata.end(),
                             {form_of(term), indices.defined() ? indices.size(0) : 0});
    exchange.terms += message("\n{}: {}", name, describe(parameter));
    if (!is_dense(parameter)) exchange.terms += ", " + describe_pattern(parameter);
  }
  sums_ = std::make_shared<Sums>();
  exchange.move = [sums = sums_, own = std::move(terms)](const RankMetadata& metadata,
                                                         Transport& transport) {
    sums->gather(own, metadata, transport);
  };
  return exchange;
}

void Bucket::unpack() {
  for (size_t i = 0; i < members_.size(); ++i) {
    auto& [name, parameter, gradient] = members_[i];
    const PackedSparse sum = std::move(sums_->all[i]);
    if (!sum.values.defined()) continue;
    Channel::adopt(sum.values);
    if (sum.indices.defined()) {
      Channel::adopt(sum.indices);
      gradient = sum.to_coo(parameter.sizes()).to(parameter.dtype());
    } else if (!is_dense(parameter)) {
      gradient =
          independent_entries(parameter.detach()).with_values(sum.values.to(parameter.dtype()));
    } else if (parameter.is_contiguous()) {
      gradient = sum.values.to(parameter.dtype());
    } else {
      gradient = empty_like(parameter).copy_(sum.values);
    }
  }
}

void Bucket::list_gradients(DriftCheck::Gradients& gradients) const {
  for (const Member& member : members_) gradients[&member.parameter.impl()] = member.gradient;
}

void Bucket::commit() {
  for (auto& [name, parameter, gradient] : members_) {
    Tensor& grad = parameter.mutable_grad();
    // As in one process, other handles of a gradient that can hold the new one see it.
    const bool fits = grad.defined() && gradient.defined() && !grad.requires_grad() &&
                      grad.impl().pattern() == gradient.impl().pattern() &&
                      grad.dtype() == gradient.dtype() && grad.sizes() == gradient.sizes() &&
                      stored(grad).strides() == stored(gradient).strides();
    if (fits) {
      stored(grad).copy_(stored(gradient));
    } else {
      grad = std::move(gradient);
    }
  }
}

}  // namespace lacuna::distributed
