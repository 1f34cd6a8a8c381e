#include "sparse/ops/reductions.h"
#include "autograd/op.h"
#include "lacuna/sparse.h"
#include "ops/indexing/positions.h"
#include "ops/sums.h"
#include "ops/write.h"
#include "support/widened.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using kernels::ReduceKind;

struct Sum {
  static constexpr const char* name = "sum";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  DimVector sizes;
  DimSet dims;
  bool keepdim;
  ScalarType dtype;

  Tensor forward(const Tensor& input) const {
    return raw::reduce(ReduceKind::Sum, input, dims, keepdim, dtype);
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    // Broadcasting restores leading dims by itself.
    const bool aligned = keepdim || (dims & (dims + 1)) == 0;
    return (aligned ? grad : grad.reshape(reduced_sizes(sizes, dims, true))).expand(sizes);
  }
};

Tensor sum_over(const Tensor& input, DimSet dims, bool keepdim, ScalarType dtype) {
  return autograd::apply(Sum{input.sizes(), dims, keepdim, dtype}, input);
}

/// The dims of `input` that broadcasting `sizes` adds or stretches.
DimSet stretched_dims(const Tensor& input, IntArrayRef sizes) {
  const int64_t leading = input.dim() - std::ssize(sizes);
  DimSet dims = first_dims(leading);
  for (int64_t i = leading; i < input.dim(); ++i) {
    if (sizes[i - leading] != input.size(i)) dims |= only_dim(i);
  }
  return dims;
}

struct SumOfProducts {
  static constexpr const char* name = "dot";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;

  static Tensor forward(const Tensor& a, const Tensor& b) {
    return raw::reduce_mapped(ReduceKind::Sum, Function::mul, {a, b}, first_dims(a.dim()), false,
                              a.dtype());
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t input) {
    return grad * saved.input(1 - input);
  }
};

struct SumOfSquares : SavesInput {
  const char* name;
  DimSet dims;
  bool keepdim;

  Tensor forward(const Tensor& x) const {
    return raw::reduce_mapped(ReduceKind::Sum, Function::square, {x}, dims, keepdim,
                              kernels::compute_type(x.dtype()));
  }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    const Tensor& x = saved.input(0);
    return x * (2 * grad).reshape(reduced_sizes(x.sizes(), dims, true));
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor x = widened(saved.input(0));
    return 2 * sum_over(x * static_cast<const Tensor&>(tangents[0]), dims, keepdim, x.dtype());
  }
};

struct Cumsum {
  static constexpr const char* name = "cumsum";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  int64_t dim;
  bool reverse;

  Tensor forward(const Tensor& input) const {
    const Tensor terms = raw::contiguous(input, raw::reduce_type(input.dtype()));
    const Tensor sums = raw::empty(input.sizes(), terms.dtype(), input.device());
    const auto [segments, width] = raw::SegmentedRows::along(input.sizes(), dim);
    if (sums.numel() > 0)
      Backend(input.device())
          ->scan({.dtype = terms.dtype(),
                  .reverse = reverse,
                  .count = segments.count,
                  .length = segments.length,
                  .width = width,
                  .input = raw::data(terms),
                  .output = raw::data(sums)});
    return raw::contiguous(sums, input.dtype());
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return autograd::apply(Cumsum{dim, !reverse}, grad);
  }
};

struct Extreme {
  const char* name;
  ReduceKind reduction;
  DimSet dims;
  bool keepdim;

  Tensor forward(const Tensor& input) const {
    return raw::reduce(reduction, input, dims, keepdim, input.dtype());
  }

  static Saves saves(size_t) { return Saves::input(0) | Saves::output(); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    const Tensor chosen = winners(saved);
    const Tensor count = sum_over(chosen, dims, true, kInt64);
    return where(chosen, grad.reshape(count.sizes()) / count, 0);
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor chosen = winners(saved);
    return sum_over(where(chosen, static_cast<const Tensor&>(tangents[0]), 0), dims, keepdim,
                    tangents[0]->dtype()) /
           sum_over(chosen, dims, keepdim, kInt64);
  }

