#include "lacuna/optim/schedulers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "optim/checks.h"
#include "optim/state_reader.h"
#include "support/replicas.h"

namespace lacuna::optim {
namespace {

void check_positive(const char* owner, const char* name, int64_t steps) {
  LACUNA_REQUIRE(steps > 0, "{}: {} is {}, but must be 1 or more.", owner, name, steps);
}

/// Making a scheduler may change the rates, so it restores them whenever its optimiser was loaded.
void save_rates(const Optimizer& optimizer, Stateful::StateDict& saved) {
  const std::vector<OptimizerParamGroup>& groups = optimizer.param_groups();
  for (size_t i = 0; i < groups.size(); ++i)
    saved.insert(message("last_lr.{}", i), saved_number(groups[i].options().get_lr()));
}

/// Returns what puts them in place. A state without rates leaves the optimiser's.
std::function<void()> read_rates(Optimizer& optimizer, StateReader& reader) {
  std::vector<double> rates(reader.has("last_lr.0") ? optimizer.param_groups().size() : 0);
  for (size_t i = 0; i < rates.size(); ++i) {
    const std::string key = message("last_lr.{}", i);
    rates[i] = reader.number(key);
    check_not_negative("load_state_dict", {{key.c_str(), rates[i]}});
  }
  return [&optimizer, rates] {
    for (size_t i = 0; i < rates.size(); ++i)
      optimizer.param_groups()[i].options().set_lr(rates[i]);
  };
}

}  // namespace

LRScheduler::LRScheduler(Optimizer& optimizer) : optimizer_(&optimizer) {
  base_lrs_ = get_current_lrs();
}

std::vector<double> LRScheduler::get_current_lrs() const { return scaled_lrs(1); }

std::vector<double> LRScheduler::scaled_lrs(double factor) const {
  std::vector<double> rates;
  for (const OptimizerParamGroup& group : optimizer_->param_groups())
    rates.push_back(group.options().get_lr() * factor);
  return rates;
}

std::vector<double> LRScheduler::all_base_lrs() const {
  std::vector<double> rates = get_current_lrs();
  std::copy_n(base_lrs_.begin(), std::min(base_lrs_.size(), rates.size()), rates.begin());
  return rates;
}

void LRScheduler::set_lrs(const std::vector<double>& rates) {
  const std::vector<OptimizerParamGroup>& groups = optimizer_->param_groups();
  LACUNA_REQUIRE(rates.size() == groups.size(),
                 "LRScheduler: there are {} rates for {} groups. Give one each.", rates.size(),
                 groups.size());
  for (const double rate : rates) check_not_negative("LRScheduler", {{"the new rate", rate}});
  for (size_t i = 0; i < rates.size(); ++i) groups[i].options().set_lr(rates[i]);
}

void LRScheduler::step() {
  base_lrs_ = all_base_lrs();
  ++step_count_;
  try {
    set_lrs(get_lrs());
  } catch (...) {
    --step_count_;
    throw;
  }
}

Stateful::StateDict LRScheduler::state_dict() const {
  StateDict saved = {{"step_count", saved_count(step_count_)}};
  const std::vector<double> rates = all_base_lrs();
  for (size_t i = 0; i < rates.size(); ++i)
    saved.insert(message("base_lrs.{}", i), saved_number(rates[i]));
  save_rates(*optimizer_, saved);
  return saved;
}

std::function<void()> LRScheduler::prepare_load(StateReader& reader) {
  std::vector<double> rates(optimizer_->param_groups().size());
  for (size_t i = 0; i < rates.size(); ++i) rates[i] = reader.number(message("base_lrs.{}", i));
  return [this, rates, count = reader.count("step_count"),
          load_rates = read_rates(*optimizer_, reader)] {
    load_rates();
    base_lrs_ = rates;
    step_count_ = count;
  };
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(gamma) {
  check_positive("StepLR", "step_size", step_size);
  check_not_negative("StepLR", {{"gamma", gamma}});
}

std::vector<double> StepLR::get_lrs() {
  return scaled_lrs(step_count_ % step_size_ == 0 ? gamma_ : 1);
}

MultiStepLR::MultiStepLR(Optimizer& optimizer, std::vector<int64_t> milestones, double gamma)
    : LRScheduler(optimizer), milestones_(std::move(milestones)), gamma_(gamma) {
  for (const int64_t milestone : milestones_)
    check_positive("MultiStepLR", "a milestone", milestone);
  check_not_negative("MultiStepLR", {{"gamma", gamma}});
}

std::vector<double> MultiStepLR::get_lrs() {
  return scaled_lrs(std::pow(gamma_, std::ranges::count(milestones_, step_count_)));
}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : LRScheduler(optimizer), gamma_(gamma) {
  check_not_negative("ExponentialLR", {{"gamma", gamma}});
}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min)
    : LRScheduler(optimizer), t_max_(t_max), eta_min_(eta_min) {
  check_positive("CosineAnnealingLR", "t_max", t_max);
  check_not_negative("CosineAnnealingLR", {{"eta_min", eta_min}});
}

std::vector<double> CosineAnnealingLR::get_lrs() {
  // (1 + cos x) / 2 as a square, which stays accurate near the bottom and is exactly 0 there.
  const auto height = [this](int64_t step) {
    const auto left = static_cast<double>(t_max_ - step % (2 * t_max_));
    return std::pow(std::sin(std::numbers::pi / 2 * left / static_cast<double>(t_max_)), 2);
  };
  const double before = height(step_count_ - 1);
  std::vector<double> rates = get_current_lrs();
  for (size_t i = 0; i < rates.size(); ++i) {
    rates[i] = before > 0 ? eta_min_ + (rates[i] - eta_min_) * height(step_count_) / before
                          : rates[i] + (base_lrs_[i] - eta_min_) * height(step_count_);
  }
  return rates;
}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor,
                   int64_t total_iters)
    : LRScheduler(optimizer),
      start_factor_(start_factor),
      end_factor_(end_factor),
      total_iters_(total_iters) {
  LACUNA_REQUIRE(start_factor > 0, "LinearLR: start_factor is {}, but must be above 0.",
                 start_factor);
  check_not_negative("LinearLR", {{"end_factor", end_factor}});
  check_positive("LinearLR", "total_iters", total_iters);
  set_lrs(scaled_lrs(start_factor));
}

