#include "lacuna/data/loader.h"

#include <algorithm>
#include <numeric>

#include "data/prefetcher.h"
#include "lacuna/ops/factories.h"
#include "lacuna/random.h"
#include "support/check.h"

namespace lacuna::data {

/// One epoch. Its order and each batch's random numbers follow from the seed, the epoch and the
/// batch's number alone, so neither threads nor resuming can change them.
class DataLoaderBase::Pass {
 public:
  explicit Pass(DataLoaderBase& loader)
      : loader_(loader),
        key_(loader.seed_ ^ (kSpread * (loader.epoch_ + 1))),
        order_(loader.samples_) {
    if (loader.shuffles_) {
      const LocalRandomScope scope({key_, 0});
      std::copy_n(randperm(std::ssize(order_)).data_ptr<int64_t>(), order_.size(), order_.begin());
    } else {
      std::iota(order_.begin(), order_.end(), 0);
    }
    if (const size_t workers = loader.options_.workers(); workers > 0) {
      prefetcher_.emplace([this](size_t worker, size_t number) { return make(worker, number); },
                          loader.position_, loader.batches_, workers,
                          loader.options_.max_jobs().value_or(2 * workers));
    }
  }

  /// Takes the numbers in order.
  std::shared_ptr<void> take(size_t number) {
    return prefetcher_ ? prefetcher_->take() : make(0, number);
  }

 private:
  /// Odd and without pattern, so that the epochs of nearby seeds do not meet.
  static constexpr uint64_t kSpread = 0x9e3779b97f4a7c15;

  std::shared_ptr<void> make(size_t worker, size_t number) const {
    const LocalRandomScope scope({key_, static_cast<uint64_t>(number + 1) << 32});
    const size_t length = loader_.options_.batch_size();
    const size_t first = number * length;
    return loader_.fetches_[worker](
        {order_.data() + first, std::min(length, order_.size() - first)});
  }

  DataLoaderBase& loader_;
  uint64_t key_;
  std::vector<size_t> order_;
  std::optional<Prefetcher> prefetcher_;
};

DataLoaderBase::DataLoaderBase(Fetch fetch, std::optional<size_t> samples, bool shuffles,
                               const DataLoaderOptions& options)
    : options_(options), samples_(samples.value_or(0)), shuffles_(shuffles) {
  LACUNA_REQUIRE(samples, "make_data_loader: the dataset has no size. Return one from its size().");
  const size_t length = options.batch_size();
  LACUNA_REQUIRE(length > 0 && options.max_jobs() != 0U,
                 "make_data_loader: batch_size or max_jobs is 0, but must be above that.");
  batches_ = samples_ / length + (!options.drop_last() && samples_ % length != 0 ? 1 : 0);
  fetches_.resize(std::max<size_t>(options.workers(), 1) - 1, fetch);
  fetches_.push_back(std::move(fetch));
  const std::optional<uint64_t>& seed = options.seed();
  seed_ = seed ? *seed : randint(INT64_MAX, {}).item<uint64_t>();
}

DataLoaderBase::~DataLoaderBase() = default;

void DataLoaderBase::end_epoch() {
  pass_.reset();
  ++epoch_;
  position_ = 0;
}

void DataLoaderBase::skip_rest_of_epoch() {
  if (pass_) end_epoch();
  loop_.reset();
}

std::shared_ptr<DataLoaderBase::Loop> DataLoaderBase::start() {
  skip_rest_of_epoch();
  auto loop = std::make_shared<Loop>();
  loop_ = loop;
  return loop;
}

std::shared_ptr<void> DataLoaderBase::next(const std::shared_ptr<Loop>& loop) {
  LACUNA_REQUIRE_STATE(
      loop == loop_.lock(),
      "DataLoader: another loop over this loader has ended the epoch of this one. Give "
      "the inner loop a loader of its own.");
  if (position_ == batches_) {
    end_epoch();
    return nullptr;
  }
  if (!pass_) pass_ = std::make_unique<Pass>(*this);
  return pass_->take(position_++);
}

std::vector<std::pair<const char*, int64_t>> DataLoaderBase::settings() const {
  return {{"samples", samples_},
          {"batch_size", options_.batch_size()},
          {"drop_last", options_.drop_last()},
          {"shuffles", shuffles_}};
}

OrderedDict<std::string, Tensor> DataLoaderBase::state_dict() const {
  const auto number = [](auto value) { return tensor(static_cast<int64_t>(value)); };
  OrderedDict<std::string, Tensor> state = {
      {"seed", number(seed_)}, {"epoch", number(epoch_)}, {"position", number(position_)}};
  for (const auto& [key, value] : settings()) state.insert(key, number(value));
  return state;
}

void DataLoaderBase::load_state_dict(const OrderedDict<std::string, Tensor>& state) {
  const auto number = [&](const std::string& key) {
    const Tensor* found = state.find(key);
    LACUNA_REQUIRE(found != nullptr && found->dtype() == kInt64 && found->dim() == 0,
                   "DataLoader: the state lacks the int64 \"{}\". Pass a loader's state.", key);
    return found->item<int64_t>();
  };
  for (const auto& [key, own] : settings()) {
    LACUNA_REQUIRE(
        number(key) == own,
        "DataLoader: \"{}\" is {} in the state, but {} here. Make the loader as it was saved.", key,
        number(key), own);
  }
  const int64_t seed = number("seed");
  const int64_t epoch = number("epoch");
  const int64_t position = number("position");
  LACUNA_REQUIRE(epoch >= 0 && static_cast<size_t>(position) <= batches_,
                 "DataLoader: the state is at \"position\" {} of \"epoch\" {}, which lies outside "
                 "the {} batches.",
                 position, epoch, batches_);
  pass_.reset();
  seed_ = seed;
  epoch_ = epoch;
  position_ = position;
}

}  // namespace lacuna::data