  Tensor winners(const Saved& saved) const {
    const Tensor& x = saved.input(0);
    return logical_or(x == saved.output().reshape(reduced_sizes(x.sizes(), dims, true)), x.isnan());
  }
};

void check_not_empty(const char* op, const Tensor& input, DimSet dims) {
  LACUNA_REQUIRE(checked_product(reduced_sizes(input.sizes(), ~dims, false)) != 0,
                 "{}: input has sizes {}, so there is no element to choose. Reduce over dims that "
                 "are not empty.",
                 op, input.sizes());
}

Tensor extreme(const char* op, ReduceKind reduction, const Tensor& input, IntArrayRef dims,
               bool keepdim) {
  check_defined(op, "input", input);
  const DimSet set = reduced_dims(op, dims, input.dim());
  check_not_empty(op, input, set);
  if (!is_dense(input))
    return sparse::reduce(
        op, reduction == ReduceKind::Max ? sparse::Statistic::Max : sparse::Statistic::Min, input,
        dims, keepdim, true);
  return autograd::apply(Extreme{op, reduction, set, keepdim}, input);
}

Tensor arg_reduce(const char* op, ReduceKind reduction, const Tensor& input,
                  std::optional<int64_t> dim, bool keepdim) {
  check_dense(op, "input", input);
  const DimSet set = reduced_dims(op, dim ? IntArrayRef(*dim) : IntArrayRef(), input.dim());
  check_not_empty(op, input, set);
  Tensor positions = raw::empty(reduced_sizes(input.sizes(), set, keepdim), kInt64, input.device());
  if (positions.numel() == 0) return positions;

  const Tensor rows = raw::contiguous(input, raw::reduce_type(input.dtype()));
  const raw::SegmentedRows lines =
      dim ? raw::SegmentedRows::along(input.sizes(), wrap_dim(op, *dim, input.dim()))
          : raw::SegmentedRows::along(input.numel(), 0);
  const Tensor targets = raw::reduce(reduction, rows, lines, positions.sizes(), rows.dtype());
  Backend(input.device())
      ->arg_reduce({.dtype = rows.dtype(),
                    .segments = lines.segments,
                    .width = lines.width,
                    .input = raw::data(rows),
                    .targets = raw::data(targets),
                    .output = raw::data<int64_t>(positions)});
  return positions;
}

std::tuple<Tensor, Tensor> extreme_with_position(const char* op, ReduceKind reduction,
                                                 const Tensor& input, int64_t dim, bool keepdim) {
  const Tensor positions = arg_reduce(op, reduction, input, dim, true);
  const Tensor values = gather_distinct(input, dim, positions);
  if (keepdim) return {values, positions};
  return {values.squeeze(dim), positions.squeeze(dim)};
}

Tensor count_where(const char* op, const Tensor& input, bool value, IntArrayRef dims,
                   bool keepdim) {
  check_dense(op, "input", input);
  return sum_over(value ? input.to(kBool) : input.logical_not(),
                  reduced_dims(op, dims, input.dim()), keepdim, kInt64);
}

}  // namespace

Tensor sum_of_products(const Tensor& a, const Tensor& b) {
  return is_dense(a) && is_dense(b) ? autograd::apply(SumOfProducts(), a, b) : (a * b).sum();
}

Tensor sum_of_products_to_size(const Tensor& a, const Tensor& b, IntArrayRef sizes) {
  return raw::reshaped(
      raw::reduce_mapped(ReduceKind::Sum, Function::mul, {a, b}, stretched_dims(a, sizes), true,
                         kernels::compute_type(a.dtype())),
      sizes);
}

