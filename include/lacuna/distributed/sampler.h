#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "lacuna/data/loader.h"
#include "lacuna/distributed/process_group.h"
#include "lacuna/random.h"

namespace lacuna::distributed {

/// Deals each batch of one process out to the ranks, so that they take the same steps on the same
/// samples whatever their number.
class DistributedSampler {
 public:
  explicit DistributedSampler(const ProcessGroup& group, bool shuffle = true)
      : group_(group), shuffle_(shuffle) {}

  bool shuffles() const { return shuffle_; }
  /// This rank's run of a batch's indices. Lengths differ by one at most, and may be 0.
  ArrayRef<size_t> share_of(ArrayRef<size_t> batch) const;
  /// This rank's variant of a random sequence that all ranks have.
  RandomState own_variant(RandomState common) const;
  /// `options` with rank 0's seed. Raises on all ranks unless their epochs then match.
  data::DataLoaderOptions agree_on(data::DataLoaderOptions options,
                                   std::optional<size_t> samples) const;

 private:
  ProcessGroup group_;
  bool shuffle_;
};

/// One rank's part of a batch.
template <class Batch>
struct Share {
  Batch batch;
  /// The number of its samples, for `set_weight`. Where a short batch leaves a rank none, this is 0
  /// and `batch` repeats one of rank 0's, so that no model meets an empty batch.
  int64_t count;
};

namespace detail {

template <class Source>
struct ShardedDataset {
  Share<typename Source::BatchType> get_batch(ArrayRef<size_t> indices) {
    const ArrayRef<size_t> own = sampler.share_of(indices);
    const LocalRandomScope scope(sampler.own_variant(get_rng_state()));
    return {source.get_batch(own.empty() ? indices.slice(0, 1) : own), std::ssize(own)};
  }

  Source source;
  DistributedSampler sampler;
};

}  // namespace detail

/// A loader of this rank's `Share` of each batch; `batch_size` counts the samples of all ranks. All
/// ranks call this, with the same dataset, of which each reads only its shares.
template <class Source>
auto make_data_loader(Source dataset, const DistributedSampler& sampler,
                      const data::DataLoaderOptions& options) {
  const std::optional<size_t> samples = dataset.size();
  return std::make_unique<data::DataLoader<Share<typename Source::BatchType>>>(
      detail::ShardedDataset<Source>{std::move(dataset), sampler}, samples, sampler.shuffles(),
      sampler.agree_on(options, samples));
}

}  // namespace lacuna::distributed
