// Random tensors. Every distribution is an elementwise function of uniform draws, and draws are
// numbered in row-major order, so neither device nor memory format changes them.

#include <cmath>

#include "autograd/in_place.h"
#include "ops/factories.h"
#include "tensor/draws.h"
#include "tensor/index_checks.h"
#include "tensor/ranges.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using kernels::Function;

ScalarType draw_type(const char* op, const Tensor& like) {
  check_dense(op, "the tensor", like);
  check_floating(op, "the tensor", like);
  return kernels::compute_type(like.dtype());
}

Tensor uniform_draws(const char* op, const Tensor& like) {
  const ScalarType dtype = draw_type(op, like);
  return raw::random(like.sizes(), dtype, like.device());
}

/// Draws that are to end up in `self`, and that lie there already if they can.
Tensor draws_for(const char* op, const Tensor& self, ScalarType dtype) {
  autograd::check_writable(op, self);
  if (self.dtype() != dtype || !self.is_contiguous() || autograd::is_tracked_write(self, self))
    return raw::random(self.sizes(), dtype, self.device());
  raw::random_into(self);
  return raw::elements(self);
}

const Tensor& deliver(const char* op, const Tensor& self, const Tensor& draws) {
  if (draws.impl().storage() == self.impl().storage()) {
    self.impl().version_counter().bump();
  } else {
    autograd::overwrite(op, self, draws);
  }
  return self;
}

/// `shift + scale * draws`, in place.
void stretch(const Tensor& draws, double shift, double scale) {
  if (shift != 0 || scale != 1)
    raw::map_into(draws, Function::add_scaled, draws.dtype(),
                  {raw::number(shift), draws, raw::number(scale)});
}

/// The largest number of a floating dtype below `bound`, once that is rounded to the dtype.
double just_below(double bound, ScalarType dtype) {
  if (dtype == kFloat64) return std::nextafter(bound, -INFINITY);
  const auto rounded = [dtype](double value) {
    return visit_dtype(dtype,
                       [value]<class T>(T) { return static_cast<double>(Scalar(value).to<T>()); });
  };
  double gap = bound - std::nextafter(static_cast<float>(bound), -INFINITY);
  while (std::isfinite(gap) && rounded(bound - gap) >= rounded(bound)) gap *= 2;
  return rounded(bound - gap);
}

const Tensor& fill_uniform(const char* op, const Tensor& self, double from, double to) {
  LACUNA_REQUIRE(from <= to && std::isfinite(to - from),
                 "{}: from is {} and to is {}. Pass finite bounds in that order.", op, from, to);
  const Tensor draws = draws_for(op, self, draw_type(op, self));
  stretch(draws, from, to - from);
  // Rounding could otherwise carry a draw up to the excluded end.
  raw::map_into(draws, Function::minimum, draws.dtype(),
                {draws, raw::number(std::max(from, just_below(to, self.dtype())))});
  return deliver(op, self, draws);
}

const Tensor& fill_normal(const char* op, const Tensor& self, double mean, double std) {
  LACUNA_REQUIRE(std >= 0, "{}: std is {}, but must not be negative.", op, std);
  const ScalarType dtype = draw_type(op, self);
  // Allocated first, so that a lack of memory leaves `self` as it was.
  const Tensor partners = raw::empty(self.sizes(), dtype, self.device());
  const Tensor draws = draws_for(op, self, dtype);
  raw::random_into(partners);
  raw::map_into(draws, Function::normal, dtype, {draws, partners});
  stretch(draws, mean, std);
  return deliver(op, self, draws);
}

/// Raises unless `dtype` holds every integer from `low` to `high` exactly.
void check_holds(const char* op, ScalarType dtype, int64_t low, int64_t high) {
  const bool holds = visit_dtype(dtype, [=]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return low >= std::numeric_limits<T>::min() && high <= std::numeric_limits<T>::max();
    } else {
      const int digits = dtype == kFloat64   ? 53
                         : dtype == kFloat32 ? 24
                         : dtype == kFloat16 ? 11
                                             : 8;
      return low >= -(int64_t{1} << digits) && high <= int64_t{1} << digits;
    }
  });
  LACUNA_REQUIRE(holds, "{}: {} cannot hold every integer from {} to {}. Ask for a wider dtype.",
                 op, dtype, low, high);
}

const Tensor& fill_integers(const char* op, const Tensor& self, int64_t low, int64_t high) {
  check_dense(op, "the tensor", self);
  int64_t range = 0;
  LACUNA_REQUIRE(low < high && !__builtin_sub_overflow(high, low, &range),
                 "{}: low is {} and high is {}, but low must be less, by under 2^63.", op, low,
                 high);
  check_holds(op, self.dtype(), low, high - 1);
  const Tensor draws = draws_for(op, self, kInt64);
  const auto inverse = static_cast<int64_t>(UINT64_MAX / static_cast<uint64_t>(range));
  raw::map_into(draws, Function::mod_by_inverse, kInt64,
                {draws, raw::number(range), raw::number(inverse)});
  if (low != 0) raw::map_into(draws, Function::add, kInt64, {draws, raw::number(low)});
  return deliver(op, self, draws);
}

/// A factory's result, whose version does not count the write that filled it.
Tensor as_new(const Tensor& filled, const TensorOptions& options) {
  return finish(Tensor(filled.impl().shallow_copy_and_detach({}, true)), options);
}

}  // namespace

