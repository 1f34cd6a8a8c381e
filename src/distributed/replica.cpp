#include "distributed/replica.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "distributed/bucket.h"
#include "lacuna/autograd/grad_mode.h"
#include "lacuna/nn/embedding.h"
#include "support/check.h"
#include "support/replicas.h"

namespace lacuna::distributed {
namespace {

template <class Table>
bool has_max_norm(const nn::Module& module) {
  const auto* table = dynamic_cast<const Table*>(&module);
  return table != nullptr && table->options.max_norm().has_value();
}

void check_no_max_norm(const nn::Module& module) {
  LACUNA_REQUIRE_STATE(
      !has_max_norm<nn::EmbeddingImpl>(module) && !has_max_norm<nn::EmbeddingBagImpl>(module),
      "{}: an embedding has max_norm, so each rank would rewrite other rows of it. Leave that "
      "out, and call embedding_renorm_ on all ranks with the indices of the whole batch.",
      kDataParallel);
}

class LiveReplicas {
 public:
  static LiveReplicas& instance() {
    // Never destroyed, since an optimiser may step during the program's exit.
    static LiveReplicas& all = *new LiveReplicas();
    return all;
  }

  void add(const std::shared_ptr<Replica>& replica) {
    const std::lock_guard lock(mutex_);
    std::erase_if(replicas_, [](const auto& known) { return known.expired(); });
    replicas_.push_back(replica);
  }

  /// Null if none has any of `parameters`.
  std::shared_ptr<Replica> owner_of(TensorList parameters) {
    // A copy, since the loop may come to free a replica, which must not happen under the lock.
    const std::vector<std::weak_ptr<Replica>> all = [this] {
      const std::lock_guard lock(mutex_);
      return replicas_;
    }();
    for (const std::weak_ptr<Replica>& known : all) {
      std::shared_ptr<Replica> replica = known.lock();
      const auto is_its = [&](const Tensor& tensor) { return replica->drift.watches(tensor); };
      if (replica && std::ranges::any_of(parameters, is_its)) return replica;
    }
    return nullptr;
  }

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<Replica>> replicas_;
};

double mean_over_ranks(const char* op, TensorList parameters, double value, RankWeights weighing) {
  const std::shared_ptr<Replica> replica = LiveReplicas::instance().owner_of(parameters);
  if (!replica || replica->no_syncs > 0) return value;
  const RankMetadata metadata = replica->group.channel().run(
      {.op = op,
       .terms = replica->title,
       .metadata = {std::bit_cast<int64_t>(value),
                    weighing == RankWeights::Equal ? 1 : replica->weight}});
  const std::vector<int64_t> bits = metadata.column(0);
  const std::vector<int64_t> weights = metadata.column(1);
  const double total = std::reduce(weights.begin(), weights.end(), 0.0);
  // A value that the program has averaged itself stays as it is.
  if (total == 0 || std::ranges::min(bits) == std::ranges::max(bits))
    return std::bit_cast<double>(bits[0]);
  double mean = 0;
  for (size_t rank = 0; rank < bits.size(); ++rank) {
    if (weights[rank] > 0)
      mean += std::bit_cast<double>(bits[rank]) * (static_cast<double>(weights[rank]) / total);
  }
  return mean;
}

}  // namespace

std::shared_ptr<Replica> Replica::make(std::shared_ptr<nn::Module> module,
                                       const ProcessGroup& group,
                                       const DistributedDataParallelOptions& options) {
  auto replica = std::make_shared<Replica>(std::move(module), group, options);
  LiveReplicas::instance().add(replica);
  replica_averager = mean_over_ranks;
  return replica;
}

Replica::Replica(std::shared_ptr<nn::Module> its_module, const ProcessGroup& its_group,
                 const DistributedDataParallelOptions& its_options)
    : module(std::move(its_module)), group(its_group), options(its_options) {
  group.together(kDataParallel, [this] { start_from_rank_0(); });
}

void Replica::mark(const DriftCheck::Gradients& gradients) {
  drift.mark(parameters, gradients);
  buffers.mark(synced_buffers());
}

void Replica::start_from_rank_0() {
  LACUNA_REQUIRE(module, "{}: the module is null. Construct it first.", kDataParallel);
  LACUNA_REQUIRE(options.bucket_cap_mb() >= 0, "{}: bucket_cap_mb is {}, but must be 0 or more.",
                 kDataParallel, options.bucket_cap_mb());
  module->apply([](nn::Module& part) { check_no_max_norm(part); });
  parameters = module->named_parameters();
  const nn::Module::Tensors state = synced_buffers();
  group.channel().run({.op = kDataParallel,
                       .terms = message("with bucket_cap_mb {}", options.bucket_cap_mb()) +
                                describe_all(parameters) + describe_all(state),
                       .remedy = "Wrap the same model, with the same options, on all ranks."});
  title = message("of model {}", group.channel().next_number());
  const NoGradGuard no_grad;
  for (const auto& item : parameters) group.broadcast(*item);
  for (const auto& item : state) group.broadcast(*item);
  mark({});
}

}  // namespace lacuna::distributed
