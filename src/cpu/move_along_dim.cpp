// Gathering and scattering single elements along one dim.

#include "cpu/parallel.h"
#include "kernels/indexing.h"
#include "kernels/scatter_along_dim.h"

namespace lacuna::cpu {
namespace {

using kernels::MoveAlongDim;

/// Neighbouring lines that a scatter walks together, for the sake of their cache lines.
constexpr int64_t kPanelColumns = 64;

/// `kNarrow` promises a width of 1, here and below.
template <class T, bool kNarrow>
void gather_rows(MoveAlongDim args, int64_t row, int64_t end) {
  const int64_t width = kNarrow ? 1 : args.width;
  T* output = static_cast<T*>(args.output);
  for (int64_t group = row / args.length; row < end; ++group) {
    const T* lines = static_cast<const T*>(args.input) + group * args.range * width;
    const int64_t last = std::min(end, (group + 1) * args.length);
#pragma GCC unroll 4
    for (; row < last; ++row) {
      for (int64_t column = 0; column < width; ++column)
        output[row * width + column] = lines[args.index[row * width + column] * width + column];
    }
  }
}

template <class T, bool kNarrow, bool kAccumulate>
void scatter_panels(MoveAlongDim args, int64_t begin, int64_t end) {
  // Constants let the compiler drop what the shared loop would test at each element.
  if (kNarrow) args.width = 1;
  args.accumulate = kAccumulate;
  const int64_t panels = kernels::ceil_div(args.width, kPanelColumns);
  for (int64_t panel = begin; panel < end; ++panel) {
    const int64_t column = panel % panels * kPanelColumns;
    kernels::scatter_along_dim<T>(args, panel / panels, column,
                                  std::min(args.width - column, kPanelColumns));
  }
}

/// A narrow float only moves, so a word stands for it.
template <class Visitor>
auto visit_element(ScalarType dtype, const Visitor& visitor) {
  return isReducedFloatingType(dtype) ? visitor(uint16_t())
                                      : kernels::visit_compute(dtype, visitor);
}

}  // namespace

void gather_along_dim(const MoveAlongDim& args) {
  const auto gather = visit_element(args.dtype, [&]<class T>(T) {
    return args.width == 1 ? gather_rows<T, true> : gather_rows<T, false>;
  });
  for_each_range(args.groups * args.length, kTaskElements / 2 / args.width,
                 [&](int64_t begin, int64_t end) { gather(args, begin, end); });
}

void scatter_along_dim(const MoveAlongDim& args) {
  const auto scatter = visit_element(args.dtype, [&]<class T>(T) {
    if (args.width == 1)
      return args.accumulate ? scatter_panels<T, true, true> : scatter_panels<T, true, false>;
    return args.accumulate ? scatter_panels<T, false, true> : scatter_panels<T, false, false>;
  });
  for_each_range(args.groups * kernels::ceil_div(args.width, kPanelColumns),
                 kTaskElements / 2 / (args.length * std::min(args.width, kPanelColumns)),
                 [&](int64_t begin, int64_t end) { scatter(args, begin, end); });
}

}  // namespace lacuna::cpu
