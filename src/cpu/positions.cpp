// Conversions among flags, positions, segment offsets and segment ids. None branches on the data
// more than it must, since lengths and flags are not predictable.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>
#include <vector>

#include "cpu/parallel.h"
#include "kernels/indexing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/positions.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// A flag is one byte, so a task takes more of them. Any but 0 is set.
constexpr int64_t kFlagsPerTask = 4 * kTaskElements;
using Bytes = Pack<uint8_t>;

HWY_INLINE int64_t count_pack(const uint8_t* flags) {
  return Bytes::kLanes - hn::CountTrue(Bytes::Tag(), Bytes::load(flags) == Bytes(0));
}

int64_t count_range(const uint8_t* flags, int64_t begin, int64_t end) {
  int64_t count = 0;
  for (; begin + Bytes::kLanes <= end; begin += Bytes::kLanes) count += count_pack(flags + begin);
  return count + (end - begin) - std::count(flags + begin, flags + end, 0);
}

constexpr int64_t kWordBits = 64;

/// A bit for each of 64 flags.
HWY_INLINE uint64_t bits_of(const uint8_t* flags) {
  uint64_t unset = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < kWordBits; i += Bytes::kLanes) {
    uint64_t bits = 0;
    hn::StoreMaskBits(Bytes::Tag(), Bytes::load(flags + i) == Bytes(0),
                      reinterpret_cast<uint8_t*>(&bits));
    unset |= bits << i;
  }
  return ~unset;
}

/// For each byte, the positions of its set bits.
constexpr auto kSetBits = [] {
  std::array<std::array<int32_t, 8>, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    for (uint32_t rest = byte, i = 0; rest != 0; rest &= rest - 1)
      table[byte][i++] = std::countr_zero(rest);
  }
  return table;
}();

/// Fills [next, full) with the positions that are set from `i` on. Eight flags become a byte of
/// bits, and those bytes are flags in turn, so that it visits only the ones that are not 0.
template <class Index>
void find_range(const uint8_t* flags, int64_t i, int64_t end, Index* next, const Index* full) {
  constexpr int64_t kAtOnce = 8 * kWordBits;
  for (; next < full; i += kAtOnce) {
    const uint8_t* block = flags + i;
    std::array<uint8_t, kAtOnce> padded;
    if (i + kAtOnce > end) {
      std::fill(std::copy(block, flags + end, padded.begin()), padded.end(), 0);
      block = padded.data();
    }
    std::array<uint64_t, 8> words;
    for (int64_t word = 0; word < 8; ++word) words[word] = bits_of(block + word * kWordBits);
    const auto* bytes = reinterpret_cast<const uint8_t*>(words.data());
    for (uint64_t used = bits_of(bytes); used != 0; used &= used - 1) {
      const int64_t at = std::countr_zero(used);
      const auto first = static_cast<Index>(i + 8 * at);
      const std::array<int32_t, 8> set = kSetBits[bytes[at]];
      const int64_t count = std::popcount(bytes[at]);
      // The next bytes write over what spills past this one.
      if (next + 8 <= full) [[likely]] {
        for (int64_t k = 0; k < 8; ++k) next[k] = first + set[k];
      } else {
        for (int64_t k = 0; k < count; ++k) next[k] = first + kSetBits[bytes[at]][k];
      }
      next += count;
    }
  }
}

template <class To, class From>
bool copy_within(const kernels::CheckIndices& args, int64_t begin, int64_t end) {
  const From* HWY_RESTRICT from = static_cast<const From*>(args.input);
  To* HWY_RESTRICT to = static_cast<To*>(args.output);
  const auto last =
      static_cast<From>(std::min<int64_t>(args.size - 1, std::numeric_limits<From>::max()));
  // Signs, unlike comparisons, vectorise on any instruction set.
  From signs = 0;
  for (int64_t i = begin; i < end; ++i) {
    signs |= from[i] | (last - from[i]);
    to[i] = static_cast<To>(from[i]);
  }
  return signs >= 0;
}

}  // namespace

