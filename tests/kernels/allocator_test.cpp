#include <cstdlib>
#include <list>
#include <map>
#include <numeric>
#include <thread>

#include "harness/fixture.h"
#include "harness/sanitizers.h"
#include "runtime/allocator.h"

namespace lacuna::test {
namespace {

/// A device of one megabyte that records what it has lent.
class Allocator : public testing::Test {
 protected:
  static constexpr size_t kCapacity = 1U << 20U;

  static size_t lent_bytes() {
    size_t total = 0;
    for (const auto& [block, bytes] : lent_) total += bytes;
    return total;
  }
  static void* lend(size_t bytes) {
    if (lent_bytes() + bytes > kCapacity) return nullptr;
    return lent_.emplace(std::malloc(bytes), bytes).first->first;
  }
  static void unpack_from_checkpoint(void* block) noexcept {
    lent_.erase(block);
    std::free(block);
  }

  static inline std::map<void*, size_t> lent_;
  runtime::CachingAllocator allocator_{kCPU, {lend, unpack_from_checkpoint}};
};

TEST_F(Allocator, ReusesAFreedBlockForASimilarSize) {
  void* first = allocator_.allocate(10'000);
  allocator_.release(first, 10'000);

  const runtime::Scratch<char> second(allocator_, 9'990);
  const runtime::Scratch<char> third(allocator_, 9'990);

  EXPECT_EQ(second.data(), first);
  EXPECT_NE(third.data(), first);
  EXPECT_EQ(lent_.size(), 2U);
}

TEST_F(Allocator, GivesBlocksThatFitAndWasteAtMostAnEighth) {
  for (size_t bytes = 1; bytes < 40'000; ++bytes) {
    const runtime::Scratch<char> block(allocator_, bytes);
    ASSERT_GE(lent_.at(block.data()), bytes);
    ASSERT_LE(lent_.at(block.data()), bytes + std::max<size_t>(bytes / 8, 63));
  }
  EXPECT_EQ(allocator_.allocate(0), nullptr);
}

TEST_F(Allocator, CountsLiveCachedAndPeakBytes) {
  const runtime::Scratch<char> kept(allocator_, 1024);
  { const runtime::Scratch<char> freed(allocator_, 4096); }

  EXPECT_EQ(allocator_.stats().allocated, 1024U);
  EXPECT_EQ(allocator_.stats().cached, 4096U);
  EXPECT_EQ(allocator_.stats().peak, 5120U);

  allocator_.reset_peak();
  allocator_.empty_cache();

  EXPECT_EQ(allocator_.stats().peak, 1024U);
  EXPECT_EQ(allocator_.stats().cached, 0U);
  EXPECT_EQ(lent_bytes(), 1024U);
}

TEST_F(Allocator, EmptiesItsCacheBeforeItRunsOutOfMemory) {
  { const runtime::Scratch<char> cached(allocator_, kCapacity / 2); }

  const runtime::Scratch<char> whole(allocator_, kCapacity);

  EXPECT_RAISES(allocator_.allocate(777), "memory", "cpu", "777");
  EXPECT_EQ(allocator_.stats().allocated, kCapacity);
}

/// Counts what a cache asks of a device, whose blocks are only names.
class CacheLimit : public testing::Test {
 protected:
  static constexpr size_t kLargest = size_t{128} << 20U;

  /// Holds one block at a time, of `count` sizes from `kLargest` down.
  void pass(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const runtime::Scratch<char> block(allocator_, kLargest - i * (kLargest / 16));
      EXPECT_LE(allocator_.stats().allocated + allocator_.stats().cached, 2 * kLargest);
    }
  }

  int fresh_blocks_ = 0;
  runtime::CachingAllocator allocator_{kCPU,
                                       {[this](size_t) { return &++fresh_blocks_; }, [](void*) {}}};
};

TEST_F(CacheLimit, GrowsUntilASteadyLoopTakesNoFreshMemory) {
  pass(4);
  EXPECT_LE(allocator_.stats().cached, 2 * kLargest);
  pass(4);
  pass(4);
  const int warm = fresh_blocks_;

  pass(4);

  EXPECT_EQ(fresh_blocks_, warm);
}

TEST_F(CacheLimit, LetsSmallerSizesShareALargerBlockRatherThanGrow) {
  const auto step = [&] {
    for (const size_t bytes : {3 * kLargest / 4, 5 * kLargest / 8, kLargest})
      const runtime::Scratch<char> block(allocator_, bytes);
  };
  step();
  const int warm = fresh_blocks_;

  step();
  step();

  EXPECT_EQ(fresh_blocks_, warm);
  EXPECT_EQ(allocator_.stats().cached, kLargest);
}

TEST_F(CacheLimit, StaysBoundedWhenSizesAreTooMany) {
  for (int i = 0; i < 5; ++i) pass(15);
}

TEST(CacheFootprint, StaysWithinTwiceThePeakWhileSmallResultsPileUp) {
  constexpr size_t kResult = size_t{32} << 20U;
  std::list<size_t> lent;
  runtime::CachingAllocator allocator(kCPU,
                                      {[&](size_t bytes) { return &lent.emplace_back(bytes); },
                                       [](void* block) { *static_cast<size_t*>(block) = 0; }});
  // Once its own block has been trimmed, a size looks among the larger ones.
  for (const size_t bytes : {kResult, 2 * kResult, 3 * kResult, 4 * kResult})
    allocator.release(allocator.allocate(bytes), bytes);

  for (int i = 0; i < 100; ++i) {
    allocator.release(allocator.allocate(3 * kResult), 3 * kResult);
    allocator.allocate(kResult);

    const size_t footprint = std::reduce(lent.begin(), lent.end());
    ASSERT_LE(footprint, 2 * allocator.stats().peak);
    ASSERT_EQ(footprint, allocator.stats().allocated + allocator.stats().cached);
  }
}

TEST_F(Allocator, NeverLendsOneBlockToTwoThreads) {
  const auto work = [&](int mark) {
    for (int i = 0; i < 20'000; ++i) {
      const runtime::Scratch<int> block(allocator_, 1);
      *block.data() = mark;
      allocator_.stats();
      ASSERT_EQ(*block.data(), mark);
    }
  };

  std::thread other(work, 1);
  work(2);
  other.join();

  EXPECT_EQ(allocator_.stats().allocated, 0U);
  EXPECT_EQ(allocator_.stats().cached, lent_bytes());
}

LACUNA_SUITE(TensorMemory, devices());

TEST_P(TensorMemory, IsHeldUntilTheLastAliasGoesAndThenCached) {
  constexpr size_t kBytes = 1U << 20U;
  empty_cache(device());
  const size_t before = memory_stats(device()).allocated;

  Tensor view = empty({kBytes}, on(kUInt8)).narrow(0, 0, 5);
  EXPECT_EQ(memory_stats(device()).allocated, before + kBytes);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(view.data_ptr()) % 64, 0U);

  view.reset();
  EXPECT_EQ(memory_stats(device()).allocated, before);
  const bool keeps_blocks = device().is_cuda() || !is_sanitized();
  EXPECT_EQ(memory_stats(device()).cached, keeps_blocks ? kBytes : 0);

  empty_cache(device());
  EXPECT_EQ(memory_stats(device()).cached, 0U);
}

TEST_P(TensorMemory, DoesNotGrowFromStepToStep) {
  const Tensor a = matrix_a().requires_grad_();
  optim::Adam optimizer(Tensors{a});
  const auto train = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      optimizer.zero_grad();
      sparse::mm(sparse::softmax(a, 1), matrix_x().requires_grad_()).square().sum().backward();
      optimizer.step();
    }
    return memory_stats(device()).allocated + memory_stats(device()).cached;
  };
  const size_t warm = train(3);

  EXPECT_EQ(train(20), warm);
}

}  // namespace
}  // namespace lacuna::test
