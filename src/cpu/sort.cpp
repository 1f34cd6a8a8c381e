// A stable radix sort over only the bits that keys use. Threads split the keys by their leading
// bits into parts that fit a cache, and then each part is sorted by one, least significant digit
// first.

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/sorting.h"

namespace lacuna::cpu {
namespace {

using kernels::ceil_div;
using runtime::Scratch;

/// The buckets of a wider digit would no longer all be open in the cache at once.
constexpr int kMaxSplitBits = 10;
constexpr int kMaxDigitBits = 13;
constexpr int64_t kTypicalPart = 1 << 13;
constexpr int64_t kLargestPart = 1 << 15;
constexpr int64_t kMaxChunks = 32;
constexpr int64_t kFewKeys = 32;

int bit_width(int64_t number) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(number)));
}

template <class Key>
struct KeysAndOrder {
  Key* keys;
  /// In an input, null stands for 0, 1, 2 and so on.
  int32_t* order;

  KeysAndOrder operator+(int64_t count) const { return {keys + count, order + count}; }
};

template <class Key>
struct Spare {
  explicit Spare(int64_t count) : keys(allocator(), count), order(allocator(), count) {}
  KeysAndOrder<Key> entries() const { return {keys.data(), order.data()}; }

  Scratch<Key> keys;
  Scratch<int32_t> order;
};

struct Digit {
  int shift;
  int bits;

  int64_t buckets() const { return int64_t{1} << bits; }
  template <class Key>
  int64_t of(Key key) const {
    return static_cast<int64_t>(key >> shift) & (buckets() - 1);
  }
};

template <class Key>
void count_digits(const Key* keys, int64_t begin, int64_t end, Digit digit,
                  int32_t* __restrict counts) {
#pragma GCC unroll 4
  for (int64_t i = begin; i < end; ++i) ++counts[digit.of(keys[i])];
}

template <class Key>
void distribute(KeysAndOrder<Key> from, int64_t begin, int64_t end, Digit digit,
                int32_t* __restrict cursors, KeysAndOrder<Key> to) {
#pragma GCC unroll 4
  for (int64_t i = begin; i < end; ++i) {
    const Key key = from.keys[i];
    const int32_t place = cursors[digit.of(key)]++;
    to.keys[place] = key;
    to.order[place] = from.order != nullptr ? from.order[i] : static_cast<int32_t>(i);
  }
}

/// Few keys would leave most buckets of a wide digit empty.
int digit_bits(int64_t count) { return std::clamp(bit_width(count) - 1, 4, kMaxDigitBits); }

/// Sorts by the `bits` of the keys from `lowest` up.
template <class Key>
void sort_by_bits(KeysAndOrder<Key> from, KeysAndOrder<Key> to, int64_t count, int lowest,
                  int bits) {
  const int passes = ceil_div(bits, digit_bits(count));
  const Spare<Key> spare(passes > 1 ? count : 0);
  std::array<int32_t, 1 << kMaxDigitBits> cursors;
  Digit digit = {lowest, static_cast<int>(ceil_div(bits, passes))};
  for (int left = passes; left > 0; --left, digit.shift += digit.bits) {
    const KeysAndOrder<Key> next = left % 2 == 1 ? to : spare.entries();
    std::fill_n(cursors.data(), digit.buckets(), 0);
    count_digits(from.keys, 0, count, digit, cursors.data());
    std::exclusive_scan(cursors.data(), cursors.data() + digit.buckets(), cursors.data(), 0);
    distribute(from, 0, count, digit, cursors.data(), next);
    from = next;
  }
}

template <class Key>
void insertion_sort(KeysAndOrder<Key> entries, int64_t count) {
  for (int64_t next = 1; next < count; ++next) {
    for (int64_t i = next; i > 0 && entries.keys[i] < entries.keys[i - 1]; --i) {
      std::swap(entries.keys[i], entries.keys[i - 1]);
      std::swap(entries.order[i], entries.order[i - 1]);
    }
  }
}

/// Two digits tell most keys apart. So long keys are sorted by their leading two, and then each run
/// that ties by the rest.
template <class Key>
void sort_part(KeysAndOrder<Key> from, KeysAndOrder<Key> to, int64_t count, int bits) {
  const int leading = 2 * digit_bits(count);
  const int rest = bits - leading;
  if (rest <= leading) return sort_by_bits(from, to, count, 0, bits);
  sort_by_bits(from, to, count, rest, leading);
  for (int64_t begin = 0, end = 1; begin < count; begin = end++) {
    while (end < count && to.keys[end] >> rest == to.keys[begin] >> rest) ++end;
    const int64_t ties = end - begin;
    if (ties <= kFewKeys) {
      insertion_sort(to + begin, ties);
    } else if (!std::is_sorted(to.keys + begin, to.keys + end)) {
      const Spare<Key> run(ties);
      std::copy_n(to.keys + begin, ties, run.keys.data());
      std::copy_n(to.order + begin, ties, run.order.data());
      sort_by_bits(run.entries(), to + begin, ties, 0, rest);
    }
  }
}

/// Sorts by one digit on all threads, and returns where each bucket starts, and then `count`.
template <class Key>
std::vector<int32_t> split(KeysAndOrder<Key> from, KeysAndOrder<Key> to, int64_t count,
                           Digit digit) {
  const int64_t grain = std::max(kTaskElements / 2, ceil_div(count, kMaxChunks));
  const int64_t chunks = ceil_div(count, grain);
  // A cache line apart, or threads would fight over their counts.
  const int64_t stride = digit.buckets() + 16;
  std::vector<int32_t> cursors(chunks * stride);
  for_each_range(count, grain, [&](int64_t begin, int64_t end) {
    count_digits(from.keys, begin, end, digit, &cursors[begin / grain * stride]);
  });
  std::vector<int32_t> starts = {0};
  for (int64_t bucket = 0; bucket < digit.buckets(); ++bucket) {
    int32_t& next = starts.emplace_back(starts.back());
    for (int64_t chunk = 0; chunk < chunks; ++chunk)
      next += std::exchange(cursors[chunk * stride + bucket], next);
  }
  for_each_range(count, grain, [&](int64_t begin, int64_t end) {
    distribute(from, begin, end, digit, &cursors[begin / grain * stride], to);
  });
  return starts;
}

/// By the low `bits` of the keys, which agree in the others. `from` is only read.
template <class Key>
void sort_entries(KeysAndOrder<Key> from, KeysAndOrder<Key> to, int64_t count, int bits) {
  if (count <= kLargestPart) return sort_part(from, to, count, bits);
  if (bits <= kMaxSplitBits) return static_cast<void>(split(from, to, count, {0, bits}));
  const int leading = std::clamp(bit_width(count / kTypicalPart), 4, kMaxSplitBits);
  const Spare<Key> parts(count);
  const std::vector<int32_t> starts =
      split(from, parts.entries(), count, {bits - leading, leading});
  run_on_pool(std::ssize(starts) - 1, [&](int64_t part) {
    const int64_t start = starts[part];
    if (start < starts[part + 1])
      sort_entries(parts.entries() + start, to + start, starts[part + 1] - start, bits - leading);
  });
}

}  // namespace

void sort(const kernels::Sort& args) {
  kernels::visit_index(args.dtype, [&]<class Index>(Index) {
    using Key = std::make_unsigned_t<Index>;
    sort_entries<Key>({static_cast<Key*>(const_cast<void*>(args.keys)), nullptr},
                      {static_cast<Key*>(args.sorted), args.order}, args.count, args.bits);
  });
}

}  // namespace lacuna::cpu
