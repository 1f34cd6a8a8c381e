#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lacuna/core/tensor.h"
#include "lacuna/ops/updates.h"
#include "lacuna/optim/options.h"
#include "lacuna/optim/stateful.h"

namespace lacuna {
class UpdateBatch;
struct UpdateReplay;
}  // namespace lacuna

namespace lacuna::optim {

/// Parameters that share options. Without its own, a group takes the optimiser's defaults.
class OptimizerParamGroup {
 public:
  OptimizerParamGroup(std::vector<Tensor> params, std::unique_ptr<OptimizerOptions> options = {})
      : params_(std::move(params)), options_(std::move(options)) {}
  OptimizerParamGroup(const OptimizerParamGroup& other)
      : OptimizerParamGroup(other.params_, other.options_ ? other.options_->clone() : nullptr) {}
  OptimizerParamGroup(OptimizerParamGroup&&) = default;
  OptimizerParamGroup& operator=(OptimizerParamGroup&&) = default;

  const std::vector<Tensor>& params() const;
  bool has_options() const { return options_ != nullptr; }
  OptimizerOptions& options() const;
  void set_options(std::unique_ptr<OptimizerOptions> options) { options_ = std::move(options); }

 private:
  friend class Optimizer;

  std::vector<Tensor> params_;
  std::unique_ptr<OptimizerOptions> options_;
  /// Whether the user may be reaching the parameters through the optimiser.
  mutable bool is_read_ = false;
};

/// The base of optimisers. A sparse parameter is updated at its stored entries, exactly as a dense
/// one would be there, and has state for those alone. A dense parameter may have a sparse gradient.
///
/// The duplicates of an uncoalesced parameter share the change of their sum equally, which costs
/// several more passes. In an edge list each edge takes its own step.
///
/// Steps on a float16 or bfloat16 parameter add up in float32 master values, which are part of the
/// state. Where a write has changed the parameter, the next step starts from what was written.
///
/// State is float32 or wider, and a running average that becomes subnormal is rounded to 0. If the
/// square of a gradient is beyond float32, the step is still right, and the state holds minus the
/// root of the mean square.
///
/// The state dict has "param_groups.G.OPTION" for each group, and "state.P.NAME" for each parameter
/// that has been stepped, numbered through all groups.
class Optimizer : public Stateful {
 public:
  using LossClosure = std::function<Tensor()>;

  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// Updates each parameter that has a gradient. If `closure` is given, it runs first and its loss
  /// is returned.
  virtual Tensor step(const LossClosure& closure = nullptr) = 0;
  void zero_grad(bool set_to_none = true) const;

  void add_param_group(OptimizerParamGroup group);
  std::vector<OptimizerParamGroup>& param_groups() { return param_groups_; }
  const std::vector<OptimizerParamGroup>& param_groups() const { return param_groups_; }
  const OptimizerOptions& defaults() const { return *defaults_; }
  /// Those of all groups.
  std::vector<Tensor> parameters() const;

  /// Call this after giving a sparse `parameter` another pattern. Entries that stayed keep their
  /// state, and new ones start afresh.
  virtual void follow_pattern(const Tensor& parameter);

  StateDict state_dict() const override;

 protected:
  static constexpr size_t kMaxBuffers = 3;

  struct Buffer {
    /// Null if the options have no use for this buffer.
    const char* name = nullptr;
    double initial = 0;
  };
  using Buffers = std::array<Buffer, kMaxBuffers>;

  /// What an optimiser remembers of one parameter.
  struct State {
    int64_t steps = 0;
    /// Shaped like the parameter's values.
    std::array<Tensor, kMaxBuffers> buffers;
    /// Of a sparse parameter, a coalesced tensor with the entries that the buffers belong to.
    Tensor pattern;
    /// Of a 16-bit parameter, its stored values in float32, and if it is sparse a tensor with their
    /// entries.
    Tensor master;
    Tensor master_entries;
    /// It has only a master that was made ahead of the first step, and is not saved.
    bool is_reserved = false;
  };
  using States = std::unordered_map<const TensorImpl*, State>;

  Optimizer(const char* name, const std::vector<OptimizerParamGroup>& groups,
            std::unique_ptr<OptimizerOptions> defaults);

  /// The arrays that each parameter needs under `options`. If it needs any, it needs the first.
  virtual Buffers buffers(const OptimizerOptions& /*options*/) const { return {}; }

  /// `group.params()`, for a step. It does not count as the user reading them.
  static const std::vector<Tensor>& params_of(const OptimizerParamGroup& group) {
    return group.params_;
  }
  const char* name() const { return name_; }
  /// Calls `closure`, if there is one, with gradients enabled.
  static Tensor evaluate(const LossClosure& closure);

