// Dot products at the entries of a pattern. The walk ignores row boundaries, so its branches are
// predictable and its tasks even, and it finishes a whole pack of dot products at once.

#include <utility>

#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "kernels/sparse_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sddmm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// Widths up to this many packs get an unrolled loop.
constexpr int64_t kMaxUnrolledPacks = 8;
/// The hardware follows a longer row by itself.
constexpr int64_t kPrefetchedBytes = 1024;
/// Longer dot products are summed pairwise.
constexpr int64_t kLeafPacks = 512;
/// Products wait in a buffer of this size to be reduced.
constexpr int64_t kStagedPacks = 128;

/// A pack whose lanes sum to the dot product of `packs` packs, the last of them only `last`.
template <class Stored, class P = Pack<Computed<Stored>>>
HWY_INLINE P dot_leaf(const Stored* x, const Stored* y, int64_t packs,
                      const typename P::Part& last) {
  const int64_t tail = (packs - 1) * P::kLanes;
  P sum = NarrowFloat<Stored> && last.count == P::kLanes
              ? P::load(x + tail) * P::load(y + tail)
              : P::load(x + tail, last) * P::load(y + tail, last);
#pragma GCC unroll 16
  for (int64_t i = 0; i < tail; i += P::kLanes)
    sum = P::load(x + i).times_plus(P::load(y + i), sum);
  return sum;
}

template <class Stored, class P = Pack<Computed<Stored>>>
P dot_pairwise(const Stored* x, const Stored* y, int64_t width) {
  const int64_t packs = kernels::ceil_div(width, P::kLanes);
  if (packs <= kLeafPacks)
    return dot_leaf(x, y, packs, typename P::Part(width - (packs - 1) * P::kLanes));
  const int64_t half = packs / 2 * P::kLanes;
  return dot_pairwise(x, y, half) + dot_pairwise(x + half, y + half, width - half);
}

/// The two rows that meet at an entry.
template <class T>
class Operands {
 public:
  explicit Operands(const kernels::Sddmm& args)
      : x_(static_cast<const T*>(args.x)),
        y_(static_cast<const T*>(args.y)),
        rows_(args.rows),
        columns_(args.columns),
        stride_(args.heads * args.width),
        prefetcher_(y_, args.y_rows, stride_ * sizeof(T), columns_, args.entries) {}

  HWY_INLINE int64_t stride() const { return stride_; }
  HWY_INLINE const T* x(int64_t entry) const { return x_ + rows_[entry] * stride_; }
  HWY_INLINE const T* y(int64_t entry) const { return y_ + columns_[entry] * stride_; }
  HWY_INLINE void prefetch(int64_t entry, int64_t elements) const {
    prefetcher_.ahead_of(entry, elements * sizeof(T));
  }
  template <int64_t kCount>
  HWY_INLINE void prefetch_run(int64_t first, int64_t elements) const {
    prefetcher_.ahead_of<kCount>(first, elements * sizeof(T));
  }
  HWY_INLINE void prefetch(int64_t entry) const {
    prefetch(entry, std::min<int64_t>(stride_, kPrefetchedBytes / sizeof(T)));
  }

 private:
  const T* x_;
  const T* y_;
  const int32_t* rows_;
  const int32_t* columns_;
  int64_t stride_;
  RowPrefetcher<int32_t> prefetcher_;
};

/// For one head of `kPacks` packs.
template <class Stored, int64_t kPacks>
void sample_rows(kernels::Sddmm args, int64_t begin, int64_t end) {
  using T = Computed<Stored>;
  using P = Pack<T>;
  const Operands<Stored> operands(args);
  const typename P::Part last(args.width - (kPacks - 1) * P::kLanes);
  const auto dot = [&](int64_t entry) HWY_ATTR {
    return dot_leaf(operands.x(entry), operands.y(entry), kPacks, last);
  };
  T* output = static_cast<T*>(args.output);
  if constexpr (kPacks <= 2) {
    // Spelled out in full, short dots stay in registers until they are reduced.
    for (; begin + P::kLanes <= end; begin += P::kLanes) {
      operands.template prefetch_run<P::kLanes>(begin, kPacks * P::kLanes);
      PackArray<T> dots;
#pragma GCC unroll 16
      for (int64_t i = 0; i < P::kLanes; ++i) dots[i] = dot(begin + i);
      reduce_each<Sum<T>, T>(dots).store(output + begin);
    }
  }
  PackArray<T> dots{};
  for (; begin < end; begin += P::kLanes) {
    const typename P::Part part(std::min(P::kLanes, end - begin));
#pragma GCC unroll 2
    for (int64_t i = 0; i < part.count; ++i) {
      operands.prefetch(begin + i, kPacks * P::kLanes);
      dots[i] = dot(begin + i);
    }
    reduce_each<Sum<T>, T>(dots).store(output + begin, part);
  }
}