Tensor sum_of_squares(const char* op, const Tensor& x, IntArrayRef dims, bool keepdim) {
  if (!is_dense(x)) return widened(x).square().sum(dims, keepdim);
  return autograd::apply(SumOfSquares{{}, op, reduced_dims(op, dims, x.dim()), keepdim}, x);
}

Tensor sum(const Tensor& input, std::optional<ScalarType> dtype) {
  return sum(input, {}, false, dtype);
}

Tensor sum(const Tensor& input, IntArrayRef dims, bool keepdim, std::optional<ScalarType> dtype) {
  check_defined("sum", "input", input);
  if (!is_dense(input)) return sparse::sum(input, dims, keepdim, dtype);
  const DimSet set = reduced_dims("sum", dims, input.dim());
  // The kernels widen narrow floats as they read them.
  if (dtype == kFloat32 && isReducedFloatingType(input.dtype()))
    return sum_over(input, set, keepdim, kFloat32);
  if (dtype) return sum_over(input.to(*dtype), set, keepdim, *dtype);
  return sum_over(input, set, keepdim, input.is_floating_point() ? input.dtype() : kInt64);
}

Tensor Tensor::sum_to_size(IntArrayRef sizes) const {
  check_dense("sum_to_size", "self", *this);
  if (sizes == this->sizes()) return *this;
  LACUNA_REQUIRE(broadcasts_to(sizes, this->sizes()),
                 "sum_to_size: sizes {} do not broadcast to self's {}.", sizes, this->sizes());
  const Tensor total = sum_over(*this, stretched_dims(*this, sizes), dim() == std::ssize(sizes),
                                is_floating_point() ? dtype() : kInt64);
  return total.sizes() == sizes ? total : total.view(sizes);
}

const Tensor& sum_out(const Tensor& out, const Tensor& input, IntArrayRef dims, bool keepdim) {
  return write_out("sum_out", out, {input},
                   [=](Call, Operands in) { return sum(in[0].tensor(), dims, keepdim); });
}

Tensor cumsum(const Tensor& input, int64_t dim, std::optional<ScalarType> dtype) {
  check_dense("cumsum", "input", input);
  const Tensor terms = input.to(dtype.value_or(input.is_floating_point() ? input.dtype() : kInt64));
  return autograd::apply(Cumsum{wrap_dim("cumsum", dim, input.dim()), false}, terms);
}

const Tensor& Tensor::cumsum_(int64_t dim) const {
  return write_in_place("cumsum_", *this, {*this},
                        [dim](Call, Operands in) { return in[0].tensor().cumsum(dim); });
}

Tensor count_nonzero(const Tensor& input, IntArrayRef dims) {
  return count_where("count_nonzero", input, true, dims, false);
}

Tensor amax(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return extreme("amax", ReduceKind::Max, input, dims, keepdim);
}
Tensor amin(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return extreme("amin", ReduceKind::Min, input, dims, keepdim);
}
Tensor max(const Tensor& input) { return extreme("max", ReduceKind::Max, input, {}, false); }
Tensor min(const Tensor& input) { return extreme("min", ReduceKind::Min, input, {}, false); }

std::tuple<Tensor, Tensor> max(const Tensor& input, int64_t dim, bool keepdim) {
  return extreme_with_position("max", ReduceKind::Max, input, dim, keepdim);
}
std::tuple<Tensor, Tensor> min(const Tensor& input, int64_t dim, bool keepdim) {
  return extreme_with_position("min", ReduceKind::Min, input, dim, keepdim);
}

Tensor argmax(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return arg_reduce("argmax", ReduceKind::Max, input, dim, keepdim);
}
Tensor argmin(const Tensor& input, std::optional<int64_t> dim, bool keepdim) {
  return arg_reduce("argmin", ReduceKind::Min, input, dim, keepdim);
}

Tensor all(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return count_where("all", input, false, dims, keepdim) == 0;
}
Tensor any(const Tensor& input, IntArrayRef dims, bool keepdim) {
  return count_where("any", input, true, dims, keepdim) != 0;
}

}  // namespace lacuna
