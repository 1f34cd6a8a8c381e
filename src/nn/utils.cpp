#include "lacuna/nn/utils.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"
#include "support/duplicates.h"
#include "support/widened.h"

namespace lacuna::nn::utils {
namespace {

/// The gradients that have elements, each with its duplicates merged, as only their sum counts.
class Gradients {
 public:
  explicit Gradients(TensorList parameters) {
    for (const Tensor& parameter : parameters) {
      if (!parameter.grad().defined()) continue;
      Tensor& grad = parameter.mutable_grad();
      Tensor merged = needs_coalesce(grad) ? upcast_entries(grad).coalesce() : grad;
      if (merged.dtype() == grad.dtype()) {
        grad = merged;
      } else {
        narrow_.emplace_back(&grad, merged);
      }
      if (Tensor values = elements_of(merged); values.numel() > 0)
        elements_.push_back(std::move(values));
    }
  }

  const std::vector<Tensor>& elements() const { return elements_; }

  /// Calls `change` on the elements of each, to write them in place.
  template <class Change>
  void write(const Change& change) const {
    for (const Tensor& values : elements_) change(values);
    for (const auto& [grad, merged] : narrow_) *grad = merged.to(grad->dtype());
  }

 private:
  std::vector<Tensor> elements_;
  /// 16-bit gradients and their sums, which may not fit them until they are clipped.
  std::vector<std::pair<Tensor*, Tensor>> narrow_;
};

/// The norm of the norms that `norm_of` gives.
template <class Norm>
double joint_norm(const std::vector<Tensor>& all, double p, const Norm& norm_of) {
  std::vector<Tensor> norms;
  norms.reserve(all.size());
  for (const Tensor& tensor : all) norms.push_back(norm_of(tensor).to(all[0].device(), kFloat64));
  return stack(norms).norm(p).item<double>();
}

/// A norm as two factors, since their product may overflow where the clipped gradients do not.
struct FactoredNorm {
  double unit;
  double in_units;
};

FactoredNorm norm_of_all(const std::vector<Tensor>& all, double p) {
  // While the sum of powers is within so many doublings of 1, float32 has lost no term that counts.
  constexpr double kSafeExponent = 80;
  const auto plain = [&](double order) {
    return joint_norm(all, order, [&](const Tensor& grad) { return widened(grad).norm(order); });
  };
  const double total = plain(p);
  if (std::isinf(p) || std::abs(p * std::log2(total)) < kSafeExponent) return {1, total};
  const double largest = plain(std::numeric_limits<double>::infinity());
  if (largest == 0 || !std::isfinite(largest)) return {1, largest};
  return {largest, joint_norm(all, p, [&](const Tensor& grad) {
            return (grad.to(kFloat64) / largest).norm(p);
          })};
}

}  // namespace

void zero_grad(TensorList parameters, bool set_to_none) {
  for (const Tensor& parameter : parameters) {
    if (!parameter.grad().defined()) continue;
    Tensor& grad = parameter.mutable_grad();
    if (set_to_none) {
      grad.reset();
      continue;
    }
    if (parameter.layout() == kStrided && grad.layout() != kStrided) {
      // Stored zeros would count as rows that the next batch has seen.
      grad = zeros_like(grad);
      continue;
    }
    if (grad.requires_grad()) grad = grad.detach().clone();
    (grad.layout() == kStrided ? grad : grad._values()).zero_();
  }
}

double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  // PyTorch's margin, but not where it would outweigh the norm.
  constexpr double kMargin = 1e-6;
  constexpr double kLargestRelativeMargin = 1e-3;
  LACUNA_REQUIRE(
      max_norm >= 0 && norm_type > 0,
      "clip_grad_norm_: max_norm is {} and norm_type {}, but the first must be 0 or more "
      "and the second above 0.",
      max_norm, norm_type);
  const NoGradGuard no_grad;
  const Gradients gradients(parameters);
  if (gradients.elements().empty()) return 0;
  const FactoredNorm norm = norm_of_all(gradients.elements(), norm_type);
  const double total = norm.unit * norm.in_units;
  if (!std::isfinite(norm.in_units)) {
    LACUNA_REQUIRE(
        !error_if_nonfinite,
        "clip_grad_norm_: the norm of the gradients is {}. Skip this step, or lower the rate.",
        total);
    return total;
  }
  const double margin = std::min(kMargin / norm.unit, kLargestRelativeMargin * norm.in_units);
  const double in_units = norm.in_units + margin;
  if (norm.unit * in_units <= max_norm) return total;
  const double scale = max_norm / in_units / norm.unit;
  gradients.write([&](const Tensor& grad) {
    if (scale >= std::numeric_limits<float>::min()) {
      grad.mul_(scale);
    } else {
      grad.copy_(grad.to(kFloat64) / norm.unit * (max_norm / in_units));
    }
  });
  return total;
}

void clip_grad_value_(TensorList parameters, double clip_value) {
  LACUNA_REQUIRE(clip_value >= 0, "clip_grad_value_: clip_value is {}, but must be 0 or more.",
                 clip_value);
  const NoGradGuard no_grad;
  Gradients(parameters).write([&](const Tensor& grad) { grad.clamp_(-clip_value, clip_value); });
}

Tensor parameters_to_vector(TensorList parameters) {
  std::vector<Tensor> parts;
  for (const Tensor& parameter : parameters) parts.push_back(elements_of(parameter).flatten());
  return parts.empty() ? empty(0) : cat(parts);
}

void vector_to_parameters(const Tensor& vector, TensorList parameters) {
  const NoGradGuard no_grad;
  int64_t count = 0;
  for (const Tensor& parameter : parameters) count += elements_of(parameter).numel();
  LACUNA_REQUIRE(vector.layout() == kStrided && vector.dim() == 1 && vector.size(0) == count,
                 "vector_to_parameters: vector is {} of sizes {}, but the parameters store {} "
                 "elements. Pass a dense vector of that many.",
                 vector.layout(), vector.sizes(), count);
  int64_t start = 0;
  for (const Tensor& parameter : parameters) {
    const Tensor elements = elements_of(parameter);
    const Tensor part = vector.narrow(0, start, elements.numel()).reshape(elements.sizes());
    if (needs_coalesce(parameter)) {
      distribute_to_duplicates(parameter, part);
    } else {
      elements.copy_(part);
    }
    start += elements.numel();
  }
}

}  // namespace lacuna::nn::utils
