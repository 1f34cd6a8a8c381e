#include "lacuna/autograd/grad_mode.h"
#include "lacuna/cuda.h"
#include "lacuna/optim/optimizer.h"
#include "optim/master.h"
#include "support/check.h"
#include "support/duplicates.h"

namespace lacuna::optim {

Tensor ElementwiseOptimizer::step(const LossClosure& closure) {
  LACUNA_REQUIRE_STATE(
      !cuda::is_capturing(),
      "CUDAGraph: replays could not follow the rate or count the steps of {}. Step it "
      "outside the graph, or derive it from FusedOptimizer.",
      name());
  Tensor loss = evaluate(closure);
  const NoGradGuard no_grad;
  check_step();
  check_parameters_in_use();
  for (const OptimizerParamGroup& group : param_groups_) {
    for (const Tensor& parameter : params_of(group)) {
      if (parameter.grad().defined()) step_parameter(parameter, group.options());
    }
  }
  return loss;
}

void ElementwiseOptimizer::step_parameter(const Tensor& parameter,
                                          const OptimizerOptions& options) {
  const bool merges = needs_coalesce(parameter);
  const bool widens = needs_master(parameter);
  State state = state_with_master(parameter);
  const Tensor precise =
      widens ? with_stored_values(parameter,
                                  state.master.copy_(synced_master(state.master, parameter)))
             : parameter;
  // Updates are not linear, so duplicates cannot each take one.
  const Tensor coalesced = merges ? precise.coalesce() : precise;
  const Tensor grad = merges || widens ? upcast_entries(parameter.grad()) : parameter.grad();
  state = next_state(std::move(state), coalesced, options);
  update(values_of(coalesced), gradient_of_values(grad, coalesced), state, options);
  if (merges) distribute_to_duplicates(precise, coalesced._values());
  if (widens) values_of(parameter).copy_(state.master);
  states_[&parameter.impl()] = std::move(state);
}

}  // namespace lacuna::optim
