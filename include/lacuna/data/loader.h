#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/core/ordered_dict.h"
#include "lacuna/data/datasets.h"

namespace lacuna::data {

struct DataLoaderOptions {
  DataLoaderOptions(size_t batch_size = 1) : batch_size_(batch_size) {}

  LACUNA_OPTION(size_t, batch_size);
  /// Threads that make batches ahead of their use. Their number changes no batch, nor the order.
  LACUNA_OPTION(size_t, workers) = 0;
  /// How many batches they may be ahead. By default two for each.
  LACUNA_OPTION(std::optional<size_t>, max_jobs);
  /// Whether to leave out a last batch that is short.
  LACUNA_OPTION(bool, drop_last) = false;
  /// Decides the order of every epoch, and the random tensors that the dataset draws. By default it
  /// is itself drawn when the loader is made, and so follows `manual_seed`.
  LACUNA_OPTION(std::optional<uint64_t>, seed);
};

namespace samplers {
/// A new order in each epoch.
struct RandomSampler {
  static constexpr bool kShuffles = true;
};
struct SequentialSampler {
  static constexpr bool kShuffles = false;
};
}  // namespace samplers

/// What a loader does whatever its batches are.
class DataLoaderBase {
 public:
  DataLoaderBase(const DataLoaderBase&) = delete;
  DataLoaderBase& operator=(const DataLoaderBase&) = delete;

  /// The number of batches in an epoch.
  size_t size() const { return batches_; }
  /// How many epochs lie behind, counting any that was left early.
  int64_t epoch() const { return epoch_ + (was_left() ? 1 : 0); }
  /// How many batches of this epoch have been handed out.
  size_t position() const { return was_left() ? 0 : position_; }
  const DataLoaderOptions& options() const { return options_; }

  /// Ends an epoch that a loop has left early, so that a state saved now resumes at the next one.
  void skip_rest_of_epoch();

  /// The seed and the place. After they are loaded, the next loop goes on from there.
  OrderedDict<std::string, Tensor> state_dict() const;
  void load_state_dict(const OrderedDict<std::string, Tensor>& state);

 protected:
  using Fetch = std::function<std::shared_ptr<void>(ArrayRef<size_t> indices)>;

  /// Each worker calls its own copy of `fetch`.
  DataLoaderBase(Fetch fetch, std::optional<size_t> samples, bool shuffles,
                 const DataLoaderOptions& options);
  ~DataLoaderBase();

  /// Lives as long as the iterators of one loop, which hold it.
  struct Loop {};

  std::shared_ptr<Loop> start();
  /// Null at the end of the epoch.
  std::shared_ptr<void> next(const std::shared_ptr<Loop>& loop);

 private:
  class Pass;

  bool was_left() const { return pass_ != nullptr && loop_.expired(); }
  void end_epoch();
  /// What a state must share with this loader.
  std::vector<std::pair<const char*, int64_t>> settings() const;

  DataLoaderOptions options_;
  std::vector<Fetch> fetches_;
  size_t samples_;
  size_t batches_ = 0;
  bool shuffles_;
  uint64_t seed_ = 0;
  int64_t epoch_ = 0;
  size_t position_ = 0;
  /// Null between epochs and after loading.
  std::unique_ptr<Pass> pass_;
  /// The latest.
  std::weak_ptr<Loop> loop_;
};

/// Each loop over a loader is one epoch, and one that is left early gives up the rest of it. What
/// the dataset throws, on any thread, the loop throws in place of that batch. Loops over one
/// loader cannot be nested.
template <class Batch>
class DataLoader : public DataLoaderBase {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Batch;
    using difference_type = ptrdiff_t;
    using pointer = Batch*;
    using reference = Batch&;

    Iterator() = default;
    explicit Iterator(DataLoader* loader)
        : loader_(loader), loop_(loader->start()), batch_(loader->next(loop_)) {}

    Batch& operator*() const { return *operator->(); }
    Batch* operator->() const { return static_cast<Batch*>(batch_.get()); }
    Iterator& operator++() {
      batch_ = loader_->next(loop_);
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(const Iterator& other) const { return batch_ == other.batch_; }

   private:
    DataLoader* loader_ = nullptr;
    std::shared_ptr<Loop> loop_;
    std::shared_ptr<void> batch_;
  };

  template <class Source>
  DataLoader(Source dataset, std::optional<size_t> samples, bool shuffles,
             const DataLoaderOptions& loader_options)
      : DataLoaderBase(
            [source = std::move(dataset)](ArrayRef<size_t> indices) mutable {
              return std::make_shared<Batch>(source.get_batch(indices));
            },
            samples, shuffles, loader_options) {}

  Iterator begin() { return Iterator(this); }
  Iterator end() const { return {}; }
};

/// Mini-batches of a dataset, by default shuffled: `for (auto& batch : *loader)`.
template <class Sampler = samplers::RandomSampler, class Source>
auto make_data_loader(Source dataset, const DataLoaderOptions& options = {}) {
  const std::optional<size_t> samples = dataset.size();
  return std::make_unique<DataLoader<typename Source::BatchType>>(std::move(dataset), samples,
                                                                  Sampler::kShuffles, options);
}

}  // namespace lacuna::data