/// For any number of heads. `kPacks` is their width in packs, or 0 for any.
template <class Stored, int64_t kPacks>
void sample_heads(kernels::Sddmm args, int64_t begin, int64_t end) {
  using T = Computed<Stored>;
  using P = Pack<T>;
  const Operands<Stored> operands(args);
  const int64_t packs = kPacks != 0 ? kPacks : kernels::ceil_div(args.width, P::kLanes);
  const typename P::Part last(args.width - (packs - 1) * P::kLanes);
  PackArray<T> dots{};
  int64_t count = 0;
  T* output = static_cast<T*>(args.output) + begin * args.heads;
  for (int64_t entry = begin; entry < end; ++entry) {
    operands.prefetch(entry);
    const Stored* x = operands.x(entry);
    const Stored* y = operands.y(entry);
    for (int64_t at = 0; at < operands.stride(); at += args.width) {
      dots[count++] = kPacks != 0 ? dot_leaf(x + at, y + at, kPacks, last)
                                  : dot_pairwise(x + at, y + at, args.width);
      if (count == P::kLanes) {
        reduce_each<Sum<T>, T>(dots).store(output);
        output += std::exchange(count, 0);
      }
    }
  }
  if (count > 0) reduce_each<Sum<T>, T>(dots).store(output, typename P::Part(count));
}

/// For heads of which several fill one pack. Their products are laid end to end, and then reduced.
template <class T, int64_t kWidth>
void sample_narrow_heads(kernels::Sddmm args, int64_t begin, int64_t end) {
  using P = Pack<T>;
  const Operands<T> operands(args);
  std::array<P, kStagedPacks + kWidth> staged{};
  const int64_t at_once = kStagedPacks * P::kLanes / operands.stride();
  for (; begin < end; begin += at_once) {
    const int64_t entries = std::min(at_once, end - begin);
    T* next = reinterpret_cast<T*>(staged.data());
    for (int64_t entry = begin; entry < begin + entries; ++entry, next += operands.stride()) {
      operands.prefetch(entry);
      for_each_pack<T>(operands.stride(), [next, x = operands.x(entry), y = operands.y(entry)](
                                              int64_t i, auto lanes) HWY_ATTR {
        (P::load(x + i, lanes) * P::load(y + i, lanes)).store(next + i);
      });
    }
    for_each_pack<T>(entries * args.heads, [&](int64_t i, auto lanes) HWY_ATTR {
      reduce_each<Sum<T>, kWidth>(&staged[i / P::kLanes * kWidth])
          .store(static_cast<T*>(args.output) + begin * args.heads + i, lanes);
    });
  }
}

template <class T>
void sample_numbers(kernels::Sddmm args, int64_t begin, int64_t end) {
#pragma GCC unroll 4
  for (int64_t entry = begin; entry < end; ++entry) {
    static_cast<T*>(args.output)[entry] = static_cast<const T*>(args.x)[args.rows[entry]] *
                                          static_cast<const T*>(args.y)[args.columns[entry]];
  }
}

