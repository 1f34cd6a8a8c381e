#include "lacuna/optim/optimizer.h"

#include <algorithm>
#include <atomic>
#include <typeinfo>
#include <unordered_set>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/nn/utils.h"
#include "lacuna/ops/factories.h"
#include "optim/checks.h"
#include "optim/master.h"
#include "optim/state_reader.h"
#include "support/check.h"
#include "support/duplicates.h"

namespace lacuna::optim {
namespace {

Tensor new_buffer(const Tensor& values, double initial) {
  return full_like(values, initial, state_dtype(values));
}

/// Whether nothing but its parameter group holds `parameter`.
bool is_orphan(const Tensor& parameter) { return parameter.getIntrusivePtr().use_count() == 1; }

/// Atomic, since threads may read an optimiser together.
void mark(bool& flag) { std::atomic_ref(flag).store(true, std::memory_order_relaxed); }

}  // namespace

const std::vector<Tensor>& OptimizerParamGroup::params() const {
  mark(is_read_);
  return params_;
}

OptimizerOptions& OptimizerParamGroup::options() const {
  LACUNA_REQUIRE(has_options(),
                 "options: this parameter group has none until it is added to an optimiser.");
  return *options_;
}

Optimizer::Optimizer(const char* name, const std::vector<OptimizerParamGroup>& groups,
                     std::unique_ptr<OptimizerOptions> defaults)
    : name_(name), defaults_(std::move(defaults)) {
  for (const OptimizerParamGroup& group : groups) add_param_group(group);
}

void Optimizer::check_group(const OptimizerParamGroup& group) const {
  const OptimizerOptions& options = group.options();
  const OptimizerOptions& expected = defaults();
  LACUNA_REQUIRE(typeid(options) == typeid(expected),
                 "{0}: a parameter group has another optimiser's options. Give it {0}Options.",
                 name_);
  options.check(name_);
}

void Optimizer::add_param_group(OptimizerParamGroup group) {
  if (!group.has_options()) group.set_options(defaults_->clone());
  check_group(group);
  std::unordered_set<const TensorImpl*> seen;
  for (const OptimizerParamGroup& known : param_groups_) {
    for (const Tensor& parameter : known.params_) seen.insert(&parameter.impl());
  }
  for (const Tensor& parameter : group.params_) {
    LACUNA_REQUIRE(parameter.defined() && parameter.is_leaf(),
                   "{}: a parameter is undefined or not a leaf, so it would never get a gradient. "
                   "Call requires_grad_() last, after to() and the like.",
                   name_);
    LACUNA_REQUIRE(seen.insert(&parameter.impl()).second,
                   "{}: a parameter of sizes {} is listed twice. List each once.", name_,
                   parameter.sizes());
  }
  group.is_read_ = false;
  param_groups_.push_back(std::move(group));
}

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  for (const OptimizerParamGroup& group : param_groups_) {
    if (std::ranges::any_of(group.params_, is_orphan)) mark(group.is_read_);
    all.insert(all.end(), group.params_.begin(), group.params_.end());
  }
  return all;
}

void Optimizer::zero_grad(bool set_to_none) const {
  for (const OptimizerParamGroup& group : param_groups_)
    nn::utils::zero_grad(group.params_, set_to_none);
}

void Optimizer::check_state(const Tensor& parameter) const {
  const State* state = find_state(parameter);
  if (state == nullptr) return;
  const Tensor& former = is_dense(parameter) ? state->buffers[0] : state->pattern;
  LACUNA_REQUIRE(
      !former.defined() || same_positions(former, parameter),
      "{}: a parameter, now of sizes {}, has changed its sizes or pattern since the last "
      "step, so its state no longer fits. Call follow_pattern() after a change of "
      "pattern, or make a new optimiser.",
      name_, parameter.sizes());
}

const Optimizer::State* Optimizer::find_state(const Tensor& parameter) const {
  const auto known = states_.find(&parameter.impl());
  return known != states_.end() && !known->second.is_reserved ? &known->second : nullptr;
}

Tensor Optimizer::evaluate(const LossClosure& closure) {
  if (!closure) return {};
  const AutoGradMode with_grad(true);
  return closure();
}

void Optimizer::check_step() const {
  for (const OptimizerParamGroup& group : param_groups_) {
    check_group(group);
    for (const Tensor& parameter : group.params_) {
      const Tensor& grad = parameter.grad();
      if (!grad.defined()) continue;
      LACUNA_REQUIRE(grad.sizes() == parameter.sizes() && grad.device() == parameter.device() &&
                         grad.is_floating_point(),
                     "{}: a parameter has sizes {} on {}, but its gradient is {} {} on {}. Call "
                     "zero_grad() and backward() again.",
                     name_, parameter.sizes(), parameter.device(), grad.dtype(), grad.sizes(),
                     grad.device());
      check_state(parameter);
    }
  }
}

