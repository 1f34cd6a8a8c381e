// The innermost loops of a dense product: packing blocks into the cache, and multiplying them
// there.

#if defined(LACUNA_CPU_BLOCK_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_BLOCK_PRODUCT_INL_H
#undef LACUNA_CPU_BLOCK_PRODUCT_INL_H
#else
#define LACUNA_CPU_BLOCK_PRODUCT_INL_H
#endif

#include <span>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

/// A rectangle of a matrix, as it is stored.
template <class Operand>
struct Window {
  const Operand* data;
  int64_t stride;
  int64_t rows;
  int64_t columns;

  /// Splits off the first rows.
  Window take(int64_t count) {
    const Window taken = {data, stride, count, columns};
    data += count * stride;
    rows -= count;
    return taken;
  }
};

/// Reads the window as a matrix, or as its transpose, and hands each pack of each row to
/// `store(pack, row, column)`. Rows are padded to whole packs. `gate` is null, or laid out like it.
template <class T, class Operand, class Store>
HWY_INLINE void pack(Window<Operand> from, const Operand* gate, bool transposed, Store store) {
  using P = Pack<T>;
  const auto load = [=](int64_t row, int64_t column, auto lanes) HWY_ATTR
      __attribute__((always_inline)) {
    const int64_t at = row * from.stride + column;
    const P value = P::load(from.data + at, lanes);
    return gate == nullptr ? value : math::select(P::load(gate + at, lanes) <= P(0), P(0), value);
  };
  if (!transposed) {
    for (int64_t i = 0; i < from.rows; ++i) {
      for_each_pack<T>(from.columns,
                       [=](int64_t j, auto lanes) HWY_ATTR { store(load(i, j, lanes), i, j); });
    }
    return;
  }
  for (int64_t j = 0; j < from.rows; j += P::kLanes) {
    for_each_pack<T>(from.columns, [=](int64_t i, auto lanes) HWY_ATTR {
      PackArray<T> packs;
#pragma GCC unroll 16
      for (int64_t k = 0; k < P::kLanes; ++k)
        packs[k] = j + k < from.rows ? load(j + k, i, lanes) : P(0);
      transpose<T>(packs);
#pragma GCC unroll 16
      for (int64_t k = 0; k < P::kLanes; ++k) {
        if (i + k < from.columns) store(packs[k], i + k, j);
      }
    });
  }
}

/// The sums of this many rows and packs fill three quarters of the vector registers.
inline constexpr int64_t kBlockRows = 6;
inline constexpr int64_t kBlockPacks = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
template <class T>
inline constexpr int64_t kPanelWidth = kBlockPacks* Pack<T>::kLanes;

/// Addresses that are soon to be read. Fetching them between multiplications hides the wait.
using Lines = std::span<const char* const>;

/// A matrix cut into panels of `kPanelWidth` columns, which by default lie side by side. Its rows
/// are read in whole packs.
template <class T>
struct Panels {
  const T* data;
  int64_t stride;
  int64_t panel_stride = kPanelWidth<T>;
};

/// output [m, n] = a [m, k] times b [k, n], plus an addend.
template <class T>
struct BlockProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  /// Its element (i, l) is at `i * down + l * across`.
  struct {
    const T* data;
    int64_t down;
    int64_t across;
  } a;
  Panels<T> b;
  struct {
    T* data;
    int64_t stride;
  } output;
  /// May be null, or the output itself.
  struct {
    const T* data = nullptr;
    int64_t stride = 0;
  } addend = {};
  /// Whether ReLU follows.
  bool rectifies = false;
};

/// `kRows` rows from `row`, by the panel at `column`.
template <int64_t kRows, int64_t kPacks, class T>
HWY_NOINLINE void multiply_in_registers(const BlockProduct<T>& args, int64_t row, int64_t column,
                                        Lines& ahead) {
  using P = Pack<T>;
  std::array<std::array<P, kPacks>, kRows> sums;
#pragma GCC unroll 8
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kPacks; ++j) sums[i][j] = P(0);
  }

  const T* a = args.a.data + row * args.a.down;
  const T* b = args.b.data + column / kPanelWidth<T> * args.b.panel_stride;
  const auto add_term = [&]() HWY_ATTR __attribute__((always_inline)) {
    std::array<P, kPacks> right;
#pragma GCC unroll 4
    for (int64_t j = 0; j < kPacks; ++j) right[j] = P::load(b + j * P::kLanes);
#pragma GCC unroll 8
    for (int64_t i = 0; i < kRows; ++i) {
      const P left(a[i * args.a.down]);
#pragma GCC unroll 4
      for (int64_t j = 0; j < kPacks; ++j) sums[i][j] = left.times_plus(right[j], sums[i][j]);
    }
    a += args.a.across;
    b += args.b.stride;
  };
  const Lines lines = ahead.first(std::min(std::ssize(ahead), args.k));
  ahead = ahead.subspan(lines.size());
#pragma GCC unroll 2
  for (const char* line : lines) {
    __builtin_prefetch(line, 0, 2);
    add_term();
  }
#pragma GCC unroll 2
  for (int64_t l = args.k - std::ssize(lines); l > 0; --l) add_term();

  // Copied, because the compiler must assume that a vector's store changes `args`.
  const auto output = args.output;
  const auto addend = args.addend;
  const bool rectifies = args.rectifies;
  const int64_t rest = args.n - column - (kPacks - 1) * P::kLanes;
  const auto finish = [=](P sum, int64_t i, int64_t j, auto lanes) HWY_ATTR
      __attribute__((always_inline)) {
    if (addend.data != nullptr) sum = sum + P::load(addend.data + i * addend.stride + j, lanes);
    if (rectifies) sum = math::select(sum < P(0), P(0), sum);
    sum.store(output.data + i * output.stride + j, lanes);
  };
#pragma GCC unroll 8
  for (int64_t i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < kPacks; ++j) {
      if (j < kPacks - 1 || rest >= P::kLanes) {
        finish(sums[i][j], row + i, column + j * P::kLanes, typename P::Whole());
      } else {
        finish(sums[i][j], row + i, column + j * P::kLanes, typename P::Part(rest));
      }
    }
  }
}

template <int64_t kRows, int64_t kPacks = kBlockPacks, class T>
HWY_INLINE void multiply_rows(const BlockProduct<T>& args, int64_t row, int64_t column,
                              Lines& ahead) {
  for (; args.n - column > (kPacks - 1) * Pack<T>::kLanes; column += kPanelWidth<T>)
    multiply_in_registers<kRows, kPacks>(args, row, column, ahead);
  if constexpr (kPacks > 1) multiply_rows<kRows, kPacks - 1>(args, row, column, ahead);
}

template <class T>
void multiply_block(const BlockProduct<T>& args, Lines ahead = {}) {
  int64_t row = 0;
  // Eight rows are better cut in halves, since two alone wait for their own sums.
  for (; args.m - row >= kBlockRows && args.m - row != 8; row += kBlockRows)
    multiply_rows<kBlockRows>(args, row, 0, ahead);
  for (; args.m - row >= 4; row += 4) multiply_rows<4>(args, row, 0, ahead);
  for (; args.m - row >= 2; row += 2) multiply_rows<2>(args, row, 0, ahead);
  if (row < args.m) multiply_rows<1>(args, row, 0, ahead);
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
