#include <cstdint>
#include <limits>

#include "cuda/formulas.h"
#include "cuda/segments.h"
#include "kernels/reductions.h"

namespace lacuna::gpu {
namespace {

using kernels::ReduceKind;

template <class T, ReduceKind kReduction>
struct ReduceElements {
  using State = T;

  const T* input;
  T* output;
  int64_t width;

  LACUNA_PORTABLE static T identity() {
    using Limits = std::numeric_limits<T>;
    if (kReduction == ReduceKind::Sum) return 0;
    if (kReduction == ReduceKind::Max)
      return Limits::has_infinity ? -Limits::infinity() : Limits::min();
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
  LACUNA_PORTABLE static T merge(T a, T b) {
    if (kReduction == ReduceKind::Sum) return a + b;
    return kReduction == ReduceKind::Max ? formulas::maximum(a, b) : formulas::minimum(a, b);
  }
  LACUNA_PORTABLE T term(int64_t /*segment*/, int64_t row, int64_t column) const {
    return input[row * width + column];
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, T total) const {
    output[segment * width + column] = total;
  }
};

template <class T>
struct FirstMatch {
  using State = int64_t;

  kernels::SegmentBounds segments;
  const T* input;
  const T* targets;
  int64_t* output;
  int64_t width;

  LACUNA_PORTABLE static int64_t identity() { return std::numeric_limits<int64_t>::max(); }
  LACUNA_PORTABLE static int64_t merge(int64_t a, int64_t b) { return a < b ? a : b; }
  LACUNA_PORTABLE int64_t term(int64_t segment, int64_t row, int64_t column) const {
    const T value = input[row * width + column];
    const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
    return value == targets[segment * width + column] || is_nan ? row : identity();
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, int64_t row) const {
    output[segment * width + column] = row - segments.start(segment);
  }
};

template <class Visitor>
void visit_reducible(ScalarType dtype, const Visitor& visitor) {
  return dtype == kInt64 ? visitor(int64_t()) : kernels::visit_floating(dtype, visitor);
}

template <ReduceKind kReduction>
void reduce_by(const kernels::SegmentReduce& args) {
  visit_reducible(args.dtype, [&]<class T>(T) {
    reduce_segments(args.segments, args.width,
                    ReduceElements<T, kReduction>{static_cast<const T*>(args.input),
                                                  static_cast<T*>(args.output), args.width});
  });
}

}  // namespace

void segment_reduce(const kernels::SegmentReduce& args) {
  switch (args.reduction) {
    case ReduceKind::Sum:
      return reduce_by<ReduceKind::Sum>(args);
    case ReduceKind::Max:
      return reduce_by<ReduceKind::Max>(args);
    case ReduceKind::Min:
      return reduce_by<ReduceKind::Min>(args);
  }
}

void arg_reduce(const kernels::ArgReduce& args) {
  visit_reducible(args.dtype, [&]<class T>(T) {
    reduce_segments(args.segments, args.width,
                    FirstMatch<T>{args.segments, static_cast<const T*>(args.input),
                                  static_cast<const T*>(args.targets), args.output, args.width});
  });
}

}  // namespace lacuna::gpu
