// A SIMD vector that behaves like a number. Like every -inl.h, it is compiled once per target.

#if defined(LACUNA_CPU_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LACUNA_CPU_PACK_INL_H
#undef LACUNA_CPU_PACK_INL_H
#else
#define LACUNA_CPU_PACK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "support/sanitizers.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// With `kHalvings` it is narrower than the machine's, so that short rows straddle fewer cache
/// lines.
template <class T, int kHalvings = 0>
struct Pack {
  using Element = T;
  using Tag = hn::ScalableTag<T, -kHalvings>;
  using Mask = hn::Mask<Tag>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());

  /// The first `count` lanes, for the end of an array. Memory past them is never touched.
  struct Part {
    HWY_INLINE explicit Part(int64_t lanes) : count(lanes), mask(hn::FirstN(Tag(), lanes)) {}
    int64_t count;
    Mask mask;
  };
  /// All lanes.
  struct Whole {};

#if HWY_ARCH_ARM
  // `Pack{}` is 0, but Highway's NEON vectors have a constructor that leaves them undefined.
  Pack() : raw(hn::Zero(Tag())) {}
#else
  Pack() = default;
#endif
  HWY_INLINE Pack(hn::Vec<Tag> vector) : raw(vector) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> HWY_INLINE explicit Pack(Number value)
      : raw(hn::Set(Tag(), static_cast<T>(value))) {}

  static HWY_INLINE Pack load(const T* from, Whole = {}) { return hn::LoadU(Tag(), from); }
  /// The other lanes are 0.
  static HWY_INLINE Pack load(const T* from, const Part& part) {
    if constexpr (kHasMaskedMoves) {
      if constexpr (kIsSanitized) show_read(from, part.count * sizeof(T));
      return hn::MaskedLoad(part.mask, Tag(), from);
    } else {
      std::array<T, kLanes> lanes{};
      std::copy_n(from, part.count, lanes.data());
      return load(lanes.data());
    }
  }

  HWY_INLINE void store(T* to, Whole = {}) const { hn::StoreU(raw, Tag(), to); }
  HWY_INLINE void store(T* to, const Part& part) const {
    if constexpr (kHasMaskedMoves) {
      if constexpr (kIsSanitized) show_write(to, part.count * sizeof(T));
      hn::BlendedStore(raw, part.mask, Tag(), to);
    } else {
      std::array<T, kLanes> lanes;
      store(lanes.data());
      std::copy_n(lanes.data(), part.count, to);
    }
  }

  /// This pack in the given lanes, and `other` in the rest.
  HWY_INLINE Pack only(Whole, Pack /*other*/) const { return *this; }
  HWY_INLINE Pack only(const Part& part, Pack other) const {
    return hn::IfThenElse(part.mask, raw, other.raw);
  }

  HWY_INLINE T first() const { return hn::GetLane(raw); }
  /// `*this * factor + addend`, in one rounding where the machine can.
  HWY_INLINE Pack times_plus(Pack factor, Pack addend) const {
    return hn::MulAdd(raw, factor.raw, addend.raw);
  }

  HWY_INLINE Pack operator-() const { return hn::Neg(raw); }
  HWY_INLINE Pack operator+(Pack other) const { return hn::Add(raw, other.raw); }
  HWY_INLINE Pack operator-(Pack other) const { return hn::Sub(raw, other.raw); }
  HWY_INLINE Pack operator*(Pack other) const { return hn::Mul(raw, other.raw); }
  HWY_INLINE Pack operator/(Pack other) const { return hn::Div(raw, other.raw); }
  HWY_INLINE Mask operator==(Pack other) const { return hn::Eq(raw, other.raw); }
  HWY_INLINE Mask operator<(Pack other) const { return hn::Lt(raw, other.raw); }
  HWY_INLINE Mask operator<=(Pack other) const { return hn::Le(raw, other.raw); }

  hn::Vec<Tag> raw;

 private:
  // Elsewhere Highway's masked moves read, and write back, a whole vector.
  static constexpr bool kHasMaskedMoves = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
};

/// Calls `body(i, lanes)` for each pack of an array of `count` elements.
template <class T, class Body>
HWY_INLINE void for_each_pack(int64_t count, const Body& body) {
  using P = Pack<T>;
  int64_t i = 0;
  for (; i + P::kLanes <= count; i += P::kLanes) body(i, typename P::Whole());
  if (i < count) body(i, typename P::Part(count - i));
}

/// The even-numbered and the odd-numbered lanes of `low` followed by `high`.
template <class T>
HWY_INLINE std::array<Pack<T>, 2> deal(Pack<T> low, Pack<T> high) {
  // Unqualified, because the one-lane target lacks these and never gets here.
  const typename Pack<T>::Tag tag;
  return {ConcatEven(tag, high.raw, low.raw), ConcatOdd(tag, high.raw, low.raw)};
}

/// Joins each run of `kCount` lanes in the `kCount` packs from `first`. With as many as a pack has,
/// lane i holds the reduction of pack `first + i`, in three instructions a pack where reducing each
/// on its own takes eight.
template <class Reducer, int64_t kCount, class T>
HWY_INLINE Pack<T> reduce_each(const Pack<T>* first) {
  if constexpr (kCount == 1) {
    return *first;
  } else {
    const auto [even, odd] = deal(reduce_each<Reducer, kCount / 2>(first),
                                  reduce_each<Reducer, kCount / 2>(first + kCount / 2));
    return Reducer::join(even, odd);
  }
}

/// As many packs as one has lanes.
template <class T>
using PackArray = std::array<Pack<T>, Pack<T>::kLanes>;

template <class Reducer, class T>
HWY_INLINE Pack<T> reduce_each(const PackArray<T>& packs) {
  return reduce_each<Reducer, Pack<T>::kLanes>(packs.data());
}

/// The lanes of a pack, to be read one by one.
template <class T>
HWY_INLINE std::array<T, Pack<T>::kLanes> lanes_of(Pack<T> pack) {
  std::array<T, Pack<T>::kLanes> lanes;
  pack.store(lanes.data());
  return lanes;
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
