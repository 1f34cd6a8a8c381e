#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/segment_bounds.h"
#include "support/function_ref.h"

// Kernels cut their work into tasks by the size of the problem alone. The number of threads decides
// only who runs a task, so it cannot change a result.

namespace lacuna::cpu {

/// About how many elements a task should touch to be worth handing to another thread.
inline constexpr int64_t kTaskElements = 1 << 15;

/// Calls `task(i)` for each i below `count`.
void run_on_pool(int64_t count, FunctionRef<void(int64_t)> task);

/// Calls `body(begin, end)` on pieces of [0, count) that are `grain` long, the last perhaps
/// shorter.
template <class Body>
void for_each_range(int64_t count, int64_t grain, const Body& body) {
  grain = std::max<int64_t>(grain, 1);
  if (count == 0) return;
  if (count <= grain) return body(0, count);
  run_on_pool(kernels::ceil_div(count, grain),
              [&](int64_t task) { body(task * grain, std::min(count, (task + 1) * grain)); });
}

/// Calls `body(first, last)` on runs of whole segments that hold about `grain` rows each, so that a
/// few long segments weigh as much as many short ones. A segment counts as one row more than it
/// has.
template <class Body>
void for_each_segment_run(const kernels::SegmentBounds& segments, int64_t grain, const Body& body) {
  if (segments.count == 1) return body(0, 1);
  const int64_t total = segments.rows + segments.count;
  const auto first_segment_from = [&](int64_t work) {
    int64_t low = work == total ? segments.count : 0;
    for (int64_t high = work == 0 ? 0 : segments.count; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (segments.start(middle) + middle < work) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  };
  for_each_range(total, grain, [&](int64_t begin, int64_t end) {
    body(first_segment_from(begin), first_segment_from(end));
  });
}

/// Calls `half(0)` and `half(1)`, on two threads if each touches about `elements` and that pays.
template <class Half>
void for_both_halves(int64_t elements, const Half& half) {
  if (elements >= kTaskElements) {
    run_on_pool(2, half);
  } else {
    half(0);
    half(1);
  }
}

}  // namespace lacuna::cpu
