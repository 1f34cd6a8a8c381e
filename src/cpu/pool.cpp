// Pooling, with channels in the lanes.

#include <limits>
#include <vector>

#include "cpu/parallel.h"
#include "kernels/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

#include "kernels/pool_formulas.inc"

namespace {

using kernels::Pool;

/// What takes integer divisions to work out, and is the same for many pixels.
template <class T>
struct Tables {
  explicit Tables(const Pool& args) {
    for (int64_t x = 0; x < args.output_width(); ++x)
      columns.push_back(formulas::sources(args, args.width, x));
    if (args.marks != nullptr) return;
    for (int64_t row = 0; row < args.height.output; ++row) {
      for (int64_t column = 0; column < args.width.output; ++column)
        divisors.push_back(formulas::divisor_of(args, row, column));
    }
  }

  /// The sources of each column of the output.
  std::vector<kernels::Span> columns;
  /// Of each window, for an average.
  std::vector<T> divisors;
};

template <class T, class Lanes>
struct Channels {
  int64_t count;
  int64_t first;
  Lanes lanes;
  const T* divisors;

  HWY_INLINE Pack<T> load(const void* array, int64_t pixel) const {
    return Pack<T>::load(static_cast<const T*>(array) + pixel * count + first, lanes);
  }
  HWY_INLINE void store(Pack<T> value, void* array, int64_t pixel) const {
    value.store(static_cast<T*>(array) + pixel * count + first, lanes);
  }
  HWY_INLINE Pack<T> divisor(const Pool& args, int64_t row, int64_t column) const {
    return Pack<T>(divisors[row * args.width.output + column]);
  }
};

/// Writes the rows [begin, end) of the output's images.
template <class T, Pool::Step kStep>
HWY_NOINLINE void pool_rows(const Pool& pool, const Tables<T>& tables, int64_t begin, int64_t end) {
  // A copy stays in registers across stores.
  const Pool args = pool;
  const T* divisors = tables.divisors.data();
  for (int64_t row = begin; row < end; ++row) {
    const int64_t y = row % args.output_height();
    formulas::Pixel at = {
        row / args.output_height(), y, 0, formulas::sources(args, args.height, y), {}};
    for (const kernels::Span& span : tables.columns) {
      at.columns = span;
      for_each_pack<T>(args.channels, [&]<class Lanes>(int64_t first, Lanes lanes) HWY_ATTR {
        formulas::pool<kStep, Pack<T>>(args, at,
                                       Channels<T, Lanes>{args.channels, first, lanes, divisors});
      });
      ++at.x;
    }
  }
}

}  // namespace

void run_pool(const Pool& args) {
  const int64_t cells_per_row =
      kernels::ceil_div(args.height.input * args.width.input, args.output_height());
  formulas::visit_step(args, [&]<class T, Pool::Step kStep>() {
    const Tables<T> tables(args);
    for_each_range(
        args.batch * args.output_height(), kTaskElements / (cells_per_row * args.channels),
        [&](int64_t begin, int64_t end) { pool_rows<T, kStep>(args, tables, begin, end); });
  });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_pool);

void pool(const kernels::Pool& args) { HWY_DYNAMIC_DISPATCH(run_pool)(args); }

}  // namespace lacuna::cpu
#endif
