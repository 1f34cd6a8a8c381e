// Segments of a vector that are only a few packs long, as most rows of a graph are. Their lengths
// are not predictable, so each gets the same number of packs, and only the rare longer one a
// branch.

#if defined(LACUNA_CPU_SHORT_SEGMENTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_SHORT_SEGMENTS_INL_H
#undef LACUNA_CPU_SHORT_SEGMENTS_INL_H
#else
#define LACUNA_CPU_SHORT_SEGMENTS_INL_H
#endif

#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

/// The segments from `first` up to `last`, some perhaps empty.
template <class T>
class ShortSegments {
  using P = Pack<T>;
  static constexpr int64_t kMostPacks = 4;

 public:
  /// The most elements that a segment gets without a branch.
  static constexpr int64_t kReach = kMostPacks * P::kLanes;

  HWY_INLINE ShortSegments(const kernels::SegmentBounds& all, int64_t first, int64_t last)
      : all_(all), first_(first), count_(last - first) {}

  HWY_INLINE int64_t count() const { return count_; }
  HWY_INLINE int64_t start(int64_t segment) const { return all_.start(first_ + segment); }
  HWY_INLINE int64_t begin() const { return start(0); }
  HWY_INLINE int64_t end() const { return start(count_); }

  /// Writes the reduction of each segment's terms. `load(i, lanes)` gives those from element i on,
  /// and is asked for none from `limit` on. A pack of segments shares the work of reducing lanes.
  template <class Reducer, class Load>
  HWY_INLINE void reduce(const Load& load, int64_t limit, T* totals) const {
    const auto run = packs() == 1   ? reduce_with<1, Reducer, Load>
                     : packs() == 2 ? reduce_with<2, Reducer, Load>
                                    : reduce_with<kMostPacks, Reducer, Load>;
    run(*this, load, limit, totals);
  }

  /// Gives each element the number of its segment. `elements` starts at `begin`, and has room for
  /// `kReach` more at the end. The segments have offsets.
  HWY_INLINE void spread(const T* numbers, T* elements) const {
    const auto run = packs() == 1   ? spread_with<1>
                     : packs() == 2 ? spread_with<2>
                                    : spread_with<kMostPacks>;
    run(all_.offsets + first_, count_, numbers, elements);
  }

 private:
  /// Enough for most segments. With offsets, that is half as much again as the mean length.
  HWY_INLINE int64_t packs() const {
    const int64_t wanted = (end() - begin()) * (all_.offsets == nullptr ? 2 : 3) / 2;
    return wanted <= count_ * P::kLanes ? 1 : wanted <= count_ * 2 * P::kLanes ? 2 : kMostPacks;
  }

  /// Whether a pack of segments has one element each, as when few entries are duplicates.
  HWY_INLINE bool are_single(int64_t segment) const {
    if (all_.offsets == nullptr || start(segment + P::kLanes) - start(segment) != P::kLanes)
      return false;
    const hn::Rebind<int32_t, typename P::Tag> tag;
    const int32_t* offsets = all_.offsets + first_ + segment;
    return hn::AllTrue(tag, hn::Lt(hn::LoadU(tag, offsets), hn::LoadU(tag, offsets + 1)));
  }

  template <int64_t kPacks, class Reducer, class Load>
  static void reduce_with(ShortSegments given, Load load, int64_t limit, T* totals) {
    // No store can reach a local copy, so it stays in registers.
    const ShortSegments segments = given;
    PackArray<T> partial{};
    for (int64_t first = 0; first < segments.count_; first += P::kLanes) {
      const typename P::Part part(std::min(P::kLanes, segments.count_ - first));
      int64_t from = segments.start(first);
      if (part.count == P::kLanes && segments.are_single(first)) {
        Reducer::join(Reducer::identity(), load(from, typename P::Whole())).store(totals + first);
        continue;
      }
      if (part.count == P::kLanes && segments.start(first + P::kLanes) + kReach <= limit)
          [[likely]] {
#pragma GCC unroll 4
        for (int64_t i = 0; i < P::kLanes; ++i) {
          const int64_t rows = segments.start(first + i + 1) - from;
          if (rows <= kPacks * P::kLanes) [[likely]] {
            partial[i] = reduce_packs<Reducer, kPacks>(load, from, rows);
          } else {
            partial[i] = reduce_any<Reducer>(load, from, rows);
          }
          from += rows;
        }
      } else {
        for (int64_t i = 0; i < part.count; from = segments.start(first + ++i))
          partial[i] = reduce_any<Reducer>(load, from, segments.start(first + i + 1) - from);
      }
      reduce_each<Reducer, T>(partial).store(totals + first, part);
    }
  }

  template <class Reducer, class Load>
  static HWY_INLINE P reduce_any(const Load& load, int64_t from, int64_t rows) {
    if (rows == 0) return Reducer::identity();
    return Strip<T, true>(from, rows, 1, 0).template reduce_packs<Reducer>(load);
  }

  template <int64_t kPacks>
  static void spread_with(const int32_t* offsets, int64_t count, const T* numbers, T* elements) {
    for (int64_t segment = 0, from = *offsets; segment < count; ++segment) {
      const int64_t rows = offsets[segment + 1] - from;
      const P number(numbers[segment]);
      // The next segments write over what spills past this one.
      int64_t i = 0;
      do {
        for (int64_t pack = 0; pack < kPacks; ++pack, i += P::kLanes) number.store(elements + i);
      } while (i < rows);
      elements += rows;
      from += rows;
    }
  }

  /// It joins in the order that a `Strip` does, so `kPacks` changes no result.
  template <class Reducer, int64_t kPacks, class Load>
  static HWY_INLINE P reduce_packs(const Load& load, int64_t from, int64_t rows) {
    using Lanes = Pack<hwy::MakeSigned<T>>;
    const auto term = [&](int64_t i) HWY_ATTR {
      const auto inside = Lanes(hn::Iota(typename Lanes::Tag(), i)) < Lanes(rows);
      return P(hn::IfThenElse(hn::RebindMask(typename P::Tag(), inside),
                              load(from + i, typename P::Whole()).raw, Reducer::identity().raw));
    };
    P total = term(0);
#pragma GCC unroll 4
    for (int64_t pack = 1; pack < kPacks; ++pack)
      total = Reducer::join(total, term(pack * P::kLanes));
    return total;
  }

  kernels::SegmentBounds all_;
  int64_t first_;
  int64_t count_;
};

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
