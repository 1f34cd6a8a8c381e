#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/nn/sparse_linear.h"
#include "lacuna/optim/optimizer.h"

namespace lacuna::optim {

/// Where new entries go.
enum class Growth : uint8_t {
  /// Where the gradient is largest (Evci and others, 2020).
  RigL,
  /// At random (Mocanu and others, 2018).
  SET,
};

struct PruneAndRegrowOptions {
  PruneAndRegrowOptions(int64_t end_step) : end_step_(end_step) {}

  /// From this step on, the patterns stay as they are. Three quarters of the run is usual.
  LACUNA_OPTION(int64_t, end_step);
  LACUNA_OPTION(Growth, growth) = Growth::RigL;
  /// The steps from one change to the next.
  LACUNA_OPTION(int64_t, interval) = 100;
  /// The fraction of each layer's entries that a change moves. It falls from this to 0 at
  /// `end_step`, along half a cosine.
  LACUNA_OPTION(double, fraction) = 0.3;
};

/// Learns the patterns of `SparseLinear` layers while they train, at a constant number of entries:
/// every so often it drops the smallest weights, and stores zeros at as many other places. The
/// entries that stay keep their state in the optimiser, which must outlive this.
///
/// A blocked layout moves whole blocks, ranked by the sum of their magnitudes. For RigL, each layer
/// keeps its input and its output's gradient in the step before a change. Their product is formed
/// in bands of about 65,000 elements, or as many as are to be grown, and only the best places are
/// kept. So a change takes the time of one dense gradient, and memory for the stored entries.
class PruneAndRegrow : public Stateful {
 public:
  /// Acts on each `SparseLinear` in `model` whose weight `optimizer` trains.
  PruneAndRegrow(nn::Module& model, Optimizer& optimizer, const PruneAndRegrowOptions& options);

  /// Call it once after each step of the optimiser. Returns whether a change was due. RigL goes by
  /// the backward passes since the last call, and leaves alone a layer that was in none.
  bool step();
  /// The fraction that a change would move after the steps so far.
  double fraction() const;

  StateDict state_dict() const override;

 protected:
  const PruneAndRegrowOptions& options() const { return options_; }
  /// What `weight` becomes, or an undefined tensor to leave it alone. Only RigL records `uses`.
  virtual Tensor regrown(const Tensor& weight, double fraction,
                         const nn::SparseLinearImpl::Uses& uses) const;

 private:
  struct Layer {
    std::shared_ptr<nn::SparseLinearImpl> module;
    /// Null unless the next step needs gradients.
    std::shared_ptr<const nn::SparseLinearImpl::Uses> uses;
  };

  /// Those that have one weight: several if they are tied.
  using Tie = std::vector<Layer>;

  void add_layer(const std::shared_ptr<nn::SparseLinearImpl>& module);
  void regrow(double fraction) const;
  bool is_due(int64_t step) const;
  double fraction_at(int64_t step) const;
  void go_to(int64_t step);
  std::function<void()> prepare_load(StateReader& reader) override;

  Optimizer* optimizer_;
  PruneAndRegrowOptions options_;
  std::vector<Tie> ties_;
  int64_t step_count_ = 0;
};

}  // namespace lacuna::optim
