#include "lacuna/data.h"

#include <atomic>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "harness/fixture.h"
#include "lacuna/random.h"

namespace lacuna::test {
namespace {

using data::DataLoaderOptions;
using data::make_data_loader;
using data::samplers::SequentialSampler;
using data::transforms::Stack;

/// Sample i is i plus noise below 1, and the one at `broken` throws.
struct Noisy : data::Dataset<Noisy> {
  data::Example<> get(size_t index) override {
    ++*reads;
    if (index == broken) throw std::out_of_range("unreadable");
    return {rand(1) + static_cast<double>(index), tensor(static_cast<int64_t>(index))};
  }
  std::optional<size_t> size() const override { return 23; }

  size_t broken = SIZE_MAX;
  std::shared_ptr<std::atomic<int>> reads = std::make_shared<std::atomic<int>>();
};

auto noisy_loader(size_t workers, uint64_t seed = 1) {
  return make_data_loader(Noisy().map(Stack<>()), DataLoaderOptions(5).workers(workers).seed(seed));
}

Tensor epoch_of(data::DataLoader<data::Example<>>& loader) {
  Tensors batches;
  for (const auto& batch : loader) batches.push_back(batch.data.flatten());
  return cat(batches);
}

TEST(DataLoader, VisitsEachSampleOnceInANewOrderEachEpoch) {
  const auto loader = make_data_loader(data::TensorDataset(arange(23)), 5);

  const Tensor first = epoch_of(*loader);
  const Tensor second = epoch_of(*loader);

  EXPECT_TRUE(equal(std::get<0>(first.sort()), arange(23)));
  EXPECT_TRUE(equal(std::get<0>(second.sort()), arange(23)));
  EXPECT_FALSE(equal(first, second));
  EXPECT_EQ(loader->size(), 5U);
  EXPECT_EQ(loader->epoch(), 2);
}

TEST(DataLoader, FollowsItsSeedWhateverTheWorkersAndLeavesTheRandomStreamAlone) {
  const RandomState before = get_rng_state();
  const Tensor expected = epoch_of(*noisy_loader(0));

  EXPECT_TRUE(equal(epoch_of(*noisy_loader(1)), expected));
  EXPECT_TRUE(equal(epoch_of(*noisy_loader(3)), expected));
  EXPECT_FALSE(equal(epoch_of(*noisy_loader(0, 2)), expected));
  EXPECT_EQ(get_rng_state(), before);
}

TEST(DataLoader, ResumesInMidEpochButStartsAnewAfterABreak) {
  const auto whole = noisy_loader(0);
  const Tensor first = epoch_of(*whole);
  const Tensor second = epoch_of(*whole);
  const auto stopped = noisy_loader(2);
  const auto resumed = noisy_loader(2, 99);

  ++stopped->begin();
  resumed->load_state_dict(stopped->state_dict());

  EXPECT_TRUE(equal(epoch_of(*resumed), first.slice(0, 10)));
  EXPECT_TRUE(equal(epoch_of(*resumed), second));
  EXPECT_TRUE(equal(epoch_of(*stopped), second));
  EXPECT_RAISES(make_data_loader(Noisy(), 4)->load_state_dict(whole->state_dict()), "batch_size",
                "5", "4");
}

TEST(DataLoader, CountsAnEpochThatIsLeftEarly) {
  const auto loader = noisy_loader(0);
  int loops = 0;

  for (; loader->epoch() < 3; ++loops) {
    EXPECT_EQ(loader->position(), 0U);
    for ([[maybe_unused]] const auto& batch : *loader) {
      EXPECT_EQ(loader->epoch(), loops);
      if (loader->position() == 2) break;
    }
  }

  EXPECT_EQ(loops, 3);
}

TEST(DataLoader, ResumesAtTheNextEpochOnceTheRestIsSkipped) {
  const auto loader = noisy_loader(0);
  const auto resumed = noisy_loader(0);
  loader->begin();

  loader->skip_rest_of_epoch();
  loader->skip_rest_of_epoch();
  resumed->load_state_dict(loader->state_dict());

  EXPECT_EQ(resumed->epoch(), 1);
  EXPECT_EQ(resumed->position(), 0U);
}

TEST(DataLoader, RefusesToGoOnAfterANestedLoop) {
  const auto loader = noisy_loader(1);
  auto outer = loader->begin();

  epoch_of(*loader);

  EXPECT_RAISES(++outer, "DataLoader", "another loop");
}

TEST(DataLoader, MapsAFunctionOverTheDataOfEachSample) {
  const data::transforms::TensorLambda<> floor([](const Tensor& x) { return x.floor(); });
  const auto loader = make_data_loader<SequentialSampler>(Noisy().map(floor).map(Stack<>()), 5);

  EXPECT_TRUE(equal(epoch_of(*loader), arange(23.0)));
}

TEST(DataLoader, ThrowsAWorkersExceptionInPlaceOfItsBatch) {
  Noisy dataset;
  dataset.broken = 12;
  const auto loader = make_data_loader<SequentialSampler>(dataset, DataLoaderOptions(5).workers(2));

  auto batch = loader->begin();

  EXPECT_EQ((++batch)->front().target.item<int64_t>(), 5);
  EXPECT_THROW(++batch, std::out_of_range);
}

TEST(DataLoader, WorksAheadAsFarAsItMay) {
  const Noisy dataset;
  auto loader = make_data_loader(dataset, DataLoaderOptions(2).workers(2).max_jobs(3));

  loader->begin();
  while (*dataset.reads < 8) std::this_thread::yield();
  loader.reset();

  EXPECT_EQ(*dataset.reads, 8);
}

TEST(DataLoader, DropsAShortBatchAndRefusesBadArguments) {
  const data::TensorDataset three(arange(3));
  const auto none = make_data_loader(three, DataLoaderOptions(4).drop_last(true));

  EXPECT_EQ(epoch_of(*make_data_loader(three, DataLoaderOptions(2).drop_last(true))).numel(), 2);
  EXPECT_TRUE(none->begin() == none->end());
  EXPECT_RAISES(make_data_loader(three, 0), "batch_size");
  EXPECT_RAISES(data::TensorDataset(ones(3), ones(2)), "TensorDataset", "[3]", "[2]");
}

LACUNA_SUITE(Datasets, layouts());

TEST_P(Datasets, GatherSparseRows) {
  const auto batch =
      data::TensorDataset(matrix_a(), longs({7, 8})).map(Stack<>()).get_batch({1, 0});

  EXPECT_SPARSE(batch.data, {{_, 3, _}, {1, _, 2}});
  EXPECT_DENSE(batch.target, {8, 7});
}

TEST_P(Datasets, NormalizeEachChannel) {
  auto images = data::TensorDataset(matrix_x().view({3, 2, 1, 1}))
                    .map(data::transforms::Normalize<>({1, 2}, 2));

  EXPECT_DENSE(images.get_batch({2}).data.flatten(), {2, 2});
}

TEST(ProgressBar, WritesRarePlainLinesToALog) {
  std::ostringstream log;
  double now = 0;
  {
    ProgressBar bar(1000, ProgressBarOptions().description("fit").initial(100).stream(&log).clock(
                              [&] { return now; }));
    for (const double loss : {1.0, 2.0, 7.0}) {
      now += 5;
      bar.step(tensor(loss));
    }
    bar.print("saved");
  }

  EXPECT_EQ(
      log.str(),
      "fit 102/1000  loss 1.500  0:10, 1:14:50 left\nsaved\nfit 103/1000  loss 7.000  0:15\n");
}

TEST(ProgressBar, RedrawsOneLineOnATerminal) {
  std::ostringstream screen;
  double now = 0;
  ProgressBar bar(
      2, ProgressBarOptions().interactive(true).stream(&screen).clock([&] { return now++; }));

  for (int i = 0; i < 3; ++i) bar.step();

  EXPECT_EQ(screen.str(),
            "\r\033[K[==========          ] 1/2  0:01, 0:01 left\r\033[K[====================] 2/2 "
            " 0:02\n");
}

}  // namespace
}  // namespace lacuna::test
