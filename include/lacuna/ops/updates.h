#pragma once

#include <cstdint>
#include <variant>

#include "lacuna/core/tensor.h"

// One optimiser step in one pass over memory. All tensors have equal sizes and are on one device.
// `parameter` and the state are dense, and are written in place, unseen by autograd. State starts
// as zeros; what a step does not use may be undefined.
//
// `grad` may be sparse. The result is that of its `to_dense()`, which is never built, and where a
// gradient of 0 changes nothing, only its entries are visited.
//
// `master` is float32, and is used only for a 16-bit parameter: the step is taken on it, and then
// rounded into the parameter. Wherever it does not round to the parameter beforehand, it first
// takes the parameter's value, so it may start as zeros.
//
// A call that raises has written nothing. A CUDA graph replays a call with the hyperparameters that
// it captured: for ones that change, derive an optimiser from `optim::FusedOptimizer`.
//
// In float32 state, a mean or sum of squares that is out of range is stored as minus its root.

namespace lacuna {

struct SgdStep {
  double lr = 0;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// `velocity` is used only with momentum.
void sgd_update_(const Tensor& parameter, const Tensor& grad, const Tensor& velocity,
                 const SgdStep& step, const Tensor& master = {});

struct AdamStep {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  /// Counts from 1.
  int64_t number = 1;
  /// Decay shrinks the parameter itself, as in AdamW, rather than joining the gradient.
  bool decoupled = false;
  /// Where a sparse gradient has no entry, nothing changes, the averages included.
  bool lazy = false;
};

/// With `max_exp_avg_sq` it is AMSGrad.
void adam_update_(const Tensor& parameter, const Tensor& grad, const Tensor& exp_avg,
                  const Tensor& exp_avg_sq, const AdamStep& step, const Tensor& max_exp_avg_sq = {},
                  const Tensor& master = {});

struct AdagradStep {
  double lr = 0;
  double eps = 0;
  double weight_decay = 0;
};

/// `step.lr` is the rate after any decay.
void adagrad_update_(const Tensor& parameter, const Tensor& grad, const Tensor& sum_of_squares,
                     const AdagradStep& step, const Tensor& master = {});

struct RmspropStep {
  double lr = 0;
  double alpha = 0;
  double eps = 0;
  double weight_decay = 0;
  double momentum = 0;
};

/// With `grad_avg` it is centred.
void rmsprop_update_(const Tensor& parameter, const Tensor& grad, const Tensor& square_avg,
                     const Tensor& velocity, const RmspropStep& step, const Tensor& grad_avg = {},
                     const Tensor& master = {});

/// The hyperparameters of any of these functions.
using UpdateStep = std::variant<SgdStep, AdamStep, AdagradStep, RmspropStep>;

}  // namespace lacuna
