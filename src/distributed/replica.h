#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "distributed/buffers.h"
#include "distributed/drift.h"
#include "distributed/local_passes.h"
#include "lacuna/distributed/data_parallel.h"

namespace lacuna::distributed {

/// What the copies of one `DistributedDataParallel` share.
class Replica {
 public:
  /// Starts from rank 0's tensors. While it lives, `mean_over_replicas` knows its parameters.
  static std::shared_ptr<Replica> make(std::shared_ptr<nn::Module> module,
                                       const ProcessGroup& group,
                                       const DistributedDataParallelOptions& options);
  Replica(std::shared_ptr<nn::Module> its_module, const ProcessGroup& its_group,
          const DistributedDataParallelOptions& its_options);

  nn::Module::Tensors synced_buffers() const {
    return options.broadcast_buffers() ? module->named_buffers() : nn::Module::Tensors();
  }

  /// Notes that the ranks' parameters and buffers are equal now.
  void mark(const DriftCheck::Gradients& gradients);

  std::shared_ptr<nn::Module> module;
  ProcessGroup group;
  DistributedDataParallelOptions options;
  /// Tells this model from others in the terms of its exchanges.
  std::string title;
  nn::Module::Tensors parameters;
  DriftCheck drift;
  BufferSync buffers;
  /// Threads may run local passes at once.
  std::mutex local_mutex;
  LocalPasses local_passes;
  int64_t weight = 1;
  std::atomic<int> no_syncs = 0;
  std::atomic<bool> is_in_pass = false;

 private:
  void start_from_rank_0();
};

}  // namespace lacuna::distributed