void Optimizer::check_parameters_in_use() {
  bool is_empty = true;
  bool has_orphan = false;
  bool has_gradient = false;
  for (const OptimizerParamGroup& group : param_groups_) {
    for (const Tensor& parameter : group.params_) {
      is_empty = false;
      if (is_orphan(parameter) && !group.is_read_) {
        has_orphan = true;
        has_gradient = has_gradient || parameter.grad().defined();
      } else if (parameter.requires_grad() || parameter.grad().defined()) {
        had_orphaned_parameters_ = false;
        return;
      }
    }
  }
  LACUNA_REQUIRE(!is_empty,
                 "{}: there are no parameters to step. Register the model's parameters and "
                 "submodules before passing its parameters().",
                 name_);
  // An orphan can get no new gradient, but the one that it has may still be waiting for its step.
  LACUNA_REQUIRE(
      !has_orphan || (has_gradient && !had_orphaned_parameters_),
      "{}: the parameters to train belong to nothing but the optimiser, so the model or its "
      "parameters have been replaced. Make a new optimiser, or call add_param_group.",
      name_);
  had_orphaned_parameters_ = has_orphan;
}

Optimizer::State Optimizer::state_with_master(const Tensor& parameter) const {
  const auto known = states_.find(&parameter.impl());
  State state = known != states_.end() ? known->second : State();
  state.is_reserved = false;
  if (needs_master(parameter)) {
    state.master = fitted_master(state.master, state.master_entries, parameter);
    state.master_entries = is_dense(parameter) ? Tensor() : parameter.detach();
  } else {
    state.master = state.master_entries = Tensor();
  }
  return state;
}

Optimizer::State Optimizer::next_state(State state, const Tensor& coalesced,
                                       const OptimizerOptions& options) const {
  const Tensor values = values_of(coalesced);
  const Buffers wanted = buffers(options);
  for (size_t i = 0; i < kMaxBuffers; ++i) {
    Tensor& buffer = state.buffers[i];
    if (wanted[i].name == nullptr) {
      buffer.reset();
    } else if (!buffer.defined()) {
      buffer = new_buffer(values, wanted[i].initial);
    } else {
      // The parameter may have been converted, or the buffer loaded.
      buffer = suited_to(buffer, values);
    }
  }
  state.pattern =
      !is_dense(coalesced) && state.buffers[0].defined() ? coalesced.detach() : Tensor();
  ++state.steps;
  return state;
}

Optimizer::State& Optimizer::advance(const Tensor& parameter, const Tensor& coalesced,
                                     const OptimizerOptions& options) {
  return states_[&parameter.impl()] = next_state(state_with_master(parameter), coalesced, options);
}

void Optimizer::reserve_masters() {
  for (const OptimizerParamGroup& group : param_groups_) {
    for (const Tensor& parameter : group.params_) {
      if (!needs_master(parameter) || !is_dense(parameter) || !parameter.requires_grad()) continue;
      State state = state_with_master(parameter);
      state.is_reserved = find_state(parameter) == nullptr;
      states_[&parameter.impl()] = std::move(state);
    }
  }
}

Tensor Optimizer::precise_values(const Tensor& parameter) {
  if (!needs_master(parameter)) return values_of(parameter);
  const NoGradGuard no_grad;
  const State& state = states_[&parameter.impl()] = state_with_master(parameter);
  return state.master.copy_(synced_master(state.master, parameter));
}

std::optional<Optimizer::State> Optimizer::state_on_pattern(const Tensor& parameter,
                                                            const Tensor& entries) const {
  const auto group = std::ranges::find_if(param_groups_, [&](const OptimizerParamGroup& each) {
    return std::ranges::any_of(each.params_, [&](const Tensor& t) { return t.is_same(parameter); });
  });
  LACUNA_REQUIRE(group != param_groups_.end(),
                 "follow_pattern: the tensor is no parameter of this {}. Pass one that is.", name_);
  const State* known = find_state(parameter);
  if (known == nullptr || !known->pattern.defined() ||
      known->pattern.impl().pattern() == entries.impl().pattern())
    return std::nullopt;

  State state = *known;
  const Tensor former = state.pattern.to(entries.device());
  state.pattern = independent_entries(entries.detach());
  const auto moved = [&](const Tensor& values) {
    return gradient_on(state.pattern, former.with_values(values.to(former.device())))._values();
  };
  const Tensor stayed = moved(ones_like(former._values())) != 0;
  const Buffers wanted = buffers(group->options());
  for (size_t i = 0; i < kMaxBuffers; ++i) {
    Tensor& buffer = state.buffers[i];
    if (buffer.defined()) buffer = where(stayed, moved(buffer), wanted[i].initial);
  }
  return state;
}

