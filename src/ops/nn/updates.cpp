#include "lacuna/ops/updates.h"

#include "ops/nn/update_batch.h"
#include "support/check.h"

namespace lacuna {
namespace {

void run_update(const char* op, const ParameterUpdate& update) {
  UpdateBatch batch(op);
  batch.add(update);
  batch.run();
}

}  // namespace

void sgd_update_(const Tensor& parameter, const Tensor& grad, const Tensor& velocity,
                 const SgdStep& step, const Tensor& master) {
  run_update("sgd_update_", {step, parameter, grad, {velocity}, master});
}

void adam_update_(const Tensor& parameter, const Tensor& grad, const Tensor& exp_avg,
                  const Tensor& exp_avg_sq, const AdamStep& step, const Tensor& max_exp_avg_sq,
                  const Tensor& master) {
  LACUNA_REQUIRE(step.number >= 1, "adam_update_: the step's number is {}, but counts from 1.",
                 step.number);
  run_update("adam_update_",
             {step, parameter, grad, {exp_avg, exp_avg_sq, max_exp_avg_sq}, master});
}

void adagrad_update_(const Tensor& parameter, const Tensor& grad, const Tensor& sum_of_squares,
                     const AdagradStep& step, const Tensor& master) {
  run_update("adagrad_update_", {step, parameter, grad, {sum_of_squares}, master});
}

void rmsprop_update_(const Tensor& parameter, const Tensor& grad, const Tensor& square_avg,
                     const Tensor& velocity, const RmspropStep& step, const Tensor& grad_avg,
                     const Tensor& master) {
  run_update("rmsprop_update_", {step, parameter, grad, {square_avg, velocity, grad_avg}, master});
}

}  // namespace lacuna
