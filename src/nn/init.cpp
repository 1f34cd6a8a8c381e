#include "lacuna/nn/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"
#include "support/duplicates.h"
#include "support/function_ref.h"

namespace lacuna::nn::init {
namespace {

/// Has `write` fill the elements that `tensor` stores.
Tensor fill(const char* op, const Tensor& tensor, FunctionRef<void(const Tensor&)> write) {
  LACUNA_REQUIRE(tensor.defined(), "{}: the tensor is undefined. Give it a value first.", op);
  const NoGradGuard no_grad;
  if (tensor.layout() == kStrided) {
    write(tensor);
    return tensor;
  }
  // Duplicates add up, so each position is drawn once.
  const Tensor merged = independent_entries(tensor);
  write(merged._values());
  return merged.is_same(tensor) ? tensor : tensor.copy_(merged);
}

/// Bounds the temporaries of initialisers that need several for each element.
constexpr int64_t kElementsAtOnce = 1 << 16;

void check_dense(const char* op, const Tensor& tensor, int64_t fewest_dims, int64_t most_dims) {
  LACUNA_REQUIRE_TYPE(
      tensor.defined() && tensor.layout() == kStrided,
      "{}: the tensor must be dense. Fill a dense one, and convert that with to_sparse().", op);
  LACUNA_REQUIRE(tensor.dim() >= fewest_dims && tensor.dim() <= most_dims,
                 "{}: the tensor has sizes {}, but needs {} dims{}.", op, tensor.sizes(),
                 fewest_dims, most_dims > fewest_dims ? " or more" : "");
}

struct Fans {
  Fans(const char* op, const Tensor& weight) {
    LACUNA_REQUIRE(weight.defined() && weight.dim() >= 2,
                   "{}: the tensor needs 2 dims or more to have fans. Use uniform_ or normal_.",
                   op);
    const Tensor stored =
        weight.layout() == kStrided ? weight : weight.detach().coalesce()._values();
    if (stored.numel() == 0) return;
    in = static_cast<double>(stored.numel()) / static_cast<double>(weight.size(0));
    out = static_cast<double>(stored.numel()) / static_cast<double>(weight.size(1));
  }

  double glorot_std(double gain) const { return gain * std::sqrt(2 / (in + out)); }
  double he_std(double gain, FanMode mode) const {
    return gain / std::sqrt(mode == kFanIn ? in : out);
  }

