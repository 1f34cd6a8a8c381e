#include "lacuna/optim/prune_and_regrow.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "optim/state_reader.h"
#include "support/check.h"

namespace lacuna::optim {

PruneAndRegrow::PruneAndRegrow(nn::Module& model, Optimizer& optimizer,
                               const PruneAndRegrowOptions& options)
    : optimizer_(&optimizer), options_(options) {
  LACUNA_REQUIRE(
      options.end_step() >= 0 && options.interval() > 0,
      "PruneAndRegrow: end_step is {} and interval {}, but the first must be 0 or more and "
      "the second 1 or more.",
      options.end_step(), options.interval());
  LACUNA_REQUIRE(options.fraction() >= 0 && options.fraction() <= 1,
                 "PruneAndRegrow: fraction is {}, but must be from 0 to 1.", options.fraction());
  const std::vector<Tensor> trained = optimizer.parameters();
  model.apply([&](nn::Module& module) {
    const auto layer =
        std::dynamic_pointer_cast<nn::SparseLinearImpl>(module.weak_from_this().lock());
    const auto is_weight = [&](const Tensor& tensor) { return tensor.is_same(layer->weight); };
    if (layer && std::ranges::any_of(trained, is_weight)) add_layer(layer);
  });
  LACUNA_REQUIRE(!ties_.empty(),
                 "PruneAndRegrow: the model has no SparseLinear whose weight the optimiser trains. "
                 "Give the optimiser the model's parameters().");
  go_to(0);
}

void PruneAndRegrow::add_layer(const std::shared_ptr<nn::SparseLinearImpl>& module) {
  const auto tie = std::ranges::find_if(
      ties_, [&](const Tie& known) { return known[0].module->weight.is_same(module->weight); });
  Tie& layers = tie != ties_.end() ? *tie : ties_.emplace_back();
  if (std::ranges::count(layers, module, &Layer::module) == 0) layers.push_back({module, nullptr});
}

bool PruneAndRegrow::is_due(int64_t step) const {
  return step % options_.interval() == 0 && step < options_.end_step();
}

double PruneAndRegrow::fraction() const { return fraction_at(step_count_); }

double PruneAndRegrow::fraction_at(int64_t step) const {
  if (step >= options_.end_step()) return 0;
  const double progress = static_cast<double>(step) / static_cast<double>(options_.end_step());
  return options_.fraction() * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

void PruneAndRegrow::go_to(int64_t step) {
  step_count_ = step;
  const bool records = options_.growth() == Growth::RigL && is_due(step + 1);
  for (Tie& tie : ties_) {
    for (auto& [module, uses] : tie) uses = records ? module->record_uses() : nullptr;
  }
}

Tensor PruneAndRegrow::regrown(const Tensor& weight, double fraction,
                               const nn::SparseLinearImpl::Uses& uses) const {
  if (options_.growth() == Growth::SET) return nn::pruning::regrow_at_random(weight, fraction);
  return uses.empty() ? Tensor() : nn::pruning::regrow_by_gradient(weight, fraction, uses);
}

void PruneAndRegrow::regrow(double fraction) const {
  struct Change {
    Tensor weight;
    Tensor data;
    Tensor grad;
    std::optional<Optimizer::State> state;
  };
  // Every layer's tensors are made before the first changes, so a failure changes none.
  std::vector<Change> changes;
  for (const Tie& tie : ties_) {
    const Tensor& weight = tie[0].module->weight;
    if (!weight.requires_grad()) continue;
    nn::SparseLinearImpl::Uses uses;
    for (const Layer& layer : tie) {
      if (layer.uses) uses.insert(uses.end(), layer.uses->begin(), layer.uses->end());
    }
    const Tensor data = regrown(weight, fraction, uses);
    if (!data.defined()) continue;
    LACUNA_REQUIRE(data.layout() != kStrided && data.sizes() == weight.sizes() &&
                       data.dtype() == weight.dtype() && data.device() == weight.device(),
                   "PruneAndRegrow: regrown gave a {} {} tensor of sizes {} on {}. Return a sparse "
                   "one with the weight's dtype, sizes and device.",
                   data.layout(), data.dtype(), data.sizes(), data.device());
    const bool keeps_grad = weight.grad().defined() && same_positions(weight.grad(), data);
    changes.push_back({weight, data, keeps_grad ? weight.grad() : Tensor(),
                       optimizer_->state_on_pattern(weight, data)});
  }
  for (auto& [weight, data, grad, state] : changes) {
    // With a gradient, set_data would compare patterns, which needs memory.
    weight.mutable_grad().reset();
    weight.set_data(data);
    weight.mutable_grad() = grad;
    if (state) optimizer_->states_.at(&weight.impl()) = std::move(*state);
    // For what else the optimiser keeps, such as the history of LBFGS.
    optimizer_->follow_pattern(weight);
  }
}

bool PruneAndRegrow::step() {
  const int64_t now = step_count_ + 1;
  if (is_due(now)) regrow(fraction_at(now));
  go_to(now);
  return is_due(now);
}

Stateful::StateDict PruneAndRegrow::state_dict() const {
  return {{"step_count", saved_count(step_count_)}};
}

std::function<void()> PruneAndRegrow::prepare_load(StateReader& reader) {
  return [this, step = reader.count("step_count")] { go_to(step); };
}

}  // namespace lacuna::optim
