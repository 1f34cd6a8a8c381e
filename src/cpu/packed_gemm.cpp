// A block of `b` is packed into the second-level cache, and the rows of `a` pass by it a few at a
// time. Packing also transposes, widens and gates. While one block is multiplied the next is
// fetched, so that waiting for memory and multiplying overlap.

#include "cpu/packed_gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "cpu/memory.h"
#include "cpu/prefetch.h"
#include "kernels/gemm.h"
#include "kernels/portable.h"
#include "lacuna/core/half.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/packed_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/block_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

using kernels::ceil_div;
using kernels::Gemm;

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
  /// What follows, in pieces of this length up to `limit`.
  Range next(int64_t limit) const { return {end(), std::min(count, limit - end())}; }
};

/// The first of the fewest even pieces of [0, end) that are multiples of `unit`, up to `most`.
Range first_piece(int64_t end, int64_t most, int64_t unit) {
  return {0, std::min(end, ceil_div(ceil_div(end, ceil_div(end, most)), unit) * unit)};
}

template <class Operand>
Window<Operand> window_of(const Gemm::Matrix& matrix, Range rows, Range columns) {
  if (matrix.transposed) std::swap(rows, columns);
  return {static_cast<const Operand*>(matrix.data) + rows.first * matrix.row_stride + columns.first,
          matrix.row_stride, rows.count, columns.count};
}

/// The cache lines of some windows, as far as there is room.
class LineList {
 public:
  template <class Operand>
  HWY_INLINE void add(Window<Operand> window) {
    if (window.columns == window.stride) window.columns *= std::exchange(window.rows, 1);
    const int64_t per_row = ceil_div(window.columns * int64_t{sizeof(Operand)}, kCacheLineBytes);
    for (int64_t row = 0; row < window.rows; ++row) {
      const auto* line = reinterpret_cast<const char*>(window.data + row * window.stride);
      const int64_t end = std::min(count_ + per_row, std::ssize(lines_));
      for (int64_t i = count_; i < end; ++i, line += kCacheLineBytes) lines_[i] = line;
      count_ = end;
    }
  }

  Lines lines() const { return Lines(lines_).first(count_); }

 private:
  std::array<const char*, 4096> lines_;
  int64_t count_ = 0;
};

template <class T>
void sum_rows(T* sums, Window<T> from, bool accumulates) {
  using P = Pack<T>;
  for (int64_t row = 0; row < from.rows; ++row) {
    P sum(0);
    for_each_pack<T>(from.columns, [&](int64_t j, auto lanes) HWY_ATTR {
      sum = sum + P::load(from.data + row * from.stride + j, lanes);
    });
    sums[row] =
        (accumulates ? sums[row] : 0) + hn::GetLane(hn::SumOfLanes(typename P::Tag(), sum.raw));
  }
}

/// Of the output's rows and columns, and of the inner dim.
struct Block {
  Range rows;
  Range columns;
  Range inner;
};

template <class T, class Operand>
class PackedProduct {
 public:
  PackedProduct(const Gemm& args, int64_t output_stride)
      : args_(args),
        gate_{args.gate, args.a.transposed, args.a.row_stride, 0},
        output_{args.output, false, output_stride, 0},
        first_(first_block(args)),
        // An odd number of lines spreads the rows over the sets of the cache.
        a_stride_((ceil_div(first_.inner.count, kLine) | 1) * kLine),
        scratch_(allocator(), first_.rows.count * a_stride_ +
                                  first_.inner.count * (first_.columns.count + kPanelWidth<T>)),
        packed_a_(scratch_.data()),
        packed_b_(packed_a_ + first_.rows.count * a_stride_) {}

  void run() const {
    Panels<T> b = {};
    // What is yet to be fetched of the block of `b` after the packed one.
    Window<Operand> next_b = {};
    for (Block block = first_; block.columns.count > 0; block = after(block)) {
      if (block.rows.first == 0) {
        b = panels_of_b(block);
        next_b = b_at(after({{0, args_.m}, block.columns, block.inner}));
      }
      const Window<T> a = rows_of_a(block);
      if (args_.row_sums != nullptr && block.columns.first == 0)
        sum_rows(static_cast<T*>(args_.row_sums) + block.rows.first, a, block.inner.first > 0);

      LineList ahead;
      if (const Block next = after(block); next.columns.count > 0) {
        ahead.add(a_at(next));
        if (args_.gate != nullptr) ahead.add(window_of<Operand>(gate_, next.rows, next.inner));
        ahead.add(next_b.take(next_b.rows * block.rows.count / (args_.m - block.rows.first)));
        if (next.rows.first != block.rows.first) ahead.add(output_at(next));
      }
      multiply_block(product_at(block, a, b), ahead.lines());
    }
  }