/// For one head and whole blocks, in tiles in which each pack that is loaded serves `kSide` dots.
template <class T, int64_t kSide>
void sample_blocks(kernels::Sddmm args, int64_t begin, int64_t end) {
  using P = Pack<T>;
  static constexpr int64_t kArea = kSide * kSide;
  const Operands<T> operands(args);
  const int64_t width = args.width;
  const auto sample_tile = [&](int64_t corner) HWY_ATTR {
    std::array<P, std::max(kArea, P::kLanes)> dots{};
    for_each_pack<T>(width, [&dots, width, x = operands.x(corner), y = operands.y(corner)](
                                int64_t k, auto lanes) HWY_ATTR {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kArea; ++i)
        dots[i] = P::load(x + i / kSide * width + k, lanes)
                      .times_plus(P::load(y + i % kSide * width + k, lanes), dots[i]);
    });
    std::array<T, dots.size()> sums;
    for (int64_t i = 0; i < kArea; i += P::kLanes)
      reduce_each<Sum<T>, P::kLanes>(&dots[i]).store(&sums[i]);
    for (int64_t i = 0; i < kSide; ++i)
      std::copy_n(&sums[i * kSide], kSide,
                  static_cast<T*>(args.output) + corner + i * args.block_columns);
  };
  for (int64_t row = begin; row < end; row += kSide * args.block_columns) {
    for (int64_t column = 0; column < args.block_columns; column += kSide)
      sample_tile(row + column);
  }
}

using Range = void (*)(kernels::Sddmm, int64_t, int64_t);

template <class T, int64_t kWidth = Pack<T>::kLanes / 2>
Range for_narrow_heads(int64_t width) {
  if constexpr (kWidth == 0) {
    return nullptr;
  } else {
    return width == kWidth ? sample_narrow_heads<T, kWidth>
                           : for_narrow_heads<T, kWidth / 2>(width);
  }
}

/// For one head, which is all that 16-bit operands may have.
template <class Stored, int64_t... kLess>
Range for_one_head(int64_t packs, std::integer_sequence<int64_t, kLess...>) {
  if (packs <= kMaxUnrolledPacks) return std::array{sample_rows<Stored, kLess + 1>...}[packs - 1];
  return packs == 2 * kMaxUnrolledPacks ? sample_rows<Stored, 2 * kMaxUnrolledPacks>
                                        : sample_heads<Stored, 0>;
}

template <class T>
Range choose_range(const kernels::Sddmm& args, int64_t packs) {
  if constexpr (!NarrowFloat<T>) {
    // The tile's sums and one side's operands must fit the registers.
    constexpr int64_t kSide = HWY_TARGET == HWY_AVX2 ? 2 : 4;
    if (args.heads * args.width == 1) return sample_numbers<T>;
    if (args.heads == 1 && packs <= kLeafPacks && args.block_rows % kSide == 0 &&
        args.block_columns % kSide == 0)
      return sample_blocks<T, kSide>;
    if (args.heads > 1) {
      const Range narrow = for_narrow_heads<T>(args.width);
      if (narrow != nullptr && args.heads * args.width <= kStagedPacks * Pack<T>::kLanes)
        return narrow;
      return packs == 1   ? sample_heads<T, 1>
             : packs == 2 ? sample_heads<T, 2>
             : packs == 4 ? sample_heads<T, 4>
                          : sample_heads<T, 0>;
    }
  }
  return for_one_head<T>(packs, std::make_integer_sequence<int64_t, kMaxUnrolledPacks>());
}

template <class Stored>
void sample(const kernels::Sddmm& args) {
  using T = Computed<Stored>;
  const int64_t packs = kernels::ceil_div(args.width, Pack<T>::kLanes);
  const Range range = choose_range<Stored>(args, packs);
  const int64_t unit = args.block_rows * args.block_columns * Pack<T>::kLanes;
  const int64_t grain = kTaskElements / (args.heads * (4 + 2 * packs));
  for_each_range(args.entries, (grain / unit + 1) * unit,
                 [&](int64_t begin, int64_t end) { range(args, begin, end); });
}

}  // namespace

void run_sddmm(const kernels::Sddmm& args) {
  kernels::visit_any_floating(args.storage, [&]<class Stored>(Stored) { sample<Stored>(args); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_sddmm);

void sddmm(const kernels::Sddmm& args) { HWY_DYNAMIC_DISPATCH(run_sddmm)(args); }

}  // namespace lacuna::cpu
#endif
