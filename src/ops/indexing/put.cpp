// Writing a tensor at an index. Values bound for one place are merged first, in a fixed order, so
// that every place has one writer.

#include "ops/indexing/put.h"

#include "autograd/boundary.h"
#include "autograd/in_place.h"
#include "autograd/op.h"
#include "ops/indexing/positions.h"
#include "sparse/ops/index_ops.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// A copy of the first input, with the second at the slices that `map` picks. Of values bound for
/// one slice, the last stays.
struct Put {
  static constexpr const char* name = "index_put";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  IndexMapPtr map;
  int64_t dim;

  Tensor forward(const Tensor& input, const Tensor& slices) const {
    Tensor output = raw::copy_of(input, input.dtype(), input.device());
    map->scatter_into(output, slices, dim);
    return output;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t input) const {
    if (input == 0) {
      autograd::Slot slices(grad);
      slices.sizes[dim] = map->count();
      return autograd::apply(*this, grad, autograd::zeros_for(slices));
    }
    Tensor picked = sparse::gather(grad, map, dim);
    const Tensor winners = map->winners(picked);
    if (!winners.defined()) return picked;
    return where(winners.view(joined(map->count(), DimVector(grad.dim() - 1 - dim, 1))), picked, 0);
  }
};

void check_index_count(const char* op, const Tensor& index) {
  check_dense(op, "index", index);
  LACUNA_REQUIRE(index.numel() <= INT32_MAX,
                 "{}: index has {} elements, but the limit is 2^31 - 1. Work in batches.", op,
                 index.numel());
}

Placement at_slices(const char* op, const Tensor& input, int64_t dim, const Tensor& index,
                    const Operand& source, bool accumulate) {
  const Tensor target = with_a_dim(op, "input", input);
  dim = wrap_dim(op, dim, target.dim());
  check_index_count(op, index);
  const IndexMapPtr map = slices_at(op, target, dim, index);
  DimVector sizes = target.sizes();
  sizes[dim] = map->count();
  const Tensor values = values_for(op, input, source);
  LACUNA_REQUIRE(values.dim() == 0 || values.sizes() == sizes,
                 "{}: source has sizes {}, but {} slices of input make {}.", op, values.sizes(),
                 map->count(), sizes);
  return {target.sizes(), dim, map, values.expand(sizes), accumulate};
}

Placement at_elements(const char* op, const Tensor& input, int64_t dim, const Tensor& index,
                      const Operand& source, bool accumulate) {
  const Tensor target = with_a_dim(op, "input", input);
  const Tensor picks = with_a_dim(op, "index", index);
  dim = wrap_dim(op, dim, target.dim());
  Tensor values = values_for(op, input, source);
  if (values.dim() == 0) values = values.expand(picks.sizes());
  LACUNA_REQUIRE(
      std::ranges::equal(values.sizes(), picks.sizes(), std::greater_equal()),
      "{}: source has sizes {}, but must be at least as large as index, {}, in each dim.", op,
      values.sizes(), picks.sizes());
  for (int64_t i = 0; i < values.dim(); ++i) {
    if (values.size(i) > picks.size(i)) values = values.narrow(i, 0, picks.size(i));
  }
  if (const Tensor slices = as_slice_index(target, dim, picks); slices.defined())
    return at_slices(op, input, dim, slices, values, accumulate);
  check_index_count(op, picks);
  return {{target.numel()}, 0, elements_at(op, target, dim, picks), values.flatten(), accumulate};
}

Placement added_slices(const char* op, const Tensor& input, int64_t dim, const Tensor& index,
                       const Tensor& source, Scalar alpha) {
  Placement placement = at_slices(op, input, dim, index, source, true);
  LACUNA_REQUIRE_TYPE(input.is_floating_point() || !alpha.isFloatingPoint(),
                      "{}: alpha is {}, but input is {}. Pass an integer.", op, alpha.toDouble(),
                      input.dtype());
  if (alpha.toDouble() != 1)
    placement.values = placement.values.to(raw::reduce_type(input.dtype())) * alpha;
  return placement;
}

}  // namespace

Tensor values_for(const char* op, const Tensor& target, const Operand& source) {
  const Tensor& values = source.tensor();
  check_dense(op, "source", values);
  if (!is_host_number(values)) {
    check_same_device(op, "input", target, "source", values);
    check_same_dtype(op, "input", target, "source", values);
  }
  return values.to(target.device(), target.dtype());
}

Tensor Placement::applied_to(const Tensor& input) const {
  const Tensor target = input.reshape(sizes);
  return (accumulate ? sparse::segment_add(target, values, map, dim)
                     : autograd::apply(Put{map, dim}, target, values))
      .view(input.sizes());
}

void Placement::write_into(const char* op, const Tensor& self) const {
  autograd::check_writable(op, self);
  // Without waiting, an asynchronous device merges repeats only by sorting them twice.
  const bool merges_slowly =
      accumulate && !map->is_distinct() && table_of(self.device()).asynchronous;
  const bool rewrites_all =
      (!self.is_contiguous() || merges_slowly) && raw::is_worth_packing(self, values.numel());
  if (rewrites_all || autograd::is_tracked_write(self, values))
    return autograd::overwrite(op, self, applied_to(self));
  if (values.impl().storage() == self.impl().storage())
    return Placement{sizes, dim, map, values.clone(), accumulate}.write_into(op, self);
  // So many dims of `self` make the one along which the map picks.
  const int64_t dims = self.dim() + 1 - std::ssize(sizes);
  if (accumulate) {
    map->add_into(self, values, dim, dims);
  } else {
    map->scatter_into(self, values, dim, dims);
  }
  self.impl().version_counter().bump();
}

Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source) {
  return at_slices("index_copy", input, dim, index, source, false).applied_to(input);
}

const Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const {
  at_slices("index_copy_", *this, dim, index, source, false).write_into("index_copy_", *this);
  return *this;
}

Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, const Operand& value) {
  const Placement placement = at_slices("index_fill", input, dim, index, value, false);
  if (value.tensor().dim() > 0 || input.dim() == 0 || input.numel() == 0)
    return in_format_of(input, placement.applied_to(input));
  // With one value for all, it does not matter which of equal indices comes last.
  const IndexMap& map = *placement.map;
  const Tensor hits = map.segment_sum(raw::full(map.count(), 1, kFloat32, input.device()), 0);
  const DimVector sizes = joined(map.range(), DimVector(input.dim() - 1 - placement.dim, 1));
  return where(raw::reshaped(hits, sizes) != 0, values_for("index_fill", input, value), input);
}

const Tensor& Tensor::index_fill_(int64_t dim, const Tensor& index, const Operand& value) const {
  at_slices("index_fill_", *this, dim, index, value, false).write_into("index_fill_", *this);
  return *this;
}

Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha) {
  return added_slices("index_add", input, dim, index, source, alpha).applied_to(input);
}

const Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                                 Scalar alpha) const {
  added_slices("index_add_", *this, dim, index, source, alpha).write_into("index_add_", *this);
  return *this;
}

Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& source) {
  return at_elements("scatter", input, dim, index, source, false).applied_to(input);
}

const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& source) const {
  at_elements("scatter_", *this, dim, index, source, false).write_into("scatter_", *this);
  return *this;
}

Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source) {
  return at_elements("scatter_add", input, dim, index, source, true).applied_to(input);
}

const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const {
  at_elements("scatter_add_", *this, dim, index, source, true).write_into("scatter_add_", *this);
  return *this;
}

}  // namespace lacuna
