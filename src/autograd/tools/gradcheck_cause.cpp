// Why a derivative disagrees with finite differences. Reasons to distrust the differences come
// first, and then the marks of common mistakes in a rule.

#include <cfloat>
#include <cmath>
#include <optional>
#include <unordered_set>

#include "autograd/meta.h"
#include "autograd/tools/describe.h"
#include "autograd/tools/gradcheck_subject.h"
#include "autograd/tools/rule_reports.h"
#include "tensor/pattern.h"

namespace lacuna::autograd {
namespace {

bool is_near(double a, double b) { return std::abs(a - b) <= 1e-4 * std::abs(b); }

/// The first op behind `value` whose result is less precise than float64.
std::optional<std::string> find_narrow_op(const Tensor& value) {
  std::vector<Edge> pending = {gradient_edge(value)};
  std::unordered_set<const Node*> seen;
  const Node* first = nullptr;
  ScalarType dtype = kFloat64;
  while (!pending.empty()) {
    const Edge edge = std::move(pending.back());
    pending.pop_back();
    if (!edge.node || !seen.insert(edge.node.get()).second) continue;
    const std::vector<Edge>& next = edge.node->next_edges();
    const ScalarType own = edge.node->outputs()[edge.output].dtype;
    if (own != kFloat64 && !next.empty() &&
        (first == nullptr || edge.node->sequence_nr() < first->sequence_nr())) {
      first = edge.node.get();
      dtype = own;
    }
    pending.insert(pending.end(), next.begin(), next.end());
  }
  if (first == nullptr) return std::nullopt;
  return message("the op \"{}\" gives {}", first->name(), dtype);
}

/// The positions of the stored elements that have these coordinates.
Tensor positions_at(const Tensor& tensor, IntArrayRef coordinates) {
  const PatternImpl& pattern = *tensor.impl().pattern();
  Tensor matches = pattern.coordinates(0) == coordinates[0];
  for (int64_t dim = 1; dim < pattern.dim(); ++dim)
    matches = matches & (pattern.coordinates(dim) == coordinates[dim]);
  return matches.nonzero();
}

class Diagnosis {
 public:
  Diagnosis(const Subject& subject, const Mismatch& mismatch, double eps)
      : subject_(subject),
        at_(mismatch),
        eps_(eps),
        input_(subject.inputs()[mismatch.input]),
        coordinates_(coordinates_of(input_, mismatch.column)) {}

  std::optional<std::string> in_the_differences() const {
    if (!subject_.repeats())
      return "the function is not repeatable: two calls gave different results. Seed its random "
             "numbers inside it, and keep no state between calls.";
    if (input_.dtype() != kFloat64)
      return message(
          "input {} is {}, too coarse for finite differences. Convert it with "
          "to(kFloat64).",
          at_.input, input_.dtype());
    if (const std::optional<std::string> narrow = find_narrow_op(subject_.value()))
      return *narrow + ", too coarse for finite differences. Keep the function in float64.";
    if (!std::isfinite(at_.numeric))
      return "the function is not finite within eps of this point. Check further inside its "
             "domain.";

    const double error = std::abs(at_.analytic - at_.numeric);
    const double value = in_row(subject_.value().detach());
    if (error <= 4 * DBL_EPSILON * std::abs(value) / eps_)
      return message(
          "the output is {:.3g}, so large that rounding swamps a step of eps. Raise eps, "
          "or scale the output down.",
          value);
    const Tensor step = subject_.unit_direction(at_.input, at_.column) * eps_;
    const double left = (value - in_row(subject_.value_after(at_.input, -step))) / eps_;
    const double right = (in_row(subject_.value_after(at_.input, step)) - value) / eps_;
    if (std::abs(right - left) >= error)
      return message(
          "a kink, a jump or a sharp bend within eps of this point: the slope is {:.6g} "
          "below it and {:.6g} above. Check at a point further from it.",
          left, right);
    return std::nullopt;
  }

  std::string in_the_rule() const {
    const char* rule = at_.forward ? "jvp" : "backward";
    if (!std::isfinite(at_.analytic))
      return message(
          "{} gives a number that is not finite. DetectAnomalyGuard names the op behind "
          "a NaN.",
          rule);
    if (const std::string name = off_pattern_function(); !name.empty())
      return message(
          "{} returned a gradient off the pattern of its input, where it is dropped. "
          "Look for a transposed or stale pattern.",
          name);
    if (is_cured_by_coalescing())
      return "backward mishandles duplicates, and is right without them. It must see their sum: "
             "call coalesce() first.";
    if (is_mirrored())
      return "the gradient is transposed: it holds the derivative for the mirrored entry.";
    if (at_.analytic == 0)
      return message(
          "the derivative is missing. Look for detach(), item(), raw data, or a term "
          "that {} leaves out.",
          rule);
    if (is_near(at_.analytic, -at_.numeric)) return message("{} has the wrong sign.", rule);
    if (at_.numeric == 0)
      return message("{} sends a derivative where none belongs. Check its indices.", rule);
    return message("{} lacks a factor, here {:.4g}, or a term, here {:.4g}.", rule,
                   at_.numeric / at_.analytic, at_.numeric - at_.analytic);
  }

 private:
  double in_row(const Tensor& vector) const { return vector[at_.row].item<double>(); }

  std::string off_pattern_function() const {
    std::string name;
    if (at_.forward) return name;
    struct Listening {
      ~Listening() { off_pattern_report = nullptr; }
    } const scope;
    off_pattern_report = &name;
    subject_.reverse(at_.input, subject_.unit_weights(at_.row));
    return name;
  }

  bool is_cured_by_coalescing() const {
    if (at_.forward || is_dense(input_) || input_.is_coalesced()) return false;
    const Tensor gradient =
        subject_.reverse_if_coalesced(at_.input, subject_.unit_weights(at_.row));
    return is_near(gradient[at_.column].item<double>(), at_.numeric);
  }

  /// Whether this entry and its mirror image have each other's derivatives.
  bool is_mirrored() const {
    if (at_.forward || input_.dim() != 2 || input_.size(0) != input_.size(1) ||
        pattern_dim(input_) == 1)
      return false;
    int64_t mirror = coordinates_[1] * input_.size(1) + coordinates_[0];
    if (!is_dense(input_)) {
      const Tensor positions = positions_at(input_, {coordinates_[1], coordinates_[0]});
      if (positions.numel() == 0) return false;
      mirror = positions[0].item<int64_t>();
    }
    const Tensor direction = subject_.unit_direction(at_.input, mirror);
    const Tensor gradient = subject_.reverse(at_.input, subject_.unit_weights(at_.row));
    return is_near(at_.analytic, in_row(subject_.numeric(at_.input, direction, eps_))) &&
           is_near(gradient[mirror].item<double>(), at_.numeric);
  }

  const Subject& subject_;
  Mismatch at_;
  double eps_;
  Tensor input_;
  DimVector coordinates_;
};

}  // namespace

std::string likely_cause(const Subject& subject, const Mismatch& mismatch, double eps) {
  const Diagnosis diagnosis(subject, mismatch, eps);
  const std::optional<std::string> cause = diagnosis.in_the_differences();
  return cause ? *cause : diagnosis.in_the_rule();
}

}  // namespace lacuna::autograd
