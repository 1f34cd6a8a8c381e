// Reductions that are composed of others, and so get their derivatives from them. Narrow floats are
// widened for the whole computation, and rounded once. Float32 gives way to float64 where its range
// is too small.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <span>

#include "kernels/portable.h"
#include "ops/sums.h"
#include "ops/write.h"
#include "sparse/ops/reductions.h"
#include "sparse/pattern/layouts.h"
#include "support/float_range.h"
#include "tensor/backend.h"

namespace lacuna {
namespace {

Tensor widened(const char* op, const Tensor& input) {
  check_floating(op, "input", input);
  return input.to(kernels::compute_type(input.dtype()));
}

/// How many elements go into each result.
double count_over(const char* op, const Tensor& input, IntArrayRef dims) {
  double count = 1;
  for (const int64_t size :
       reduced_sizes(input.sizes(), ~reduced_dims(op, dims, input.dim()), false))
    count *= static_cast<double>(size);
  return count;
}

/// A sparse tensor with nothing to reduce has no elements, and so is free to convert to dense.
bool needs_sparse_route(const char* op, const Tensor& input, IntArrayRef dims) {
  return !is_dense(input) && count_over(op, input, dims) > 0;
}

/// Whether float32 held all the squares of `terms` that went into `totals`.
bool held_squares(const char* op, const Tensor& totals, const Tensor& terms, IntArrayRef dims,
                  bool keepdim) {
  if (are_safe_squares(totals)) return true;
  // Lines of zeros are common, and unlike those that underflowed they have no magnitude either.
  const autograd::ModeGuard untracked({});
  const Tensor magnitudes =
      is_dense(terms) ? raw::reduce_mapped(kernels::ReduceKind::Sum, Function::abs, {terms},
                                           reduced_dims(op, dims, terms.dim()), keepdim, kFloat32)
                      : terms.abs().sum(dims, keepdim, kFloat32);
  return are_safe_squares(where(raw::elements(magnitudes) == 0, 1, raw::elements(totals)));
}

/// The sums of the squares of `terms_of(x)`, in a dtype that holds them. The elements of `x` fit
/// `source`.
template <class Terms>
Tensor safe_sum_of_squares(const char* op, const Tensor& x, ScalarType source, IntArrayRef dims,
                           bool keepdim, const Terms& terms_of) {
  const bool needs_no_check = source == kFloat16 || source == kFloat64;
  if (needs_no_check || !table_of(x.device()).asynchronous) {
    const Tensor& terms = terms_of(x);
    Tensor totals = sum_of_squares(op, terms, dims, keepdim);
    if (needs_no_check || held_squares(op, totals, terms, dims, keepdim)) return totals;
  }
  return sum_of_squares(op, terms_of(x.to(kFloat64)), dims, keepdim);
}

/// In two passes, since the mean of squares less the square of the mean cancels badly.
Tensor variance(const char* op, const Tensor& input, IntArrayRef dims, bool unbiased,
                bool keepdim) {
  check_dense(op, "input", input);
  const Tensor totals =
      safe_sum_of_squares(op, widened(op, input), input.dtype(), dims, keepdim,
                          [&](const Tensor& x) { return x - x.mean(dims, true); });
  return totals / std::max(0.0, count_over(op, input, dims) - (unbiased ? 1 : 0));
}

/// `total` to the power 1 / p, with a gradient of 0 rather than NaN where it is 0.
Tensor root(const Tensor& total, double p) {
  if (!is_dense(total))
    return zero_preserving("norm", total, [p](const Tensor& values) { return root(values, p); });
  if (!autograd::tracking_of({total})) return total.pow(1 / p);
  const Tensor zero = total == 0;
  return total.masked_fill(zero, 1).pow(1 / p).masked_fill(
      zero, p > 0 ? 0 : std::numeric_limits<double>::infinity());
}

/// The p-norm of `magnitudes`, in float64 and in units of the one that counts most, since a high
/// power overflows any dtype. A sparse tensor has one unit for all lines.
Tensor general_norm(const Tensor& magnitudes, double p, IntArrayRef dims, bool keepdim) {
  const bool by_line = is_dense(magnitudes);
  const Tensor x = magnitudes.to(kFloat64);
  const Tensor largest = !by_line ? x.detach().max()
                         : p > 0  ? x.detach().amax(dims, true)
                                  : x.detach().amin(dims, true);
  const Tensor unit = where((largest > 0) & largest.isfinite(), largest, 1);
  const Tensor scaled = root(root(x / unit, 1 / p).sum(dims, keepdim), p);
  return scaled * (by_line ? unit.reshape(scaled.sizes()) : unit);
}

/// A tree of products, which unlike dividing the result by each element holds at zeros.
Tensor product_along(const Tensor& input, int64_t dim) {
  const int64_t length = input.size(dim);
  if (length == 0) return input.sum(dim, true) + 1;
  if (length == 1) return input.clone();
  const int64_t half = length / 2;
  const Tensor pairs =
      product_along(input.narrow(dim, 0, half) * input.narrow(dim, half, half), dim);
  return length % 2 == 0 ? pairs : pairs * input.narrow(dim, length - 1, 1);
}

/// The product along `dim` as `totals` already has it. Every total is a normal number, so no factor
/// is 0 or infinite, and dividing by one gives the product of the rest.
struct KnownProduct {
  static constexpr const char* name = "prod";
  int64_t dim;

