#include "distributed/local_passes.h"

#include <algorithm>
#include <utility>

#include "distributed/bucket.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

using Weights = std::vector<std::vector<int64_t>>;

std::vector<double> shares_in(size_t pass, const Weights& weights) {
  double total = 0;
  for (const auto& own : weights) total += static_cast<double>(own[pass]);
  std::vector<double> shares;
  for (const auto& own : weights)
    shares.push_back(static_cast<double>(own[pass]) / std::max(total, 1.0));
  return shares;
}

bool has_steady_shares(const Weights& weights) {
  const auto is_constant = [](const auto& own) {
    return std::ranges::min(own) == std::ranges::max(own);
  };
  if (std::ranges::all_of(weights, is_constant)) return true;
  const size_t passes = weights[0].size();
  if (std::ranges::any_of(weights, [&](const auto& own) { return own.size() != passes; }))
    return false;
  for (size_t pass = 1; pass < passes; ++pass) {
    if (shares_in(pass, weights) != shares_in(0, weights)) return false;
  }
  return true;
}

}  // namespace

void LocalPasses::add(int64_t weight, bool gives_gradients) {
  weights_.push_back(weight);
  has_gradients_ |= gives_gradients;
}

void LocalPasses::follow(const nn::Module::Tensors& parameters) {
  const auto has_grad = [](const auto& item) { return item->grad().defined(); };
  if (has_gradients_ && std::none_of(parameters.begin(), parameters.end(), has_grad)) *this = {};
}

std::vector<int64_t> LocalPasses::take() { return std::exchange(*this, {}).weights_; }

void check_steady_shares(const Weights& weights) {
  LACUNA_REQUIRE_STATE(
      has_steady_shares(weights),
      "{}: set_weight has changed the ranks' shares while no_sync() built up gradients, "
      "but one mean covers them all. Use drop_last, leave out no_sync(), or scale each "
      "loss in place of set_weight.",
      kDataParallel);
}

}  // namespace lacuna::distributed
