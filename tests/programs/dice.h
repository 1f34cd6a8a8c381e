#pragma once

#include <cstdint>
#include <iterator>
#include <random>

namespace lacuna::test::programs {

/// Random choices. The standard fixes an engine's output, but not a distribution's.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t bound) { return static_cast<int64_t>(engine_() % bound); }
  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool percent(int64_t chance) { return below(100) < chance; }
  /// Between 1/8 and 2 in magnitude, in steps that float32 holds exactly.
  double number() {
    return static_cast<double>(between(1 << 17, 1 << 21)) / (percent(50) ? 0x1p20 : -0x1p20);
  }

  template <class Range>
  auto one_of(const Range& range) {
    return range[below(std::ssize(range))];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace lacuna::test::programs
