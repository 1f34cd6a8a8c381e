// What needs no GPU: the kernel tables, and how threads are dealt their work.

#include <array>
#include <bit>
#include <set>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "cuda/grid.h"
#include "cuda/sub_warps.h"
#include "kernels/layers.h"
#include "kernels/table.h"
#include "runtime/driver.h"

namespace lacuna::gpu {
namespace {

/// Reads a struct of pointers whole, so that a new entry is checked without being listed here.
template <class Entries>
void expect_filled(const Entries& entries) {
  const auto pointers =
      std::bit_cast<std::array<uintptr_t, sizeof(Entries) / sizeof(void*)>>(entries);
  for (size_t i = 0; i < pointers.size(); ++i) EXPECT_NE(pointers[i], 0U) << "entry " << i;
}

TEST(CudaTable, HasNoEmptyEntry) {
  if (kernels::cuda_table() == nullptr) GTEST_SKIP() << "this build has no CUDA back end";

  expect_filled(*kernels::cuda_table());
  expect_filled(kernels::cuda_table()->layers());
  EXPECT_NE(runtime::cuda_gpu()->guard_indices, nullptr);
  EXPECT_NE(runtime::cuda_gpu()->upload, nullptr);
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
