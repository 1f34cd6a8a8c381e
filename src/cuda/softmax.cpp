// Softmax and its gradient each reduce a summary of every segment's columns, and then visit the
// rows.

#include <cmath>
#include <cstdint>
#include <limits>

#include "cuda/memory.h"
#include "cuda/segments.h"
#include "kernels/softmax.h"

namespace lacuna::gpu {
namespace {

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
struct OnlineSoftmax {
  /// `sum` adds up exp(x - maximum). Rescaling it as the maximum rises saves a pass over the input.
  struct State {
    T largest;
    T sum;
  };

  kernels::SegmentSoftmax args;
  State* summaries;

  LACUNA_PORTABLE static State identity() { return {-kInfinity<T>, 0}; }
  LACUNA_PORTABLE static State merge(State a, State b) {
    const State high = a.largest < b.largest ? b : a;
    const State low = a.largest < b.largest ? a : b;
    if (low.largest == -kInfinity<T>) return high;
    return {high.largest, high.sum + low.sum * std::exp(low.largest - high.largest)};
  }
  LACUNA_PORTABLE State term(int64_t /*segment*/, int64_t row, int64_t column) const {
    const T x = static_cast<const T*>(args.input)[row * args.width + column];
    // NaN goes in the sum, where it spreads, so that maxima stay ordered.
    return x < kInfinity<T> ? State{x, 1}
                            : State{kInfinity<T>, std::numeric_limits<T>::quiet_NaN()};
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, State total) const {
    summaries[segment * args.width + column] = total;
  }

  LACUNA_PORTABLE void operator()(int64_t segment, int64_t row, int64_t column) const {
    const State summary = summaries[segment * args.width + column];
    const int64_t element = row * args.width + column;
    const T shifted = static_cast<const T*>(args.input)[element] - summary.largest;
    T& output = static_cast<T*>(args.output)[element];
    if (args.masked && summary.largest == -kInfinity<T>) {
      output = args.log ? -kInfinity<T> : 0;
    } else {
      output = args.log ? shifted - std::log(summary.sum) : std::exp(shifted) / summary.sum;
    }
  }
};

template <class T>
struct SoftmaxGradient {
  struct State {
    T sum;
    /// 1 if some y is not -inf, else 0. A `T`, so that the state has no padding.
    T unmasked;
  };

  kernels::SegmentSoftmaxBackward args;
  State* summaries;

  LACUNA_PORTABLE static State identity() { return {0, 0}; }
  LACUNA_PORTABLE static State merge(State a, State b) {
    return {a.sum + b.sum, a.unmasked != 0 ? a.unmasked : b.unmasked};
  }
  LACUNA_PORTABLE State term(int64_t /*segment*/, int64_t row, int64_t column) const {
    const T y = static_cast<const T*>(args.y)[row * args.width + column];
    const T grad = static_cast<const T*>(args.grad)[row * args.width + column];
    return {args.log ? grad : grad * y, y == -kInfinity<T> ? T(0) : T(1)};
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, State total) const {
    summaries[segment * args.width + column] = total;
  }

  LACUNA_PORTABLE void operator()(int64_t segment, int64_t row, int64_t column) const {
    const State summary = summaries[segment * args.width + column];
    const int64_t element = row * args.width + column;
    const T y = static_cast<const T*>(args.y)[element];
    const T grad = static_cast<const T*>(args.grad)[element];
    T& output = static_cast<T*>(args.output)[element];
    if (args.log) {
      output = summary.unmasked != 0 ? grad - std::exp(y) * summary.sum : 0;
    } else {
      output = y * (grad - summary.sum);
    }
  }
};

template <template <class> class Passes, class Args>
void reduce_then_visit(const Args& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    const auto summaries = scratch<typename Passes<T>::State>(args.segments.count * args.width);
    const Passes<T> passes = {args, summaries.data()};
    reduce_segments(args.segments, args.width, passes);
    visit_segments(args.segments, args.width, passes);
  });
}

}  // namespace

void segment_softmax(const kernels::SegmentSoftmax& args) {
  reduce_then_visit<OnlineSoftmax>(args);
}

void segment_softmax_backward(const kernels::SegmentSoftmaxBackward& args) {
  reduce_then_visit<SoftmaxGradient>(args);
}

}  // namespace lacuna::gpu
