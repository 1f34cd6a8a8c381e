#include "lacuna/parallel.h"

#include <algorithm>

#include "kernels/host.h"

namespace lacuna {

void parallel_for(int64_t begin, int64_t end, int64_t grain_size,
                  const std::function<void(int64_t, int64_t)>& body) {
  if (begin >= end) return;
  const int64_t grain = std::max<int64_t>(grain_size, 1);
  kernels::run_cpu_tasks((end - begin - 1) / grain + 1, [&](int64_t task) {
    const int64_t first = begin + task * grain;
    body(first, first + std::min(grain, end - first));
  });
}

}  // namespace lacuna
