#include "lacuna/distributed/prune_and_regrow.h"

#include <algorithm>
#include <numeric>

#include "distributed/channel.h"
#include "distributed/packed_sparse.h"
#include "lacuna/autograd/grad_mode.h"
#include "lacuna/ops/factories.h"

namespace lacuna::distributed {
namespace {

constexpr const char* kOp = "PruneAndRegrow::step";

using Uses = nn::SparseLinearImpl::Uses;

/// The uses of all ranks as one, weighted as their gradients were. Empty if there are none.
Uses gather_uses(const DataParallelBase& model, const Tensor& weight, const Uses& recorded) {
  const ProcessGroup& group = model.process_group();
  const Uses own = model.weight() > 0 ? recorded : Uses();
  const bool has_sparse = std::ranges::any_of(own, [](auto& use) { return !is_dense(use.input); });
  const RankMetadata metadata =
      group.channel().run({.op = kOp, .metadata = {model.weight(), has_sparse}});
  const std::vector<int64_t> weights = metadata.column(0);
  const auto total = std::reduce(weights.begin(), weights.end(), 0.0);
  const bool sends_sparse = std::ranges::max(metadata.column(1)) != 0;

  const auto as_sent = [&](const Tensor& input) {
    return (sends_sparse ? input.to_sparse() : input).to(weight.dtype());
  };
  const TensorOptions dense = weight.options().layout(kStrided);
  std::vector<Tensor> inputs = {as_sent(empty({0, weight.size(1)}, dense))};
  std::vector<Tensor> gradients = {empty({0, weight.size(0)}, dense)};
  for (const auto& [input, grad_output] : own) {
    inputs.push_back(as_sent(input));
    gradients.push_back(grad_output * (static_cast<double>(model.weight()) / total));
  }
  const Tensor input = cat(group.all_gather(cat(inputs)));
  const Tensor grad_output = cat(group.all_gather(cat(gradients)));
  return input.size(0) > 0 ? Uses{{input, grad_output}} : Uses();
}

}  // namespace

Tensor PruneAndRegrow::regrown(const Tensor& weight, double fraction, const Uses& uses) const {
  const NoGradGuard no_grad;
  const ProcessGroup& group = model_.process_group();
  return group.channel().reporting(kOp, [&] {
    Tensor changed = optim::PruneAndRegrow::regrown(
        weight, fraction,
        options().growth() == optim::Growth::RigL ? gather_uses(model_, weight, uses) : Uses());
    // Machines may round differently, and ranks may have drawn different random numbers.
    if (changed.defined()) group.broadcast(changed);
    return changed;
  });
}

}  // namespace lacuna::distributed
