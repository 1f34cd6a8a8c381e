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
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "lacuna/core/half.h"
#include "support/sanitizers.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A 16-bit storage format, which a `Pack<float>` loads and stores as it does floats.
template <class T>
concept NarrowFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// The type in which elements of `T` are computed.
template <class T>
using Computed = std::conditional_t<NarrowFloat<T>, float, T>;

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

  template <NarrowFloat Narrow, class Lanes = Whole>
  static HWY_INLINE Pack load(const Narrow* from, const Lanes& lanes = {}) {
    const auto words = load_words(reinterpret_cast<const uint16_t*>(from), lanes);
    if constexpr (std::is_same_v<Narrow, BFloat16>) {
      return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(Bits(), words)));
    } else if constexpr (kConvertsHalves) {
      return hn::PromoteTo(Tag(), hn::BitCast(hn::Rebind<hwy::float16_t, Tag>(), words));
    } else {
      std::array<uint16_t, kLanes> halves;
      std::array<T, kLanes> floats;
      store_words(words, halves.data(), Whole());
      for (int64_t i = 0; i < kLanes; ++i) floats[i] = std::bit_cast<Half>(halves[i]);
      return load(floats.data());
    }
  }

  /// Rounds as `Narrow` does: to nearest, ties to even, and NaN to NaN.
  template <NarrowFloat Narrow, class Lanes = Whole>
  HWY_INLINE void store(Narrow* to, const Lanes& lanes = {}) const {
    store_words(narrowed<Narrow>(), reinterpret_cast<uint16_t*>(to), lanes);
  }

  /// The floats that storing as `Narrow` and loading again would give.
  template <NarrowFloat Narrow>
  HWY_INLINE Pack rounded_as() const {
    if constexpr (std::is_same_v<Narrow, BFloat16>) {
      return hn::BitCast(Tag(), hn::And(rounded_to_upper_half(), hn::Set(Bits(), 0xffff0000U)));
    } else {
      std::array<Narrow, kLanes> lanes;
      store(lanes.data());
      return load(lanes.data());
    }
  }

  /// Words whose upper halves are the nearest bfloat16s. Their lower halves mean nothing.
  HWY_INLINE auto rounded_to_upper_half() const {
    const auto bits = hn::BitCast(Bits(), raw);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Bits(), 1));
    return hn::IfThenElse(hn::RebindMask(Bits(), hn::IsNaN(raw)), hn::Set(Bits(), 0x7fc00000),
                          hn::Add(hn::Add(bits, hn::Set(Bits(), 0x7fff)), odd));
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
  // Elsewhere Highway emulates these instructions, and does not round to nearest.
  static constexpr bool kConvertsHalves = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
  static constexpr bool kMasksWords = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

  using Bits = hn::RebindToUnsigned<Tag>;
  using Words = hn::Rebind<uint16_t, Tag>;

  template <NarrowFloat Narrow>
  HWY_INLINE auto narrowed() const {
    if constexpr (std::is_same_v<Narrow, BFloat16>) {
      return hn::TruncateTo(Words(), hn::ShiftRight<16>(rounded_to_upper_half()));
    } else if constexpr (kConvertsHalves) {
      return hn::BitCast(Words(), hn::DemoteTo(hn::Rebind<hwy::float16_t, Tag>(), raw));
    } else {
      std::array<T, kLanes> floats;
      std::array<uint16_t, kLanes> halves;
      store(floats.data());
      for (int64_t i = 0; i < kLanes; ++i) halves[i] = std::bit_cast<uint16_t>(Half(floats[i]));
      return load_words(halves.data(), Whole());
    }
  }

  static HWY_INLINE auto load_words(const uint16_t* from, Whole) {
    return hn::LoadU(Words(), from);
  }
  static HWY_INLINE auto load_words(const uint16_t* from, const Part& part) {
    if constexpr (kMasksWords && !kIsSanitized) {
      return hn::MaskedLoad(hn::FirstN(Words(), part.count), Words(), from);
    } else if constexpr (kHasMaskedMoves && kLanes > 1 && !kIsSanitized) {
      // AVX2 masks only pairs of words, so an odd one out moves by itself.
      const hn::Repartition<uint32_t, Words> pairs;
      const auto words =
          hn::BitCast(Words(), hn::MaskedLoad(hn::FirstN(pairs, part.count / 2), pairs,
                                              reinterpret_cast<const uint32_t*>(from)));
      if (part.count % 2 == 0) return words;
      uint16_t last;
      std::memcpy(&last, from + part.count - 1, sizeof(last));
      return hn::IfThenElse(hn::Eq(hn::Iota(Words(), 1), hn::Set(Words(), part.count)),
                            hn::Set(Words(), last), words);
    } else {
      std::array<uint16_t, kLanes> words{};
      std::memcpy(words.data(), from, std::min<size_t>(part.count, kLanes) * sizeof(uint16_t));
      return load_words(words.data(), Whole());
    }
  }

  static HWY_INLINE void store_words(auto words, uint16_t* to, Whole) {
    hn::StoreU(words, Words(), to);
  }
  static HWY_INLINE void store_words(auto words, uint16_t* to, const Part& part) {
    std::array<uint16_t, kLanes> lanes;
    if constexpr (kMasksWords && !kIsSanitized) {
      hn::BlendedStore(words, hn::FirstN(Words(), part.count), Words(), to);
    } else if constexpr (kHasMaskedMoves && kLanes > 1 && !kIsSanitized) {
      const hn::Repartition<uint32_t, Words> pairs;
      hn::BlendedStore(hn::BitCast(pairs, words), hn::FirstN(pairs, part.count / 2), pairs,
                       reinterpret_cast<uint32_t*>(to));
      if (part.count % 2 == 0) return;
      store_words(words, lanes.data(), Whole());
      std::memcpy(to + part.count - 1, &lanes[part.count - 1], sizeof(uint16_t));
    } else {
      store_words(words, lanes.data(), Whole());
      std::memcpy(to, lanes.data(), std::min<size_t>(part.count, kLanes) * sizeof(uint16_t));
    }
  }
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

/// Lane j of pack i changes places with lane i of pack j.
template <class T>
HWY_INLINE void transpose(PackArray<T>& packs) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  if constexpr (kLanes > 1) {
    // Each deal rotates the bits of an element's position by one, until row and column have
    // swapped.
#pragma GCC unroll 4
    for (int64_t round = 1; round < kLanes; round *= 2) {
      const auto before = packs;
#pragma GCC unroll 8
      for (int64_t j = 0; j < kLanes / 2; ++j) {
        const auto [even, odd] = deal(before[2 * j], before[2 * j + 1]);
        packs[j] = even;
        packs[j + kLanes / 2] = odd;
      }
    }
  }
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
