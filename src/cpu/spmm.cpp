// Sparse times dense. A panel of each output row stays in registers while its entries stream past.

#include <optional>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/prefetch.h"
#include "cpu/segment_sum.h"
#include "kernels/sparse_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/spmm.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kMaxPanelPacks = 8;
/// Longer rows are summed pairwise, for accuracy and to share them among threads.
constexpr int64_t kLeafTerms = 512;
/// A larger output is written past the caches, where it would only displace the rows being read.
constexpr size_t kStreamedBytes = 16 << 20;

/// What an entry multiplies a panel by.
enum class Weights : uint8_t {
  One,
  /// The panel spans several heads, and each lane picks its own weight.
  ByHead,
  /// A block, so that each pack that is loaded serves several rows.
  Block,
};

enum class Ahead : uint8_t { Unknown, None, Near, Far };

/// In a narrow panel, testing at each entry how to prefetch and where the weight lies would double
/// the time. A loop that knows the first also has one weight for each entry, and no addend.
struct Known {
  Ahead ahead = Ahead::Unknown;
  bool ordered = false;
};

/// A part of the output: some columns, where heads lie side by side, and some rows of each block.
struct Window {
  int64_t column;
  int64_t columns;
  int64_t block_row = 0;
};

/// The rows of one task.
struct Run {
  int64_t first;
  int64_t last;
};

template <class P, Weights kWeights, int64_t kRows, int64_t kPacks>
class Panel {
 public:
  using T = typename P::Element;
  using Sums = std::array<P, kRows * kPacks>;

  Panel(const kernels::Spmm& args, Window window)
      : indices_(args.columns),
        order_(args.order),
        weights_per_entry_(args.heads * args.block_rows * args.block_columns),
        block_rows_(args.block_rows),
        block_columns_(args.block_columns),
        stride_(args.heads * args.width),
        values_(static_cast<const T*>(args.values) + window.column / args.width +
                window.block_row * block_columns_),
        dense_(static_cast<const T*>(args.dense) + window.column),
        output_(static_cast<T*>(args.output) + window.block_row * stride_ + window.column),
        addend_(args.addend != nullptr ? static_cast<const T*>(args.addend) + window.column
                                       : nullptr),
        prefetcher_(dense_, args.dense_rows / block_columns_, block_columns_ * stride_ * sizeof(T),
                    indices_, args.rows.rows),
        value_prefetcher_(values_, args.rows.rows, weights_per_entry_ * sizeof(T), order_,
                          args.rows.rows),
        last_(window.columns - (kPacks - 1) * P::kLanes),
        streams_(args.rows.count * block_rows_ * stride_ * sizeof(T) > kStreamedBytes &&
                 stride_ % P::kLanes == 0 &&
                 reinterpret_cast<uintptr_t>(output_) % sizeof(P) == 0) {
    const auto head_of = [&](int64_t i) {
      return (window.column + std::min(i, window.columns - 1)) / args.width -
             window.column / args.width;
    };
    for (int64_t pack = 0; pack < std::ssize(pack_heads_); ++pack) {
      Heads& heads = pack_heads_[pack];
      heads.first = head_of(pack * P::kLanes);
      for (int64_t lane = 0; lane < P::kLanes; ++lane)
        heads.of_lane[lane] = head_of(pack * P::kLanes + lane) - heads.first;
    }
  }

  void multiply_rows(const int32_t* offsets, int64_t first, int64_t last) const {
    if constexpr (kNarrow) {
      if (weights_per_entry_ == 1 && addend_ == nullptr) first = walk_plain(offsets, first, last);
    }
    if (first < last) walk<Known{}>(offsets, first, last);
    if (streams_) hwy::FlushStream();
  }

 private:
  using Walk = void (Panel::*)(const int32_t*, int64_t, int64_t) const;

  static constexpr bool kNarrow = kWeights == Weights::One && kPacks <= 3;

  /// Returns the first row that it left, for having too few entries ahead of it to prefetch.
  int64_t walk_plain(const int32_t* offsets, int64_t first, int64_t last) const {
    const bool prefetches = prefetcher_.end() != 0;
    if (prefetches)
      last = std::upper_bound(offsets + first + 1, offsets + last + 1, prefetcher_.end()) -
             offsets - 1;
    const Walk walk_ahead = !prefetches            ? walk_for<Ahead::None>()
                            : prefetcher_.is_far() ? walk_for<Ahead::Far>()
                                                   : walk_for<Ahead::Near>();
    (this->*walk_ahead)(offsets, first, last);
    return last;
  }

  template <Ahead kAhead>
  Walk walk_for() const {
    return order_ != nullptr ? &Panel::walk<Known{kAhead, true}>
                             : &Panel::walk<Known{kAhead, false}>;
  }

