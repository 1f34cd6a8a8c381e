// The steps of a program that take derivatives. With random weights w on some roots and a random
// direction d of the leaves, the gradient times d must be w times the roots' first derivative along
// d, and likewise one order up. An error in any one element shows in that sum.

#include <algorithm>
#include <cmath>

#include "programs/operands.h"
#include "programs/program.h"

namespace lacuna::test::programs {
namespace {

using autograd::forward_ad::unpack_dual;
using Tensors = std::vector<Tensor>;

/// The gradients of those `outputs` that have any.
Tensors gradients_of(const Tensors& outputs, const Tensors& weights, const Tensors& leaves,
                     bool create_graph) {
  Tensors tracked;
  Tensors given;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined() || !outputs[i].requires_grad()) continue;
    tracked.push_back(outputs[i]);
    given.push_back(weights[i]);
  }
  return autograd::grad(tracked, leaves, given, true, create_graph, true);
}

Tensors tangents_of(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = tensor.defined() ? unpack_dual(tensor).tangent : tensor;
  return tensors;
}

}  // namespace

void Program::Sum::add(const Numbers& a, const Numbers& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    value += a[i] * b[i];
    squares += a[i] * b[i] * a[i] * b[i];
  }
}

/// It follows from the leaf and the element alone, and so outlasts `set_data`.
Array Program::direction(size_t leaf, Array blank) const {
  for (int64_t i = 0; i < blank.numel(); ++i) {
    const uint64_t key = (leaf << 32) + i % leaves_[leaf].period + 1;
    const uint64_t bits = (key * 0x9e3779b97f4a7c15U ^ key << 17) * 0xbf58476d1ce4e5b9U >> 52;
    const double magnitude = 0.5 + static_cast<double>(bits >> 1) / 4096;
    blank.values[i] = blank.stored[i] == 0 ? 0 : bits % 2 == 0 ? magnitude : -magnitude;
  }
  return blank;
}

Tensors Program::leaf_tensors() const {
  Tensors tensors;
  for (const Leaf& leaf : leaves_) tensors.push_back(leaf.tensor);
  return tensors;
}

void Program::differentiate_some() {
  const AutoGradMode mode(true);
  Roots roots;
  std::vector<const Variable*> chosen;
  for (int64_t left = dice_.between(1, 3); left > 0; --left) {
    const bool skips_leaves = dice_.percent(90);
    Variable* root = pick([&](const Variable& variable) {
      return !variable.history->motion.first.empty() &&
             std::ranges::count(chosen, &variable) == 0 &&
             !(skips_leaves && variable.history->of_leaf);
    });
    chosen.push_back(root);
    if (root != nullptr) add_root(roots, *root);
  }
  if (roots.tensors.empty()) return;
  if (dual_) take_tangents(roots);
  dice_.percent(order_ == 2 ? 80 : 20) ? take_gradients(roots) : accumulate(roots);
}

/// Its weights may be dense or sparse, and are often a constant from earlier in the program.
void Program::add_root(Roots& roots, Variable& root) {
  const Motion motion = root.motion();
  // Past a pole or a jump, nothing would be learnt about the other roots either.
  if (motion.speed() > 1e3 ||
      std::ranges::any_of(root.values().values, [](double value) { return std::isnan(value); })) {
    ++tally_.void_derivatives;
    return;
  }
  table::Input like = table::untracked(table::dense(root.blank.sizes));
  if (dice_.percent(30)) like.sparse_dim = root.blank.sparse_dim;
  Variable* weights = &operand_for(like, false);
  if (!weights->history->motion.first.empty()) weights = &fresh(like, false);
  note("root and weights", {&root, weights});
  const Array values = rounded(weights->values(), root.memory->dtype);
  roots.tensors.push_back(root.tensor);
  roots.weights.push_back(weights->tensor);
  roots.expected[0].add(values.values, motion.first);
  roots.expected[1].add(values.values, motion.second);
  for (int64_t i = 0; i < values.numel(); ++i)
    roots.weight_squares += root.blank.stored[i] * values.values[i] * values.values[i];
  roots.calls |= root.history->calls;
  std::ranges::copy(root.views, std::back_inserter(roots.views));
  for (const ScalarType dtype : {narrowest_, root.memory->dtype}) {
    if (tolerance_of(dtype).relative > tolerance_of(roots.narrowest).relative)
      roots.narrowest = dtype;
  }
}

Program::Sum Program::along_direction(const Tensors& gradients) const {
  Sum sum;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor& leaf = leaves_[i].tensor;
    const Array values = read(gradients[i]);
    require(gradients[i].layout() == leaf.layout() && gradients[i].dtype() == leaf.dtype() &&
                gradients[i].sizes() == leaf.sizes(),
            "a gradient has not its leaf's layout, dtype and sizes");
    require(
        !values.is_sparse() || (gradients[i].is_coalesced() && values.stored == read(leaf).stored),
        "a gradient has not its leaf's coalesced pattern");
    sum.add(values.values, direction(i, values).values);
  }
  return sum;
}

