// Sums and softmax over unsorted segments, without the sort and the random reads of the whole input
// that grouping would cost.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/row_functions.h"
#include "kernels/reductions.h"
#include "kernels/softmax.h"

namespace lacuna::cpu {
namespace {

using kernels::Function;
using kernels::SegmentIds;

constexpr int64_t kMaxCopies = 32;
/// With fewer elements, handing a copy to another core costs more than it saves.
constexpr int64_t kLeastPerCopy = 1 << 17;

/// Each task reduces into its own copy of the output, and the copies are then joined in order.
template <class T, class Total, class Join>
void scatter_reduce(SegmentIds segments, const T* input, T* output, Total identity, Join join) {
  // A copy costs less to clear and merge than twice as many elements do to reduce.
  const auto copies = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(
      segments.elements / std::max(2 * segments.count, kLeastPerCopy), 1, kMaxCopies))));
  const int64_t grain = kernels::ceil_div(segments.elements, copies);
  const runtime::Scratch<Total> scratch(allocator(), copies * segments.count);
  for_each_range(segments.elements, grain, [=, all = scratch.data()](int64_t begin, int64_t end) {
    Total* totals = all + begin / grain * segments.count;
    std::fill_n(totals, segments.count, identity);
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; ++i) {
      Total& total = totals[segments.ids[i]];
      total = join(total, input[i]);
    }
  });
  for_each_range(segments.count, kLeastPerCopy / copies,
                 [=, all = scratch.data()](int64_t begin, int64_t end) {
                   constexpr int64_t kAtOnce = 256;
                   std::array<Total, kAtOnce> totals;
                   for (; begin < end; begin += kAtOnce) {
                     const int64_t count = std::min(kAtOnce, end - begin);
                     std::copy_n(all + begin, count, totals.data());
                     for (int64_t copy = 1; copy < copies; ++copy) {
                       for (int64_t i = 0; i < count; ++i)
                         totals[i] = join(totals[i], all[copy * segments.count + begin + i]);
                     }
                     std::copy_n(totals.data(), count, output + begin);
                   }
                 });
}

template <class T>
void scatter_add(SegmentIds segments, const T* input, T* output) {
  // A running float32 total would drift.
  scatter_reduce(segments, input, output, 0.0, [](double a, double b) { return a + b; });
}

template <class T>
class Softmax {
 public:
  explicit Softmax(const kernels::ScatterSoftmax& args)
      : args_(args), per_segment_(allocator(), args.segments.count) {}

  void run() const {
    const SegmentIds& segments = args_.segments;
    const T* input = static_cast<const T*>(args_.input);
    T* output = static_cast<T*>(args_.output);
    if (args_.log || !exp_stays_in_range()) {
      constexpr T kLowest = -std::numeric_limits<T>::infinity();
      scatter_reduce(segments, input, per_segment_.data(), kLowest,
                     [](T a, T b) { return b > a ? b : a; });
      replace_per_segment(kLowest, 0);
      broadcast(Function::sub, input, output);
      input = output;
    }
    const runtime::Scratch<T> scratch(allocator(), args_.log ? segments.elements : 0);
    T* powers = args_.log ? scratch.data() : output;
    apply(Function::exp, input, powers, segments.elements);
    scatter_add(segments, powers, per_segment_.data());
    replace_per_segment(0, 1);
    if (args_.log) apply(Function::log, per_segment_.data(), per_segment_.data(), segments.count);
    broadcast(args_.log ? Function::sub : Function::div, output, output);
  }

 private:
  /// Whether no exponential or sum can leave the range of float32, so that the segments' maxima
  /// need not be subtracted first.
  bool exp_stays_in_range() const {
    constexpr T kBound = 40;
    const auto reduced = [&](kernels::ReduceKind reduction) {
      const int64_t rows = args_.segments.elements;
      T result = 0;
      segment_reduce({.reduction = reduction,
                      .dtype = args_.dtype,
                      .segments = {.count = 1, .rows = rows, .offsets = nullptr, .length = rows},
                      .width = 1,
                      .input = args_.input,
                      .output = &result});
      return result;
    };
    return reduced(kernels::ReduceKind::Max) < kBound &&
           reduced(kernels::ReduceKind::Min) > -kBound;
  }

  /// For segments that are all -inf, whose maximum and sum would give NaN.
  void replace_per_segment(T from, T to) const {
    for_each_range(args_.segments.count, kTaskElements,
                   [=, values = per_segment_.data()](int64_t begin, int64_t end) {
                     for (int64_t i = begin; i < end; ++i)
                       values[i] = values[i] == from ? to : values[i];
                   });
  }

  void apply(Function function, const T* input, T* output, int64_t count) const {
    const RowFunction row = row_function(function, args_.dtype);
    for_each_range(count, kTaskElements / 2, [=](int64_t begin, int64_t end) {
      const RowInput operand = {input + begin, false};
      row(output + begin, &operand, end - begin);
    });
  }

  /// output[i] = function(input[i], the value of its segment).
  void broadcast(Function function, const T* input, T* output) const {
    const RowFunction row = row_function(function, args_.dtype);
    const int32_t* ids = args_.segments.ids;
    const T* values = per_segment_.data();
    for_each_range(args_.segments.elements, kTaskElements / 2, [=](int64_t begin, int64_t end) {
      constexpr int64_t kAtOnce = 1024;
      std::array<T, kAtOnce> gathered;
      for (; begin < end; begin += kAtOnce) {
        const int64_t count = std::min(kAtOnce, end - begin);
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) gathered[i] = values[ids[begin + i]];
        const std::array<RowInput, 2> operands = {
            {{input + begin, false}, {gathered.data(), false}}};
        row(output + begin, operands.data(), count);
      }
    });
  }

  const kernels::ScatterSoftmax& args_;
  /// First each segment's maximum, and then its sum.
  runtime::Scratch<T> per_segment_;
};

}  // namespace

void scatter_sum(const kernels::ScatterSum& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    scatter_add(args.segments, static_cast<const T*>(args.input), static_cast<T*>(args.output));
  });
}

void scatter_softmax(const kernels::ScatterSoftmax& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) { Softmax<T>(args).run(); });
}

}  // namespace lacuna::cpu
