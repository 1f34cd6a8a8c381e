#include "sparse/ops/reductions.h"

#include <cmath>
#include <utility>
#include <vector>

#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/segments.h"
#include "sparse/pattern/coalesced_view.h"
#include "support/float_range.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// Which entries and which dense dims go into each element of a result.
struct Reduction {
  Reduction(const char* op, const Tensor& input, IntArrayRef listed, bool keep)
      : entries(op, "input", input),
        sizes(input.sizes()),
        keepdim(keep),
        dims(reduced_dims(op, listed, input.dim())),
        kept_sparse(~dims & first_dims(entries.pattern->dim())) {
    const int64_t split = entries.pattern->dim();
    for (int64_t dim = split; dim < input.dim(); ++dim)
      (contains(dims, dim) ? value_dims : kept_value_dims).push_back(dim - split + 1);
  }

  bool merges_entries() const { return kept_sparse != first_dims(entries.pattern->dim()); }
  const PatternImpl::Grouping& groups() const { return entries.pattern->grouped_by(kept_sparse); }

  /// The result, from [groups, kept dense sizes...].
  Tensor result(const Tensor& values) const {
    const int64_t split = entries.pattern->dim();
    const DimVector whole = reduced_sizes(sizes, dims, keepdim);
    if (kept_sparse == 0) return values.sum(0, false, values.dtype()).view(whole);
    const bool regains_dims = keepdim && !value_dims.empty();
    const Tensor shaped = regains_dims
                              ? values.view(joined(values.size(0), IntArrayRef(whole).slice(split)))
                              : values;
    if (!merges_entries()) return entries.with(shaped);
    if (!keepdim) return entries.with(groups().pattern, shaped);
    return entries.with(
        entries.pattern->derived({"keepdim", {kept_sparse}}, [this] { return with_unit_dims(); }),
        shaped);
  }

  /// The pattern of the groups, with a dim of size 1 put back for each that is reduced.
  PatternPtr with_unit_dims() const {
    const PatternImpl& reduced = *groups().pattern;
    const Tensor zeros = raw::full(reduced.nnz(), 0, kInt32, reduced.device());
    std::vector<Tensor> coordinates;
    for (int64_t dim = 0, next = 0; dim < entries.pattern->dim(); ++dim)
      coordinates.push_back(contains(dims, dim) ? zeros : reduced.coordinates(next++));
    return std::make_shared<PatternImpl>(reduced_sizes(entries.pattern->sizes(), dims, true),
                                         reduced.nnz(), std::move(coordinates), reduced.device(),
                                         true);
  }

  CoalescedView entries;
  DimVector sizes;
  bool keepdim;
  DimSet dims;
  DimSet kept_sparse;
  /// Dims of the values.
  DimVector value_dims;
  DimVector kept_value_dims;
};

/// The values as rows [terms, kept dense sizes...], and the group that each goes into.
std::pair<Tensor, IndexMapPtr> terms_of(const Reduction& reduction, const Tensor& values) {
  const IndexMapPtr& map = reduction.groups().map;
  if (reduction.value_dims.empty()) return {values, map};
  const Tensor rows =
      sort_by_segment(values, map)
          .permute(joined(joined(0, reduction.value_dims), reduction.kept_value_dims))
          .flatten(0, std::ssize(reduction.value_dims));
  PatternImpl::check_entry_count(rows.size(0));
  const int64_t per_entry = rows.size(0) / std::max<int64_t>(values.size(0), 1);
  return {rows, std::make_shared<IndexMap>(
                    IndexMap::Groups{Tensor(), map->groups().offsets * per_entry, Tensor()},
                    rows.size(0))};
}

}  // namespace

Tensor sum(const Tensor& input, std::optional<ScalarType> dtype) {
  return sparse::sum(input, {}, false, dtype);
}

Tensor sum(const Tensor& input, IntArrayRef dims, bool keepdim, std::optional<ScalarType> dtype) {
  const Reduction reduction("sum", input, dims, keepdim);
  const Tensor& values = reduction.entries.values;
  if (reduction.kept_sparse == 0) {
    const Tensor total = values.sum(joined(0, reduction.value_dims), false, dtype);
    return keepdim ? total.view(reduced_sizes(input.sizes(), reduction.dims, true)) : total;
  }
  if (!reduction.merges_entries())
    return reduction.result(values.sum(reduction.value_dims, false, dtype));

  // Two sums may follow each other, so narrow floats stay wide until the end.
  const ScalarType result_type = dtype.value_or(input.is_floating_point() ? input.dtype() : kInt64);
  Tensor terms = values.to(result_type).to(raw::reduce_type(result_type));
  if (!reduction.value_dims.empty()) terms = terms.sum(reduction.value_dims);
  return reduction.result(segment_sum(terms, reduction.groups().map).to(result_type));
}

Tensor reduce(const char* op, Statistic statistic, const Tensor& input, IntArrayRef dims,
              bool keepdim, bool with_zeros) {
  if (statistic == Statistic::Mean) check_floating(op, "input", input);
  const Reduction reduction(op, input, dims, keepdim);
  const bool extreme = statistic == Statistic::Max || statistic == Statistic::Min;
  const ScalarType dtype = extreme || input.is_floating_point() ? input.dtype()
                           : statistic == Statistic::Product    ? kInt64
                                                                : kFloat32;
  double count = 1;
  for (const int64_t size : reduced_sizes(input.sizes(), ~reduction.dims, false))
    count *= static_cast<double>(size);
  if (count == 0) return sparse::sum(input, dims, keepdim, dtype);

  const ScalarType wide =
      statistic == Statistic::Product ? product_type(dtype) : raw::reduce_type(dtype);
  const auto [terms, map] = terms_of(reduction, reduction.entries.values.to(wide));
  const Tensor zeros = with_zeros ? count - map->counts().to(kFloat64) : Tensor();
  Tensor values;
  if (extreme) {
    values = segment_extreme(
        op, statistic == Statistic::Max ? kernels::ReduceKind::Max : kernels::ReduceKind::Min,
        terms, map, zeros);
  } else if (statistic == Statistic::Mean) {
    values = without_overflow(dtype, [&rows = terms, &groups = map](ScalarType type) {
      return segment_sum(rows.to(type), groups) / per_row(groups->counts(), rows);
    });
  } else if (statistic == Statistic::Product) {
    values = segment_prod(terms, map);
    if (with_zeros) values = values * per_row(zeros == 0, values);
  } else {
    values = segment_logsumexp(terms, map, zeros);
  }
  Tensor result = reduction.result(values.to(dtype));
  if (statistic != Statistic::LogSumExp || !with_zeros) return result;
  // A line without entries is not 0 here.
  const Tensor stored = reduction.result(raw::full(values.sizes(), true, kBool, values.device()));
  return result.to_dense().masked_fill(~stored.to_dense(), std::log(count));
}

Tensor mean(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return reduce("sparse::mean", Statistic::Mean, input, dims, keepdim, false);
}
Tensor amax(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return reduce("sparse::amax", Statistic::Max, input, dims, keepdim, false);
}
Tensor amin(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return reduce("sparse::amin", Statistic::Min, input, dims, keepdim, false);
}
Tensor prod(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return reduce("sparse::prod", Statistic::Product, input, dims, keepdim, false);
}
Tensor logsumexp(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return reduce("sparse::logsumexp", Statistic::LogSumExp, input, dims, keepdim, false);
}

}  // namespace lacuna::sparse
