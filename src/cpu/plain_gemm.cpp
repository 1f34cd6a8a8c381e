#include "cpu/plain_gemm.h"

#include <algorithm>
#include <array>

#include "kernels/gemm.h"
#include "kernels/portable.h"
#include "lacuna/core/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/plain_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

using kernels::Gemm;

template <class T>
struct MatrixReader {
  explicit MatrixReader(const Gemm::Matrix& matrix)
      : data(static_cast<const T*>(matrix.data)),
        down(matrix.transposed ? 1 : matrix.row_stride),
        across(matrix.transposed ? matrix.row_stride : 1) {}

  HWY_INLINE const T* at(int64_t row, int64_t column) const {
    return data + row * down + column * across;
  }

  const T* data;
  int64_t down;
  int64_t across;
};

/// A block of `b` that is one pack wide, and stays in the first-level cache.
template <class T>
struct Panel {
  static constexpr int64_t kMaxDepth = 256;

  int64_t first_row;
  int64_t depth;
  int64_t width;
  alignas(64) std::array<T, kMaxDepth * Pack<T>::kLanes> values;
};

/// Adds the panel's term to `kCount` rows of the output from `row`. The first panel sets them.
template <int64_t kCount, class T, class Operand>
HWY_INLINE void add_panel(const MatrixReader<Operand>& a, int64_t row, const Panel<T>& panel,
                          T* output, int64_t output_stride) {
  using P = Pack<T>;
  std::array<P, kCount> sums;
  sums.fill(P(0));
  const Operand* left = a.at(row, panel.first_row);
  for (int64_t l = 0; l < panel.depth; ++l) {
    const P right = P::load(panel.values.data() + l * P::kLanes);
    HWY_UNROLL(8)
    for (int64_t i = 0; i < kCount; ++i)
      sums[i] = P(static_cast<T>(left[i * a.down + l * a.across])).times_plus(right, sums[i]);
  }
  const typename P::Part lanes(panel.width);
  HWY_UNROLL(8)
  for (int64_t i = 0; i < kCount; ++i) {
    T* const to = output + (row + i) * output_stride;
    (panel.first_row == 0 ? sums[i] : sums[i] + P::load(to, lanes)).store(to, lanes);
  }
}

template <class T, class Operand>
void multiply_by_panels(const Gemm& args, int64_t output_stride) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  constexpr int64_t kRowsAtOnce = 8;
  const MatrixReader<Operand> a(args.a);
  const MatrixReader<Operand> b(args.b);
  Panel<T> panel;
  for (panel.first_row = 0; panel.first_row < args.k; panel.first_row += Panel<T>::kMaxDepth) {
    panel.depth = std::min(Panel<T>::kMaxDepth, args.k - panel.first_row);
    for (int64_t column = 0; column < args.n; column += kLanes) {
      panel.width = std::min(kLanes, args.n - column);
      if (panel.width < kLanes) std::fill_n(panel.values.data(), panel.depth * kLanes, 0);
      for (int64_t j = 0; j < panel.width; ++j) {
        const Operand* from = b.at(panel.first_row, column + j);
        for (int64_t l = 0; l < panel.depth; ++l) panel.values[l * kLanes + j] = from[l * b.down];
      }
      T* const output = static_cast<T*>(args.output) + column;
      int64_t row = 0;
      for (; row + kRowsAtOnce <= args.m; row += kRowsAtOnce)
        add_panel<kRowsAtOnce>(a, row, panel, output, output_stride);
      for (; row < args.m; ++row) add_panel<1>(a, row, panel, output, output_stride);
    }
  }
}

}  // namespace

void run_plain_gemm(const Gemm& args, int64_t output_stride) {
  if (args.storage == kBFloat16) return multiply_by_panels<float, BFloat16>(args, output_stride);
  kernels::visit_floating(args.dtype,
                          [&]<class T>(T) { multiply_by_panels<T, T>(args, output_stride); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_plain_gemm);

void plain_gemm(const kernels::Gemm& args, int64_t output_stride) {
  HWY_DYNAMIC_DISPATCH(run_plain_gemm)(args, output_stride);
}

}  // namespace lacuna::cpu
#endif
