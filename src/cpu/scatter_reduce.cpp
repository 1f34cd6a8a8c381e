// Reduces by an unsorted index, without the sort and the random reads of the whole input that
// grouping would cost.

#include <bit>
#include <limits>

#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "kernels/host.h"

namespace lacuna::kernels {
namespace {

constexpr int64_t kMaxCopies = 32;
/// With fewer elements, handing a copy to another core costs more than it saves.
constexpr int64_t kLeastPerCopy = 1 << 17;

template <class T, class Total, class Join>
void reduce_into_copies(const ScatterReduce& args, Total identity, Join join) {
  // A copy costs less to clear and merge than twice as many elements do to reduce.
  const auto copies = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(args.count / std::max(2 * args.range, kLeastPerCopy), 1, kMaxCopies))));
  const int64_t grain = ceil_div(args.count, copies);
  const runtime::Scratch<Total> scratch(cpu::allocator(), copies * args.range);
  cpu::for_each_range(args.count, grain, [=, all = scratch.data()](int64_t begin, int64_t end) {
    Total* totals = all + begin / grain * args.range;
    std::fill_n(totals, args.range, identity);
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) {
      Total& total = totals[args.targets[i]];
      total = join(total, static_cast<const T*>(args.input)[i]);
    }
  });
  cpu::for_each_range(args.range, kLeastPerCopy / copies,
                      [=, all = scratch.data()](int64_t begin, int64_t end) {
                        constexpr int64_t kAtOnce = 256;
                        std::array<Total, kAtOnce> totals;
                        for (; begin < end; begin += kAtOnce) {
                          const int64_t count = std::min(kAtOnce, end - begin);
                          std::copy_n(all + begin, count, totals.data());
                          for (int64_t copy = 1; copy < copies; ++copy) {
                            for (int64_t i = 0; i < count; ++i)
                              totals[i] = join(totals[i], all[copy * args.range + begin + i]);
                          }
                          std::copy_n(totals.data(), count, static_cast<T*>(args.output) + begin);
                        }
                      });
}

}  // namespace

void scatter_reduce_on_cpu(const ScatterReduce& args) {
  visit_floating(args.dtype, [&]<class T>(T) {
    if (args.largest) {
      reduce_into_copies<T>(args, -std::numeric_limits<T>::infinity(),
                            [](T a, T b) { return b > a ? b : a; });
    } else {
      // A running float32 total would drift.
      reduce_into_copies<T>(args, 0.0, [](double a, double b) { return a + b; });
    }
  });
}

}  // namespace lacuna::kernels
