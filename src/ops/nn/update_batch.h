#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "lacuna/core/tensor.h"
#include "lacuna/ops/updates.h"

namespace lacuna {

/// What each replay of a CUDA graph calls on the host for an update that the graph has captured.
struct UpdateReplay {
  /// Raises if the captured kernel no longer does the right thing.
  std::function<void()> check;
  /// Counts the step, and returns its hyperparameters.
  std::function<UpdateStep()> next_step;
};

/// The arguments of a function of `lacuna/ops/updates.h`.
struct ParameterUpdate {
  UpdateStep step;
  Tensor parameter;
  Tensor grad;
  std::array<Tensor, 3> state;
  Tensor master;
  /// Only during a capture. Without it, every replay uses `step`.
  std::optional<UpdateReplay> replay = {};
};

/// Whether `step` leaves alone the rows that a sparse gradient lacks.
bool is_lazy(const UpdateStep& step);

/// Updates of several parameters that take effect together or not at all. Adding one validates it
/// and allocates what it needs, and only `run` writes.
class UpdateBatch {
 public:
  /// Errors name `op`.
  explicit UpdateBatch(const char* op);
  ~UpdateBatch();

  void add(const ParameterUpdate& update);
  /// For the result of an update that had to be taken on a copy.
  void add_copy(const Tensor& to, const Tensor& from);
  /// It can fail only before its first write.
  void run();

 private:
  struct Launch;
  struct Copy {
    Tensor to;
    Tensor from;
    /// If defined, the rows of `to` that `from` has.
    Tensor rows = {};
  };

  void add_sparse(Launch launch, const Tensor& grad, bool lazy);
  void add_on_gathered_rows(Launch launch, const Tensor& grad);
  void allocate_scratch();

  const char* op_;
  std::vector<Copy> copies_;
  std::vector<Launch> launches_;
};

}  // namespace lacuna
