#include <algorithm>
#include <optional>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/cuda.h"
#include "lacuna/optim/optimizer.h"
#include "optim/master.h"
#include "support/check.h"
#include "support/duplicates.h"
#include "support/transaction.h"

namespace lacuna::optim {
namespace {

/// The gradient of the stored values of `merged`, whose entries are independent.
Tensor gradient_of_values(const Tensor& grad, const Tensor& merged) {
  return is_dense(merged) ? grad : gradient_on(merged, grad)._values();
}

bool same_handle(const Tensor& a, const Tensor& b) {
  return a.getIntrusivePtr() == b.getIntrusivePtr();
}

}  // namespace

void ElementwiseOptimizer::check_capturable(const Tensor& parameter) const {
  // A graph that made the state would start it afresh at each replay.
  const State* known = find_state(parameter);
  LACUNA_REQUIRE(
      known != nullptr && parameter.is_cuda() &&
          (!needs_master(parameter) ||
           same_handle(known->master,
                       fitted_master(known->master, known->master_entries, parameter))),
      "CUDAGraph: a parameter of sizes {} is on the CPU, or has not been stepped yet. Run the step "
      "once on the GPU before capturing it.",
      parameter.sizes());
}

void ElementwiseOptimizer::step_values(size_t group, const Tensor& parameter, const Tensor& merged,
                                       const Tensor& grad) {
  const OptimizerOptions& options = param_groups_[group].options();
  if (!cuda::is_capturing())
    return update(values_of(merged), grad, advance(parameter, merged, options), options);

  const auto take_step = [this, group, parameter, merged, grad, values = values_of(merged).detach(),
                          data = parameter.detach(), captured = *find_state(parameter),
                          alive = lifeline_.observed()](bool counts) {
    const auto check_as_captured = [&] {
      const State* state = alive.expired() ? nullptr : find_state(parameter);
      LACUNA_REQUIRE(state != nullptr && group < param_groups_.size() &&
                         std::ranges::equal(state->buffers, captured.buffers, same_handle) &&
                         same_handle(state->master, captured.master) &&
                         parameter.impl().data() == data.impl().data(),
                     "CUDAGraph: the optimiser is gone, or its state or a parameter has been "
                     "replaced. Run the step once, and capture it again.");
    };
    check_as_captured();
    const NoGradGuard no_grad;
    const OptimizerOptions& present = param_groups_[group].options();
    State& state = advance(parameter, merged, present);
    const State stepped = state;
    if (!counts) --state.steps;
    check_as_captured();
    update(values, grad, stepped, present);
    // A replay writes the copy back without the host.
    if (!merged.is_same(parameter)) parameter.impl().version_counter().bump();
  };
  cuda::repeat_on_replay([&] { take_step(false); }, [take_step] { take_step(true); });
}

void ElementwiseOptimizer::step_copy(size_t group, const Tensor& parameter) {
  const Tensor values = precise_values(parameter);
  const Tensor precise = with_stored(parameter, values);
  // Updates are not linear, so duplicates cannot each take one.
  const bool merges = has_dependent_entries(parameter);
  const Tensor merged = merges ? precise.coalesce() : precise;
  const auto step_merged = [&] {
    step_values(group, parameter, merged,
                gradient_of_values(widened_entries(parameter.grad()), merged));
  };
  if (Transaction* transaction = Transaction::of(static_cast<const Optimizer*>(this));
      transaction != nullptr && merges) {
    // Writing back needs memory, so it cannot wait for the commit.
    transaction->restore_on_failure(parameter._values());
    if (const State* known = find_state(parameter)) {
      if (known->master.defined()) transaction->restore_on_failure(known->master);
      for (const Tensor& buffer : known->buffers) {
        if (buffer.defined()) transaction->restore_on_failure(buffer);
      }
    }
    transaction->write_early(step_merged);
  } else {
    step_merged();
  }
  if (merges) write_sums(precise, merged._values());
  if (needs_master(parameter)) values_of(parameter).copy_(values);
}

Tensor ElementwiseOptimizer::step(const LossClosure& closure) {
  Tensor loss;
  if (closure) {
    const AutoGradMode with_grad(true);
    loss = closure();
  }
  const NoGradGuard no_grad;
  check_step();
  check_not_abandoned();
  // A capture runs nothing, so it has nothing to undo.
  std::optional<Transaction> transaction;
  if (!cuda::is_capturing()) transaction.emplace(static_cast<const Optimizer*>(this));
  for (size_t group = 0; group < param_groups_.size(); ++group) {
    for (const Tensor& parameter : param_groups_[group].params()) {
      if (!parameter.grad().defined()) continue;
      if (!transaction) check_capturable(parameter);
      if (has_dependent_entries(parameter) || (needs_master(parameter) && !updates_master())) {
        step_copy(group, parameter);
        continue;
      }
      if (needs_master(parameter)) ready_master(parameter);
      step_values(group, parameter, parameter, gradient_of_values(parameter.grad(), parameter));
    }
  }
  if (transaction) transaction->commit();
  return loss;
}

}  // namespace lacuna::optim
