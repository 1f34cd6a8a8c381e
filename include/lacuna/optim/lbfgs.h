#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/optim/optimizer.h"

namespace lacuna::optim {

struct LBFGSOptions : OptimizerCloneableOptions<LBFGSOptions> {
  LBFGSOptions(double lr = 1) : lr_(lr) {}

  void map_numbers(const NumberMap& map) override;
  void check(const char* optimizer) const override;

  LACUNA_OPTION(double, lr);
  /// The most iterations in one step.
  LACUNA_OPTION(int64_t, max_iter) = 20;
  /// A step starts no iteration after this many evaluations; by default 5/4 of `max_iter`.
  LACUNA_OPTION(std::optional<int64_t>, max_eval);
  /// A step ends once no element of the gradient is larger.
  LACUNA_OPTION(double, tolerance_grad) = 1e-7;
  /// A step ends once the loss or the parameters change by less.
  LACUNA_OPTION(double, tolerance_change) = 1e-9;
  LACUNA_OPTION(int64_t, history_size) = 100;
  /// "strong_wolfe", or nothing to move by `lr` times the direction.
  LACUNA_OPTION(std::optional<std::string>, line_search_fn);
};

/// Limited-memory BFGS (Liu and Nocedal, 1989), on one group of parameters on one device. It holds
/// 2 * history_size vectors, each with a number for every stored element.
class LBFGS final : public Optimizer {
 public:
  explicit LBFGS(const std::vector<OptimizerParamGroup>& groups, const LBFGSOptions& defaults = {});
  explicit LBFGS(std::vector<Tensor> params, const LBFGSOptions& defaults = {})
      : LBFGS({OptimizerParamGroup(std::move(params))}, defaults) {}

  /// `closure` clears the gradients, computes the loss, calls `backward` and returns the loss. It
  /// runs many times, and the result is its first. Under `DistributedDataParallel` the losses of
  /// the ranks are averaged as their gradients are.
  Tensor step(const LossClosure& closure) override;
  /// Forgets the history, which describes the curvature among other entries.
  void follow_pattern(const Tensor& parameter) override;
  StateDict state_dict() const override;

 private:
  /// A move of the parameters, and the change in the gradient that it brought.
  struct Secant {
    Secant(Tensor moved, Tensor changed);

    Tensor move;
    Tensor change;
    /// Their dot product.
    double curvature;
  };

  struct History {
    /// Oldest first.
    std::vector<Secant> secants;
    /// The last move, and the gradient before it. Undefined until there has been one.
    Tensor move;
    Tensor grad;
    /// The entries that each sparse parameter had then, and an undefined tensor for a dense one.
    std::vector<Tensor> patterns;
  };

  const std::vector<Tensor>& only_group() const;
  void check_history() const;
  Tensor iterate(const LossClosure& closure);
  void learn_from(const Tensor& grad, int64_t history_size);
  Tensor direction_for(const Tensor& grad) const;
  std::function<void()> prepare_load(StateReader& reader) override;

  History history_;
};

}  // namespace lacuna::optim
