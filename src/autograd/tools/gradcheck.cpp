// The search for a derivative that disagrees with finite differences.

#include "lacuna/autograd/gradcheck.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <optional>
#include <ostream>

#include "autograd/boundary.h"
#include "autograd/meta.h"
#include "autograd/tools/describe.h"
#include "autograd/tools/gradcheck_subject.h"
#include "autograd/tools/probes.h"
#include "support/function_ref.h"
#include "tensor/raw.h"

namespace lacuna::autograd {
namespace {

/// How often the fast mode tries again when projections differ but lead to no wrong derivative.
constexpr int kMostProjections = 3;

std::vector<double> to_doubles(const Tensor& vector) {
  const Tensor host = raw::copy_of(vector, kFloat64, kCPU);
  return {host.data_ptr<double>(), host.data_ptr<double>() + host.numel()};
}

double inner(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }

bool is_checked(const Tensor& input) { return input.defined() && input.requires_grad(); }

void check_arguments(const char* op, const variable_list& inputs, const GradcheckOptions& options) {
  LACUNA_REQUIRE(options.eps > 0, "{}: eps is {}, but must be above 0.", op, options.eps);
  LACUNA_REQUIRE(options.atol >= 0 && options.rtol >= 0,
                 "{}: atol is {} and rtol is {}, but neither may be negative.", op, options.atol,
                 options.rtol);
  LACUNA_REQUIRE(
      std::ranges::any_of(inputs, is_checked),
      "{}: no input requires grad, so there is nothing to check. Call requires_grad_() on one.",
      op);
  for (size_t i = 0; i < inputs.size(); ++i) {
    LACUNA_REQUIRE(
        !is_checked(inputs[i]) || !inputs[i].impl().geometry().repeats_elements(),
        "{}: elements of input {} share memory, so one cannot move alone. Pass a clone().", op, i);
  }
}

/// The element of `probe` that most of an error comes from. `error_of` is linear in its argument.
int64_t bisect(const Tensor& probe, double error, FunctionRef<double(const Tensor&)> error_of) {
  int64_t begin = 0;
  for (int64_t end = probe.numel(); end - begin > 1;) {
    const int64_t middle = begin + (end - begin) / 2;
    const Tensor part = zeros_like(probe);
    part.slice(0, begin, middle).copy_(probe.slice(0, begin, middle));
    const double lower = error_of(part);
    const bool is_lower = !std::isfinite(lower) || std::abs(lower) >= std::abs(error - lower);
    (is_lower ? end : begin) = middle;
    error = is_lower ? lower : error - lower;
  }
  return begin;
}

/// Looks through the derivatives with respect to one input.
class Search {
 public:
  Search(const Subject& subject, size_t input, const GradcheckOptions& options)
      : subject_(subject), input_(input), options_(options) {}

  std::optional<Mismatch> everywhere() const {
    std::vector<std::vector<double>> reverse(subject_.value().numel());
    for (int64_t row = 0; row < std::ssize(reverse); ++row)
      reverse[row] = to_doubles(subject_.reverse(input_, subject_.unit_weights(row)));
    for (int64_t column = 0; column < subject_.columns(input_); ++column) {
      const Tensor unit = subject_.unit_direction(input_, column);
      const std::vector<double> numeric = to_doubles(differences(unit));
      const std::vector<double> forward =
          options_.check_forward_ad ? to_doubles(subject_.forward(input_, unit)) : numeric;
      for (int64_t row = 0; row < std::ssize(numeric); ++row) {
        if (!agrees(reverse[row][column], numeric[row]))
          return Mismatch{input_, column, row, false, reverse[row][column], numeric[row]};
        if (!agrees(forward[row], numeric[row]))
          return Mismatch{input_, column, row, true, forward[row], numeric[row]};
      }
    }
    return std::nullopt;
  }

  /// A projection sums every derivative, so a tolerance relative to it would hide a single wrong
  /// one. Instead any difference above atol is traced to its source, and judged there.
  std::optional<Mismatch> by_projections(bool forward) {
    const Tensor& value = subject_.value();
    if (value.numel() == 0 || subject_.columns(input_) == 0) return std::nullopt;
    for (uint64_t attempt = 0; attempt < kMostProjections; ++attempt) {
      const Tensor weights = random_probe(value.numel(), value.device(), 2 * attempt);
      const Tensor direction = random_probe(subject_.columns(input_),
                                            subject_.inputs()[input_].device(), 2 * attempt + 1);
      const Tensor gradient = forward ? Tensor() : subject_.reverse(input_, weights);
      const auto error_along = [&](const Tensor& part) {
        // A gradient that is not finite must count only in the part that holds it.
        const double analytic = forward ? inner(weights, subject_.forward(input_, part))
                                        : inner(where(part == 0, 0, gradient), part);
        return analytic - inner(weights, differences(part));
      };
      const double error = error_along(direction);
      if (std::abs(error) <= options_.atol) return std::nullopt;
      const Mismatch suspect = worst_in(bisect(direction, error, error_along), weights, forward);
      const double rounding =
          4 * DBL_EPSILON * std::abs(value.detach()[suspect.row].item<double>()) / options_.eps;
      if (!agrees(suspect.analytic, suspect.numeric, std::min(rounding, 100 * options_.atol)))
        return suspect;
      unexplained_ = std::abs(error);
    }
    return std::nullopt;
  }

