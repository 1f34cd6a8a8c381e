// Running sums. Floats are carried in float64, since a running sum cannot be pairwise.

#include <array>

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

/// The compiler vectorises across columns. `kColumns` is their number, or 0 for any.
template <class T, int64_t kColumns>
void scan_panel(const T* HWY_RESTRICT input, T* HWY_RESTRICT output, int64_t length, int64_t step,
                int64_t columns) {
  if (kColumns != 0) columns = kColumns;
  std::array<std::conditional_t<std::is_integral_v<T>, T, double>,
             kColumns != 0 ? kColumns : kPanelColumns>
      totals;
  std::fill_n(totals.begin(), columns, 0);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t j = 0; j < columns; ++j)
      output[i * step + j] = static_cast<T>(totals[j] += input[i * step + j]);
  }
}

template <class T>
void scan_type(const kernels::Scan& args) {
  const int64_t panels = kernels::ceil_div(args.width, kPanelColumns);
  const auto scan = args.width == 1 ? scan_panel<T, 1> : scan_panel<T, 0>;
  for_each_range(
      args.count * panels, kTaskElements / (args.length * std::min(args.width, kPanelColumns)),
      [&](int64_t begin, int64_t end) {
        for (int64_t panel = begin; panel < end; ++panel) {
          const int64_t column = panel % panels * kPanelColumns;
          const int64_t start =
              (panel / panels * args.length + (args.reverse ? args.length - 1 : 0)) * args.width +
              column;
          scan(static_cast<const T*>(args.input) + start, static_cast<T*>(args.output) + start,
               args.length, args.reverse ? -args.width : args.width,
               std::min(kPanelColumns, args.width - column));
        }
      });
}

}  // namespace

void run_scan(const kernels::Scan& args) {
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
