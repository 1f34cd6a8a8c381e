// What needs no GPU: the kernel tables, and how threads are dealt their work.

#include <set>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "cuda/grid.h"
#include "cuda/native_first.h"
#include "cuda/sub_warps.h"
#include "kernels/table.h"

namespace lacuna::gpu {
namespace {

TEST(CudaTable, HasEveryEntryButThoseOfTheCpuAlone) {
  const kernels::Table* table = kernels::cuda_table();
  if (table == nullptr) GTEST_SKIP() << "this build has no CUDA back end";

#define LACUNA_EXPECT_PRESENT(Result, name, Args) EXPECT_TRUE(table->name != nullptr) << #name;
#define LACUNA_EXPECT_ABSENT(Result, name, Args) EXPECT_TRUE(table->name == nullptr) << #name;
  LACUNA_KERNELS(LACUNA_EXPECT_PRESENT, LACUNA_EXPECT_ABSENT)
#undef LACUNA_EXPECT_PRESENT
#undef LACUNA_EXPECT_ABSENT
}

/// Its kernels write 1, and its `convolve` declines.
constexpr kernels::Table kMarkingTable = {
    .iota = [](const kernels::Iota& args) { *static_cast<int*>(args.output) = 1; },
    .random = [](const kernels::Random& args) { *static_cast<int*>(args.output) = 1; },
    .convolve = [](const kernels::Convolve&) { return false; }};

struct PickyKernels {
  static bool iota(const kernels::Iota& args) {
    if (args.dtype == kInt32) *static_cast<int*>(args.output) = 2;
    return args.dtype == kInt32;
  }
  static bool convolve(const kernels::Convolve& args) { return args.groups == 1; }
};

TEST(CudaTable, TriesANativeKernelBeforeThePortableOne) {
  constexpr kernels::Table kTable = native_first<PickyKernels, kMarkingTable>();
  int mark = 0;
  kernels::Convolve convolution = {};

  kTable.iota({.dtype = kInt32, .count = 1, .output = &mark});
  EXPECT_EQ(mark, 2);
  kTable.iota({.dtype = kInt64, .count = 1, .output = &mark});
  EXPECT_EQ(mark, 1);
  EXPECT_EQ(kTable.random, kMarkingTable.random);
  EXPECT_FALSE(kTable.convolve(convolution));
  convolution.groups = 1;
  EXPECT_TRUE(kTable.convolve(convolution));
}

TEST(LaunchGeometry, GridsCoverAnyCountWithinCudasLimit) {
  for (const int64_t count : {0L, 1L, 256L, 257L, (1L << 31) + 5, 1L << 38, (3L << 38) + 1}) {
    int64_t next = 0;
    for_each_grid(count, [&](const Grid& grid) {
      EXPECT_EQ(grid.thread(0, 0), next);
      EXPECT_LT(grid.blocks(), 1U << 31U);
      EXPECT_LT(grid.thread(grid.blocks() - 1, 0), grid.end);
      EXPECT_GE(grid.thread(grid.blocks() - 1, kThreadsPerBlock - 1), grid.end - 1);
      EXPECT_EQ(grid.first % kWarpSize, 0);
      next = grid.end;
    });
    EXPECT_EQ(next, count);
  }
}

void expect_one_sub_warp_each(int64_t items, int64_t width, int64_t typical_rows) {
  const SubWarps sub_warps(items, width, typical_rows);
  ASSERT_EQ(sub_warps.threads() % kWarpSize, 0);
  ASSERT_LE(sub_warps.lanes() * sub_warps.spacing(), kWarpSize);
  std::set<std::tuple<int64_t, int64_t, int>> coords;
  for (int64_t thread = 0; thread < sub_warps.threads(); ++thread) {
    const ThreadCoord coord = sub_warps.coord(thread);
    if (!sub_warps.has_work(coord)) continue;
    ASSERT_TRUE(coords.emplace(coord.item, coord.column, coord.lane).second);
    // The partners in a shuffle must be of the same sub-warp.
    for (int apart = 1; apart < sub_warps.lanes(); apart *= 2) {
      const ThreadCoord partner = sub_warps.coord(thread ^ (int64_t{apart} * sub_warps.spacing()));
      ASSERT_EQ(std::tuple(partner.item, partner.column, partner.lane),
                std::tuple(coord.item, coord.column, coord.lane ^ apart));
    }
  }
  EXPECT_EQ(std::ssize(coords), items * width * sub_warps.lanes());
}

TEST(LaunchGeometry, PutsOneSubWarpAtEachItemAndColumn) {
  for (const int64_t items : {1, 3, 33}) {
    for (const int64_t width : {1, 2, 3, 8, 31, 32, 33, 70}) {
      for (const int64_t typical_rows : {0, 1, 5, 64, 100'000})
        expect_one_sub_warp_each(items, width, typical_rows);
    }
  }
}

TEST(LaunchGeometry, PlacesThreadsBeyond32Bits) {
  const SubWarps sub_warps(int64_t{1} << 33, 100, 1);

  const ThreadCoord last = sub_warps.coord(sub_warps.threads() - 1 - (128 - 100));

  EXPECT_EQ(std::tuple(last.item, last.column), std::tuple((int64_t{1} << 33) - 1, 99));
  EXPECT_FALSE(sub_warps.has_work(sub_warps.coord(sub_warps.threads() - 1)));
}

}  // namespace
}  // namespace lacuna::gpu
