#include "cpu/tile.h"

#include <cstring>

#include "kernels/portable.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// to[i][j] = from[j][i], for up to a square of packs.
template <class T>
HWY_INLINE void transpose_block(T* to, int64_t to_stride, const T* from, int64_t from_stride,
                                int64_t rows, int64_t columns) {
  using P = Pack<T>;
  std::array<P, P::kLanes> packs{};
  const typename P::Part read(rows);
  const typename P::Part written(columns);
#pragma GCC unroll 16
  for (int64_t j = 0; j < P::kLanes; ++j) {
    if (j < columns) packs[j] = P::load(from + j * from_stride, read);
  }
  transpose<T>(packs);
#pragma GCC unroll 16
  for (int64_t i = 0; i < P::kLanes; ++i) {
    if (i < rows) packs[i].store(to + i * to_stride, written);
  }
}

/// The same for 16-bit words, which are widened on the way if they fill the square.
HWY_INLINE void transpose_block(uint16_t* to, int64_t to_stride, const uint16_t* from,
                                int64_t from_stride, int64_t rows, int64_t columns) {
  using P = Pack<uint32_t>;
  if (rows < P::kLanes || columns < P::kLanes) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) to[i * to_stride + j] = from[j * from_stride + i];
    }
    return;
  }
  const hn::Rebind<uint16_t, P::Tag> narrow;
  PackArray<uint32_t> packs;
#pragma GCC unroll 16
  for (int64_t j = 0; j < P::kLanes; ++j)
    packs[j] = hn::PromoteTo(P::Tag(), hn::LoadU(narrow, from + j * from_stride));
  transpose<uint32_t>(packs);
#pragma GCC unroll 16
  for (int64_t i = 0; i < P::kLanes; ++i)
    hn::StoreU(hn::TruncateTo(narrow, packs[i].raw), narrow, to + i * to_stride);
}

/// Writes each of `count` elements `times` times over, where that is fewer than a pack has lanes.
template <class T>
HWY_INLINE void stretch(T* to, const T* from, int64_t count, int64_t times) {
  using P = Pack<T>;
  std::array<std::make_signed_t<T>, P::kLanes * P::kLanes + P::kLanes> sources;
  for (int64_t lane = 0; lane < P::kLanes; ++lane)
    std::fill_n(&sources[lane * times], P::kLanes, lane);
  for (; count >= P::kLanes; count -= P::kLanes, from += P::kLanes) {
    const P pack = P::load(from);
    for (int64_t i = 0; i < times; ++i, to += P::kLanes) {
      const auto lanes = hn::SetTableIndices(typename P::Tag(), &sources[i * P::kLanes]);
      P(hn::TableLookupLanes(pack.raw, lanes)).store(to);
    }
  }
  for (int64_t i = 0; i < count; ++i) P(from[i]).store(to + i * times, typename P::Part(times));
}

