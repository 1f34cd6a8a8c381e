// Sparse times dense. A panel of each output row stays in registers while its entries stream past.

#if defined(LACUNA_CPU_SPMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_SPMM_INL_H
#undef LACUNA_CPU_SPMM_INL_H
#else
#define LACUNA_CPU_SPMM_INL_H
#endif

#include <hwy/cache_control.h>

#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "cpu/spmm_panels.h"
#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

inline constexpr int64_t kMaxPanelPacks = 8;

/// What an entry multiplies a panel by.
enum class Weights : uint8_t {
  One,
  /// The same, and the entry also gets the dot product of its dense row and its line's own row.
  OneWithDots,
  /// The panel spans several heads, and each lane picks its own weight.
  ByHead,
  /// A block, so that each pack that is loaded serves several rows.
  Block,
};

/// The arrays of a `kernels::SpmmBackward`, or the first row of each block that a kernel takes.
struct PanelExtras {
  const void* own = nullptr;
  void* dots = nullptr;
  int64_t block_row = 0;
};

/// Multiplies a panel of `kPacks` packs `P`, whose dense rows are stored as `Stored`.
template <class Stored, class P, Weights kWeights, int64_t kRows, int64_t kPacks>
class PanelKernel {
 public:
  using T = typename P::Element;

  PanelKernel(const kernels::Spmm& args, const Panel& panel, PanelExtras extras)
      : offsets_(args.rows.offsets),
        indices_(args.columns),
        weights_per_entry_(args.heads * args.block_rows * args.block_columns),
        block_rows_(args.block_rows),
        block_columns_(args.block_columns),
        stride_(args.heads * args.width),
        dense_stride_(panel.dense_stride),
        values_(static_cast<const T*>(args.values) + panel.column / args.width +
                extras.block_row * block_columns_),
        dense_(static_cast<const Stored*>(panel.dense)),
        output_(static_cast<Stored*>(args.output) + extras.block_row * stride_ + panel.column),
        addend_(from_column(args.addend, panel)),
        own_(from_column(extras.own, panel)),
        dots_(static_cast<T*>(extras.dots)),
        adds_to_dots_(panel.column > 0),
        prefetcher_(dense_, args.dense_rows / block_columns_,
                    block_columns_ * dense_stride_ * sizeof(Stored), indices_, args.rows.rows),
        last_(panel.columns - (kPacks - 1) * P::kLanes),
        streams_(!NarrowFloat<Stored> &&
                 args.rows.count * block_rows_ * stride_ * sizeof(T) > kStreamedBytes &&
                 stride_ % P::kLanes == 0 &&
                 reinterpret_cast<uintptr_t>(output_) % sizeof(P) == 0) {
    if constexpr (kWeights == Weights::ByHead) find_heads(panel, args.width);
  }

  void multiply_rows(int64_t first, int64_t last) const {
    if constexpr (kIsNarrow) {
      if (weights_per_entry_ == 1) first = walk_with_known_prefetch(first, last);
    }
    if (first < last) walk<Ahead::Unknown>(first, last);
    if (streams_) hwy::FlushStream();
  }

 private:
  /// Longer rows are summed pairwise, for accuracy and to share them among threads.
  static constexpr int64_t kLeafTerms = 512;
  /// A larger output is written past the caches, where it would only displace the rows being read.
  static constexpr size_t kStreamedBytes = 16 << 20;
  static constexpr bool kHasDots = kWeights == Weights::OneWithDots;
  /// In a narrow panel, testing at each entry how to prefetch would double the time.
  static constexpr bool kIsNarrow = (kWeights == Weights::One || kHasDots) && kPacks <= 4;
  /// So many dots wait to be summed across their lanes together.
  static constexpr int64_t kDotsAtOnce = 128;

  enum class Ahead : uint8_t { Unknown, None, Near, Far };
  using Sums = std::array<P, kRows * kPacks>;
  using Row = std::array<P, kPacks>;

  /// The dots of the entries from `first` on, each still spread over the lanes of a pack.
  struct PendingDots {
    int64_t first;
    std::array<P, kHasDots ? kDotsAtOnce + kLeafTerms + P::kLanes : 0> packs;
  };

  struct Heads {
    int64_t first;
    std::array<hwy::MakeSigned<T>, P::kLanes> of_lane;
  };

  static const Stored* from_column(const void* array, const Panel& panel) {
    return array != nullptr ? static_cast<const Stored*>(array) + panel.column : nullptr;
  }