void Program::accumulate(const Roots& roots) {
  const auto held = [&] {
    Tensors gradients;
    for (const Leaf& leaf : leaves_) gradients.push_back(leaf.tensor.grad());
    return gradients;
  };
  const Sum before = along_direction(held());
  std::vector<bool> had_gradient;
  had_gradient.reserve(leaves_.size());
  for (const Leaf& leaf : leaves_) had_gradient.push_back(leaf.tensor.grad().defined());
  const bool retains = dice_.percent(80);
  note(retains ? "backward" : "backward, freeing the graph", {});
  const bool passed = attempt([&] {
    Tensors outputs;
    Tensors weights;
    for (size_t i = 0; i < roots.tensors.size(); ++i) {
      if (!roots.tensors[i].requires_grad()) continue;
      outputs.push_back(roots.tensors[i]);
      weights.push_back(roots.weights[i]);
    }
    autograd::backward(outputs, weights, retains);
  });

  const Tensors gradients = held();
  Sum added = along_direction(gradients);
  added.value -= before.value;
  added.squares = std::isfinite(before.value) ? added.squares + before.squares : kInf;
  require(passed || added.value == 0 || std::isinf(added.squares),
          "a failed pass changed gradients");
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined()) continue;
    Memory* memory = variables_.memory_of(gradients[i]);
    const auto sharers = std::ranges::count_if(gradients, [&](const Tensor& other) {
      return other.defined() && other.impl().storage() == gradients[i].impl().storage();
    });
    require(sharers == 1 && (had_gradient[i] || memory == nullptr), "a gradient shares its memory");
    if (memory != nullptr) variables_.accept_write(*memory, memory->actual());
  }
  if (passed) compare("backward", added, roots, 1);
}

void Program::take_gradients(const Roots& roots) {
  const Tensors leaves = leaf_tensors();
  Tensors gradients;
  note("grad", {});
  if (!attempt(
          [&] { gradients = gradients_of(roots.tensors, roots.weights, leaves, order_ == 2); }))
    return;
  compare("grad", along_direction(gradients), roots, 1);
  if (order_ == 1) return;
  if (dual_) compare("the tangent of grad", along_direction(tangents_of(gradients)), roots, 2);

  Tensors directions;
  for (size_t i = 0; i < leaves.size(); ++i)
    directions.push_back(make_dense(direction(i, read(leaves[i])), dtype_, device_));
  note("grad of grad", {});
  if (attempt([&] { gradients = gradients_of(gradients, directions, leaves, false); }))
    compare("grad of grad", along_direction(gradients), roots, 2);
}

void Program::take_tangents(const Roots& roots) {
  Tensors tangents;
  note("tangents", {});
  if (!attempt([&] { tangents = tangents_of(roots.tensors); })) return;
  Sum sum;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined()) continue;
    sum.add(read(tangents[i]).values,
            rounded(read(roots.weights[i]), roots.tensors[i].dtype()).values);
  }
  compare("the tangent", sum, roots, 1);
  if (order_ == 1) return;
  Tensors gradients;
  note("grad of tangents", {});
  if (attempt([&] { gradients = gradients_of(tangents, roots.weights, leaf_tensors(), false); }))
    compare("grad of the tangent", along_direction(gradients), roots, 2);
}

void Program::compare(const char* what, const Sum& actual, const Roots& roots, int order) {
  std::vector<const Call*> calls;
  std::vector<const table::Op*> rows = roots.views;
  double speed = 1;
  for (size_t i = 0; i < steps_.size(); ++i) {
    if ((roots.calls >> i & 1) == 0) continue;
    calls.push_back(&steps_[i].call);
    rows.push_back(steps_[i].call.op);
    std::ranges::copy(steps_[i].views, std::back_inserter(rows));
    speed = std::max(speed, steps_[i].speed);
  }
  // Differences limit float64. Errors in many terms add up like a random walk.
  const double unit = roots.narrowest == kFloat64
                          ? (order_ == 1 ? 1e-7 : 1e-6) * std::pow(10, order - 1)
                          : 32 * tolerance_of(roots.narrowest).relative;
  const double tolerance = unit * (std::pow(speed, order) * std::sqrt(1 + roots.weight_squares) +
                                   std::sqrt(actual.squares));
  const double expected = roots.expected[order - 1].value;
  const bool says_nothing = speed > 1e3 || std::isinf(actual.squares);
  if (!says_nothing && std::abs(actual.value - expected) <= tolerance) {
    ++tally_.derivatives;
    for (const table::Op* row : rows) ++tally_.rows[row].derivatives;
    return;
  }
  // A first derivative in float64 must be right wherever the motion itself is smooth, unless a
  // pole made it NaN.
  const bool is_strict = order == 1 && roots.narrowest == kFloat64 && !std::isnan(actual.value);
  if (says_nothing || std::ranges::any_of(calls, [&](const Call* call) {
        return is_rough_along_motion(*call, order_) || (!is_strict && is_rough_nearby(*call));
      })) {
    ++tally_.void_derivatives;
    return;
  }
  throw Disagreement(
      (testing::Message() << what << " gives " << actual.value << ", not " << expected)
          .GetString());
}

}  // namespace lacuna::test::programs