  static Tensor forward(const Tensor&, const Tensor& totals) { return totals.clone(); }
  static Saves saves(size_t) { return Saves::input(0) | Saves::output(); }
  static Tensor backward(const Saved& saved, const Tensor& grad, size_t) {
    return grad * (saved.output() / saved.input(0));
  }
  Tensor tangent(const Saved& saved, Inputs tangents) const {
    return backward(saved, tangents[0], 0).sum(dim, true);
  }
};

/// The same as `product_along` in float64, or undefined if no kernel serves.
Tensor product_by_kernel(const Tensor& input, int64_t dim) {
  if (!input.is_floating_point() || input.numel() == 0 ||
      table_of(input.device()).segment_product == nullptr)
    return {};
  Tensor totals =
      raw::empty(reduced_sizes(input.sizes(), only_dim(dim), true), kFloat64, input.device());
  const auto [segments, width] = raw::SegmentedRows::along(input.sizes(), dim);
  Backend(input.device())
      ->segment_product({.storage = input.dtype(),
                         .segments = segments,
                         .width = width,
                         .input = raw::data(raw::contiguous(input)),
                         .output = raw::data<double>(totals)});
  if (!autograd::tracking_of({input})) return totals;
  const std::span values(raw::data<double>(totals), totals.numel());
  if (!std::ranges::all_of(values, [](double total) { return std::isnormal(total); })) return {};
  return autograd::apply(KnownProduct{dim}, input, totals);
}

Tensor sparse_product(const Tensor& input, IntArrayRef dims, bool keepdim,
                      std::optional<ScalarType> dtype) {
  const Tensor result = sparse::reduce("prod", sparse::Statistic::Product,
                                       dtype ? input.to(*dtype) : input, dims, keepdim, true);
  return dtype ? result.to(*dtype) : result;
}

}  // namespace

Tensor mean(const Tensor& input, std::optional<ScalarType> dtype) {
  return mean(input, {}, false, dtype);
}

Tensor mean(const Tensor& input, IntArrayRef dims, bool keepdim, std::optional<ScalarType> dtype) {
  check_defined("mean", "input", input);
  const Tensor terms = dtype ? input.to(*dtype) : input;
  check_floating("mean", "input", terms);
  const double count = count_over("mean", input, dims);
  Tensor result = without_overflow(
      terms.dtype(), [&](ScalarType wide) { return sum(terms, dims, keepdim, wide) / count; });
  if (count > 0 || is_dense(result)) return result;
  // The mean of nothing is NaN, which a sparse result has to store.
  const Tensor filled = (result.to_dense() / count).to_sparse(pattern_dim(result));
  return sparse::to_format(filled.impl().pattern(), sparse::values_of(filled),
                           sparse::format_of(result));
}

const Tensor& mean_out(const Tensor& out, const Tensor& input, IntArrayRef dims, bool keepdim) {
  return write_out("mean_out", out, {input},
                   [=](Call, Operands in) { return mean(in[0].tensor(), dims, keepdim); });
}

Tensor var(const Tensor& input, IntArrayRef dims, bool unbiased, bool keepdim) {
  const Tensor result = variance("var", input, dims, unbiased, keepdim);
  return result.to(input.dtype());
}

Tensor var(const Tensor& input, bool unbiased) { return var(input, {}, unbiased, false); }
Tensor var(const Tensor& input, int dim) { return var(input, dim, true, false); }
Tensor var(const Tensor& input, int64_t dim) { return var(input, dim, true, false); }

Tensor std(const Tensor& input, IntArrayRef dims, bool unbiased, bool keepdim) {
  const Tensor result = root(variance("std", input, dims, unbiased, keepdim), 2);
  return result.to(input.dtype());
}

Tensor std(const Tensor& input, bool unbiased) { return std(input, {}, unbiased, false); }
Tensor std(const Tensor& input, int dim) { return std(input, dim, true, false); }
Tensor std(const Tensor& input, int64_t dim) { return std(input, dim, true, false); }

Tensor logsumexp(const Tensor& input, IntArrayRef dims, bool keepdim) {
  check_defined("logsumexp", "input", input);
  if (needs_sparse_route("logsumexp", input, dims))
    return sparse::reduce("logsumexp", sparse::Statistic::LogSumExp, input, dims, keepdim, true);
  const ScalarType dtype = floating_type(input.dtype());
  const Tensor x = input.to_dense().to(kernels::compute_type(dtype));
  const DimSet set = reduced_dims("logsumexp", dims, x.dim());
  if (x.numel() == 0) return x.sum(dims, keepdim).log().to(dtype);
  const Tensor largest = x.detach().amax(dims, true).nan_to_num(0, 0, 0);
  return ((x - largest).exp().sum(dims, true).log() + largest)
      .reshape(reduced_sizes(x.sizes(), set, keepdim))
      .to(dtype);
}

Tensor norm(const Tensor& input, Scalar p, IntArrayRef dims, bool keepdim) {
  check_floating("norm", "input", input);
  const double power = p.toDouble();
  // A sum of squares widens its terms by itself.
  const Tensor x = power == 2 ? input : widened("norm", input);
  LACUNA_REQUIRE(!std::isnan(power), "norm: p is NaN. Pass a number, or an infinity.");
  LACUNA_REQUIRE(
      is_dense(x) || power >= 0,
      "norm: p is {}, and with a negative p any unstored entry makes the norm 0. Use the "
      "values() of input.",
      power);
  const bool nothing = count_over("norm", x, dims) == 0;
  LACUNA_REQUIRE(!nothing || power >= 0,
                 "norm: input has sizes {}, and no elements have no norm for a negative p.",
                 x.sizes());
  const Tensor result = [&] {
    if (power == 2)
      return root(safe_sum_of_squares("norm", x, input.dtype(), dims, keepdim, std::identity()), 2);
    if (power == 1 || nothing) return x.abs().sum(dims, keepdim);
    // NaN has no sign, but is not zero.
    if (power == 0)
      return zero_preserving(
                 "norm", x,
                 [](const Tensor& v) { return v.sign().abs().masked_fill(v.isnan(), 1); })
          .sum(dims, keepdim);
    if (std::isinf(power))
      return power > 0 ? x.abs().amax(dims, keepdim) : x.abs().amin(dims, keepdim);
    if (std::ranges::count(x.sizes(), 0) > 0) return x.sum(dims, keepdim);
    return general_norm(x.abs(), power, dims, keepdim);
  }();
  return result.to(input.dtype());
}

Tensor norm(const Tensor& input, std::string_view kind, IntArrayRef dims, bool keepdim) {
  LACUNA_REQUIRE(
      kind != "nuc",
      "norm: the nuclear norm needs singular values, which lacuna does not compute. Use a "
      "vector norm.");
  LACUNA_REQUIRE(kind == "fro", R"(norm: kind is "{}". Pass "fro", or a number.)", kind);
  return norm(input, 2, dims, keepdim);
}

Tensor prod(const Tensor& input, std::optional<ScalarType> dtype) {
  check_defined("prod", "input", input);
  if (needs_sparse_route("prod", input, {})) return sparse_product(input, {}, false, dtype);
  return prod(input.to_dense().flatten(), 0, false, dtype);
}

Tensor prod(const Tensor& input, int64_t dim, bool keepdim, std::optional<ScalarType> dtype) {
  check_defined("prod", "input", input);
  dim = wrap_dim("prod", dim, input.dim());
  if (needs_sparse_route("prod", input, dim)) return sparse_product(input, dim, keepdim, dtype);
  if (input.dim() == 0) return prod(input, dtype);
  const ScalarType result_type = dtype.value_or(input.is_floating_point() ? input.dtype() : kInt64);
  const Tensor factors = input.to_dense().to(result_type);
  Tensor result = product_by_kernel(factors, dim);
  if (!result.defined()) result = product_along(factors.to(sparse::product_type(result_type)), dim);
  result = result.to(result_type);
  return (keepdim ? result : result.squeeze(dim)).contiguous();
}

}  // namespace lacuna
