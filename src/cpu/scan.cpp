// Running sums. Floats are carried in float64, since a running sum cannot be pairwise.

#include <array>
#include <functional>
#include <numeric>
#include <vector>

#include "cpu/parallel.h"
#include "kernels/reductions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scan.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelColumns = 1024;

template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, T, double>;

/// The compiler vectorises across columns.
template <class T>
void scan_panel(const T* HWY_RESTRICT input, T* HWY_RESTRICT output, int64_t length, int64_t step,
                int64_t columns) {
  std::array<Total<T>, kPanelColumns> totals;
  std::fill_n(totals.begin(), columns, 0);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t j = 0; j < columns; ++j)
      output[i * step + j] = static_cast<T>(totals[j] += input[i * step + j]);
  }
}

/// Each addition of a line waits for the one before, so `kLines` of them are summed side by side.
template <class T, int64_t kLines>
void scan_lines(const T* input, T* output, int64_t length, int64_t step) {
  std::array<Total<T>, kLines> totals{};
  for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (int64_t line = 0; line < kLines; ++line) {
      const int64_t at = line * length + i * step;
      output[at] = static_cast<T>(totals[line] += input[at]);
    }
  }
}

template <class T>
void scan_vectors(const kernels::Scan& args) {
  constexpr int64_t kAtOnce = 4;
  const int64_t step = args.reverse ? -1 : 1;
  for_each_range(args.count, kTaskElements / args.length, [&](int64_t line, int64_t end) {
    while (line < end) {
      const int64_t start = line * args.length + (args.reverse ? args.length - 1 : 0);
      const bool several = line + kAtOnce <= end;
      (several ? scan_lines<T, kAtOnce>
               : scan_lines<T, 1>)(static_cast<const T*>(args.input) + start,
                                   static_cast<T*>(args.output) + start, args.length, step);
      line += several ? kAtOnce : 1;
    }
  });
}

template <class T>
void scan_type(const kernels::Scan& args) {
  if (args.width == 1) return scan_vectors<T>(args);
  const int64_t panels = kernels::ceil_div(args.width, kPanelColumns);
  for_each_range(
      args.count * panels, kTaskElements / (args.length * std::min(args.width, kPanelColumns)),
      [&](int64_t begin, int64_t end) {
        for (int64_t panel = begin; panel < end; ++panel) {
          const int64_t column = panel % panels * kPanelColumns;
          const int64_t start =
              (panel / panels * args.length + (args.reverse ? args.length - 1 : 0)) * args.width +
              column;
          scan_panel(static_cast<const T*>(args.input) + start,
                     static_cast<T*>(args.output) + start, args.length,
                     args.reverse ? -args.width : args.width,
                     std::min(kPanelColumns, args.width - column));
        }
      });
}

/// Integers sum alike in any order, so a long vector of them is cut into tasks, each of which
/// starts from the total of those before it.
void scan_integers(const int64_t* input, int64_t* output, int64_t count) {
  std::vector<int64_t> totals(kernels::ceil_div(count, kTaskElements));
  for_each_range(count, kTaskElements, [&](int64_t begin, int64_t end) HWY_ATTR {
    totals[begin / kTaskElements] = std::accumulate(input + begin, input + end, int64_t{0});
  });
  std::exclusive_scan(totals.begin(), totals.end(), totals.begin(), int64_t{0});
  for_each_range(count, kTaskElements, [&](int64_t begin, int64_t end) {
    std::inclusive_scan(input + begin, input + end, output + begin, std::plus(),
                        totals[begin / kTaskElements]);
  });
}

}  // namespace

void run_scan(const kernels::Scan& args) {
  if (args.dtype == kInt64 && args.count * args.width == 1 && !args.reverse &&
      args.length > 4 * kTaskElements) {
    return scan_integers(static_cast<const int64_t*>(args.input),
                         static_cast<int64_t*>(args.output), args.length);
  }
  if (args.dtype == kInt64) return scan_type<int64_t>(args);
  kernels::visit_floating(args.dtype, [&]<class T>(T) { scan_type<T>(args); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_scan);

void scan(const kernels::Scan& args) { HWY_DYNAMIC_DISPATCH(run_scan)(args); }

}  // namespace lacuna::cpu
#endif
