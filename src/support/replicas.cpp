#include "support/replicas.h"

namespace lacuna {

constinit std::atomic<decltype(&mean_over_replicas)> replica_averager = nullptr;

double mean_over_replicas(const char* op, TensorList parameters, double value,
                          RankWeights weights) {
  const auto average = replica_averager.load();
  return average != nullptr ? average(op, parameters, value, weights) : value;
}

}  // namespace lacuna
