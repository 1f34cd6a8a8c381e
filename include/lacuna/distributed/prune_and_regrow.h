#pragma once

#include "lacuna/distributed/data_parallel.h"
#include "lacuna/optim/prune_and_regrow.h"

namespace lacuna::distributed {

/// `optim::PruneAndRegrow` that keeps all ranks on one pattern. All of them call `step`.
///
/// RigL goes by the gradient of the whole batch. For that, a change sends each rank the other
/// ranks' inputs and output gradients of each layer, and never a dense gradient of its weight.
class PruneAndRegrow final : public optim::PruneAndRegrow {
 public:
  PruneAndRegrow(const DataParallelBase& model, optim::Optimizer& optimizer,
                 const optim::PruneAndRegrowOptions& options)
      : optim::PruneAndRegrow(model.wrapped(), optimizer, options), model_(model) {}

 private:
  Tensor regrown(const Tensor& weight, double fraction,
                 const nn::SparseLinearImpl::Uses& uses) const override;

  DataParallelBase model_;
};

}  // namespace lacuna::distributed
