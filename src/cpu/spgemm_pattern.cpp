// The pattern of sparse times sparse, a row at a time through a line of bits.

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/sparse_products.h"

namespace lacuna::cpu {
namespace {

using kernels::ceil_div;
using kernels::SpgemmPattern;

constexpr int kWordBits = 64;

/// A set of columns, which costs by its members and not by its range.
class ColumnSet {
 public:
  explicit ColumnSet(int64_t columns)
      : words_(ceil_div(columns, kWordBits)),
        summary_(ceil_div(std::ssize(words_), kWordBits)),
        used_(words_.size() + 1) {}

  /// Returns how many columns the row has.
  int32_t add_row(const SpgemmPattern& args, int64_t row) {
    const auto [left, right] = std::pair(args.left, args.right);
    uint64_t* words = words_.data();
    int32_t* next = used_.data();
    int32_t count = 0;
    for (int64_t a = left.offsets[row]; a < left.offsets[row + 1]; ++a) {
      const int64_t end = right.offsets[left.indices[a] + 1];
      for (int64_t b = right.offsets[left.indices[a]]; b < end; ++b) {
        const auto column = static_cast<uint32_t>(right.indices[b]);
        const uint64_t word = words[column / kWordBits];
        words[column / kWordBits] = word | bit_of(column);
        count += (word & bit_of(column)) == 0 ? 1 : 0;
        // Every word is listed and only new ones kept, which needs no branch on the data.
        *next = static_cast<int32_t>(column / kWordBits);
        next += word == 0 ? 1 : 0;
      }
    }
    used_count_ = next - used_.data();
    return count;
  }

  void clear() {
    for (int64_t i = 0; i < used_count_; ++i) words_[used_[i]] = 0;
  }

  void list_and_clear(int32_t* columns) {
    sort_used();
    for (int64_t i = 0; i < used_count_; ++i) columns = take_bits(words_, used_[i], columns);
  }

 private:
  static uint64_t bit_of(uint32_t position) { return uint64_t{1} << position % kWordBits; }

  /// Lists and clears the set bits of one word.
  static int32_t* take_bits(std::vector<uint64_t>& words, int32_t index, int32_t* next) {
    for (uint64_t word = std::exchange(words[index], 0); word != 0; word &= word - 1)
      *next++ = index * kWordBits + std::countr_zero(word);
    return next;
  }

  void sort_used() {
    // A step of the scan costs about this much less than sorting one word.
    constexpr int64_t kScanAdvantage = 8;
    if (used_count_ * kScanAdvantage < std::ssize(summary_))
      return std::sort(used_.begin(), used_.begin() + used_count_);
    for (int64_t i = 0; i < used_count_; ++i) summary_[used_[i] / kWordBits] |= bit_of(used_[i]);
    int32_t* next = used_.data();
    for (int32_t i = 0; i < std::ssize(summary_); ++i) next = take_bits(summary_, i, next);
  }

  std::vector<uint64_t> words_;
  /// A bit for each word, set only while they are being sorted.
  std::vector<uint64_t> summary_;
  std::vector<int32_t> used_;
  int64_t used_count_ = 0;
};

/// The columns of some consecutive rows, whose number is not known beforehand.
class Listing {
 public:
  int32_t* extend(int64_t more) {
    if (size_ + more > capacity_) {
      constexpr int64_t kLeastCapacity = 1 << 14;
      capacity_ = std::max({kLeastCapacity, 2 * capacity_, size_ + more});
      auto larger = std::make_unique<runtime::Scratch<int32_t>>(allocator(), capacity_);
      std::copy_n(data(), size_, larger->data());
      columns_ = std::move(larger);
    }
    return data() + std::exchange(size_, size_ + more);
  }

  int32_t* data() const { return columns_ ? columns_->data() : nullptr; }
  int64_t size() const { return size_; }

 private:
  std::unique_ptr<runtime::Scratch<int32_t>> columns_;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

template <class Body>
void for_each_run_of_rows(const SpgemmPattern& args, const Body& body) {
  constexpr int64_t kMostTasks = 64;
  const int64_t grain = std::max<int64_t>(1024, (args.left.entries + args.rows) / kMostTasks);
  for_each_segment_run({args.rows, args.left.entries, args.left.offsets, 0}, grain, body);
}

/// How many pairs of entries meet, which bounds the entries of the product.
int64_t count_pairs(const SpgemmPattern& args) {
  std::atomic<int64_t> total = 0;
  for_each_range(args.left.entries, kTaskElements, [&](int64_t begin, int64_t end) {
    int64_t count = 0;
    for (int64_t a = begin; a < end; ++a) {
      const int32_t* row = args.right.offsets + args.left.indices[a];
      count += row[1] - row[0];
    }
    total += count;
  });
  return total;
}

int64_t count_entries(const SpgemmPattern& args) {
  std::atomic<int64_t> total = 0;
  for_each_run_of_rows(args, [&](int64_t first, int64_t last) {
    ColumnSet set(args.columns);
    int64_t count = 0;
    for (int64_t row = first; row < last; ++row) {
      count += set.add_row(args, row);
      set.clear();
    }
    total += count;
  });
  return total;
}

}  // namespace

bool spgemm_pattern(const SpgemmPattern& args) {
  // Lines of bits would cost more than the entries of a very wide product.
  if (args.columns > 16 * (args.left.entries + args.right.entries)) return false;
  if (count_pairs(args) > INT32_MAX) {
    // A product that is too large is refused before its columns fill the memory.
    if (const int64_t entries = count_entries(args); entries > INT32_MAX)
      args.allocate_indices(entries);
  }
  int32_t* offsets = args.offsets;
  std::mutex mutex;
  std::vector<std::pair<int64_t, Listing>> by_first_row;
  for_each_run_of_rows(args, [&](int64_t first, int64_t last) {
    ColumnSet set(args.columns);
    Listing listing;
    for (int64_t row = first; row < last; ++row) {
      offsets[row + 1] = set.add_row(args, row);
      set.list_and_clear(listing.extend(offsets[row + 1]));
    }
    const std::lock_guard lock(mutex);
    by_first_row.emplace_back(first, std::move(listing));
  });
  offsets[0] = 0;
  std::partial_sum(offsets, offsets + args.rows + 1, offsets);
  int32_t* indices = args.allocate_indices(offsets[args.rows]);
  run_on_pool(std::ssize(by_first_row), [&](int64_t i) {
    const auto& [first, listing] = by_first_row[i];
    std::copy_n(listing.data(), listing.size(), indices + offsets[first]);
  });
  return true;
}

}  // namespace lacuna::cpu
