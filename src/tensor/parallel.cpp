#include "lacuna/parallel.h"

#include <algorithm>

#include "kernels/table.h"

namespace lacuna {

void parallel_for(int64_t begin, int64_t end, int64_t grain_size,
                  const std::function<void(int64_t, int64_t)>& body) {
  if (begin >= end) return;
  const int64_t grain = std::max<int64_t>(grain_size, 1);
  const auto run = [&](int64_t task) {
    const int64_t first = begin + task * grain;
    body(first, first + std::min(grain, end - first));
  };
  kernels::cpu_table().run_tasks({.count = (end - begin - 1) / grain + 1, .task = run});
}

}  // namespace lacuna