  template <Known kKnown>
  HWY_NOINLINE void walk(const int32_t* offsets, int64_t first, int64_t last) const {
    // A copy that the stores below cannot alias, so that its fields stay in registers.
    const Panel panel = *this;
    for (int64_t row = first; row < last; ++row) {
      const int64_t begin = offsets[row];
      const int64_t end = offsets[row + 1];
      if (panel.is_leaf(begin, end)) [[likely]] {
        panel.store<kKnown>(panel.sum_leaf<kKnown>(begin, end), row);
      } else {
        finish_long_row(begin, end, row);
      }
    }
  }

  HWY_NOINLINE void finish_long_row(int64_t begin, int64_t end, int64_t row) const {
    store<Known{}>(sum_pairwise(begin, end), row);
  }

  /// Where the weights of an entry lie. It also prefetches for a later one.
  template <Known kKnown>
  HWY_INLINE const T* weights_of(int64_t entry) const {
    if constexpr (kKnown.ahead == Ahead::Unknown) {
      prefetcher_.ahead_of(entry, kPacks * sizeof(P));
      if (kWeights == Weights::Block || order_ == nullptr)
        return values_ + entry * weights_per_entry_;
      value_prefetcher_.ahead_of(entry, sizeof(T));
      return values_ + order_[entry] * weights_per_entry_;
    } else {
      if constexpr (kKnown.ahead != Ahead::None) {
        constexpr bool kFar = kKnown.ahead == Ahead::Far;
        prefetcher_.fetch<kFar>(entry, kPacks * sizeof(P));
        if (kKnown.ordered)
          RowPrefetcher(values_, 0, sizeof(T), order_, 0).template fetch<kFar>(entry, sizeof(T));
      }
      return values_ + (kKnown.ordered ? order_[entry] : entry);
    }
  }

  struct Heads {
    int64_t first;
    std::array<hwy::MakeSigned<T>, P::kLanes> of_lane;
  };

  HWY_INLINE int64_t block_columns() const {
    return kWeights == Weights::Block ? block_columns_ : 1;
  }
  HWY_INLINE bool is_leaf(int64_t begin, int64_t end) const {
    return (end - begin - 1) * block_columns() < kLeafTerms;
  }

  HWY_INLINE P load(const T* row, int64_t pack) const {
    const T* from = row + pack * P::kLanes;
    return pack + 1 < kPacks ? P::load(from) : P::load(from, last_);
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

  template <Known kKnown>
  HWY_INLINE Sums sum_leaf(int64_t begin, int64_t end) const {
    Sums sums{};
    for (int64_t entry = begin; entry < end; ++entry) {
      const T* weights = weights_of<kKnown>(entry);
      for (int64_t j = 0; j < block_columns(); ++j) {
        const T* x = dense_ + (indices_[entry] * block_columns() + j) * stride_;
        const T* values = weights + j;
#pragma GCC unroll 8
        for (int64_t pack = 0; pack < kPacks; ++pack) {
          const P factors = load(x, pack);
#pragma GCC unroll 4
          for (int64_t i = 0; i < kRows; ++i) {
            P& sum = sums[i * kPacks + pack];
            sum = weights_at(values + i * block_columns(), pack).times_plus(factors, sum);
          }
        }
      }
    }
    return sums;
  }

  HWY_NOINLINE Sums sum_pairwise(int64_t begin, int64_t end) const {
    if (is_leaf(begin, end)) return sum_leaf<Known{}>(begin, end);
    const std::array bounds = {begin, (begin + end) / 2, end};
    std::array<Sums, 2> halves;
    for_both_halves((end - begin) * block_columns() * kRows * kPacks, [&](int64_t half) HWY_ATTR {
      halves[half] = sum_pairwise(bounds[half], bounds[half + 1]);
    });
    for (size_t i = 0; i < halves[0].size(); ++i) halves[0][i] = halves[0][i] + halves[1][i];
    return halves[0];
  }

  template <Known kKnown>
  HWY_INLINE void store(Sums sums, int64_t row) const {
    if (kKnown.ahead == Ahead::Unknown && kWeights != Weights::Block && addend_ != nullptr) {
#pragma GCC unroll 8
      for (int64_t pack = 0; pack < kPacks; ++pack)
        sums[pack] = sums[pack] + load(addend_ + row * stride_, pack);
    }
    T* output = output_ + (kWeights == Weights::Block ? row * block_rows_ : row) * stride_;
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRows * kPacks; ++i) {
      T* to = output + i / kPacks * stride_ + i % kPacks * P::kLanes;
      if (streams_) {
        hn::Stream(sums[i].raw, typename P::Tag(), to);
      } else if ((i + 1) % kPacks != 0) {
        sums[i].store(to);
      } else {
        sums[i].store(to, last_);
      }
    }
  }

  const int32_t* indices_;
  const int32_t* order_;
  int64_t weights_per_entry_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t stride_;
  const T* values_;
  const T* dense_;
  T* output_;
  const T* addend_;
  RowPrefetcher<int32_t> prefetcher_;
  RowPrefetcher<int32_t> value_prefetcher_;
  typename P::Part last_;
  bool streams_;
  std::array<Heads, kWeights == Weights::ByHead ? kPacks : 0> pack_heads_;
};

