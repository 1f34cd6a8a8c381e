#include "sparse/index_ops.h"

#include <utility>

#include "autograd/op.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

struct Gather {
  static constexpr const char* name = "gather";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  int64_t dim;

  Tensor forward(const Tensor& input) const { return map->gather(input, dim); }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return sum_by_target(grad, map, dim);
  }
};

struct SumByTarget {
  static constexpr const char* name = "segment_sum";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  int64_t dim;

  Tensor forward(const Tensor& input) const { return map->sum_by_target(input, dim); }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const { return gather(grad, map, dim); }
};

struct AddByTarget {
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
    return raw::gather(input, to_groups ? map->runs().order : map->places());
  }
  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return autograd::apply(Reorder{map, !to_groups}, grad);
  }
};

Tensor reorder(const Tensor& input, IndexMapPtr map, bool to_groups) {
  return map->runs().order.defined() ? autograd::apply(Reorder{std::move(map), to_groups}, input)
                                     : input;
}

}  // namespace

Tensor gather(const Tensor& input, IndexMapPtr map, int64_t dim) {
  return autograd::apply(Gather{std::move(map), dim}, input);
}

Tensor sum_by_target(const Tensor& input, IndexMapPtr map, int64_t dim) {
  return autograd::apply(SumByTarget{std::move(map), dim}, input);
}

Tensor add_by_target(const Tensor& base, const Tensor& input, IndexMapPtr map, int64_t dim) {
  return autograd::apply(AddByTarget{std::move(map), dim}, base, input);
}

const IndexMapPtr& coordinate_map(const Pattern& pattern, int64_t dim) {
  return pattern.derived({"coordinate map", {dim}}, [&]() -> IndexMapPtr {
    return std::make_shared<IndexMap>(pattern.coordinates(dim), pattern.sizes()[dim], false);
  });
}

Tensor to_group_order(const Tensor& input, IndexMapPtr map) {
  return reorder(input, std::move(map), true);
}

Tensor from_group_order(const Tensor& input, IndexMapPtr map) {
  return reorder(input, std::move(map), false);
}

}  // namespace lacuna::sparse