void Optimizer::follow_pattern(const Tensor& parameter) {
  if (std::optional<State> state = state_on_pattern(parameter, parameter))
    states_.at(&parameter.impl()) = std::move(*state);
}

Optimizer::StateDict Optimizer::state_dict() const {
  StateDict saved;
  size_t number = 0;
  for (size_t index = 0; index < param_groups_.size(); ++index) {
    const OptimizerParamGroup& group = param_groups_[index];
    check_group(group);
    saved.insert(message("param_groups.{}.size", index), saved_count(std::ssize(group.params_)));
    group.options().map_numbers([&](const char* name, double value) {
      saved.insert(message("param_groups.{}.{}", index, name), saved_number(value));
      return value;
    });
    const Buffers wanted = buffers(group.options());
    for (const Tensor& parameter : group.params_) {
      const std::string prefix = message("state.{}.", number++);
      const State* known = find_state(parameter);
      if (known == nullptr) continue;
      check_state(parameter);
      const State& state = *known;
      saved.insert(prefix + "step", saved_count(state.steps));
      if (state.master.defined() && needs_master(parameter)) {
        saved.insert(prefix + "master",
                     fitted_master(state.master, state.master_entries, parameter).clone());
      }
      if (wanted[0].name == nullptr) continue;
      const Tensor merged =
          is_dense(parameter) ? parameter : independent_entries(parameter.detach());
      if (!is_dense(merged)) saved.insert(prefix + "pattern", saved_pattern(merged));
      for (size_t i = 0; i < kMaxBuffers; ++i) {
        if (wanted[i].name == nullptr) continue;
        // An option that needs this buffer may have been set since the last step.
        saved.insert(prefix + wanted[i].name,
                     state.buffers[i].defined() ? state.buffers[i].clone()
                                                : new_buffer(values_of(merged), wanted[i].initial));
      }
    }
  }
  return saved;
}

Optimizer::State Optimizer::read_state(StateReader& reader, const std::string& prefix,
                                       const Tensor& parameter,
                                       const OptimizerOptions& options) const {
  State state;
  state.steps = reader.count(prefix + "step");
  if (reader.has(prefix + "master")) {
    state.master =
        reader.array(prefix + "master", values_of(parameter).sizes(), parameter.device());
    if (!is_dense(parameter)) state.master_entries = parameter.detach();
  }
  const Buffers wanted = buffers(options);
  if (wanted[0].name == nullptr) return state;
  if (!is_dense(parameter)) state.pattern = reader.pattern(prefix + "pattern", parameter);
  const Tensor values = is_dense(parameter) ? parameter : state.pattern._values();
  for (size_t i = 0; i < kMaxBuffers; ++i) {
    if (wanted[i].name != nullptr)
      state.buffers[i] = reader.array(prefix + wanted[i].name, values.sizes(), parameter.device());
  }
  return state;
}

std::function<void()> Optimizer::prepare_load(StateReader& reader) {
  std::vector<OptimizerParamGroup> groups = param_groups_;
  States states;
  size_t number = 0;
  for (size_t index = 0; index < groups.size(); ++index) {
    const OptimizerParamGroup& group = groups[index];
    const std::string key = message("param_groups.{}.", index);
    const int64_t size = reader.count(key + "size");
    LACUNA_REQUIRE(size == std::ssize(group.params_),
                   "load_state_dict: \"{}size\" is {}, but that group has {} parameters. Load a "
                   "state that was saved for this model.",
                   key, size, group.params_.size());
    group.options().map_numbers(
        [&](const char* name, double) { return reader.number(key + name); });
    group.options().check(message("load_state_dict, \"param_groups.{}\"", index).c_str());
    for (const Tensor& parameter : group.params_) {
      const std::string prefix = message("state.{}.", number++);
      if (reader.has(prefix + "step"))
        states[&parameter.impl()] = read_state(reader, prefix, parameter, group.options());
    }
  }
  return [this, groups = std::move(groups), states = std::move(states)]() mutable {
    // Into the options that are there, since callers may hold references to them.
    for (size_t index = 0; index < groups.size(); ++index) {
      std::unordered_map<std::string, double> loaded;
      groups[index].options().map_numbers(
          [&](const char* name, double value) { return loaded[name] = value; });
      param_groups_[index].options().map_numbers(
          [&](const char* name, double) { return loaded[name]; });
    }
    states_ = std::move(states);
  };
}

}  // namespace lacuna::optim