  /// By how much projections differed without a wrong derivative to show for it.
  double unexplained() const { return unexplained_; }

 private:
  Tensor differences(const Tensor& direction) const {
    return subject_.numeric(input_, direction, options_.eps);
  }

  bool agrees(double analytic, double numeric, double slack = 0) const {
    return std::isfinite(numeric) && std::abs(analytic - numeric) <=
                                         options_.atol + options_.rtol * std::abs(numeric) + slack;
  }

  Mismatch worst_in(int64_t column, const Tensor& weights, bool forward) const {
    const Tensor unit = subject_.unit_direction(input_, column);
    const Tensor numeric = differences(unit);
    const Tensor tangent = forward ? subject_.forward(input_, unit) : Tensor();
    const auto weighed = [&](const Tensor& vector, const Tensor& part) {
      return inner(where(part == 0, 0, vector), part);
    };
    const auto analytic = [&](const Tensor& part) {
      return forward ? weighed(tangent, part)
                     : subject_.reverse(input_, part)[column].item<double>();
    };
    const auto error_of = [&](const Tensor& part) {
      return analytic(part) - weighed(numeric, part);
    };
    const int64_t row = bisect(weights, error_of(weights), error_of);
    return {input_,
            column,
            row,
            forward,
            analytic(subject_.unit_weights(row)),
            numeric[row].item<double>()};
  }

  const Subject& subject_;
  size_t input_;
  GradcheckOptions options_;
  double unexplained_ = 0;
};

/// At the second order the outputs are gradients, and the last input is the incoming gradient.
enum class Order : uint8_t { First, Second };

std::string report(const char* op, Order order, const Subject& subject, const Mismatch& at,
                   double eps) {
  const auto [output, coordinates] = subject.locate(at.row);
  const bool is_incoming = order == Order::Second && at.input + 1 == subject.inputs().size();
  return message(
      "{} failed: the derivative of {} {} at {} with respect to {} at {} is {:.6g} by {} mode, but "
      "{:.6g} by finite differences.\nLikely cause: {}",
      op, order == Order::First ? "output" : "the gradient of input", output, coordinates,
      is_incoming ? "the incoming gradient" : message("input {}", at.input),
      coordinates_of(subject.inputs()[at.input], at.column), at.analytic,
      at.forward ? "forward" : "reverse", at.numeric, likely_cause(subject, at, eps));
}

GradcheckResult check(const char* op, Order order, const Subject& subject,
                      const GradcheckOptions& options) {
  int64_t derivatives = 0;
  double unexplained = 0;
  for (size_t input = 0; input < subject.inputs().size(); ++input) {
    if (!is_checked(subject.inputs()[input])) continue;
    Search search(subject, input, options);
    std::optional<Mismatch> found =
        options.fast_mode ? search.by_projections(/*forward=*/false) : search.everywhere();
    if (!found && options.fast_mode && options.check_forward_ad)
      found = search.by_projections(/*forward=*/true);
    if (found) return {false, report(op, order, subject, *found, options.eps)};
    derivatives += subject.columns(input) * subject.value().numel();
    unexplained = std::max(unexplained, search.unexplained());
  }
  if (unexplained > 0)
    return {true, message("{} passed: random projections of {} derivatives differ from finite "
                          "differences by {:.3g}, but the derivatives that this led to are within "
                          "tolerance",
                          op, derivatives, unexplained)};
  return {true, message("{} passed: {}{} derivatives agree with finite differences", op,
                        options.fast_mode ? "random projections of " : "", derivatives)};
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const GradcheckResult& result) {
  return stream << result.message;
}

GradcheckResult gradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
                          const GradcheckOptions& options) {
  constexpr const char* kOp = "gradcheck";
  const ModeGuard mode({true, true});
  check_arguments(kOp, inputs, options);
  return check(kOp, Order::First, Subject(kOp, function, inputs), options);
}

GradcheckResult gradgradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
                              const GradcheckOptions& options) {
  constexpr const char* kOp = "gradgradcheck";
  const ModeGuard mode({true, true});
  check_arguments(kOp, inputs, options);
  const Subject first_order(kOp, function, inputs);

  const CheckedFunction gradients = [&](const variable_list& arguments) {
    variable_list each(arguments.begin(), arguments.end() - 1);
    const Tensor value = first_order.joined_elements(function(each));
    for (Tensor& input : each) {
      input = is_checked(input)
                  ? export_gradient(stored_gradient(value, input, arguments.back(), true), input)
                  : Tensor();
    }
    return each;
  };
  // Uneven, and of both signs.
  const Tensor& value = first_order.value();
  const Tensor weights = (1 + 2.4 * arange(value.numel(), value.options())).cos();
  variable_list arguments = inputs;
  arguments.push_back(weights.requires_grad_());
  return check(kOp, Order::Second, Subject(kOp, gradients, arguments), options);
}

}  // namespace lacuna::autograd
