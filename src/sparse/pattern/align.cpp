#include "sparse/pattern/align.h"

#include <utility>
#include <vector>

#include "autograd/meta.h"
#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/shape.h"
#include "tensor/ranges.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// Picks the sources of `map` whose targets `other` has too.
IndexMapPtr shared_sources(const IndexMap& map, const IndexMap& other) {
  const Tensor marks = raw::full(other.count(), true, kBool, other.targets().device());
  const Tensor shared = map.gather(other.segment_sum(marks, 0), 0);
  return picks_where(shared);
}

/// The two operands' own values, with the pattern of the second.
Aligned side_by_side(const char* op, const Tensor& a, const Tensor& b) {
  const DimVector sizes = broadcast_sizes(op, a.sizes(), b.sizes());
  const std::array<Tensor, 2> operands = {stretched(op, a, sizes), stretched(op, b, sizes)};
  check_alike(op, operands[0], operands[1]);
  const CoalescedView first(op, "input", operands[0]);
  const CoalescedView second(op, "other", operands[1]);
  return {static_cast<const CoalescedPattern&>(first),
          is_blocked(second.format.layout) && first.format.block == second.format.block,
          second.pattern, first.values, second.values};
}

}  // namespace

Union::Union(const PatternImpl& a, const PatternImpl& b) {
  std::vector<Tensor> coordinates;
  coordinates.reserve(a.dim());
  for (int64_t dim = 0; dim < a.dim(); ++dim)
    coordinates.push_back(cat({a.coordinates(dim), b.coordinates(dim)}));
  const PatternImpl both(a.sizes(), a.nnz() + b.nnz(), std::move(coordinates), a.device(), false);
  const PatternImpl::Grouping& merged = both.coalescing();
  pattern = merged.pattern;
  first = std::make_shared<IndexMap>(raw::subrange(merged.map->targets(), 0, a.nnz()),
                                     pattern->nnz(), true);
  second = std::make_shared<IndexMap>(raw::subrange(merged.map->targets(), a.nnz(), b.nnz()),
                                      pattern->nnz(), true);
}

Tensor Aligned::with(const Tensor& values) const {
  if (!is_blocked(form.format.layout)) return form.with(pattern, values);
  if (!keeps_blocks)
    return to_format(pattern, values,
                     {is_by_columns(form.format.layout) ? kSparseCsc : kSparseCsr});
  return pattern == form.pattern ? form.with(values) : to_format(pattern, values, form.format);
}

Aligned on_union(const char* op, const Tensor& a, const Tensor& b) {
  Aligned aligned = side_by_side(op, a, b);
  if (aligned.form.pattern->same_entries(*aligned.pattern)) {
    aligned.pattern = aligned.form.pattern;
    return aligned;
  }
  const Union all(*aligned.form.pattern, *aligned.pattern);
  const bool grows = all.pattern->nnz() > all.first->count();
  aligned.pattern = grows ? all.pattern : aligned.form.pattern;
  if (grows) aligned.first = segment_sum(aligned.first, all.first);
  aligned.second = segment_sum(aligned.second, all.second);
  return aligned;
}

Aligned on_intersection(const char* op, const Tensor& a, const Tensor& b) {
  Aligned aligned = side_by_side(op, a, b);
  const PatternPtr other = std::exchange(aligned.pattern, aligned.form.pattern);
  const PatternImpl& own = *aligned.form.pattern;
  if (own.same_entries(*other)) return aligned;
  const Union all(own, *other);
  const IndexMapPtr shared = shared_sources(*all.first, *all.second);
  aligned.second = gather(aligned.second, shared_sources(*all.second, *all.first));
  if (shared->count() == own.nnz()) return aligned;
  aligned.pattern = std::make_shared<PatternImpl>(
      own.sizes(), shared->count(), aligned.form.coordinates_at(*shared), own.device(), true);
  aligned.first = gather(aligned.first, shared);
  return aligned;
}

