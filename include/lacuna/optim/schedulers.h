#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lacuna/optim/optimizer.h"

// A scheduler sets the rate of each group of an optimiser, which must outlive it. The present
// rates are in the state of both, so loading either restores them.

namespace lacuna::optim {

/// The base of schedules that follow a count of steps. All but `LambdaLR` scale the present rate,
/// so several can act on one optimiser.
class LRScheduler : public Stateful {
 public:
  /// Call it after the optimiser's step, or once an epoch.
  void step();
  /// The rate of each group.
  std::vector<double> get_last_lr() const { return get_current_lrs(); }

  StateDict state_dict() const override;

 protected:
  explicit LRScheduler(Optimizer& optimizer);

  /// The rate of each group after `step_count_` calls of `step`, the present one included.
  virtual std::vector<double> get_lrs() = 0;
  std::vector<double> get_current_lrs() const;
  std::vector<double> scaled_lrs(double factor) const;
  void set_lrs(const std::vector<double>& rates);
  std::function<void()> prepare_load(StateReader& reader) override;

  int64_t step_count_ = 0;
  /// The rate that each group had when this scheduler first saw it.
  std::vector<double> base_lrs_;

 private:
  std::vector<double> all_base_lrs() const;

  Optimizer* optimizer_;
};

/// Multiplies by `gamma` at every `step_size`-th step.
class StepLR final : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, double gamma = 0.1);

 private:
  std::vector<double> get_lrs() override;

  int64_t step_size_;
  double gamma_;
};

/// Multiplies by `gamma` at each of the steps listed.
class MultiStepLR final : public LRScheduler {
 public:
  MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, double gamma = 0.1);

 private:
  std::vector<double> get_lrs() override;

  std::vector<int64_t> milestones_;
  double gamma_;
};

/// Multiplies by `gamma` at each step.
class ExponentialLR final : public LRScheduler {
 public:
  ExponentialLR(Optimizer& optimizer, double gamma);

 private:
  std::vector<double> get_lrs() override { return scaled_lrs(gamma_); }

  double gamma_;
};

/// Falls to `eta_min` in `t_max` steps along half a cosine, which then goes on.
class CosineAnnealingLR final : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min = 0);

 private:
  std::vector<double> get_lrs() override;

  int64_t t_max_;
  double eta_min_;
};

/// Applies a factor that moves evenly from `start_factor` to `end_factor`, as in a warm-up.
class LinearLR final : public LRScheduler {
 public:
  explicit LinearLR(Optimizer& optimizer, double start_factor = 1.0 / 3, double end_factor = 1,
                    int64_t total_iters = 5);

 private:
  std::vector<double> get_lrs() override;

  double start_factor_;
  double end_factor_;
  int64_t total_iters_;
};

/// Sets each rate to its first value times `factor(steps so far)`.
class LambdaLR final : public LRScheduler {
 public:
  using Factor = std::function<double(int64_t)>;

  LambdaLR(Optimizer& optimizer, const Factor& factor) : LambdaLR(optimizer, std::vector{factor}) {}
  /// One for each group, or one for all.
  LambdaLR(Optimizer& optimizer, std::vector<Factor> factors);

 private:
  std::vector<double> get_lrs() override;

  std::vector<Factor> factors_;
};

/// Multiplies the rates by `factor` once a metric has gone more than `patience` steps without
/// improving by `threshold`, and then waits for `cooldown` steps.
class ReduceLROnPlateauScheduler final : public Stateful {
 public:
  enum SchedulerMode : uint8_t { min, max };
  enum ThresholdMode : uint8_t { rel, abs };

  /// `min_lr` has a floor for each group, or one for all. A change below `eps` is not made.
  explicit ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode = min,
                                      double factor = 0.1, int64_t patience = 10,
                                      double threshold = 1e-4, ThresholdMode threshold_mode = rel,
                                      int64_t cooldown = 0, std::vector<double> min_lr = {},
                                      double eps = 1e-8);

  /// Under `DistributedDataParallel` all ranks call it, and it goes by the mean of their metrics.
  void step(double metric);

  StateDict state_dict() const override;

 private:
  std::function<void()> prepare_load(StateReader& reader) override;
  bool improves(double loss) const;
  void check_floors() const;

  Optimizer* optimizer_;
  /// Turns the metric into a loss, which should fall.
  double sign_;
  double factor_;
  int64_t patience_;
  double threshold_;
  ThresholdMode threshold_mode_;
  int64_t cooldown_;
  std::vector<double> min_lr_;
  double eps_;

  double best_loss_;
  int64_t bad_steps_ = 0;
  int64_t cooldown_left_ = 0;
};
using ReduceLROnPlateau = ReduceLROnPlateauScheduler;

}  // namespace lacuna::optim
