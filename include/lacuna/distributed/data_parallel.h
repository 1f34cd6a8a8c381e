#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "lacuna/core/option.h"
#include "lacuna/distributed/process_group.h"
#include "lacuna/nn/module.h"
#include "lacuna/random.h"

namespace lacuna::distributed {

class Replica;

struct DistributedDataParallelOptions {
  /// Gradients are exchanged in buckets of about this many MiB, each as soon as it is complete.
  LACUNA_OPTION(double, bucket_cap_mb) = 25;
  /// Whether all ranks get rank 0's buffers: at the start, and with each exchange of gradients if
  /// any rank has written them since the last.
  LACUNA_OPTION(bool, broadcast_buffers) = true;
};

/// What `DistributedDataParallel` does whatever its module is.
class DataParallelBase {
 public:
  /// While one lives, backward passes add to this rank's gradients and exchange nothing.
  class [[nodiscard]] NoSync {
   public:
    explicit NoSync(std::shared_ptr<Replica> replica);
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;
    ~NoSync();

   private:
    std::shared_ptr<Replica> replica_;
  };

  NoSync no_sync() const { return NoSync(replica_); }

  /// This rank's weight in the mean from now on: at first 1. If each rank's loss is a mean over its
  /// samples, their number gives the gradients of one process. At 0 this rank's are ignored, even
  /// if they are NaN, and if all ranks weigh 0, the gradients stay as they were.
  ///
  /// A pass through a `PartitionedMatrix` mixes the ranks' gradients, so it needs equal weights.
  /// While `no_sync` builds up gradients, the ranks' weights must keep their ratios.
  void set_weight(int64_t weight) const;
  int64_t weight() const;
  /// Stands in for `backward` on a rank that has no loss, or one that reaches no parameter.
  void synchronize() const;

  const ProcessGroup& process_group() const;
  nn::Module& wrapped() const;

 protected:
  DataParallelBase(std::shared_ptr<nn::Module> module, const ProcessGroup& group,
                   const DistributedDataParallelOptions& options);

  /// A random sequence for one forward pass of this rank.
  RandomState own_random_state() const;

 private:
  std::shared_ptr<Replica> replica_;
  std::shared_ptr<const void> interceptor_;
};

/// Keeps the replicas of a module equal on all ranks. It starts them from rank 0's parameters and
/// patterns. Then, for as long as it or a copy lives, each `backward` that reaches a parameter
/// ends with every `grad()` being the mean over the ranks of what it would have been.
///
/// A rank without a gradient for a parameter counts as zero, and if none has one, it stays
/// undefined. Sparse gradients stay sparse. A pass that raises on one rank raises on all, and
/// changes no gradient on any. So does one that finds that the ranks' parameters have come to
/// differ.
///
/// Each pass finds that by comparing checksums. Of a table with sparse gradients it reads the rows
/// of this pass and the last, and now and then all of them. It looks at frozen parameters and
/// buffers only after a write, and a write through `data_ptr` does not count. Machines whose
/// processors round a step differently would drift apart, and so raise too.
///
/// Rarer cases:
/// - A sparse gradient becomes dense if it is dense on any rank.
/// - A tied parameter is exchanged once.
/// - `autograd::grad` is local, and `backward` with `create_graph` raises.
/// - Wrapping an embedding with `max_norm` raises, as each rank would rewrite other rows. Call
///   `embedding_renorm_` on all ranks, with the whole batch.
/// - While a `PartitionedMatrix` exists, the exchange waits for the end of backward.
template <std::derived_from<nn::Module> Impl>
class DistributedDataParallel : public DataParallelBase {
 public:
  DistributedDataParallel(const std::shared_ptr<Impl>& model, const ProcessGroup& group,
                          const DistributedDataParallelOptions& options = {})
      : DataParallelBase(model, group, options) {}
  DistributedDataParallel(const nn::ModuleHolder<Impl>& model, const ProcessGroup& group,
                          const DistributedDataParallelOptions& options = {})
      : DataParallelBase(model.ptr(), group, options) {}

  Impl& module() const { return static_cast<Impl&>(wrapped()); }
  Impl* operator->() const { return &module(); }

  /// The module's `forward`, which exchanges nothing. In training it draws other random numbers
  /// on each rank, and the program's own sequence moves on by one draw, alike on all.
  template <class... Args>
  decltype(auto) forward(Args&&... args) const {
    std::optional<LocalRandomScope> scope;
    if (module().is_training()) scope.emplace(own_random_state());
    return module().forward(std::forward<Args>(args)...);
  }
  template <class... Args>
  decltype(auto) operator()(Args&&... args) const {
    return forward(std::forward<Args>(args)...);
  }
};

}  // namespace lacuna::distributed
