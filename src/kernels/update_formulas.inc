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
LACUNA_PORTABLE void step(const kernels::SgdCoefficients& coefficients, V& parameter, V grad,
                          UpdateState<V>& state) {
  V& velocity = state[0];
  if (coefficients.weight_decay != 0) grad = grad + V(coefficients.weight_decay) * parameter;
  if (coefficients.momentum != 0) {
    velocity = moving_average<T>(coefficients.momentum, velocity, 1 - coefficients.dampening, grad);
    grad = coefficients.nesterov ? grad + V(coefficients.momentum) * velocity : velocity;
  }
  parameter = parameter - V(coefficients.lr) * grad;
}

template <class T, class V>
LACUNA_PORTABLE void step(const kernels::AdamCoefficients& coefficients, V& parameter, V grad,
                          UpdateState<V>& state) {
  auto& [exp_avg, exp_avg_sq, max_exp_avg_sq] = state;
  if (coefficients.weight_decay != 0) grad = grad + V(coefficients.weight_decay) * parameter;
  exp_avg = moving_average<T>(coefficients.beta1, exp_avg, 1 - coefficients.beta1, grad);
  exp_avg_sq = moving_square<T>(coefficients.beta2, exp_avg_sq, 1 - coefficients.beta2, grad);
  max_exp_avg_sq = coefficients.amsgrad
                       ? math::select(exp_avg_sq < max_exp_avg_sq, max_exp_avg_sq, exp_avg_sq)
                       : exp_avg_sq;
  const V denominator =
      math::sqrt(max_exp_avg_sq) * V(coefficients.denominator_scale) + V(coefficients.eps);
  parameter =
      V(coefficients.decay_factor) * parameter - V(coefficients.step_size) * exp_avg / denominator;
}

template <class T, class V>
LACUNA_PORTABLE void step(const kernels::RmsCoefficients& coefficients, V& parameter, V grad,
                          UpdateState<V>& state) {
  auto& [square_avg, velocity, grad_avg] = state;
  if (coefficients.weight_decay != 0) grad = grad + V(coefficients.weight_decay) * parameter;
  square_avg = moving_square<T>(coefficients.alpha, square_avg, coefficients.term_weight, grad);
  V variance = square_avg;
  if (coefficients.centered) {
    grad_avg = moving_average<T>(coefficients.alpha, grad_avg, coefficients.term_weight, grad);
    variance = variance - grad_avg * grad_avg;
    // Rounding can take the variance of a steady gradient below 0.
    variance = math::select(variance < V(0), V(0), variance);
  }
  V direction = grad / (math::sqrt(variance) + V(coefficients.eps));
  if (coefficients.momentum != 0)
    direction = velocity = moving_average<T>(coefficients.momentum, velocity, 1, direction);
  parameter = parameter - V(coefficients.lr) * direction;
}

// The square of a float32 gradient may be beyond float32. Such an element is stepped in float64,
// and its mean square is stored as minus its root.

inline constexpr float kLargestSquare = std::numeric_limits<float>::max();

template <class Coefficients>
LACUNA_PORTABLE constexpr bool holds_squares(size_t array) {
  if constexpr (std::is_same_v<Coefficients, kernels::AdamCoefficients>) return array > 0;
  return std::is_same_v<Coefficients, kernels::RmsCoefficients> && array == 0;
}

template <class T, class Coefficients>
inline constexpr bool kMayOverflow =
    std::is_same_v<T, float> && !std::is_same_v<Coefficients, kernels::SgdCoefficients>;

/// Where the step in float32 from `before` to `after` holds.
template <class Coefficients, class V>
LACUNA_PORTABLE auto is_in_range(const Coefficients& coefficients, const UpdateState<V>& before,
                                 const UpdateState<V>& after) {
  // From this eps on, the root of a square that underflows is lost beside it.
  constexpr double kMinSafeEps = 1e-15;
  constexpr size_t kMean = holds_squares<Coefficients>(0) ? 0 : 1;
  // Negative for a root, and NaN after an overflow, in one instruction.
  V overflow_check = V(0) * after[kMean] + before[kMean];
  if (coefficients.eps < kMinSafeEps) [[unlikely]]
    overflow_check = math::select(after[kMean] == V(0), V(-1), overflow_check);
  if constexpr (holds_squares<Coefficients>(2)) {
    if (coefficients.amsgrad) [[unlikely]]
      overflow_check = math::select(before[2] < V(0), V(-1), overflow_check);
  }
  return V(0) <= overflow_check;
}

template <class Coefficients>
LACUNA_PORTABLE void step_in_float64(const Coefficients& coefficients, float& parameter,
                                     double grad, UpdateState<float>& state) {
  double wide_parameter = parameter;
  UpdateState<double> wide{};
  for (size_t k = 0; k < wide.size(); ++k) {
    const double stored = state[k];
    wide[k] = holds_squares<Coefficients>(k) && stored < 0 ? stored * stored : stored;
  }
  step<double>(coefficients, wide_parameter, grad, wide);
  parameter = static_cast<float>(wide_parameter);
  for (size_t k = 0; k < wide.size(); ++k) {
    const bool out_of_range =
        wide[k] > kLargestSquare || (wide[k] > 0 && wide[k] < kSmallestNormal<float>);
    state[k] = static_cast<float>(
        holds_squares<Coefficients>(k) && out_of_range ? -math::sqrt(wide[k]) : wide[k]);
  }
}

/// Steps element `i` of the arrays, in float64 if need be.
template <class T, class Coefficients>
LACUNA_PORTABLE void step_element(const Coefficients& coefficients, T& parameter, T grad,
                                  const UpdateState<void*>& arrays, int64_t i) {
  // Working on copies lets all loads start before the first store.
  UpdateState<T> before{};
  for (size_t k = 0; k < before.size(); ++k) {
    if (arrays[k] != nullptr) before[k] = static_cast<T*>(arrays[k])[i];
  }
  UpdateState<T> state = before;
  T result = parameter;
  step<T>(coefficients, result, grad, state);
  if constexpr (kMayOverflow<T, Coefficients>) {
    if (!is_in_range(coefficients, before, state)) {
      result = parameter;
      state = before;
      step_in_float64(coefficients, result, grad, state);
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
