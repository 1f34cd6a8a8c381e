#include "lacuna/distributed/sampler.h"

#include <algorithm>

#include "distributed/channel.h"
#include "distributed/own_random.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::distributed {

ArrayRef<size_t> DistributedSampler::share_of(ArrayRef<size_t> batch) const {
  const size_t rank = group_.rank();
  const size_t least = batch.size() / group_.size();
  const size_t longer = batch.size() % group_.size();
  return batch.slice(rank * least + std::min(rank, longer), least + (rank < longer ? 1 : 0));
}

RandomState DistributedSampler::own_variant(RandomState common) const {
  return variant_for(group_.rank(), common);
}

data::DataLoaderOptions DistributedSampler::agree_on(data::DataLoaderOptions options,
                                                     std::optional<size_t> samples) const {
  // Each rank draws, as a loader of one process would, so that their sequences stay in step.
  const int64_t seed = options.seed() ? *options.seed() : randint(INT64_MAX, {}).item<int64_t>();
  const RankMetadata seeds = group_.channel().run(
      {.op = "make_data_loader",
       .terms = message("of {} samples, with batch_size {}, drop_last {} and shuffle {}",
                        samples.value_or(0), options.batch_size(), options.drop_last(), shuffle_),
       .metadata = {seed},
       .remedy = "Give all ranks the whole dataset, and the same options."});
  return options.seed(seeds.by_rank[0][0]);
}

}  // namespace lacuna::distributed