bool run_check_indices(const kernels::CheckIndices& args) {
  const auto copy = kernels::visit_index(args.output_dtype, [&]<class To>(To) {
    return args.input_dtype == kInt32 ? copy_within<To, int32_t> : copy_within<To, int64_t>;
  });
  std::atomic<bool> within = true;
  for_each_range(args.count, kTaskElements, [&](int64_t begin, int64_t end) {
    if (!copy(args, begin, end)) within = false;
  });
  return within;
}

void run_count_flags(const kernels::CountFlags& args) {
  std::atomic<int64_t> total = 0;
  for_each_range(args.count, kFlagsPerTask, [&](int64_t begin, int64_t end) {
    total += count_range(reinterpret_cast<const uint8_t*>(args.flags), begin, end);
  });
  *args.found = total;
}

void run_find_flags(const kernels::FindFlags& args) {
  const auto* flags = reinterpret_cast<const uint8_t*>(args.flags);
  std::vector<int64_t> starts(kernels::ceil_div(args.count, kFlagsPerTask) + 1);
  for_each_range(args.count, kFlagsPerTask, [&](int64_t begin, int64_t end) {
    starts[begin / kFlagsPerTask + 1] = count_range(flags, begin, end);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  kernels::visit_index(args.dtype, [&]<class Index>(Index) {
    auto* positions = static_cast<Index*>(args.positions);
    for_each_range(args.count, kFlagsPerTask, [&](int64_t begin, int64_t end) {
      const int64_t* start = &starts[begin / kFlagsPerTask];
      find_range(flags, begin, end, positions + start[0], positions + start[1]);
    });
  });
}

void run_expand_offsets(const kernels::ExpandOffsets& args) {
  using P = Pack<int32_t>;
  const int32_t* offsets = args.segments.offsets;
  for_each_segment_run(args.segments, kTaskElements,
                       [offsets, ids = args.ids](int64_t first, int64_t last) HWY_ATTR {
                         const int64_t end = offsets[last];
                         for (int64_t segment = first; segment < last; ++segment) {
                           int64_t i = offsets[segment];
                           const int64_t stop = offsets[segment + 1];
                           if (stop + P::kLanes > end) {
                             std::fill(ids + i, ids + stop, static_cast<int32_t>(segment));
                             continue;
                           }
                           // The next segments write over what spills past this one.
                           do {
                             P(segment).store(ids + i);
                             i += P::kLanes;
                           } while (i < stop);
                         }
                       });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_check_indices);
HWY_EXPORT(run_count_flags);
HWY_EXPORT(run_find_flags);
HWY_EXPORT(run_expand_offsets);

bool check_indices(const kernels::CheckIndices& args) {
  const bool suits =
      (args.input_dtype == kInt32 || args.input_dtype == kInt64) && args.output != nullptr;
  return suits && HWY_DYNAMIC_DISPATCH(run_check_indices)(args);
}

void count_flags(const kernels::CountFlags& args) { HWY_DYNAMIC_DISPATCH(run_count_flags)(args); }
void find_flags(const kernels::FindFlags& args) { HWY_DYNAMIC_DISPATCH(run_find_flags)(args); }
void expand_offsets(const kernels::ExpandOffsets& args) {
  HWY_DYNAMIC_DISPATCH(run_expand_offsets)(args);
}

void compress_ids(const kernels::CompressIds& args) {
  // A task owns the segments after the id before its first, up to its last id.
  for_each_range(args.count, kTaskElements, [args](int64_t begin, int64_t end) {
    const int64_t first = begin == 0 ? 0 : args.ids[begin - 1] + 1;
    const int64_t last = end == args.count ? args.segments : args.ids[end - 1];
    std::fill(args.offsets + first, args.offsets + last + 1, static_cast<int32_t>(end));
    begin = std::lower_bound(args.ids + begin, args.ids + end, first) - args.ids;
    for (int64_t i = end - 1; i >= begin; --i) args.offsets[args.ids[i]] = static_cast<int32_t>(i);
    // An empty segment starts where the next one does.
    auto next = static_cast<int32_t>(end);
    for (int64_t segment = last; segment >= first; --segment)
      args.offsets[segment] = next = std::min(next, args.offsets[segment]);
  });
}

}  // namespace lacuna::cpu
#endif
