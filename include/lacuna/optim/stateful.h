#pragma once

#include <functional>
#include <string>

#include "lacuna/core/ordered_dict.h"
#include "lacuna/core/tensor.h"

namespace lacuna::optim {

class StateReader;

/// The base of what a resumed run needs besides its model: optimisers, schedulers and
/// `PruneAndRegrow`.
class Stateful {
 public:
  using StateDict = OrderedDict<std::string, Tensor>;

  virtual ~Stateful() = default;

  /// A copy of all state. Numbers are 0-dim tensors, and patterns are sparse tensors of bools.
  virtual StateDict state_dict() const = 0;
  /// Copies `state` in. If a tensor is missing, left over or does not fit, it raises, names the
  /// tensor and changes nothing. Load the model first, since its patterns must be the state's.
  void load_state_dict(const StateDict& state) { stage_state_dict(state)(); }
  /// Checks and copies `state`, but changes nothing until you call the result, once. So several
  /// objects can load all together or not at all.
  [[nodiscard]] std::function<void()> stage_state_dict(const StateDict& state);

 protected:
  /// Reads and checks all state, and returns the action that puts it in place, which cannot fail.
  virtual std::function<void()> prepare_load(StateReader& reader) = 0;
};

}  // namespace lacuna::optim
