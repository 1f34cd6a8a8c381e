// Running sums: each block of rows is summed, those sums are scanned in turn, and each block is
// then walked again from the sum of the blocks before it. Floats are carried in float64.

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "cuda/launch.h"
#include "cuda/memory.h"
#include "kernels/reductions.h"

namespace lacuna::gpu {
namespace {

constexpr int64_t kBlockRows = 32;

/// One thread walks one column of one block. It leaves either the block's sum or its running sums.
template <class T, bool kRunning>
struct WalkBlock {
  using Wide = std::conditional_t<std::is_integral_v<T>, T, double>;

  kernels::Scan args;
  int64_t blocks;
  /// [count, blocks, width], in the order of the scan.
  Wide* block_sums;

  LACUNA_PORTABLE void operator()(int64_t thread) const {
    const int64_t column = thread % args.width;
    const int64_t block = thread / args.width % blocks;
    const int64_t segment = thread / args.width / blocks;
    Wide total = kRunning && block > 0 ? block_sums[thread - args.width] : 0;
    for (int64_t step = block * kBlockRows; step < std::min(args.length, (block + 1) * kBlockRows);
         ++step) {
      const int64_t at =
          (segment * args.length + (args.reverse ? args.length - 1 - step : step)) * args.width +
          column;
      total += static_cast<const T*>(args.input)[at];
      if constexpr (kRunning) static_cast<T*>(args.output)[at] = static_cast<T>(total);
    }
    if constexpr (!kRunning) block_sums[thread] = total;
  }
};

template <class T>
void scan_type(const kernels::Scan& args) {
  using Wide = typename WalkBlock<T, true>::Wide;
  const int64_t blocks = kernels::ceil_div(args.length, kBlockRows);
  const int64_t threads = args.count * blocks * args.width;
  const auto sums = scratch<Wide>(blocks > 1 ? threads : 0);
  if (blocks > 1) {
    launch(threads, WalkBlock<T, false>{args, blocks, sums.data()});
    // A thread writes only what it alone has read, so the sums can be scanned in place.
    scan_type<Wide>(
        {kDtypeOf<Wide>, false, args.count, blocks, args.width, sums.data(), sums.data()});
  }
  launch(threads, WalkBlock<T, true>{args, blocks, sums.data()});
}

}  // namespace

void scan(const kernels::Scan& args) {
  if (args.dtype == kInt64) return scan_type<int64_t>(args);
  kernels::visit_floating(args.dtype, [&]<class T>(T) { scan_type<T>(args); });
}

}  // namespace lacuna::gpu