Tensor stored_at(const Tensor& source, const PatternPtr& pattern) {
  const PatternImpl& all_stored = *sorted(source.impl().pattern());
  if (is_small_part(pattern->nnz(), all_stored.nnz()) && checked_product(pattern->sizes())) {
    const Tensor& stored = all_stored.positions()->targets();
    const Tensor& wanted = pattern->positions()->targets();
    const Tensor nearest = first_above(stored, wanted - 1).to(kInt32);
    const IndexMapPtr found = picks_where(raw::gather(stored, nearest) == wanted);
    const auto picks = std::make_shared<IndexMap>(found->gather(nearest, 0), stored.numel(), true);
    return segment_sum(values_at(source, picks), found);
  }
  const Tensor unique = source.coalesce();
  const PatternImpl& own = *unique.impl().pattern();
  if (own.same_entries(*pattern)) return values_of(unique);
  const Union all(own, *pattern);
  return gather(segment_sum(values_of(unique), all.first), all.second);
}

Tensor stretched(const char* op, const Tensor& tensor, IntArrayRef sizes) {
  return tensor.sizes() == sizes ? tensor : expand_entries(op, tensor, sizes);
}

Tensor widen(const Tensor& input, const Tensor& other) {
  constexpr const char* kOp = "sparse::widen";
  check_sparse(kOp, "input", input);
  check_sparse(kOp, "other", other);
  const CoalescedPattern added(kOp, "other", other);
  LACUNA_REQUIRE(added.pattern->sizes() == input.impl().pattern()->sizes(),
                 "{}: input has the sparse sizes {}, but other has {}. Give them the same.", kOp,
                 input.impl().pattern()->sizes(), added.pattern->sizes());
  check_same_device(kOp, "input", input, "other", other);
  const CoalescedView entries(kOp, "input", input);
  const Union all(*entries.pattern, *added.pattern);
  return to_format(all.pattern, segment_sum(entries.values, all.first), entries.format);
}

Tensor read_at(const Tensor& dense, const PatternImpl& pattern, int64_t rank) {
  // What is only repeated along a sparse dim need not be spelled out.
  for (int64_t dim = 0; dim < dense.dim() + pattern.dim() - rank && !autograd::tracking_of({dense});
       ++dim) {
    if (dense.size(dim) > 1 && dense.stride(dim) == 0) {
      const Tensor values = read_at(dense.narrow(dim, 0, 1), pattern, rank);
      return values.size(0) == pattern.nnz() && values.impl().storage() != dense.impl().storage()
                 ? values
                 : values.expand(joined(pattern.nnz(), values.sizes().slice(1))).clone();
    }
  }
  const DimVector sizes = joined(DimVector(rank - dense.dim(), 1), dense.sizes());
  const Tensor aligned = dense.dim() == rank ? dense : dense.view(sizes);
  DimSet varying = 0;
  for (int64_t dim = 0; dim < pattern.dim(); ++dim) {
    if (sizes[dim] == pattern.sizes()[dim]) varying |= only_dim(dim);
  }
  if (varying == first_dims(pattern.dim()) && !(pattern.is_edge_list() && pattern.has_repeats()))
    return gather(aligned, pattern.positions(), 0, pattern.dim());
  if (product(IntArrayRef(sizes).slice(0, pattern.dim())) == 1)
    return dense.view(joined(1, IntArrayRef(sizes).slice(pattern.dim())));
  const PatternImpl::Grouping& groups = pattern.grouped_by(varying);
  return gather(gather(aligned, groups.pattern->positions(), 0, pattern.dim()), groups.map);
}

void check_alike(const char* op, const Tensor& a, const Tensor& b) {
  LACUNA_REQUIRE(
      a.sizes() == b.sizes() && pattern_dim(a) == pattern_dim(b),
      "{}: one sparse operand has sizes {} with {} sparse dims, and the other {} with {}. "
      "Give them the same.",
      op, a.sizes(), pattern_dim(a), b.sizes(), pattern_dim(b));
  check_same_device(op, "one operand", a, "the other", b);
}

}  // namespace lacuna::sparse