/// Copies elements the size of `Word`, whatever they mean.
template <class Word>
void move_words(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  auto* out = reinterpret_cast<Word*>(to.data);
  const auto* in = reinterpret_cast<const Word*>(from.data);
  const int64_t out_stride = to.row_stride;
  const int64_t in_stride = from.row_stride;
  if (in_stride == 0 && from.column_stride != 0 && rows > 4 && to.is_flat(rows, columns)) {
    // Doubling what is there makes a few long copies of many short ones.
    move_words<Word>(to, from, 1, columns);
    for (int64_t done = columns; done < rows * columns; done *= 2)
      std::copy_n(out, std::min(done, rows * columns - done), out + done);
    return;
  }
  if constexpr (sizeof(Word) >= 4) {
    using P = Pack<Word>;
    if (from.column_stride == 0 && in_stride == 1 && columns < P::kLanes &&
        to.is_flat(rows, columns))
      return stretch(out, in, rows, columns);
    if (to.column_stride == 1 && (from.column_stride == 0 || from.column_stride == 1)) {
      const bool repeats = from.column_stride == 0;
      for (int64_t i = 0; i < rows; ++i, out += out_stride, in += in_stride) {
        for_each_pack<Word>(columns, [=](int64_t j, auto lanes) HWY_ATTR {
          (repeats ? P(*in) : P::load(in + j, lanes)).store(out + j, lanes);
        });
      }
      return;
    }
  }
  if constexpr (sizeof(Word) >= 2) {
    constexpr int64_t kSide = Pack<std::common_type_t<Word, uint32_t>>::kLanes;
    if (to.column_stride == 1 && in_stride == 1 && from.column_stride > 0 && rows > 2) {
      for (int64_t j = 0; j < columns; j += kSide) {
        for (int64_t i = 0; i < rows; i += kSide) {
          transpose_block(out + i * out_stride + j, out_stride, in + j * from.column_stride + i,
                          from.column_stride, std::min(kSide, rows - i),
                          std::min(kSide, columns - j));
        }
      }
      return;
    }
  }
  const int64_t out_step = to.column_stride;
  const int64_t in_step = from.column_stride;
  for (int64_t i = 0; i < rows; ++i, out += out_stride, in += in_stride) {
    if (out_step == 1 && in_step == 1) {
      std::copy_n(in, columns, out);
    } else if (out_step == 1 && in_step == 0) {
      std::fill_n(out, columns, *in);
    } else if (out_step == 1 && in_step == -1) {
      std::reverse_copy(in + 1 - columns, in + 1, out);
    } else {
      for (int64_t j = 0; j < columns; ++j) out[j * out_step] = in[j * in_step];
    }
  }
}

void move(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  switch (elementSize(to.dtype)) {
    case 1:
      return move_words<uint8_t>(to, from, rows, columns);
    case 2:
      return move_words<uint16_t>(to, from, rows, columns);
    case 4:
      return move_words<uint32_t>(to, from, rows, columns);
    default:
      return move_words<uint64_t>(to, from, rows, columns);
  }
}

template <class To, class From>
HWY_NOINLINE void cast_array(void* to, const void* from, int64_t count) {
  To* out = static_cast<To*>(to);
  if constexpr (std::is_same_v<Computed<To>, float> && std::is_same_v<Computed<From>, float>) {
    for_each_pack<float>(count, [=](int64_t i, auto lanes) HWY_ATTR {
      Pack<float>::load(static_cast<const From*>(from) + i, lanes).store(out + i, lanes);
    });
  } else {
    for (int64_t i = 0; i < count; ++i)
      out[i] = kernels::convert<To>(kernels::element_at<From>(from, i));
  }
}

void cast(const Tile& to, const Tile& from, int64_t count) {
  visit_dtype(to.dtype, [&]<class To>(To) {
    visit_dtype(from.dtype,
                [&]<class From>(From) { cast_array<To, From>(to.data, from.data, count); });
  });
}

}  // namespace

void copy_any_tile(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  if (to.dtype == from.dtype) return move(to, from, rows, columns);

  alignas(64) std::array<char, kTileBytes> uncast;
  alignas(64) std::array<char, kTileBytes> converted;
  if (from.column_stride == 0 && (rows == 1 || from.row_stride == 0)) {
    const Tile number = {converted.data(), to.dtype, 0, 0};
    cast(number, from, 1);
    return move(to, number, rows, columns);
  }
  const Tile source =
      from.is_flat(rows, columns) ? from : Tile{uncast.data(), from.dtype, columns, 1};
  const Tile target = to.is_flat(rows, columns) ? to : Tile{converted.data(), to.dtype, columns, 1};
  if (source.data != from.data) move(source, from, rows, columns);
  cast(target, source, rows * columns);
  if (target.data != to.data) move(to, target, rows, columns);
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(copy_any_tile);

void copy_tile(const Tile& to, const Tile& from, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_any_tile)(to, from, rows, columns);
}

}  // namespace lacuna::cpu
#endif
