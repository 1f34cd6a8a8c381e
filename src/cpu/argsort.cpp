// The order of each row's elements, for sort and topk.

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/order_key.h"
#include "kernels/sorting.h"

namespace lacuna::cpu {
namespace {

/// Up to this length, comparing all pairs costs less than setting up the buckets of a radix sort.
constexpr int64_t kShortRow = 64;
/// When at most one element in this many is kept, most are rejected by a single comparison.
constexpr int64_t kSelectiveRatio = 32;

template <class T>
class RowSorter {
 public:
  using Key = kernels::OrderKey<T>;

  explicit RowSorter(const kernels::Argsort& args)
      : args_(args),
        by_radix_(args.length > kShortRow && args.kept * kSelectiveRatio > args.length),
        keys_(allocator(), by_radix_ ? 2 * args.length : args.length),
        order_(allocator(), by_radix_ ? args.length : 0) {}

  void rank_row(int64_t row) {
    const T* input = static_cast<const T*>(args_.input) + row * args_.length;
    std::transform(
        input, input + args_.length, keys_.data(),
        [descending = args_.descending](T value) { return kernels::order_key(value, descending); });
    int64_t* order = args_.order + row * args_.kept;
    if (args_.length <= kShortRow && args_.kept > 2) return count_ranks(order);
    if (!by_radix_) return select(order);
    sort({sizeof(T) == 4 ? kInt32 : kInt64, args_.length, 8 * sizeof(T), keys_.data(),
          keys_.data() + args_.length, order_.data()});
    std::copy_n(order_.data(), args_.kept, order);
  }

 private:
  /// An element's rank is how many come before it. Counting them takes no branch on the keys.
  void count_ranks(int64_t* order) const {
    const Key* keys = keys_.data();
    const int64_t length = args_.length;
    std::array<int64_t, kShortRow> sorted;
    // Equal keys get the same count, and then take the places after it in turn.
    std::array<uint8_t, kShortRow> taken{};
    for (int64_t i = 0; i < length; ++i) {
      uint32_t smaller = 0;
      for (int64_t j = 0; j < length; ++j) smaller += keys[j] < keys[i] ? 1 : 0;
      sorted[smaller + taken[smaller]++] = i;
    }
    std::copy_n(sorted.begin(), args_.kept, order);
  }

  /// Holds the best elements so far in a heap, with the worst of them on top.
  void select(int64_t* order) {
    const Key* keys = keys_.data();
    best_.clear();
    for (int64_t i = 0; i < args_.kept; ++i) best_.emplace_back(keys[i], i);
    if (args_.kept < args_.length) std::make_heap(best_.begin(), best_.end());
    for (const Key *next = keys + args_.kept, *end = keys + args_.length;; ++next) {
      next =
          std::find_if(next, end, [worst = best_.front().first](Key key) { return key < worst; });
      if (next == end) break;
      std::pop_heap(best_.begin(), best_.end());
      best_.back() = {*next, next - keys};
      std::push_heap(best_.begin(), best_.end());
    }
    std::sort(best_.begin(), best_.end());
    std::transform(best_.begin(), best_.end(), order,
                   [](const auto& element) { return element.second; });
  }

  const kernels::Argsort& args_;
  bool by_radix_;
  runtime::Scratch<Key> keys_;
  runtime::Scratch<int32_t> order_;
  std::vector<std::pair<Key, int32_t>> best_;
};

}  // namespace

void argsort(const kernels::Argsort& args) {
  kernels::visit_compute(args.dtype, [&]<class T>(T) {
    for_each_range(args.rows, kTaskElements / 4 / args.length, [&](int64_t begin, int64_t end) {
      RowSorter<T> ranker(args);
      for (int64_t row = begin; row < end; ++row) ranker.rank_row(row);
    });
  });
}

}  // namespace lacuna::cpu