  void find_heads(const Panel& panel, int64_t width) {
    int64_t head = 0;
    int64_t left_in_head = width - panel.column % width;
    for (int64_t i = 0; i < kPacks * P::kLanes; ++i) {
      if (i < panel.columns && left_in_head-- == 0) {
        ++head;
        left_in_head = width - 1;
      }
      Heads& heads = pack_heads_[i / P::kLanes];
      if (i % P::kLanes == 0) heads.first = head;
      heads.of_lane[i % P::kLanes] = head - heads.first;
    }
  }

  /// Returns the first row that it left, for having too few entries ahead of it to prefetch.
  int64_t walk_with_known_prefetch(int64_t first, int64_t last) const {
    if (prefetcher_.end() == 0) {
      walk<Ahead::None>(first, last);
      return last;
    }
    last = std::upper_bound(offsets_ + first + 1, offsets_ + last + 1, prefetcher_.end()) -
           offsets_ - 1;
    prefetcher_.is_far() ? walk<Ahead::Far>(first, last) : walk<Ahead::Near>(first, last);
    return last;
  }

  template <Ahead kAhead>
  HWY_NOINLINE void walk(int64_t first, int64_t last) const {
    // A copy that the stores below cannot alias, so that its fields stay in registers.
    const PanelKernel kernel = *this;
    PendingDots pending;
    pending.first = offsets_[first];
    for (int64_t row = first; row < last; ++row) {
      const int64_t begin = kernel.offsets_[row];
      const int64_t end = kernel.offsets_[row + 1];
      if (kernel.is_leaf(begin, end)) [[likely]] {
        kernel.store(kernel.sum_leaf<kAhead>(row, begin, end, pending), row);
        if (kHasDots && end - pending.first >= kDotsAtOnce) finish_dots(pending, end);
      } else {
        finish_dots(pending, begin);
        finish_long_row(row, begin, end);
        pending.first = end;
      }
    }
    finish_dots(pending, offsets_[last]);
  }

  HWY_NOINLINE void finish_long_row(int64_t row, int64_t begin, int64_t end) const {
    store(sum_pairwise(row, begin, end), row);
  }

  HWY_INLINE int64_t block_columns() const {
    return kWeights == Weights::Block ? block_columns_ : 1;
  }
  HWY_INLINE bool is_leaf(int64_t begin, int64_t end) const {
    return (end - begin - 1) * block_columns() < kLeafTerms;
  }

  HWY_INLINE P load(const Stored* row, int64_t pack) const {
    const Stored* from = row + pack * P::kLanes;
    const bool is_whole = pack + 1 < kPacks || (NarrowFloat<Stored> && last_.count == P::kLanes);
    return is_whole ? P::load(from) : P::load(from, last_);
  }

  HWY_INLINE P weights_at(const T* values, int64_t pack) const {
    if constexpr (kWeights == Weights::ByHead) {
      const Heads& heads = pack_heads_[pack];
      const P weights = P::load(values + heads.first, typename P::Part(heads.of_lane.back() + 1));
      return hn::TableLookupLanes(weights.raw,
                                  hn::SetTableIndices(typename P::Tag(), heads.of_lane.data()));
    } else {
      return P(*values);
    }
  }

  template <Ahead kAhead>
  HWY_INLINE Sums sum_leaf(int64_t row, int64_t begin, int64_t end, PendingDots& pending) const {
    constexpr int64_t kBytes = kPacks * P::kLanes * sizeof(Stored);
    Row own{};
    if constexpr (kHasDots) {
#pragma GCC unroll 8
      for (int64_t pack = 0; pack < kPacks; ++pack) own[pack] = load(own_ + row * stride_, pack);
    }
    const int64_t first_pending = pending.first;
    Sums sums{};
    for (int64_t entry = begin; entry < end; ++entry) {
      if constexpr (kAhead == Ahead::Unknown) {
        prefetcher_.ahead_of(entry, kBytes);
      } else if constexpr (kAhead != Ahead::None) {
        prefetcher_.template fetch<kAhead == Ahead::Far>(entry, kBytes);
      }
      const T* weights = values_ + (kAhead == Ahead::Unknown ? entry * weights_per_entry_ : entry);
      for (int64_t j = 0; j < block_columns(); ++j) {
        const Stored* x = dense_ + (indices_[entry] * block_columns() + j) * dense_stride_;
        P dot{};
#pragma GCC unroll 8
        for (int64_t pack = 0; pack < kPacks; ++pack) {
          const P factors = load(x, pack);
          if (kHasDots) dot = pack == 0 ? own[0] * factors : own[pack].times_plus(factors, dot);
#pragma GCC unroll 4
          for (int64_t i = 0; i < kRows; ++i) {
            P& sum = sums[i * kPacks + pack];
            sum = weights_at(weights + j + i * block_columns(), pack).times_plus(factors, sum);
          }
        }
        if constexpr (kHasDots) pending.packs[entry - first_pending] = dot;
      }
    }
    return sums;
  }

