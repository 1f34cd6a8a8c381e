#include "lacuna/distributed/data_parallel.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "distributed/bucket.h"
#include "distributed/buffers.h"
#include "distributed/drift.h"
#include "distributed/local_passes.h"
#include "distributed/own_random.h"
#include "distributed/replica.h"
#include "distributed/transfer.h"
#include "lacuna/autograd/grad_mode.h"
#include "lacuna/autograd/interception.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

using Leaves = std::unordered_set<const TensorImpl*>;

/// The averaging of one backward pass: an exchange for each bucket, in an order that all ranks
/// share, and a last one that shows that all have come through.
class Reduction final : public autograd::Interception {
 public:
  Reduction(std::shared_ptr<Replica> replica, const Leaves& reached)
      : replica_(std::move(replica)),
        channel_(replica_->group.channel()),
        transaction_(channel_.open_transaction()) {
    replica_->local_passes.follow(replica_->parameters);
    channel_.reporting(kDataParallel, [&] { plan(reached); });
    replica_->is_in_pass = true;
  }
  Reduction(const Reduction&) = delete;
  Reduction& operator=(const Reduction&) = delete;
  ~Reduction() override { replica_->is_in_pass = false; }

  bool take(const Tensor& leaf, const Tensor& gradient) override {
    const auto found = awaited_.find(&leaf.impl());
    if (found == awaited_.end()) return false;
    LACUNA_REQUIRE(!gradient.requires_grad(),
                   "{}: backward has create_graph, but the mean over ranks has no derivative. Use "
                   "autograd::grad for the inner derivative, or no_sync().",
                   kDataParallel);
    const auto [bucket, place] = found->second;
    awaited_.erase(found);
    buckets_[bucket].stage(place, gradient.detach());
    --missing_[bucket];
    // When a bucket is complete depends on the rank's graph, so it has no fixed place among other
    // exchanges of the pass. And after the last gradient there is nothing left to overlap with.
    while (user_.is_alone() && !awaited_.empty() && missing_[posted_.size()] == 0)
      posted_.push_back(channel_.post(exchange_of(posted_.size())));
    return true;
  }

  void finish() override {
    const NoGradGuard no_grad;
    if (Route::reversals != reversals_before_) check_equal_weights();
    for (size_t i = 0; i < buckets_.size(); ++i) {
      if (i < posted_.size()) {
        channel_.wait(std::move(posted_[i]));
      } else {
        channel_.run(exchange_of(i));
      }
      buckets_[i].unpack();
      buckets_[i].list_gradients(gradients_);
    }
    conclude();
  }

  void commit() override {
    const NoGradGuard no_grad;
    if (!is_void_) {
      for (Bucket& bucket : buckets_) bucket.commit();
    }
    replica_->buffers.commit();
    replica_->mark(gradients_);
  }

  void fail(std::string_view reason) override { channel_.report_failure(kDataParallel, reason); }

 private:
  struct BucketSlot {
    size_t bucket;
    size_t place;
  };

  /// The last parameters come first, as their gradients usually do.
  void plan(const Leaves& reached) {
    const std::vector<Tensor> parameters = replica_->module->parameters();
    LACUNA_REQUIRE_STATE(
        std::ranges::equal(parameters, replica_->parameters.values(), &Tensor::is_same),
        "{}: the module has gained, lost or replaced a parameter since it was wrapped. "
        "Drop the wrapper, and wrap the module again.",
        kDataParallel);
    const double capacity = replica_->options.bucket_cap_mb() * (1 << 20);
    for (const auto& item : replica_->parameters | std::views::reverse) {
      const Tensor& parameter = *item;
      if (!parameter.requires_grad()) continue;
      if (buckets_.empty() || buckets_.back().is_closed_to(parameter, capacity)) {
        buckets_.emplace_back();
        missing_.push_back(0);
      }
      const size_t place = buckets_.back().add(item.key(), parameter);
      if (!reached.contains(&parameter.impl())) continue;
      awaited_[&parameter.impl()] = {buckets_.size() - 1, place};
      ++missing_.back();
    }
  }

  /// The last exchange, which compares the ranks' buffers, parameters and weights.
  void conclude() {
    const nn::Module::Tensors buffers = replica_->synced_buffers();
    Exchange exchange =
        replica_->buffers.survey(replica_->title + " at the end of backward", buffers);
    const size_t first_checksum = exchange.metadata.size();
    const bool has_peers = replica_->group.size() > 1;
    if (has_peers) {
      std::ranges::copy(replica_->drift.checksums(replica_->parameters, gradients_),
                        std::back_inserter(exchange.metadata));
    }
    const auto first_weight = std::ssize(exchange.metadata);
    std::ranges::copy(replica_->local_passes.take(), std::back_inserter(exchange.metadata));
    exchange.metadata.push_back(replica_->weight);
    const RankMetadata metadata = channel_.run(exchange);
    if (has_peers) DriftCheck::compare(replica_->parameters, metadata, first_checksum);

    std::vector<std::vector<int64_t>> weights;
    weights.reserve(metadata.by_rank.size());
    for (const std::vector<int64_t>& numbers : metadata.by_rank)
      weights.emplace_back(numbers.begin() + first_weight, numbers.end());
    check_steady_shares(weights);
    is_void_ =
        std::ranges::all_of(weights, [](auto& own) { return own == std::vector<int64_t>{0}; });
    replica_->buffers.fetch(replica_->group, metadata, buffers);
  }

