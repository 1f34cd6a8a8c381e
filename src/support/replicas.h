#pragma once

#include <atomic>
#include <cstdint>

#include "lacuna/core/tensor.h"

namespace lacuna {

enum class RankWeights : uint8_t { Equal, AsForGradients };

/// The mean of `value` over the ranks, if they keep replicas of any of `parameters`; else `value`.
/// A number that steers an optimiser goes through this, so that all ranks steer alike.
double mean_over_replicas(const char* op, TensorList parameters, double value, RankWeights weights);

/// What does that work, once `lacuna::distributed` has made a replica.
extern std::atomic<decltype(&mean_over_replicas)> replica_averager;

}  // namespace lacuna