  /// Raises unless the group's options are this optimiser's, and in range.
  void check_group(const OptimizerParamGroup& group) const;
  /// Raises unless all options are in range, and all gradients and state fit their parameters.
  void check_step() const;
  /// Raises if no step can take effect, as there are no parameters or their model has been
  /// replaced. Call it once in each step.
  void check_parameters_in_use();
  /// Null before the first step of `parameter`.
  const State* find_state(const Tensor& parameter) const;
  /// The state of `parameter`, with a master that fits it if it is 16-bit. The master may still
  /// lack the latest writes.
  State state_with_master(const Tensor& parameter) const;
  /// `state` with one more step counted, and buffers that fit `coalesced`, the parameter with its
  /// duplicates merged. It shares the buffers that already fit.
  State next_state(State state, const Tensor& coalesced, const OptimizerOptions& options) const;
  /// Makes `next_state` the state of `parameter`.
  State& advance(const Tensor& parameter, const Tensor& coalesced, const OptimizerOptions& options);
  /// Makes the masters of dense parameters now, so that even a first step costs only the rows that
  /// it sees.
  void reserve_masters();
  /// The stored values to step, in float32 or wider: the parameter's own, or its master with all
  /// writes taken in. Copy that to the parameter afterwards.
  Tensor precise_values(const Tensor& parameter);
  std::function<void()> prepare_load(StateReader& reader) override;

  std::vector<OptimizerParamGroup> param_groups_;
  States states_;

 private:
  friend class PruneAndRegrow;

  void check_state(const Tensor& parameter) const;
  /// What the state of `parameter` becomes on the pattern of `entries`. Empty if it stays as it is.
  std::optional<State> state_on_pattern(const Tensor& parameter, const Tensor& entries) const;
  State read_state(StateReader& reader, const std::string& prefix, const Tensor& parameter,
                   const OptimizerOptions& options) const;

  const char* name_;
  std::unique_ptr<OptimizerOptions> defaults_;
  /// Whether the last step found that its parameters can get no further gradient.
  bool had_orphaned_parameters_ = false;
};

/// The base of optimisers whose step is a function of `lacuna/ops/updates.h`: one kernel for each
/// parameter. A step that raises changes nothing, and a CUDA graph can capture one.
class FusedOptimizer : public Optimizer {
 public:
  Tensor step(const LossClosure& closure = nullptr) final;

 protected:
  FusedOptimizer(const char* name, const std::vector<OptimizerParamGroup>& groups,
                 std::unique_ptr<OptimizerOptions> defaults)
      : Optimizer(name, groups, std::move(defaults)) {
    reserve_masters();
  }

  /// The hyperparameters of step `number`, which counts from 1. `buffers` names the state tensors
  /// of the matching function, in the order of its arguments.
  virtual UpdateStep hyperparameters(const OptimizerOptions& options, int64_t number) const = 0;

 private:
  /// Expires when the optimiser is destroyed or moved, which a CUDA graph has to know.
  class LifetimeToken {
   public:
    LifetimeToken() = default;
    LifetimeToken(LifetimeToken&& other) noexcept { other.token_.reset(); }
    LifetimeToken& operator=(LifetimeToken&& other) noexcept {
      token_ = other.token_ = nullptr;
      return *this;
    }

    std::weak_ptr<void> weak() { return token_ ? token_ : token_ = std::make_shared<char>(); }

   private:
    std::shared_ptr<void> token_;
  };

  /// Adds the step of one parameter to `batch`, and returns the state that it leads to.
  State add_update(UpdateBatch& batch, size_t group, const Tensor& parameter);
  /// How replays of the graph being captured repeat the step that leads to `next`.
  UpdateReplay replay_of(size_t group, const Tensor& parameter, const State& next);

  LifetimeToken lifetime_;
};

/// The base of optimisers that update each element from its own gradient and state, with ops of
/// their own. Parameters are stepped in turn, so an error leaves the earlier ones stepped.
class ElementwiseOptimizer : public Optimizer {
 public:
  Tensor step(const LossClosure& closure = nullptr) final;

 protected:
  ElementwiseOptimizer(const char* name, const std::vector<OptimizerParamGroup>& groups,
                       std::unique_ptr<OptimizerOptions> defaults)
      : Optimizer(name, groups, std::move(defaults)) {
    reserve_masters();
  }

  /// Updates the dense `values` of one parameter. `grad` may be sparse, and `state` counts this
  /// step. For a 16-bit parameter both are float32, and `values` is rounded into it afterwards.
  virtual void update(const Tensor& values, const Tensor& grad, const State& state,
                      const OptimizerOptions& options) const = 0;

 private:
  void step_parameter(const Tensor& parameter, const OptimizerOptions& options);
};

}  // namespace lacuna::optim