  /// This rank's gradients are then partly those of the others' losses.
  void check_equal_weights() {
    channel_.run({.op = kDataParallel,
                  .terms = message("with the weight {}", replica_->weight),
                  .remedy =
                      "After a PartitionedMatrix, ranks must weigh the same. Scale each one's loss "
                      "in place of set_weight."});
  }

  Exchange exchange_of(size_t bucket) {
    const NoGradGuard no_grad;
    return buckets_[bucket].exchange(replica_->title + " in backward", replica_->weight);
  }

  std::shared_ptr<Replica> replica_;
  Channel& channel_;
  BackwardUser user_;
  int64_t reversals_before_ = Route::reversals;
  std::shared_ptr<Channel::Transaction> transaction_;
  std::vector<Bucket> buckets_;
  DriftCheck::Gradients gradients_;
  /// The parameters that the pass reaches, until their gradients come.
  std::unordered_map<const TensorImpl*, BucketSlot> awaited_;
  /// How many of them each bucket has.
  std::vector<int> missing_;
  /// For the first few buckets.
  std::vector<std::future<void>> posted_;
  /// No rank has anything to add, so the gradients of earlier passes stay.
  bool is_void_ = false;
};

std::unique_ptr<Reduction> start_reduction(const std::shared_ptr<Replica>& replica,
                                           const Leaves& reached) {
  LACUNA_REQUIRE_STATE(
      !replica->is_in_pass,
      "{}: a backward pass reaches the parameters while another is running. Run one at a "
      "time, and within one use autograd::grad.",
      kDataParallel);
  return std::make_unique<Reduction>(replica, reached);
}

void note_local_pass(Replica& replica, bool gives_gradients) {
  const std::lock_guard lock(replica.local_mutex);
  replica.local_passes.add(replica.weight, gives_gradients);
}

std::unique_ptr<Reduction> intercept(const std::shared_ptr<Replica>& replica,
                                     const autograd::variable_list& leaves) {
  Leaves reached;
  for (const Tensor& leaf : leaves) reached.insert(&leaf.impl());
  const auto is_reached = [&](const Tensor& tensor) { return reached.contains(&tensor.impl()); };
  if (std::ranges::none_of(replica->module->parameters(), is_reached)) return nullptr;
  if (replica->no_syncs == 0) return start_reduction(replica, reached);
  note_local_pass(*replica, /*gives_gradients=*/true);
  return nullptr;
}

}  // namespace

DataParallelBase::NoSync::NoSync(std::shared_ptr<Replica> replica) : replica_(std::move(replica)) {
  const std::lock_guard lock(replica_->local_mutex);
  if (replica_->no_syncs++ == 0) replica_->local_passes.follow(replica_->parameters);
}

DataParallelBase::NoSync::~NoSync() { --replica_->no_syncs; }

DataParallelBase::DataParallelBase(std::shared_ptr<nn::Module> module, const ProcessGroup& group,
                                   const DistributedDataParallelOptions& options)
    : replica_(Replica::make(std::move(module), group, options)),
      interceptor_(
          autograd::intercept_backward([replica = replica_](const autograd::variable_list& leaves) {
            return intercept(replica, leaves);
          })) {}

void DataParallelBase::set_weight(int64_t weight) const {
  LACUNA_REQUIRE(weight >= 0, "set_weight: weight is {}, but must be 0 or more.", weight);
  replica_->weight = weight;
}

void DataParallelBase::synchronize() const {
  if (replica_->no_syncs > 0) return note_local_pass(*replica_, /*gives_gradients=*/false);
  const std::unique_ptr<Reduction> reduction = start_reduction(replica_, {});
  replica_->group.channel().reporting(kDataParallel, [&] { reduction->finish(); });
  reduction->commit();
}

RandomState DataParallelBase::own_random_state() const {
  const RandomState common = get_rng_state();
  set_rng_state({common.seed, common.draws + 1});
  return variant_for(replica_->group.rank(), common);
}

int64_t DataParallelBase::weight() const { return replica_->weight; }
const ProcessGroup& DataParallelBase::process_group() const { return replica_->group; }
nn::Module& DataParallelBase::wrapped() const { return *replica_->module; }

}  // namespace lacuna::distributed