std::vector<double> LinearLR::get_lrs() {
  const auto factor = [this](int64_t step) {
    return std::lerp(start_factor_, end_factor_,
                     static_cast<double>(step) / static_cast<double>(total_iters_));
  };
  return scaled_lrs(step_count_ > total_iters_ ? 1 : factor(step_count_) / factor(step_count_ - 1));
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::vector<Factor> factors)
    : LRScheduler(optimizer), factors_(std::move(factors)) {
  LACUNA_REQUIRE(std::ranges::all_of(factors_, [](const Factor& factor) { return bool(factor); }),
                 "LambdaLR: a factor is an empty function. Pass one of the step count.");
  set_lrs(LambdaLR::get_lrs());
}

std::vector<double> LambdaLR::get_lrs() {
  std::vector<double> rates = base_lrs_;
  LACUNA_REQUIRE(factors_.size() == 1 || factors_.size() == rates.size(),
                 "LambdaLR: there are {} factors for {} groups. Give one each, or one for all.",
                 factors_.size(), rates.size());
  for (size_t i = 0; i < rates.size(); ++i) rates[i] *= factors_[i % factors_.size()](step_count_);
  return rates;
}

ReduceLROnPlateauScheduler::ReduceLROnPlateauScheduler(
    Optimizer& optimizer, SchedulerMode mode, double factor, int64_t patience, double threshold,
    ThresholdMode threshold_mode, int64_t cooldown, std::vector<double> min_lr, double eps)
    : optimizer_(&optimizer),
      sign_(mode == min ? 1 : -1),
      factor_(factor),
      patience_(patience),
      threshold_(threshold),
      threshold_mode_(threshold_mode),
      cooldown_(cooldown),
      min_lr_(min_lr.empty() ? std::vector{0.0} : std::move(min_lr)),
      eps_(eps),
      best_loss_(std::numeric_limits<double>::infinity()) {
  LACUNA_REQUIRE(factor >= 0 && factor < 1,
                 "ReduceLROnPlateau: factor is {}, but must be at least 0 and below 1.", factor);
  check_not_negative(
      "ReduceLROnPlateau",
      {{"patience", patience}, {"threshold", threshold}, {"cooldown", cooldown}, {"eps", eps}});
  check_floors();
}

void ReduceLROnPlateauScheduler::check_floors() const {
  const size_t groups = optimizer_->param_groups().size();
  LACUNA_REQUIRE(
      min_lr_.size() == 1 || min_lr_.size() == groups,
      "ReduceLROnPlateau: min_lr has {} rates for {} groups. Give one each, or one for all.",
      min_lr_.size(), groups);
}

bool ReduceLROnPlateauScheduler::improves(double loss) const {
  const bool relative = threshold_mode_ == rel && std::isfinite(best_loss_);
  return loss < best_loss_ - threshold_ * (relative ? std::abs(best_loss_) : 1);
}

void ReduceLROnPlateauScheduler::step(double metric) {
  check_floors();
  metric = mean_over_replicas("ReduceLROnPlateau::step", optimizer_->parameters(), metric,
                              RankWeights::Equal);
  ++bad_steps_;
  if (improves(sign_ * metric)) {
    best_loss_ = sign_ * metric;
    bad_steps_ = 0;
  }
  if (cooldown_left_ > 0) {
    --cooldown_left_;
    bad_steps_ = 0;
  }
  if (bad_steps_ <= patience_) return;
  const std::vector<OptimizerParamGroup>& groups = optimizer_->param_groups();
  for (size_t i = 0; i < groups.size(); ++i) {
    OptimizerOptions& options = groups[i].options();
    const double lower = std::max(options.get_lr() * factor_, min_lr_[i % min_lr_.size()]);
    if (options.get_lr() - lower > eps_) options.set_lr(lower);
  }
  cooldown_left_ = cooldown_;
  bad_steps_ = 0;
}

Stateful::StateDict ReduceLROnPlateauScheduler::state_dict() const {
  StateDict saved = {{"best", saved_number(sign_ * best_loss_)},
                     {"num_bad_epochs", saved_count(bad_steps_)},
                     {"cooldown_counter", saved_count(cooldown_left_)}};
  save_rates(*optimizer_, saved);
  return saved;
}

std::function<void()> ReduceLROnPlateauScheduler::prepare_load(StateReader& reader) {
  return [this, best = reader.number("best"), bad = reader.count("num_bad_epochs"),
          left = reader.count("cooldown_counter"), load_rates = read_rates(*optimizer_, reader)] {
    load_rates();
    best_loss_ = sign_ * best;
    bad_steps_ = bad;
    cooldown_left_ = left;
  };
}

}  // namespace lacuna::optim