 private:
  static constexpr int64_t kLine = kCacheLineBytes / sizeof(T);

  /// A block of `a` is long in the direction in which it is stored, which memory serves best.
  static Block first_block(const Gemm& args) {
    const Range columns = first_piece(args.n, 1024 / sizeof(T), kPanelWidth<T>);
    if (args.a.transposed)
      return {first_piece(args.m, 24 * kBlockRows, 8 * kBlockRows), columns,
              first_piece(args.k, 128, 16)};
    const Range inner = first_piece(args.k, 256, 16);
    // The shorter the rows, the more it takes to repay the cost of starting a block.
    const int64_t rows = kBlockRows * std::min<int64_t>(768 / inner.count, 24);
    return {first_piece(args.m, rows, kBlockRows), columns, inner};
  }

  /// The rows vary fastest, and the columns slowest. After the last block there are no columns.
  Block after(const Block& block) const {
    const auto& [rows, columns, inner] = block;
    if (rows.end() < args_.m) return {rows.next(args_.m), columns, inner};
    if (inner.end() < args_.k) return {first_.rows, columns, inner.next(args_.k)};
    return {first_.rows, columns.next(args_.n), first_.inner};
  }

  Window<Operand> a_at(const Block& block) const {
    return window_of<Operand>(args_.a, block.rows, block.inner);
  }
  Window<Operand> b_at(const Block& block) const {
    return window_of<Operand>(args_.b, block.inner, block.columns);
  }
  Window<T> output_at(const Block& block) const {
    return window_of<T>(output_, block.rows, block.columns);
  }

  /// Packed, unless they can be read where they lie.
  Window<T> rows_of_a(const Block& block) const {
    if constexpr (std::is_same_v<T, Operand>) {
      if (!args_.a.transposed && args_.gate == nullptr) return a_at(block);
    }
    const Operand* const gate =
        args_.gate != nullptr ? window_of<Operand>(gate_, block.rows, block.inner).data : nullptr;
    pack<T>(a_at(block), gate, args_.a.transposed,
            [to = packed_a_, stride = a_stride_](Pack<T> value, int64_t i, int64_t l)
                HWY_ATTR { value.store(to + i * stride + l); });
    return {packed_a_, a_stride_, block.rows.count, block.inner.count};
  }

  /// Packed one after the other, unless too few rows of `a` would repay that.
  Panels<T> panels_of_b(const Block& block) const {
    if constexpr (std::is_same_v<T, Operand>) {
      // Such rows would all compete for a few sets of the cache.
      const bool collides = args_.b.row_stride % (16 * kLine) == 0;
      if (!args_.b.transposed && !collides && args_.m <= 128 &&
          block.columns.count % Pack<T>::kLanes == 0)
        return {b_at(block).data, args_.b.row_stride};
    }
    constexpr uint64_t kWidth = kPanelWidth<T>;
    pack<T, Operand>(
        b_at(block), nullptr, args_.b.transposed,
        [to = packed_b_, depth = block.inner.count](Pack<T> value, int64_t l, int64_t j)
            HWY_ATTR { value.store(to + (j / kWidth * depth + l) * kWidth + j % kWidth); });
    return {packed_b_, kPanelWidth<T>, block.inner.count * kPanelWidth<T>};
  }

  BlockProduct<T> product_at(const Block& block, Window<T> a, Panels<T> b) const {
    T* const output = const_cast<T*>(output_at(block).data);
    BlockProduct<T> product = {.m = block.rows.count,
                               .n = block.columns.count,
                               .k = block.inner.count,
                               .a = {a.data, a.stride, 1},
                               .b = b,
                               .output = {output, output_.row_stride},
                               .rectifies = args_.rectifies && block.inner.end() == args_.k};
    if (block.inner.first > 0) {
      product.addend = {output, output_.row_stride};
    } else if (args_.bias != nullptr) {
      product.addend = {static_cast<const T*>(args_.bias) + block.columns.first, 0};
    }
    return product;
  }

  const Gemm& args_;
  Gemm::Matrix gate_;
  Gemm::Matrix output_;
  Block first_;
  int64_t a_stride_;
  runtime::Scratch<T> scratch_;
  T* packed_a_;
  T* packed_b_;
};

}  // namespace

void run_packed_gemm(const Gemm& args, int64_t output_stride) {
  if (args.storage == kBFloat16) return PackedProduct<float, BFloat16>(args, output_stride).run();
  kernels::visit_floating(args.dtype,
                          [&]<class T>(T) { PackedProduct<T, T>(args, output_stride).run(); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_packed_gemm);

void packed_gemm(const kernels::Gemm& args, int64_t output_stride) {
  HWY_DYNAMIC_DISPATCH(run_packed_gemm)(args, output_stride);
}

}  // namespace lacuna::cpu
#endif
