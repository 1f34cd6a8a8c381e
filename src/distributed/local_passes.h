#pragma once

#include <cstdint>
#include <vector>

#include "lacuna/nn/module.h"

namespace lacuna::distributed {

/// The passes that `no_sync` has added to this rank's gradients since their last exchange.
class LocalPasses {
 public:
  void add(int64_t weight, bool gives_gradients);
  /// Forgets them if `zero_grad` has dropped what they gave.
  void follow(const nn::Module::Tensors& parameters);
  /// Their weights, and forgets them.
  std::vector<int64_t> take();

 private:
  std::vector<int64_t> weights_;
  bool has_gradients_ = false;
};

/// Gets each rank's weights for its local passes, and then for the one that exchanges. The last
/// applies to all that has built up, so this raises unless the ranks' shares have held still.
void check_steady_shares(const std::vector<std::vector<int64_t>>& weights);

}  // namespace lacuna::distributed