/// Runs the narrowest panel that covers the window, by default on all rows.
template <class P, Weights kWeights, int64_t kRows, int64_t kPacks>
void multiply_window(const kernels::Spmm& args, Window window, std::optional<Run> run) {
  if constexpr (kPacks > 1) {
    if (window.columns <= (kPacks - 1) * P::kLanes)
      return multiply_window<P, kWeights, kRows, kPacks - 1>(args, window, run);
  }
  const Panel<P, kWeights, kRows, kPacks> panel(args, window);
  if (run) return panel.multiply_rows(args.rows.offsets, run->first, run->last);
  for_each_segment_run(
      args.rows, kTaskElements / (4 + args.block_columns * (1 + kRows) * kPacks),
      [&](int64_t first, int64_t last) { panel.multiply_rows(args.rows.offsets, first, last); });
}

/// A matrix times a vector is a sum of products that need no row's bounds to be found.
template <class T>
void multiply_vector(const kernels::Spmm& args) {
  for_each_segment_run(args.rows, kTaskElements / 4, [&args](int64_t first, int64_t last) {
    if (first == last) return;
    const int32_t begin = args.rows.offsets[first];
    const int64_t entries = args.rows.offsets[last] - begin;
    const runtime::Scratch<T> products(allocator(), entries);
    const runtime::Scratch<int32_t> offsets(allocator(), last - first + 1);
    std::transform(args.rows.offsets + first, args.rows.offsets + last + 1, offsets.data(),
                   [begin](int32_t offset) { return offset - begin; });
    const T* values = static_cast<const T*>(args.values);
    const T* dense = static_cast<const T*>(args.dense);
    const int32_t* columns = args.columns + begin;
    T* product = products.data();
    if (args.order != nullptr) {
      for (int64_t i = 0; i < entries; ++i)
        product[i] = values[args.order[begin + i]] * dense[columns[i]];
    } else {
      for (int64_t i = 0; i < entries; ++i) product[i] = values[begin + i] * dense[columns[i]];
    }
    segment_sum(args.dtype, {last - first, entries, offsets.data(), 0}, 1, product,
                static_cast<T*>(args.output) + first);
  });
}

template <class T>
void multiply_windows(const kernels::Spmm& args, std::optional<Run> run) {
  // Four rows of this many packs take half of the registers.
  constexpr int64_t kBlockPacks = sizeof(Pack<T>) == 64 ? 4 : 2;
  const bool blocked = args.block_rows * args.block_columns > 1;
  const int64_t total = args.heads * args.width;
  if (!blocked && args.heads == 1) {
    if constexpr (sizeof(Pack<T>) >= 32) {
      if (total <= Pack<T, 1>::kLanes)
        return multiply_window<Pack<T, 1>, Weights::One, 1, 1>(args, {0, total}, run);
    }
  }
  const int64_t step = (blocked ? kBlockPacks : kMaxPanelPacks) * Pack<T>::kLanes;
  for (int64_t column = 0; column < total; column += step) {
    Window window = {column, std::min(step, total - column)};
    if (blocked) {
      for (; window.block_row + 4 <= args.block_rows; window.block_row += 4)
        multiply_window<Pack<T>, Weights::Block, 4, kBlockPacks>(args, window, run);
      for (; window.block_row + 2 <= args.block_rows; window.block_row += 2)
        multiply_window<Pack<T>, Weights::Block, 2, kBlockPacks>(args, window, run);
      if (window.block_row < args.block_rows)
        multiply_window<Pack<T>, Weights::Block, 1, kBlockPacks>(args, window, run);
    } else if (column / args.width == (column + window.columns - 1) / args.width) {
      multiply_window<Pack<T>, Weights::One, 1, kMaxPanelPacks>(args, window, run);
    } else {
      multiply_window<Pack<T>, Weights::ByHead, 1, kMaxPanelPacks>(args, window, run);
    }
  }
}

template <class T>
void multiply(const kernels::Spmm& args) {
  const bool blocked = args.block_rows * args.block_columns > 1;
  const int64_t total = args.heads * args.width;
  if (!blocked && total == 1 && args.addend == nullptr) return multiply_vector<T>(args);
  // One window at a time keeps its columns of the dense operand in the cache. That is of no use if
  // each row is read about once, as in a sum by index.
  if (blocked || total <= kMaxPanelPacks * Pack<T>::kLanes || args.rows.rows > 2 * args.dense_rows)
    return multiply_windows<T>(args, std::nullopt);
  for_each_segment_run(args.rows, kTaskElements / total, [&](int64_t first, int64_t last) {
    if (first < last) multiply_windows<T>(args, Run{first, last});
  });
}

}  // namespace

void run_spmm(const kernels::Spmm& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) { multiply<T>(args); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_spmm);

void spmm(const kernels::Spmm& args) { HWY_DYNAMIC_DISPATCH(run_spmm)(args); }

}  // namespace lacuna::cpu
#endif
