// The order of each row's elements, for sort and topk.

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/order_key.h"
#include "kernels/sorting.h"

namespace lacuna::cpu {
namespace {

/// Below this length, setting up the buckets of a radix sort costs more than comparing.
constexpr int64_t kShortRow = 48;
/// When at most one element in this many is kept, most are rejected by a single comparison.
constexpr int64_t kSelectiveRatio = 32;

template <class T>
class RowSorter {
 public:
  using Key = kernels::OrderKey<T>;

  explicit RowSorter(const kernels::Argsort& args)
      : args_(args),
        by_radix_(args.length >= kShortRow && args.kept * kSelectiveRatio > args.length),
        keys_(allocator(), by_radix_ ? 2 * args.length : args.length),
        order_(allocator(), by_radix_ ? args.length : 0) {}

  void rank_row(int64_t row) {
    const T* input = static_cast<const T*>(args_.input) + row * args_.length;
    std::transform(
        input, input + args_.length, keys_.data(),
        [descending = args_.descending](T value) { return kernels::order_key(value, descending); });
    int64_t* order = args_.order + row * args_.kept;
    if (!by_radix_) return select(order);
    sort({sizeof(T) == 4 ? kInt32 : kInt64, args_.length, 8 * sizeof(T), keys_.data(),
          keys_.data() + args_.length, order_.data()});
    std::copy_n(order_.data(), args_.kept, order);
  }

 private:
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
