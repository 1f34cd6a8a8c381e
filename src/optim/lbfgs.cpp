#include "lacuna/optim/lbfgs.h"

#include <algorithm>
#include <cmath>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/nn/utils.h"
#include "lacuna/ops/factories.h"
#include "optim/checks.h"
#include "optim/line_search.h"
#include "optim/master.h"
#include "optim/state_reader.h"
#include "support/duplicates.h"
#include "support/replicas.h"
#include "support/widened.h"

namespace lacuna::optim {
namespace {

constexpr const char* kStrongWolfe = "strong_wolfe";
/// A secant that curves less would make the estimate of the Hessian nearly singular.
constexpr double kLeastCurvature = 1e-10;

class Backup {
 public:
  explicit Backup(const Tensor& tensor)
      : tensor_(tensor.detach()), copy_(tensor.clone()), version_(tensor._version()) {}

  /// A tensor that has not been written may not be writable, and is left alone.
  void restore() const {
    if (tensor_._version() != version_) tensor_.copy_(copy_);
  }

 private:
  Tensor tensor_;
  Tensor copy_;
  int64_t version_;
};

double inner(const Tensor& a, const Tensor& b) {
  // Below this, terms that underflow in float32 could matter.
  constexpr double kLeastReliable = 1e-25;
  const auto product = a.dot(b).item<double>();
  if (std::isfinite(product) && std::abs(product) > kLeastReliable) return product;
  return a.to(kFloat64).dot(b.to(kFloat64)).item<double>();
}

double largest(const Tensor& vector) {
  return vector.numel() == 0 ? 0 : vector.abs().max().item<double>();
}

/// The gradient of each element of `parameters_to_vector`.
Tensor flat_gradient(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> parts;
  for (const Tensor& parameter : parameters) {
    const Tensor& grad = parameter.grad();
    if (!grad.defined()) {
      parts.push_back(zeros_like(elements_of(parameter)));
    } else {
      const Tensor wide = upcast_entries(grad);
      parts.push_back(is_dense(parameter)
                          ? wide.to_dense()
                          : gradient_on(independent_entries(parameter.detach()), wide));
      parts.back() = parts.back().to(state_dtype(parameter));
    }
  }
  return widened(nn::utils::parameters_to_vector(parts));
}

}  // namespace

void LBFGSOptions::map_numbers(const NumberMap& map) {
  // An absent or impossible count is -1.
  const auto count = [&](const char* name, int64_t value) {
    return static_cast<int64_t>(std::clamp(map(name, static_cast<double>(value)), -1.0, 0x1p62));
  };
  lr_ = map("lr", lr_);
  max_iter_ = count("max_iter", max_iter_);
  const int64_t evaluations = count("max_eval", max_eval_.value_or(-1));
  max_eval_ = evaluations >= 0 ? std::optional(evaluations) : std::nullopt;
  tolerance_grad_ = map("tolerance_grad", tolerance_grad_);
  tolerance_change_ = map("tolerance_change", tolerance_change_);
  history_size_ = count("history_size", history_size_);
  const bool searches = map(kStrongWolfe, line_search_fn_.has_value()) != 0;
  line_search_fn_ = searches ? std::optional(kStrongWolfe) : std::nullopt;
}

void LBFGSOptions::check(const char* optimizer) const {
  check_not_negative(optimizer,
                     {{"lr", lr_}, {"max_iter", max_iter_}, {"max_eval", max_eval_.value_or(0)}});
  LACUNA_REQUIRE(history_size_ > 0, "{}: history_size is {}, but must be 1 or more.", optimizer,
                 history_size_);
  const std::string search = line_search_fn_.value_or(kStrongWolfe);
  LACUNA_REQUIRE(search == kStrongWolfe, R"({}: line_search_fn is "{}". Pass "{}", or nothing.)",
                 optimizer, search, kStrongWolfe);
}

LBFGS::Secant::Secant(Tensor moved, Tensor changed)
    : move(std::move(moved)), change(std::move(changed)), curvature(inner(move, change)) {}

LBFGS::LBFGS(const std::vector<OptimizerParamGroup>& groups, const LBFGSOptions& defaults)
    : Optimizer("LBFGS", groups, defaults.clone()) {
  only_group();
}

const std::vector<Tensor>& LBFGS::only_group() const {
  LACUNA_REQUIRE(
      param_groups_.size() == 1 && !params_of(param_groups_[0]).empty(),
      "LBFGS: there are {} parameter groups, but it needs one that is not empty. Put all "
      "parameters in it.",
      param_groups_.size());
  return params_of(param_groups_[0]);
}

void LBFGS::check_history() const {
  const std::vector<Tensor>& all = only_group();
  if (!history_.grad.defined()) return;
  int64_t count = 0;
  bool fits = true;
  for (size_t i = 0; i < all.size(); ++i) {
    count += elements_of(all[i]).numel();
    fits = fits && (is_dense(all[i]) || same_positions(history_.patterns[i], all[i]));
  }
  LACUNA_REQUIRE(fits && count == history_.grad.numel(),
                 "LBFGS: a parameter has changed its sizes or pattern since the last step, so the "
                 "history no longer fits. Call follow_pattern(), or make a new optimiser.");
}

void LBFGS::follow_pattern(const Tensor& parameter) {
  Optimizer::follow_pattern(parameter);
  history_ = {};
}

void LBFGS::learn_from(const Tensor& grad, int64_t history_size) {
  if (!history_.grad.defined()) return;
  std::vector<Secant>& secants = history_.secants;
  // The parameters may have been converted.
  for (Secant& secant : secants) {
    secant.move = secant.move.to(grad);
    secant.change = secant.change.to(grad);
  }
  Secant latest(history_.move.to(grad), grad - history_.grad.to(grad));
  if (latest.curvature > kLeastCurvature) secants.push_back(std::move(latest));
  if (std::ssize(secants) > history_size)
    secants.erase(secants.begin(), secants.end() - history_size);
}

/// Minus the estimated inverse Hessian times `grad`, by the two-loop recursion.
Tensor LBFGS::direction_for(const Tensor& grad) const {
  const std::vector<Secant>& secants = history_.secants;
  Tensor direction = -grad;
  if (secants.empty()) return direction;
  std::vector<double> shares(secants.size());
  for (size_t i = secants.size(); i-- > 0;) {
    shares[i] = inner(secants[i].move, direction) / secants[i].curvature;
    direction.add_(secants[i].change, -shares[i]);
  }
  direction.mul_(secants.back().curvature / inner(secants.back().change, secants.back().change));
  for (size_t i = 0; i < secants.size(); ++i) {
    direction.add_(secants[i].move,
                   shares[i] - inner(secants[i].change, direction) / secants[i].curvature);
  }
  return direction;
}

Tensor LBFGS::step(const LossClosure& closure) {
  LACUNA_REQUIRE(closure,
                 "LBFGS: step has no closure. Pass one that computes the loss and gradients.");
  const NoGradGuard no_grad;
  check_step();
  check_history();
  // The closure runs between the writes, so a step that fails has to go back.
  History history = history_;
  States states = states_;
  std::vector<Backup> backups;
  for (const Tensor& parameter : only_group()) {
    backups.emplace_back(values_of(parameter));
    const State* state = find_state(parameter);
    if (state != nullptr && state->master.defined()) backups.emplace_back(state->master);
  }
  try {
    return iterate(closure);
  } catch (...) {
    history_ = std::move(history);
    states_ = std::move(states);
    for (const Backup& backup : backups) backup.restore();
    throw;
  }
}

Tensor LBFGS::iterate(const LossClosure& closure) {
  const std::vector<Tensor>& all = only_group();
  const auto& options = static_cast<const LBFGSOptions&>(param_groups_[0].options());
  const int64_t max_eval = options.max_eval().value_or(options.max_iter() + options.max_iter() / 4);

  Tensor first_loss;
  int64_t evaluations = 0;
  const auto measure = [&]() -> Probe {
    const Tensor loss = evaluate(closure);
    if (evaluations++ == 0) first_loss = loss;
    const double value =
        mean_over_replicas("LBFGS::step", all, loss.item<double>(), RankWeights::AsForGradients);
    return {0, value, 0, flat_gradient(all)};
  };

  Probe here = measure();
  check_parameters_in_use();
  for (int64_t iteration = 1; iteration <= options.max_iter(); ++iteration) {
    if (largest(here.grad) <= options.tolerance_grad()) break;
    // Nothing is known of the scale at first, so that move is kept short.
    const double distance =
        options.lr() * (history_.grad.defined()
                            ? 1
                            : std::min(1.0, 1 / here.grad.abs().sum(kFloat64).item<double>()));
    learn_from(here.grad, options.history_size());
    const Tensor direction = direction_for(here.grad);
    const Probe start = {0, here.loss, inner(here.grad, direction), here.grad};
    history_.grad = here.grad;
    history_.move = zeros_like(direction);
    history_.patterns.clear();
    for (const Tensor& parameter : all)
      history_.patterns.push_back(is_dense(parameter) ? Tensor() : parameter.detach());
    if (!(start.slope <= -options.tolerance_change())) break;

    std::vector<Tensor> precise;
    precise.reserve(all.size());
    for (const Tensor& parameter : all)
      precise.push_back(with_stored_values(parameter, precise_values(parameter)));
    const Tensor origin = nn::utils::parameters_to_vector(precise);
    const auto go = [&](double to) {
      nn::utils::vector_to_parameters(origin.add(direction, to), precise);
      for (size_t i = 0; i < all.size(); ++i) {
        if (needs_master(all[i])) values_of(all[i]).copy_(values_of(precise[i]));
      }
      history_.move = direction * to;
    };
    const auto probe = [&](double to) -> Probe {
      go(to);
      const Probe found = measure();
      return {to, found.loss, inner(found.grad, direction), found.grad};
    };
    if (options.line_search_fn()) {
      here = strong_wolfe(probe, start, distance, options.tolerance_change() / largest(direction));
      go(here.distance);
    } else if (iteration < options.max_iter()) {
      here = probe(distance);
    } else {
      go(distance);
    }
    if (evaluations >= max_eval || largest(history_.move) <= options.tolerance_change() ||
        std::abs(here.loss - start.loss) < options.tolerance_change())
      break;
  }
  return first_loss;
}

Stateful::StateDict LBFGS::state_dict() const {
  check_history();
  StateDict saved = Optimizer::state_dict();
  if (!history_.grad.defined()) return saved;
  saved.insert("history.size", saved_count(std::ssize(history_.secants)));
  saved.insert("history.move", history_.move.clone());
  saved.insert("history.grad", history_.grad.clone());
  for (size_t i = 0; i < history_.secants.size(); ++i) {
    saved.insert(message("history.{}.move", i), history_.secants[i].move.clone());
    saved.insert(message("history.{}.change", i), history_.secants[i].change.clone());
  }
  for (size_t i = 0; i < history_.patterns.size(); ++i) {
    if (history_.patterns[i].defined())
      saved.insert(message("state.{}.pattern", i), saved_pattern(history_.patterns[i]));
  }
  return saved;
}

std::function<void()> LBFGS::prepare_load(StateReader& reader) {
  const std::vector<Tensor>& all = only_group();
  std::function<void()> load_options = Optimizer::prepare_load(reader);
  History history;
  if (reader.has("history.size")) {
    int64_t count = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      const Tensor& pattern = history.patterns.emplace_back(
          is_dense(all[i]) ? Tensor() : reader.pattern(message("state.{}.pattern", i), all[i]));
      count += elements_of(pattern.defined() ? pattern : all[i]).numel();
    }
    const auto vector = [&](const std::string& name) {
      return reader.array("history." + name, count, all[0].device());
    };
    history.move = vector("move");
    history.grad = vector("grad");
    for (int64_t i = 0, size = reader.count("history.size"); i < size; ++i) {
      const Tensor move = vector(message("{}.move", i));
      history.secants.emplace_back(move, vector(message("{}.change", i)).to(move));
    }
  }
  return [this, load_options, history = std::move(history)]() mutable {
    load_options();
    history_ = std::move(history);
  };
}

}  // namespace lacuna::optim