  double in = 1;
  double out = 1;
};

Tensor uniform_with_std(const Tensor& tensor, double std) {
  return uniform_(tensor, -std::numbers::sqrt3 * std, std::numbers::sqrt3 * std);
}

/// Those of `count` proposals that are accepted as standard normal draws within [low, high].
Tensor accepted_draws(int64_t count, double low, double high) {
  const double mode = std::clamp(0.0, low, high);
  if (mode == 0 && high - low > 2) {
    const Tensor draws = randn(count, kFloat64);
    return draws.masked_select((draws >= low) & (draws <= high));
  }
  // Few normal draws would land here, so propose uniform ones, as far from the mode as the density
  // stays above e^-30 of its peak.
  const double reach = 60 / (std::abs(mode) + std::hypot(mode, std::sqrt(60.0)));
  const Tensor steps =
      empty(count, kFloat64).uniform_(std::max(low - mode, -reach), std::min(high - mode, reach));
  return steps.masked_select(rand(count, kFloat64) < (-steps * (mode + steps / 2)).exp()) + mode;
}

/// Gram-Schmidt by halves, so that the work is in large products. Projecting twice removes what
/// rounding left.
void orthonormalize_rows(const Tensor& rows) {
  if (rows.size(0) == 1) {
    rows.div_(rows.norm());
    return;
  }
  const Tensor upper = rows.slice(0, 0, rows.size(0) / 2);
  const Tensor lower = rows.slice(0, rows.size(0) / 2);
  orthonormalize_rows(upper);
  for (int pass = 0; pass < 2; ++pass) lower.sub_(lower.mm(upper.t()).mm(upper));
  orthonormalize_rows(lower);
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double slope) {
  if (nonlinearity == kTanh) return 5.0 / 3;
  if (nonlinearity == kReLU) return std::numbers::sqrt2;
  if (nonlinearity == kLeakyReLU) return std::sqrt(2 / (1 + slope * slope));
  return nonlinearity == kSELU ? 0.75 : 1;
}

std::tuple<double, double> calculate_fan_in_and_fan_out(const Tensor& tensor) {
  const Fans fans("calculate_fan_in_and_fan_out", tensor);
  return {fans.in, fans.out};
}

Tensor constant_(const Tensor& tensor, Scalar value) {
  return fill("constant_", tensor, [&](const Tensor& stored) { stored.fill_(value); });
}
Tensor zeros_(const Tensor& tensor) { return constant_(tensor, 0); }
Tensor ones_(const Tensor& tensor) { return constant_(tensor, 1); }

Tensor uniform_(const Tensor& tensor, double low, double high) {
  return fill("uniform_", tensor, [&](const Tensor& stored) { stored.uniform_(low, high); });
}

Tensor normal_(const Tensor& tensor, double mean, double std) {
  return fill("normal_", tensor, [&](const Tensor& stored) { stored.normal_(mean, std); });
}

Tensor trunc_normal_(const Tensor& tensor, double mean, double std, double a, double b) {
  const double low = (a - mean) / std;
  const double high = (b - mean) / std;
  LACUNA_REQUIRE(
      std > 0 && low < high,
      "trunc_normal_: mean is {}, std {}, a {} and b {}. Pass finite moments, a std above "
      "0, and a below b.",
      mean, std, a, b);
  return fill("trunc_normal_", tensor, [&](const Tensor& stored) {
    const int64_t count = stored.numel();
    const Tensor values = empty(count, stored.dtype());
    for (int64_t found = 0; found < count;) {
      const Tensor draws =
          accepted_draws(std::clamp<int64_t>(count - found, 4096, kElementsAtOnce), low, high)
              .slice(0, 0, count - found);
      values.narrow(0, found, draws.numel()).copy_((draws * std + mean).clamp(a, b));
      found += draws.numel();
    }
    stored.copy_(values.view(stored.sizes()));
  });
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return uniform_with_std(tensor, Fans("xavier_uniform_", tensor).glorot_std(gain));
}
Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return normal_(tensor, 0, Fans("xavier_normal_", tensor).glorot_std(gain));
}
Tensor kaiming_uniform_(const Tensor& tensor, double a, FanMode mode, Nonlinearity nonlinearity) {
  return uniform_with_std(
      tensor, Fans("kaiming_uniform_", tensor).he_std(calculate_gain(nonlinearity, a), mode));
}
Tensor kaiming_normal_(const Tensor& tensor, double a, FanMode mode, Nonlinearity nonlinearity) {
  return normal_(tensor, 0,
                 Fans("kaiming_normal_", tensor).he_std(calculate_gain(nonlinearity, a), mode));
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  check_dense("orthogonal_", tensor, 2, INT64_MAX);
  if (tensor.numel() == 0) return tensor;
  const int64_t rows = tensor.size(0);
  const int64_t columns = tensor.numel() / rows;
  const NoGradGuard no_grad;
  const Tensor basis = randn({std::min(rows, columns), std::max(rows, columns)}, kFloat64);
  orthonormalize_rows(basis);
  return tensor.copy_((rows > columns ? basis.t() : basis).mul_(gain).reshape(tensor.sizes()));
}

Tensor eye_(const Tensor& matrix) {
  check_dense("eye_", matrix, 2, 2);
  const NoGradGuard no_grad;
  matrix.zero_().diagonal().fill_(1);
  return matrix;
}

Tensor dirac_(const Tensor& tensor, int64_t groups) {
  check_dense("dirac_", tensor, 3, INT64_MAX);
  LACUNA_REQUIRE(groups > 0 && tensor.size(0) % groups == 0,
                 "dirac_: groups is {}, but must divide the {} output channels.", groups,
                 tensor.size(0));
  if (tensor.numel() == 0) return tensor;
  const NoGradGuard no_grad;
  Tensor centre = tensor.zero_();
  while (centre.dim() > 2) centre = centre.select(-1, centre.size(-1) / 2);
  centre.unflatten(0, {groups, -1}).diagonal(0, 1, 2).fill_(1);
  return tensor;
}

Tensor sparse_(const Tensor& matrix, double sparsity, double std) {
  check_dense("sparse_", matrix, 2, 2);
  LACUNA_REQUIRE(sparsity >= 0 && sparsity <= 1,
                 "sparse_: sparsity is {}, but must be from 0 to 1.", sparsity);
  const NoGradGuard no_grad;
  const int64_t rows = matrix.size(0);
  const auto zeros = static_cast<int64_t>(std::ceil(sparsity * static_cast<double>(rows)));
  const Tensor is_zero = empty(matrix.sizes(), matrix.options().dtype(kBool));
  for (const Tensor& band : is_zero.split(kElementsAtOnce / (rows + 1) + 1, 1))
    band.copy_(rand(band.sizes(), matrix.device()).argsort(0) < zeros);
  return matrix.normal_(0, std).masked_fill_(is_zero, 0);
}

}  // namespace lacuna::nn::init
