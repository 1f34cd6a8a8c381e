#pragma once

#include <cstdint>

namespace lacuna {

/// A place in the sequence of random numbers that serves all devices.
struct RandomState {
  uint64_t seed = 0;
  /// How many random tensors have been drawn since the seed was set.
  uint64_t draws = 0;

  bool operator==(const RandomState&) const = default;
};

/// The present place, from which `set_rng_state` makes the same draws follow again.
RandomState get_rng_state();
void set_rng_state(RandomState state);

/// Until the end of its scope this thread draws from a sequence of its own, which `manual_seed` and
/// the two functions above then refer to. The program's sequence stays where it is.
class LocalRandomScope {
 public:
  explicit LocalRandomScope(RandomState start);
  LocalRandomScope(const LocalRandomScope&) = delete;
  LocalRandomScope& operator=(const LocalRandomScope&) = delete;
  ~LocalRandomScope();

 private:
  RandomState state_;
  RandomState* outer_;
};

}  // namespace lacuna
