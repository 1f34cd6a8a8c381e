#pragma once

#include "lacuna/ops/factories.h"
#include "lacuna/random.h"

namespace lacuna::autograd {

/// A float64 vector of random signs and magnitudes from 1 to 2, so that no element hides an error
/// by being small. It follows from `seed` alone, and leaves the user's random stream as it is.
inline Tensor random_probe(int64_t length, Device device, uint64_t seed) {
  const LocalRandomScope own_stream({seed});
  const Tensor draws = 2 * rand(length, dtype(kFloat64).device(device)) - 1;
  return where(draws < 0, draws - 1, draws + 1);
}

}  // namespace lacuna::autograd
