// The entry whose message is the largest or smallest, for each element of a sparse-dense product.

#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "kernels/sparse_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/spmm_select.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void select_rows(kernels::SpmmSelect args, int64_t first, int64_t last) {
  using P = Pack<T>;
  // Integers as wide as the floats, so that one mask serves both.
  using Entry = hwy::MakeSigned<T>;
  using Positions = Pack<Entry>;
  const T* values = static_cast<const T*>(args.values);
  const T* dense = static_cast<const T*>(args.dense);
  const int32_t* columns = args.rows.indices;
  const T sign = args.largest ? 1 : -1;
  const RowPrefetcher prefetcher(dense, args.dense_rows, args.width * sizeof(T), columns,
                                 args.rows.entries);

  for (int64_t row = first; row < last; ++row) {
    const int64_t begin = args.rows.offsets[row];
    const int64_t end = args.rows.offsets[row + 1];
    for_each_pack<T>(args.width, [&](int64_t j, auto lanes) HWY_ATTR {
      P best(-kInfinity<T>);
      Positions chosen(begin < end ? begin : 0);
      for (int64_t entry = begin; entry < end; ++entry) {
        if (j == 0) prefetcher.ahead_of(entry, args.width * sizeof(T));
        const P message =
            P(sign * values[entry]) * P::load(dense + columns[entry] * args.width + j, lanes);
        const auto wins = hn::AndNot(message <= best, hn::Eq(best.raw, best.raw));
        best = math::select(wins, message, best);
        chosen =
            math::select(hn::RebindMask(typename Positions::Tag(), wins), Positions(entry), chosen);
      }
      if (args.extremes != nullptr) {
        return (begin < end ? best * P(sign) : P(0))
            .store(static_cast<T*>(args.extremes) + row * args.width + j, lanes);
      }
      std::array<Entry, P::kLanes> found;
      chosen.store(found.data());
      std::copy_n(found.begin(), std::min(P::kLanes, args.width - j),
                  args.output + row * args.width + j);
    });
  }
}

}  // namespace

void run_spmm_select(const kernels::SpmmSelect& args) {
  const auto select = args.dtype == kFloat32 ? select_rows<float> : select_rows<double>;
  for_each_segment_run({args.row_count, args.rows.entries, args.rows.offsets, 0},
                       kTaskElements / (4 + args.width / 4),
                       [&](int64_t first, int64_t last) { select(args, first, last); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_spmm_select);

void spmm_select(const kernels::SpmmSelect& args) { HWY_DYNAMIC_DISPATCH(run_spmm_select)(args); }

}  // namespace lacuna::cpu
#endif