const Tensor& Tensor::random_(int64_t from, int64_t to) const {
  return fill_integers("random_", *this, from, to);
}

const Tensor& Tensor::bernoulli_(double p) const {
  check_dense("bernoulli_", "self", *this);
  LACUNA_REQUIRE(p >= 0 && p <= 1, "bernoulli_: p is {}, but a probability must be from 0 to 1.",
                 p);
  autograd::overwrite("bernoulli_", *this, raw::random(sizes(), kFloat32, device()) < p);
  return *this;
}

const Tensor& Tensor::uniform_(double from, double to) const {
  return fill_uniform("uniform_", *this, from, to);
}
const Tensor& Tensor::normal_(double mean, double std) const {
  return fill_normal("normal_", *this, mean, std);
}

Tensor rand(IntArrayRef sizes, const TensorOptions& options) {
  return as_new(fill_uniform("rand", allocate("rand", sizes, options), 0, 1), options);
}
Tensor randn(IntArrayRef sizes, const TensorOptions& options) {
  return as_new(fill_normal("randn", allocate("randn", sizes, options), 0, 1), options);
}

Tensor rand_like(const Tensor& input, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  return as_new(fill_uniform("rand_like", allocate_like("rand_like", input, options, format), 0, 1),
                options);
}

Tensor randn_like(const Tensor& input, const TensorOptions& options,
                  std::optional<MemoryFormat> format) {
  return as_new(
      fill_normal("randn_like", allocate_like("randn_like", input, options, format), 0, 1),
      options);
}

Tensor randint(int64_t high, IntArrayRef sizes, const TensorOptions& options) {
  return randint(0, high, sizes, options);
}

Tensor randint(int64_t low, int64_t high, IntArrayRef sizes, const TensorOptions& options) {
  return as_new(
      fill_integers("randint", allocate("randint", sizes, TensorOptions(kInt64).merge_in(options)),
                    low, high),
      options);
}

Tensor randint_like(const Tensor& input, int64_t high, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return randint_like(input, 0, high, options, format);
}

Tensor randint_like(const Tensor& input, int64_t low, int64_t high, const TensorOptions& options,
                    std::optional<MemoryFormat> format) {
  return as_new(fill_integers("randint_like", allocate_like("randint_like", input, options, format),
                              low, high),
                options);
}

Tensor normal(double mean, double std, IntArrayRef sizes, const TensorOptions& options) {
  return as_new(fill_normal("normal", allocate("normal", sizes, options), mean, std), options);
}

Tensor bernoulli(const Tensor& probabilities) {
  check_dense("bernoulli", "probabilities", probabilities);
  check_none({"{0}: a probability is below 0, above 1 or NaN. Clamp them.", "bernoulli"},
             ~((probabilities >= 0) & (probabilities <= 1)));
  return (uniform_draws("bernoulli", probabilities) < probabilities).to(probabilities.dtype());
}

Tensor multinomial(const Tensor& weights, int64_t samples, bool replacement) {
  check_dense("multinomial", "weights", weights);
  check_floating("multinomial", "weights", weights);
  LACUNA_REQUIRE(
      weights.dim() > 0 && samples > 0,
      "multinomial: weights has sizes {} and samples is {}. Pass at least one dim and one sample.",
      weights.sizes(), samples);
  const Tensor given = weights.detach();
  LACUNA_REQUIRE(
      given.numel() == 0 ||
          (given.min().item<double>() >= 0 && given.max().item<double>() < INFINITY),
      "multinomial: a weight is negative, infinite or NaN. Pass probabilities, not logits.");
  const auto check_enough = [&](bool enough) {
    LACUNA_REQUIRE(
        enough,
        "multinomial: a row of weights has fewer than {} above 0. Draw fewer, or with replacement.",
        replacement ? 1 : samples);
  };
  check_enough(given.size(-1) > 0);
  const Tensor odds = given.to(kFloat64);
  // Only weights that fill float64's range can leave it in a quotient or a sum.
  const bool may_overflow = given.dtype() == kFloat64;
  if (!replacement) {
    check_enough((odds.count_nonzero(-1) >= samples).all().item<bool>());
    // The order in which exponential clocks with these rates ring is that of drawing one by one.
    const Tensor waits = -(1 - uniform_draws("multinomial", odds)).log();
    const Tensor times = may_overflow ? waits.log() - odds.log() : waits / odds;
    return std::get<1>(times.topk(samples, -1, false));
  }
  const Tensor totals = (may_overflow ? odds / odds.amax(-1, true) : odds).cumsum(-1);
  const Tensor sums = totals.narrow(-1, -1, 1);
  check_enough(sums.numel() == 0 || sums.min().item<double>() > 0);
  const Tensor draws =
      raw::random(joined(odds.sizes().slice(0, odds.dim() - 1), samples), kFloat64, odds.device());
  return first_above(totals / sums, draws);
}

Tensor randperm(int64_t n, const TensorOptions& options) {
  LACUNA_REQUIRE(n >= 0 && n <= INT32_MAX, "randperm: n is {}, but must be from 0 to 2^31 - 1.", n);
  const Tensor result = allocate("randperm", n, TensorOptions(kInt64).merge_in(options));
  if (n > 0) {
    check_holds("randperm", result.dtype(), 0, n - 1);
    raw::copy(result, raw::sort(raw::random(n, kInt64, result.device()), INT64_MAX).order);
  }
  return finish(result, options);
}

}  // namespace lacuna