  HWY_NOINLINE Sums sum_long_leaf(int64_t row, int64_t begin, int64_t end) const {
    const PanelKernel kernel = *this;
    PendingDots pending;
    pending.first = begin;
    const bool is_plain = kIsNarrow && weights_per_entry_ == 1 && prefetcher_.end() == 0;
    const Sums sums = is_plain ? kernel.sum_leaf<Ahead::None>(row, begin, end, pending)
                               : kernel.sum_leaf<Ahead::Unknown>(row, begin, end, pending);
    finish_dots(pending, end);
    return sums;
  }

  HWY_NOINLINE Sums sum_pairwise(int64_t row, int64_t begin, int64_t end) const {
    if (is_leaf(begin, end)) return sum_long_leaf(row, begin, end);
    const std::array bounds = {begin, (begin + end) / 2, end};
    std::array<Sums, 2> halves;
    for_both_halves((end - begin) * block_columns() * kRows * kPacks, [&](int64_t half) HWY_ATTR {
      halves[half] = sum_pairwise(row, bounds[half], bounds[half + 1]);
    });
    for (size_t i = 0; i < halves[0].size(); ++i) halves[0][i] = halves[0][i] + halves[1][i];
    return halves[0];
  }

  /// Sums the lanes of the pending dots up to the entry `end`.
  HWY_INLINE void finish_dots(PendingDots& pending, int64_t end) const {
    if constexpr (kHasDots) {
      sum_lanes_into(dots_ + pending.first, pending.packs.data(), end - pending.first,
                     adds_to_dots_);
      pending.first = end;
    }
  }

  static HWY_NOINLINE void sum_lanes_into(T* dots, P* packs, int64_t count, bool adds) {
#pragma GCC unroll 16
    for (int64_t i = 0; i < P::kLanes; ++i) packs[count + i] = P{};
    for_each_pack<T>(count, [=](int64_t i, auto lanes) HWY_ATTR {
      const P sums = reduce_each<Sum<T>, P::kLanes>(packs + i);
      (adds ? sums + P::load(dots + i, lanes) : sums).store(dots + i, lanes);
    });
  }

  HWY_INLINE void store(Sums sums, int64_t row) const {
    if (kWeights != Weights::Block && !kHasDots && addend_ != nullptr) {
#pragma GCC unroll 8
      for (int64_t pack = 0; pack < kPacks; ++pack)
        sums[pack] = sums[pack] + load(addend_ + row * stride_, pack);
    }
    Stored* output = output_ + (kWeights == Weights::Block ? row * block_rows_ : row) * stride_;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRows * kPacks; ++i) {
      Stored* to = output + i / kPacks * stride_ + i % kPacks * P::kLanes;
      if constexpr (!NarrowFloat<Stored>) {
        if (streams_) {
          hn::Stream(sums[i].raw, typename P::Tag(), to);
          continue;
        }
      }
      // Some processors take dozens of cycles for a masked store.
      const bool is_whole = (i + 1) % kPacks != 0 || last_.count == P::kLanes;
      is_whole ? sums[i].store(to) : sums[i].store(to, last_);
    }
  }

  const int32_t* offsets_;
  const int32_t* indices_;
  int64_t weights_per_entry_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t stride_;
  int64_t dense_stride_;
  const T* values_;
  const Stored* dense_;
  Stored* output_;
  const Stored* addend_;
  const Stored* own_;
  T* dots_;
  bool adds_to_dots_;
  RowPrefetcher<int32_t> prefetcher_;
  typename P::Part last_;
  bool streams_;
  std::array<Heads, kWeights == Weights::ByHead ? kPacks : 0> pack_heads_;
};

/// Runs the narrowest kernel that covers the panel.
template <class Stored, Weights kWeights, int64_t kRows = 1, int64_t kPacks = kMaxPanelPacks,
          class P = Pack<Computed<Stored>>>
void multiply_panel(const kernels::Spmm& args, const Panel& panel, PanelExtras extras = {}) {
  if constexpr (kPacks > 1) {
    if (panel.columns <= (kPacks - 1) * P::kLanes)
      return multiply_panel<Stored, kWeights, kRows, kPacks - 1, P>(args, panel, extras);
  }
  PanelKernel<Stored, P, kWeights, kRows, kPacks>(args, panel, extras)
      .multiply_rows(panel.first_row, panel.last_row);
}

template <class Stored>
constexpr Registers registers_for(int64_t packs) {
  return {.lanes = Pack<Computed<Stored>>::kLanes, .vectors = packs};
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
