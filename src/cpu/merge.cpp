#include <algorithm>

#include "cpu/parallel.h"
#include "kernels/sorting.h"

namespace lacuna::cpu {
namespace {

template <class Key>
void merge_range(const kernels::Merge& args, int64_t begin, int64_t end) {
  const Key* keys = static_cast<const Key*>(args.keys);
  Key* sorted = static_cast<Key*>(args.sorted);
  int32_t* order = args.order;
  const int64_t count = args.count;
  const int64_t middle = args.second_run;
  // Bisection finds how many of the outputs before `begin` come from the first run.
  int64_t first = std::max<int64_t>(0, begin - (count - middle));
  for (int64_t high = std::min(begin, middle); first < high;) {
    const int64_t guess = (first + high) / 2;
    if (keys[guess] <= keys[middle + begin - guess - 1]) {
      first = guess + 1;
    } else {
      high = guess;
    }
  }
  int64_t second = middle + begin - first;
  for (; begin < end && first < middle && second < count; ++begin) {
    // Arithmetic, since a branch here would be wrong half of the time.
    const auto takes_second = static_cast<int64_t>(keys[second] < keys[first]);
    sorted[begin] = std::min(keys[first], keys[second]);
    order[begin] = static_cast<int32_t>(first + takes_second * (second - first));
    second += takes_second;
    first += 1 - takes_second;
  }
  for (int64_t rest = first < middle ? first : second; begin < end; ++begin, ++rest) {
    sorted[begin] = keys[rest];
    order[begin] = static_cast<int32_t>(rest);
  }
}

}  // namespace

void merge(const kernels::Merge& args) {
  kernels::visit_index(args.dtype, [&]<class Key>(Key) {
    for_each_range(args.count, kTaskElements / 2,
                   [&](int64_t begin, int64_t end) { merge_range<Key>(args, begin, end); });
  });
}

}  // namespace lacuna::cpu
