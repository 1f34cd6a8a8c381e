// The public handles to a pattern and to an index map.

#include "sparse/pattern/handles.h"

#include "autograd/meta.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/index_checks.h"

namespace lacuna {

sparse::Pattern Tensor::pattern() const {
  check_sparse("pattern", "self", *this);
  return {impl_->pattern(), layout()};
}

namespace sparse {
namespace {

/// An alias that users cannot write, since kernels trust these indices.
Tensor sealed(const Tensor& indices) {
  if (!indices.defined()) return {};
  indices.impl().storage()->seal(
      "self is an index array of a Pattern or of Segments, which never change. Write to a "
      "clone().");
  return indices.detach();
}

void check_matrix(const char* op, const PatternImpl& pattern) {
  LACUNA_REQUIRE(pattern.dim() == 2,
                 "{}: the sparse sizes are {}, but must be those of one matrix. Reshape a batch so "
                 "that its matrices stand below each other.",
                 op, pattern.sizes());
}

CsrView csr_view(const char* op, const PatternImpl& pattern, int64_t dim) {
  check_matrix(op, pattern);
  check_format(op, pattern.sizes(), {kSparseCsr});
  const PatternImpl::CsrView& view = pattern.compressed(dim);
  return {sealed(view.offsets), sealed(view.indices), sealed(view.order)};
}

}  // namespace

Tensor checked_segment_index(const char* op, const Tensor& index, int64_t count) {
  check_index_type(op, "index", index);
  LACUNA_REQUIRE(index.dim() == 1 && index.numel() <= INT32_MAX,
                 "{}: index has sizes {}, but must be a vector of at most 2^31 - 1 elements. Give "
                 "one segment per row of values, in batches if need be.",
                 op, index.sizes());
  LACUNA_REQUIRE(count >= 0, "{}: the count of segments is {}, but must not be negative.", op,
                 count);
  return checked_indices(
      {"{0}: index[{1}] is {2}, which is out of range for {3} segments. Segments start at 0.", op},
      index, count, raw::index_type(count));
}

Segments::Segments(const Tensor& index, int64_t count)
    : impl_(std::make_shared<Impl>(std::make_shared<IndexMap>(
          checked_segment_index("sparse::Segments", index, count), count, false))) {}

int64_t Segments::count() const { return impl_->map->range(); }
Tensor Segments::index() const { return sealed(impl_->map->targets()); }
Tensor Segments::permutation() const { return sealed(impl_->map->groups().order); }

Tensor Segments::offsets() const {
  LACUNA_REQUIRE(count() < INT32_MAX,
                 "Segments::offsets: there are {} segments, but the limit is 2^31 - 2. Number "
                 "those that have rows, as unique does.",
                 count());
  return sealed(impl_->offsets.get([this] {
    const Tensor& index = impl_->map->targets();
    const Tensor& order = impl_->map->groups().order;
    return raw::compress_ids(order.defined() ? raw::gather(index, order) : index, count());
  }));
}

IntArrayRef Pattern::sizes() const { return impl_->sizes(); }
int64_t Pattern::nnz() const { return impl_->nnz(); }
Device Pattern::device() const { return impl_->device(); }

Tensor Pattern::with_values(const Tensor& values) const {
  constexpr const char* kOp = "Pattern::with_values";
  check_dense(kOp, "values", values);
  LACUNA_REQUIRE(values.dim() > 0 && values.size(0) == nnz() && values.device() == device(),
                 "{}: values has sizes {} and is on {}, but the pattern has {} entries on {}. Pass "
                 "a row for each, on that device.",
                 kOp, values.sizes(), values.device(), nnz(), device());
  return from_values(impl_, layout_, values);
}

Segments Pattern::segments(int64_t dim) const {
  LACUNA_REQUIRE(impl_->dim() > 0, "Pattern::segments: there is no sparse dim to group by.");
  dim = wrap_dim("Pattern::segments", dim, impl_->dim());
  return impl_->derived({"segments", {dim}}, [&] {
    return Segments(std::make_shared<Segments::Impl>(coordinate_map(*impl_, dim)));
  });
}

CsrView Pattern::csr() const { return csr_view("Pattern::csr", *impl_, 0); }
CsrView Pattern::csc() const { return csr_view("Pattern::csc", *impl_, 1); }

Pattern Pattern::transposed() const {
  check_matrix("Pattern::transposed", *impl_);
  if (layout_ != kSparseCsr && layout_ != kSparseCsc) return {impl_->transposed(0, 1), kSparse};
  return with_values(raw::full({}, false, kBool, device()).expand(nnz())).t().pattern();
}

bool Pattern::operator==(const Pattern& other) const { return impl_->same_entries(*other.impl_); }

const void* Pattern::cached(const void* key,
                            const std::function<std::shared_ptr<const void>()>& make) const {
  return impl_
      ->derived({"user's plan", {reinterpret_cast<int64_t>(key), static_cast<int64_t>(layout_)}},
                make)
      .get();
}

Tensor stored_values(const Tensor& input) {
  check_sparse("sparse::stored_values", "input", input);
  // Hooks, custom functions and grad() keep one derivative for all duplicates of a position.
  LACUNA_REQUIRE(input.is_edge_list() || !autograd::tracking_of({input}) ||
                     !input.impl().pattern()->has_repeats(),
                 "sparse::stored_values: input has duplicates, which cannot each get a gradient. "
                 "Call coalesce() first, or make it with graph::from_edge_index.");
  return values_of(input);
}

}  // namespace sparse
}  // namespace lacuna
