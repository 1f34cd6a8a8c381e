// Cross entropy reduces each row twice, for its maximum and its sums. Its gradient is elementwise.

#include "kernels/softmax.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include "cuda/segments.h"

namespace lacuna::gpu {
namespace {

template <class T>
struct FindPeaks {
  using State = T;

  kernels::CrossEntropy args;

  LACUNA_PORTABLE static T identity() { return -std::numeric_limits<T>::infinity(); }
  LACUNA_PORTABLE static T merge(T a, T b) { return a < b ? b : a; }
  LACUNA_PORTABLE T term(int64_t /*row*/, int64_t element, int64_t /*column*/) const {
    return static_cast<const T*>(args.logits)[element];
  }
  LACUNA_PORTABLE void finish(int64_t row, int64_t /*column*/, T largest) const {
    static_cast<T*>(args.maxima)[row] = largest;
  }
};

template <class T>
struct FindLosses {
  struct State {
    T powers;
    T gaps;
  };

  kernels::CrossEntropy args;

  LACUNA_PORTABLE T gap(int64_t row, int64_t element) const {
    return static_cast<const T*>(args.maxima)[row] - static_cast<const T*>(args.logits)[element];
  }

  LACUNA_PORTABLE static State identity() { return {0, 0}; }
  LACUNA_PORTABLE static State merge(State a, State b) {
    return {a.powers + b.powers, a.gaps + b.gaps};
  }
  LACUNA_PORTABLE State term(int64_t row, int64_t element, int64_t /*column*/) const {
    return {std::exp(-gap(row, element)), args.smoothing == 0 ? T(0) : gap(row, element)};
  }
  LACUNA_PORTABLE void finish(int64_t row, int64_t /*column*/, State total) const {
    const int64_t target = args.targets[row];
    const auto smoothing = static_cast<T>(args.smoothing);
    static_cast<T*>(args.totals)[row] = total.powers;
    static_cast<T*>(args.output)[row] =
        target == args.ignored
            ? T(0)
            : std::log(total.powers) + (1 - smoothing) * gap(row, row * args.classes + target) +
                  smoothing * total.gaps / static_cast<T>(args.classes);
  }
};

template <class T>
struct FindGradients {
  kernels::CrossEntropy args;

  LACUNA_PORTABLE void operator()(int64_t row, int64_t element, int64_t /*column*/) const {
    const int64_t target = args.targets[row];
    const auto smoothing = static_cast<T>(args.smoothing);
    const T probability = std::exp(static_cast<const T*>(args.logits)[element] -
                                   static_cast<const T*>(args.maxima)[row]) /
                          static_cast<const T*>(args.totals)[row];
    const T wanted = smoothing / static_cast<T>(args.classes) +
                     (element - row * args.classes == target ? 1 - smoothing : T(0));
    static_cast<T*>(args.output)[element] =
        target == args.ignored ? T(0)
                               : static_cast<const T*>(args.grad)[row] * (probability - wanted);
  }
};

template <class T>
void run(const kernels::CrossEntropy& args) {
  const kernels::SegmentBounds rows = {args.rows, args.rows * args.classes, nullptr, args.classes};
  if (args.grad != nullptr) return visit_segments(rows, 1, FindGradients<T>{args});
  reduce_segments(rows, 1, FindPeaks<T>{args});
  reduce_segments(rows, 1, FindLosses<T>{args});
}

}  // namespace

void cross_entropy(const kernels::CrossEntropy& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) { run<T>(args); });
}

}  // namespace lacuna::gpu
