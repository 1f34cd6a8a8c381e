#include "sparse/ops/index_ops.h"

#include <utility>

#include "autograd/gradient_sum.h"
#include "autograd/op.h"
#include "autograd/values.h"
#include "tensor/ranges.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

struct Gather {
  static constexpr const char* name = "gather";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  int64_t dim;
  int64_t dims;
  DimVector input_sizes;

  Tensor forward(const Tensor& input) const {
    return map->gather(is_dense(input) ? input : raw::elements(input), dim, dims);
  }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return gather_backward(grad, map, dim, input_sizes);
  }
};

struct SegmentSum {
  static constexpr const char* name = "segment_sum";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  int64_t dim;

  Tensor forward(const Tensor& input) const { return map->segment_sum(input, dim); }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const { return gather(grad, map, dim); }
};

struct SegmentAdd {
  static constexpr const char* name = "index_add";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  int64_t dim;

  Tensor forward(const Tensor& base, const Tensor& input) const {
    return map->added_to(base, input, dim);
  }
  Tensor backward(const Saved&, const Tensor& grad, size_t input) const {
    return input == 0 ? grad : gather(grad, map, dim);
  }
};

/// Both directions gather, since random reads cost less than random writes.
struct Reorder {
  static constexpr const char* name = "reorder";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  bool to_groups;

  Tensor forward(const Tensor& input) const {
    return raw::gather(input, to_groups ? map->segments().order : map->inverse_order());
  }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return autograd::apply(Reorder{map, !to_groups}, grad);
  }
};

Tensor reorder(const Tensor& input, IndexMapPtr map, bool to_groups) {
  return map->segments().order.defined()
             ? autograd::apply(Reorder{std::move(map), to_groups}, input)
             : input;
}

}  // namespace

Tensor gather(const Tensor& input, IndexMapPtr map, int64_t dim, int64_t dims) {
  return autograd::apply(Gather{std::move(map), dim, dims, input.impl().geometry().sizes}, input);
}

Tensor gather_backward(const Tensor& grad, const IndexMapPtr& map, int64_t dim, IntArrayRef sizes) {
  // Adding in place sorts the picks, which pays only if they are few.
  if (is_small_part(map->count(), map->range()) && map->count() <= INT32_MAX) {
    if (Tensor total = autograd::take_gradient_so_far(grad, sizes); total.defined()) {
      DimVector merged = grad.sizes();
      merged[dim] = map->range();
      raw::reshaped(total, merged).index_add_(dim, map->targets(), grad);
      return total;
    }
  }
  const Tensor sums = segment_sum(grad, map, dim);
  return sums.sizes() == sizes ? sums : sums.view(sizes);
}

Tensor segment_sum(const Tensor& input, IndexMapPtr map, int64_t dim) {
  return autograd::apply(SegmentSum{std::move(map), dim}, input);
}

Tensor segment_add(const Tensor& base, const Tensor& input, IndexMapPtr map, int64_t dim) {
  return autograd::apply(SegmentAdd{std::move(map), dim}, base, input);
}

Tensor values_at(const Tensor& input, const IndexMapPtr& picks) {
  const PatternImpl& stored = *input.impl().pattern();
  if (stored.is_coalesced()) return gather(input, picks);
  const IndexMapPtr& merging = stored.coalescing().map;
  if (!merging->is_distinct() && !is_small_part(picks->count(), picks->range()))
    return gather(segment_sum(autograd::values_of(input), merging), picks);
  const IndexMap::Groups& groups = merging->groups();
  const auto at_places = [&](const Tensor& places) {
    return gather(input, std::make_shared<IndexMap>(
                             groups.order.defined() ? raw::gather(groups.order, places) : places,
                             stored.nnz(), picks->is_distinct()));
  };
  if (merging->is_distinct() || picks->count() == 0) return at_places(picks->targets());
  const Tensor starts = picks->gather(groups.offsets, 0);
  const Ranges duplicates("index_select", starts,
                          picks->gather(groups.offsets.slice(0, 1), 0) - starts);
  return segment_sum(at_places(duplicates.positions),
                     std::make_shared<IndexMap>(duplicates.ids, picks->count(), false));
}

const IndexMapPtr& coordinate_map(const PatternImpl& pattern, int64_t dim) {
  return pattern.derived({"coordinate map", {dim}}, [&]() -> IndexMapPtr {
    return std::make_shared<IndexMap>(pattern.coordinates(dim), pattern.sizes()[dim], false);
  });
}

Tensor sort_by_segment(const Tensor& input, IndexMapPtr map) {
  return reorder(input, std::move(map), true);
}

Tensor unsort_by_segment(const Tensor& input, IndexMapPtr map) {
  return reorder(input, std::move(map), false);
}

}  // namespace lacuna::sparse
