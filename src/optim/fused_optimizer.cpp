#include <algorithm>
#include <tuple>
#include <utility>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/cuda.h"
#include "lacuna/optim/optimizer.h"
#include "ops/nn/update_batch.h"
#include "optim/master.h"
#include "support/check.h"
#include "support/duplicates.h"

namespace lacuna::optim {
namespace {

bool same_handle(const Tensor& a, const Tensor& b) {
  return a.getIntrusivePtr() == b.getIntrusivePtr();
}

/// Updates are not linear, so duplicates cannot each take one: their sum does. Spreading the result
/// over them allocates, so the step is taken now, on copies, and `batch` only copies them back.
/// `precise` is a copy of `parameter` in float32 or wider, and `update` is that of its
/// `coalesce()`.
void add_uncoalesced(UpdateBatch& batch, const char* op, const Tensor& parameter,
                     const Tensor& precise, ParameterUpdate update) {
  batch.add_copy(parameter._values(), precise._values());
  if (update.master.defined()) batch.add_copy(update.master, precise._values());
  for (Tensor& buffer : update.state) {
    if (!buffer.defined()) continue;
    const Tensor original = std::exchange(buffer, buffer.clone());
    batch.add_copy(original, buffer);
  }
  UpdateBatch on_copies(op);
  on_copies.add(update);
  on_copies.run();
  distribute_to_duplicates(precise, update.parameter);
}

}  // namespace

Tensor FusedOptimizer::step(const LossClosure& closure) {
  Tensor loss = evaluate(closure);
  const NoGradGuard no_grad;
  check_step();
  check_parameters_in_use();

  // Everything that can fail comes before the first write.
  States next = states_;
  UpdateBatch batch(name());
  for (size_t group = 0; group < param_groups_.size(); ++group) {
    for (const Tensor& parameter : params_of(param_groups_[group])) {
      if (parameter.grad().defined()) next[&parameter.impl()] = add_update(batch, group, parameter);
    }
  }
  batch.run();
  // A capture only records the kernels. Its replays count the steps.
  if (!cuda::is_capturing()) states_ = std::move(next);
  return loss;
}

Optimizer::State FusedOptimizer::add_update(UpdateBatch& batch, size_t group,
                                            const Tensor& parameter) {
  const OptimizerOptions& options = param_groups_[group].options();
  State state = state_with_master(parameter);
  const auto update_of = [&](const Tensor& coalesced, const Tensor& grad) {
    state = next_state(std::move(state), coalesced, options);
    ParameterUpdate update = {hyperparameters(options, state.steps), values_of(coalesced),
                              gradient_of_values(grad, coalesced), state.buffers, state.master};
    if (cuda::is_capturing()) update.replay = replay_of(group, parameter, state);
    return update;
  };
  if (needs_coalesce(parameter)) {
    const Tensor precise = with_stored_values(
        parameter, needs_master(parameter) ? synced_master(state.master, parameter)
                                           : parameter._values().clone());
    add_uncoalesced(batch, name(), parameter, precise,
                    update_of(precise.coalesce(), upcast_entries(parameter.grad())));
  } else {
    batch.add(update_of(parameter, parameter.grad()));
  }
  return state;
}

UpdateReplay FusedOptimizer::replay_of(size_t group, const Tensor& parameter, const State& next) {
  const auto holds_state = [this, parameter, buffers = next.buffers, master = next.master] {
    const State* state = find_state(parameter);
    return state != nullptr && std::ranges::equal(state->buffers, buffers, same_handle) &&
           same_handle(state->master, master);
  };
  // A graph that made the state would start it afresh at each replay.
  LACUNA_REQUIRE_STATE(
      parameter.is_cuda() && holds_state(),
      "CUDAGraph: a parameter of sizes {} is on the CPU, or has not been stepped yet. Run the step "
      "once on the GPU before capturing it.",
      parameter.sizes());

  // What the options decide about the kernels, as opposed to their coefficients.
  const auto kernel_choice = [this, group, number = next.steps,
                              has_rows = is_dense(parameter) && !is_dense(parameter.grad())] {
    const OptimizerOptions& options = param_groups_[group].options();
    const UpdateStep step = hyperparameters(options, number);
    const Buffers wanted = buffers(options);
    return std::tuple(step.index(), has_rows && is_lazy(step), wanted[0].name != nullptr,
                      wanted[1].name != nullptr, wanted[2].name != nullptr);
  };
  const auto check = [this, group, parameter, holds_state, kernel_choice, chosen = kernel_choice(),
                      data = parameter.detach(), alive = lifetime_.weak()] {
    LACUNA_REQUIRE_STATE(!alive.expired() && group < param_groups_.size() && holds_state() &&
                             parameter.impl().data() == data.impl().data(),
                         "CUDAGraph: the optimiser is gone, or its state or a parameter has been "
                         "replaced. Run the step once, and capture it again.");
    check_group(param_groups_[group]);
    LACUNA_REQUIRE_STATE(
        kernel_choice() == chosen,
        "CUDAGraph: an option of {}, such as momentum or weight decay, has been turned "
        "on or off. Run the step once, and capture it again.",
        name());
  };
  const auto next_step = [this, group, parameter] {
    parameter.impl().version_counter().bump();
    return hyperparameters(param_groups_[group].options(), ++states_.at(&parameter.impl()).steps);
  };
  return {check, next_step};
}

}  // namespace lacuna::optim
