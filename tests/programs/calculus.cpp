#include "programs/calculus.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "programs/dice.h"

namespace lacuna::test::programs {
namespace {

/// A short step seldom crosses a kink, but second differences need a longer one.
double step_for(int order) { return order == 1 ? 0x1p-20 : 0x1p-13; }

/// The reference's values at other `arguments`; NaN if their number changes.
Numbers result_at(const Call& call, const table::Arguments<Array>& arguments) {
  Numbers values = call.op->reference(arguments).values;
  if (values.size() != call.result.values.size()) values.assign(call.result.numel(), kNaN);
  return values;
}

Motion differences(const Call& call, int order, double step) {
  double speed = 1;
  for (const Motion& motion : call.motions) speed = std::max(speed, motion.speed());
  const double h = step / speed;
  const auto after = [&](double time) {
    table::Arguments<Array> moved = call.arguments;
    for (size_t input = 0; input < call.motions.size(); ++input) {
      const Motion& motion = call.motions[input];
      for (size_t i = 0; i < motion.first.size(); ++i)
        moved.inputs[input].values[i] += time * (motion.first[i] + time / 2 * motion.second[i]);
    }
    return result_at(call, moved);
  };
  const Numbers ahead = after(h);
  const Numbers behind = after(-h);
  Motion motion(call.result.numel());
  for (size_t i = 0; i < ahead.size(); ++i) {
    // A pattern counts as constant.
    if (call.result.stored[i] == 0) continue;
    motion.first[i] = (ahead[i] - behind[i]) / (2 * h);
    if (order == 2) motion.second[i] = (ahead[i] - 2 * call.result.values[i] + behind[i]) / (h * h);
  }
  return motion;
}

bool differ(const Numbers& a, const Numbers& b, double tolerance) {
  return !std::ranges::equal(a, b,
                             [=](double x, double y) { return std::abs(x - y) <= tolerance; });
}

/// At a kink, the slopes on the two sides differ by the step times the second difference.
bool bends_sharply(const Call& call, double by) {
  const Motion motion = differences(call, 2, step_for(1));
  double speed = 1;
  for (const Motion& input : call.motions) speed = std::max(speed, input.speed());
  return differ(motion.second, Numbers(motion.second.size()), by * speed * speed / step_for(1));
}

}  // namespace

double Motion::speed() const {
  double largest = 1;
  double square = 1;
  for (size_t i = 0; i < first.size(); ++i) {
    if (std::isnan(first[i] + second[i])) return kInf;
    largest = std::max(largest, std::abs(first[i]));
    square = std::max(square, std::abs(second[i]));
  }
  return std::max(largest, std::sqrt(square));
}

Motion differentiate(const Call& call, int order) {
  return differences(call, order, step_for(order));
}

bool is_rough_along_motion(const Call& call, int order) {
  const Motion coarse = differences(call, order, 3 * step_for(order));
  const Motion fine = differentiate(call, order);
  const double speed = fine.speed();
  return differ(coarse.first, fine.first, 1e-6 * speed) ||
         differ(coarse.second, fine.second, 2e-6 * speed * speed) || bends_sharply(call, 1e-4);
}

bool is_rough_nearby(const Call& call) {
  Call probe = call;
  Dice dice(0);
  for (size_t input = 0; input < probe.motions.size(); ++input) {
    Motion& motion = probe.motions[input];
    motion = Motion(std::ssize(motion.first));
    for (size_t i = 0; i < motion.first.size(); ++i)
      motion.first[i] = probe.arguments[input].stored[i] != 0 ? dice.number() : 0;
  }
  return bends_sharply(probe, 1e-4);
}

bool is_ill_conditioned(const Call& call, double unit, double tolerance) {
  for (const uint64_t multiplier : {0x9e3779b97f4a7c15U, 0xbf58476d1ce4e5b9U}) {
    for (const double error : {unit, -unit}) {
      table::Arguments<Array> shaken = call.arguments;
      for (Array& input : shaken.inputs) {
        // Ties and whole numbers stay, since they are exact.
        for (double& value : input.values) {
          const bool up = std::popcount(std::bit_cast<uint64_t>(value) * multiplier) % 2 == 0;
          if (value != std::round(value)) value *= up ? 1 + error : 1 - error;
        }
      }
      if (differ(result_at(call, shaken), call.result.values, tolerance)) return true;
    }
  }
  return false;
}

}  // namespace lacuna::test::programs
