// Reducing the rows of a segment, one pack at a time.

#if defined(LACUNA_CPU_STRIP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_STRIP_INL_H
#undef LACUNA_CPU_STRIP_INL_H
#else
#define LACUNA_CPU_STRIP_INL_H
#endif

#include "cpu/math-inl.h"
#include "cpu/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

// A reduction has an identity, joins two packs, and joins the lanes of one pack into every lane.

template <class T>
struct Sum {
  static HWY_INLINE Pack<T> identity() { return Pack<T>(0); }
  static HWY_INLINE Pack<T> join(Pack<T> a, Pack<T> b) { return a + b; }
  static HWY_INLINE Pack<T> join_lanes(Pack<T> a) {
    return hn::SumOfLanes(typename Pack<T>::Tag(), a.raw);
  }
};

/// The maximum, which may or may not be NaN if an element is.
template <class T>
struct FastMax {
  static HWY_INLINE Pack<T> identity() {
    return Pack<T>(std::is_floating_point_v<T> ? -kInfinity<T> : std::numeric_limits<T>::lowest());
  }
  static HWY_INLINE Pack<T> join(Pack<T> a, Pack<T> b) { return hn::Max(a.raw, b.raw); }
  static HWY_INLINE Pack<T> join_lanes(Pack<T> a) {
    return hn::MaxOfLanes(typename Pack<T>::Tag(), a.raw);
  }
};

/// The maximum or minimum, or NaN if an element is.
template <class T, bool kMax>
struct Extreme {
  static HWY_INLINE Pack<T> identity() {
    if (kMax) return FastMax<T>::identity();
    return Pack<T>(std::is_floating_point_v<T> ? kInfinity<T> : std::numeric_limits<T>::max());
  }
  static HWY_INLINE Pack<T> join(Pack<T> a, Pack<T> b) {
    return kMax ? formulas::maximum(a, b) : formulas::minimum(a, b);
  }
  static HWY_INLINE Pack<T> join_lanes(Pack<T> a) {
    const typename Pack<T>::Tag tag;
    if (!hn::AllTrue(tag, hn::Eq(a.raw, a.raw)))
      return Pack<T>(std::numeric_limits<T>::quiet_NaN());
    return kMax ? hn::MaxOfLanes(tag, a.raw) : hn::MinOfLanes(tag, a.raw);
  }
};

/// The packs of one segment of a [rows, width] array that belong together.
///
/// With `kAlongRows` the width is 1, and lanes run down the segment. Otherwise each pack holds the
/// same few columns of one row. Either way `reduce` leaves in each lane the result for that
/// lane's column, so an algorithm on strips serves every width. Callbacks take an offset and the
/// lanes.
template <class T, bool kAlongRows>
class Strip {
 public:
  using P = Pack<T>;

  HWY_INLINE Strip(int64_t first_row, int64_t rows, int64_t width, int64_t column)
      : start_(first_row * width + column),
        stride_(kAlongRows ? P::kLanes : width),
        last_(kAlongRows ? (rows - 1) / P::kLanes : rows - 1),
        part_(kAlongRows ? rows - last_ * P::kLanes : std::min(P::kLanes, width - column)) {}

  /// The lanes of the last pack.
  HWY_INLINE const typename P::Part& part() const { return part_; }

  /// In any order, and perhaps on several threads.
  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    if (last_ * P::kLanes > 2 * kTaskElements) [[unlikely]] {
      each_in_tasks(*this, body);
    } else {
      for (int64_t step = 0; step < last_; ++step) at(step, body);
    }
    body(start_ + last_ * stride_, part_);
  }

  template <class Reducer, class Term>
  HWY_INLINE P reduce(const Term& term) const {
    return kAlongRows ? Reducer::join_lanes(reduce_packs<Reducer>(term))
                      : reduce_packs<Reducer>(term);
  }

  /// Reduces the packs into one, and leaves its lanes apart.
  template <class Reducer, class Term>
  HWY_INLINE P reduce_packs(const Term& term) const {
    const P last = term(start_ + last_ * stride_, part_).only(part_, Reducer::identity());
    if (last_ == 0) return last;
    return Reducer::join(last_ <= kLeafPacks ? reduce_leaf<Reducer>(term, 0, last_)
                                             : reduce_pairwise<Reducer>(term, 0, last_),
                         last);
  }

 private:
  /// Short enough that summing in order loses next to nothing.
  static constexpr int64_t kLeafPacks = 256;

  template <class Body>
  HWY_INLINE auto at(int64_t step, const Body& body) const {
    if constexpr (kAlongRows) {
      return body(start_ + step * P::kLanes, typename P::Whole());
    } else {
      return body(start_ + step * stride_, part_);
    }
  }

  template <class Body>
  static HWY_NOINLINE void each_in_tasks(Strip strip, Body body) {
    for_each_range(strip.last_, kTaskElements / P::kLanes,
                   [&](int64_t begin, int64_t end) HWY_ATTR {
                     for (int64_t step = begin; step < end; ++step) strip.at(step, body);
                   });
  }

  template <class Reducer, class Term>
  HWY_INLINE P reduce_leaf(const Term& term, int64_t begin, int64_t end) const {
    P total = Reducer::identity();
    for (; begin + 4 <= end; begin += 4) {
      const P low = Reducer::join(at(begin, term), at(begin + 1, term));
      total = Reducer::join(
          total, Reducer::join(low, Reducer::join(at(begin + 2, term), at(begin + 3, term))));
    }
    for (; begin < end; ++begin) total = Reducer::join(total, at(begin, term));
    return total;
  }

  template <class Reducer, class Term>
  HWY_NOINLINE P reduce_pairwise(Term term, int64_t begin, int64_t end) const {
    if (end - begin <= kLeafPacks) return reduce_leaf<Reducer>(term, begin, end);
    const std::array bounds = {begin, (begin + end) / 2, end};
    std::array<P, 2> halves;
    for_both_halves((end - begin) * P::kLanes / 2, [&](int64_t half) HWY_ATTR {
      halves[half] = reduce_pairwise<Reducer>(term, bounds[half], bounds[half + 1]);
    });
    return Reducer::join(halves[0], halves[1]);
  }

  int64_t start_;
  int64_t stride_;
  int64_t last_;
  typename P::Part part_;
};

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
