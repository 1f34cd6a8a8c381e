// The optimiser steps of both devices, included as `formulas.inc` is. `V` is `T` or a vector of it.

namespace formulas {

template <class V>
using UpdateState = std::array<V, kernels::Update::kMaxState>;

template <class T>
inline constexpr T kSmallestNormal = std::numeric_limits<T>::min();

/// An average of zeros decays into subnormal numbers and sticks there, where a CPU computes many
/// times slower. So it is rounded to 0.
template <class T, class V>
LACUNA_PORTABLE V moving_average(double alpha, V average, double term_weight, V term) {
  const V result = V(alpha) * average + V(term_weight) * term;
  return math::select(math::abs(result) < V(kSmallestNormal<T>), V(0), result);
}

/// The moving average of `root` squared, which has no sign.
template <class T, class V>
LACUNA_PORTABLE V moving_square(double alpha, V average, double term_weight, V root) {
  const V result = V(alpha) * average + V(term_weight) * (root * root);
  return math::select(result < V(kSmallestNormal<T>), V(0), result);
}

template <class T, class V>
LACUNA_PORTABLE void step(const kernels::SgdRule& rule, V& parameter, V grad,
                          UpdateState<V>& state) {
  V& velocity = state[0];
  if (rule.weight_decay != 0) grad = grad + V(rule.weight_decay) * parameter;
  if (rule.momentum != 0) {
    velocity = moving_average<T>(rule.momentum, velocity, 1 - rule.dampening, grad);
    grad = rule.nesterov ? grad + V(rule.momentum) * velocity : velocity;
  }
  parameter = parameter - V(rule.lr) * grad;
}

template <class T, class V>
LACUNA_PORTABLE void step(const kernels::AdamRule& rule, V& parameter, V grad,
                          UpdateState<V>& state) {
  auto& [exp_avg, exp_avg_sq, max_exp_avg_sq] = state;
  if (rule.weight_decay != 0) grad = grad + V(rule.weight_decay) * parameter;
  exp_avg = moving_average<T>(rule.beta1, exp_avg, 1 - rule.beta1, grad);
  exp_avg_sq = moving_square<T>(rule.beta2, exp_avg_sq, 1 - rule.beta2, grad);
  max_exp_avg_sq = rule.amsgrad
                       ? math::select(exp_avg_sq < max_exp_avg_sq, max_exp_avg_sq, exp_avg_sq)
                       : exp_avg_sq;
  const V denominator = math::sqrt(max_exp_avg_sq) * V(rule.denominator_scale) + V(rule.eps);
  parameter = V(rule.decay_factor) * parameter - V(rule.step_size) * exp_avg / denominator;
}

template <class T, class V>
LACUNA_PORTABLE void step(const kernels::RmsRule& rule, V& parameter, V grad,
                          UpdateState<V>& state) {
  auto& [square_avg, velocity, grad_avg] = state;
  if (rule.weight_decay != 0) grad = grad + V(rule.weight_decay) * parameter;
  square_avg = moving_square<T>(rule.alpha, square_avg, rule.term_weight, grad);
  V variance = square_avg;
  if (rule.centered) {
    grad_avg = moving_average<T>(rule.alpha, grad_avg, rule.term_weight, grad);
    variance = variance - grad_avg * grad_avg;
    // Rounding can take the variance of a steady gradient below 0.
    variance = math::select(variance < V(0), V(0), variance);
  }
  V direction = grad / (math::sqrt(variance) + V(rule.eps));
  if (rule.momentum != 0)
    direction = velocity = moving_average<T>(rule.momentum, velocity, 1, direction);
  parameter = parameter - V(rule.lr) * direction;
}

// The square of a float32 gradient may be beyond float32. Such an element is stepped in float64,
// and its mean square is stored as minus its root.

inline constexpr float kLargestSquare = std::numeric_limits<float>::max();

template <class Rule>
LACUNA_PORTABLE constexpr bool holds_squares(size_t array) {
  if constexpr (std::is_same_v<Rule, kernels::AdamRule>) return array > 0;
  return std::is_same_v<Rule, kernels::RmsRule> && array == 0;
}

template <class T, class Rule>
inline constexpr bool kMayLeaveRange =
    std::is_same_v<T, float> && !std::is_same_v<Rule, kernels::SgdRule>;

/// Where the step in float32 from `before` to `after` holds.
template <class Rule, class V>
LACUNA_PORTABLE auto is_in_range(const Rule& rule, const UpdateState<V>& before,
                                 const UpdateState<V>& after) {
  // From this eps on, the root of a square that underflows is lost beside it.
  constexpr double kMaskingEps = 1e-15;
  constexpr size_t kMean = holds_squares<Rule>(0) ? 0 : 1;
  // Negative for a root, and NaN after an overflow, in one instruction.
  V probe = V(0) * after[kMean] + before[kMean];
  if (rule.eps < kMaskingEps) [[unlikely]]
    probe = math::select(after[kMean] == V(0), V(-1), probe);
  if constexpr (holds_squares<Rule>(2)) {
    if (rule.amsgrad) [[unlikely]]
      probe = math::select(before[2] < V(0), V(-1), probe);
  }
  return V(0) <= probe;
}

template <class Rule>
LACUNA_PORTABLE void step_in_float64(const Rule& rule, float& parameter, double grad,
                                     UpdateState<float>& state) {
  double wide_parameter = parameter;
  UpdateState<double> wide{};
  for (size_t k = 0; k < wide.size(); ++k) {
    const double stored = state[k];
    wide[k] = holds_squares<Rule>(k) && stored < 0 ? stored * stored : stored;
  }
  step<double>(rule, wide_parameter, grad, wide);
  parameter = static_cast<float>(wide_parameter);
  for (size_t k = 0; k < wide.size(); ++k) {
    const bool is_beyond =
        wide[k] > kLargestSquare || (wide[k] > 0 && wide[k] < kSmallestNormal<float>);
    state[k] =
        static_cast<float>(holds_squares<Rule>(k) && is_beyond ? -math::sqrt(wide[k]) : wide[k]);
  }
}

/// Steps element `i` of the arrays, in float64 if need be.
template <class T, class Rule>
LACUNA_PORTABLE void step_element(const Rule& rule, T& parameter, T grad,
                                  const UpdateState<void*>& arrays, int64_t i) {
  // Working on copies lets all loads start before the first store.
  UpdateState<T> before{};
  for (size_t k = 0; k < before.size(); ++k) {
    if (arrays[k] != nullptr) before[k] = static_cast<T*>(arrays[k])[i];
  }
  UpdateState<T> state = before;
  T result = parameter;
  step<T>(rule, result, grad, state);
  if constexpr (kMayLeaveRange<T, Rule>) {
    if (!is_in_range(rule, before, state)) {
      result = parameter;
      state = before;
      step_in_float64(rule, result, grad, state);
    }
  }
  parameter = result;
  for (size_t k = 0; k < state.size(); ++k) {
    if (arrays[k] != nullptr) static_cast<T*>(arrays[k])[i] = state[k];
  }
}

/// What a step starts from: `master`, unless the parameter has been written since it was rounded.
template <class Reduced>
LACUNA_PORTABLE float synced_master(float master, Reduced parameter) {
  const float value = parameter;
  return static_cast<float>(Reduced(master)) == value ? master : value;
}

}  // namespace formulas
