// Sums and extremes over segments, and the positions of the extremes.

#include <cmath>
#include <limits>

#include "cpu/parallel.h"
#include "kernels/reductions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce.cpp"
#include <hwy/foreach_target.h>

#include "cpu/short_segments-inl.h"
#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// Wide rows are reduced in panels of columns, whose running results stay in the first-level cache.
constexpr int64_t kPanelColumns = 1024;
constexpr int64_t kLeafRows = 128;
/// Rows read side by side: few enough for the hardware prefetcher to follow each.
constexpr int64_t kRowsAtOnce = 8;

// What is reduced. Each of these moves like a pointer, and loads a pack of terms.

template <class Storage>
struct Stored {
  HWY_INLINE Stored operator+(int64_t count) const { return {data + count}; }
  HWY_INLINE auto operator()(int64_t i, auto lanes) const {
    return Pack<Computed<Storage>>::load(data + i, lanes);
  }
  const Storage* data;
};

template <class Storage>
struct Products {
  HWY_INLINE Products operator+(int64_t count) const { return {a + count, b + count}; }
  HWY_INLINE auto operator()(int64_t i, auto lanes) const { return a(i, lanes) * b(i, lanes); }
  Stored<Storage> a;
  Stored<Storage> b;
};

/// Narrower floats, as float64.
template <class Storage>
struct Doubled {
  using Wide = Pack<double>;
  using Floats = Pack<float, 1>;

  HWY_INLINE Doubled operator+(int64_t count) const { return {data + count}; }
  HWY_INLINE Wide operator()(int64_t i, Wide::Whole) const {
    return hn::PromoteTo(Wide::Tag(), Floats::load(data + i).raw);
  }
  HWY_INLINE Wide operator()(int64_t i, const Wide::Part& part) const {
    return hn::PromoteTo(Wide::Tag(), Floats::load(data + i, Floats::Part(part.count)).raw);
  }
  const Storage* data;
};

/// Subnormal products become 0, so a total is a normal number only if every step gave one.
struct Product {
  using P = Pack<double>;

  static HWY_INLINE P identity() { return P(1); }
  static HWY_INLINE P join(P a, P b) {
    const P product = a * b;
    return math::select(math::abs(product) < P(std::numeric_limits<double>::min()), product * P(0),
                        product);
  }
  static HWY_INLINE P join_lanes(P a) {
    P total = identity();
    for (const double lane : lanes_of(a)) total = join(total, P(lane));
    return total;
  }
};

/// Mends a `total` of `Product` that is not a normal number. It sets the exponents aside whenever
/// the product would leave the range of float64.
template <class T>
double mended_product(double total, const T* factors, int64_t count, int64_t stride) {
  for (int64_t i = 0; total == 0 && i < count; ++i) {
    if (static_cast<double>(factors[i * stride]) == 0) return total;
  }
  double product = 1;
  int64_t exponent = 0;
  const auto mantissa_of = [&](double value) {
    int own = 0;
    value = std::frexp(value, &own);
    exponent += own;
    return value;
  };
  for (int64_t i = 0; i < count; ++i) {
    const auto factor = static_cast<double>(factors[i * stride]);
    product = product == 0 || std::isnormal(product * factor)
                  ? product * factor
                  : mantissa_of(product) * mantissa_of(factor);
  }
  return std::scalbln(product, exponent);
}

template <class T, class Reducer, class Terms>
void reduce_panel(Terms input, int64_t rows, int64_t stride, int64_t columns, T* output) {
  using P = Pack<T>;
  if (rows > kLeafRows) {
    std::array<T, kPanelColumns> upper;
    const int64_t lower_rows = rows / 2;
    for_both_halves(lower_rows * columns, [&](int64_t half) {
      reduce_panel<T, Reducer>(input + half * lower_rows * stride,
                               half == 0 ? lower_rows : rows - lower_rows, stride, columns,
                               half == 0 ? output : upper.data());
    });
    for_each_pack<T>(columns, [&](int64_t j, auto lanes) HWY_ATTR {
      Reducer::join(P::load(output + j, lanes), P::load(upper.data() + j, lanes))
          .store(output + j, lanes);
    });
    return;
  }
  for (int64_t first = 0; first == 0 || first < rows; first += kRowsAtOnce) {
    const int64_t last = std::min(rows, first + kRowsAtOnce);
    for_each_pack<T>(columns, [=](int64_t j, auto lanes) HWY_ATTR {
      P total = first == 0 ? Reducer::identity() : P::load(output + j, lanes);
      for (int64_t i = first; i < last; ++i)
        total = Reducer::join(total, input(i * stride + j, lanes));
      total.store(output + j, lanes);
    });
  }
}

/// What is left of a kernel's arguments once its terms are known.
struct SegmentedOutput {
  template <class Args>
  SegmentedOutput(const Args& args)
      : segments(args.segments), width(args.width), output(args.output) {}

  kernels::SegmentBounds segments;
  int64_t width;
  void* output;
};

template <class T, class Reducer, class Terms>
void reduce_vector(SegmentedOutput args, Terms load, int64_t first, int64_t last) {
  ShortSegments<T>(args.segments, first, last)
      .template reduce<Reducer>(load, args.segments.rows, static_cast<T*>(args.output) + first);
}

/// For rows that fit one pack.
template <class T, class Reducer, class Terms>
void reduce_narrow(SegmentedOutput args, Terms terms, int64_t first, int64_t last) {
  using P = Pack<T>;
  const int64_t width = args.width;
  const int64_t side_by_side = P::kLanes / width;
  const auto reduce = [](auto load, int64_t rows, int64_t columns) HWY_ATTR {
    return rows > 0 ? Strip<T, false>(0, rows, columns, 0).template reduce<Reducer>(load)
                    : Reducer::identity();
  };
  const typename P::Part row(width);
  for (int64_t segment = first; segment < last; ++segment) {
    const int64_t start = args.segments.start(segment);
    const Terms input = terms + start * width;
    const int64_t rows = args.segments.start(segment + 1) - start;
    // A long segment fills its packs with several rows each.
    const int64_t full = rows > kLeafRows && side_by_side > 1 ? rows / side_by_side : 0;
    P total = reduce(input + full * side_by_side * width, rows - full * side_by_side, width);
    if (full > 0) {
      const auto lanes = lanes_of(reduce(input, full, side_by_side * width));
      total = Reducer::join(total, reduce(Stored<T>{lanes.data()}, side_by_side, width));
    }
    total.store(static_cast<T*>(args.output) + segment * width, row);
  }
}

template <class T, class Reducer, class Terms>
void reduce_segments(const SegmentedOutput& args, Terms terms) {
  const kernels::SegmentBounds& segments = args.segments;
  const int64_t width = args.width;
  if (width <= Pack<T>::kLanes) {
    const auto reduce =
        width == 1 ? reduce_vector<T, Reducer, Terms> : reduce_narrow<T, Reducer, Terms>;
    for_each_segment_run(segments, kTaskElements / width,
                         [&](int64_t first, int64_t last) { reduce(args, terms, first, last); });
    return;
  }
  const int64_t panels_per_task = kernels::ceil_div(kTaskElements, segments.rows * kPanelColumns);
  for_each_range(width, panels_per_task * kPanelColumns, [&](int64_t begin, int64_t end) {
    for_each_segment_run(segments, kTaskElements / (end - begin), [&](int64_t first, int64_t last) {
      for (int64_t segment = first; segment < last; ++segment) {
        const int64_t start = segments.start(segment);
        for (int64_t column = begin; column < end; column += kPanelColumns) {
          reduce_panel<T, Reducer>(terms + (start * width + column),
                                   segments.start(segment + 1) - start, width,
                                   std::min(kPanelColumns, end - column),
                                   static_cast<T*>(args.output) + segment * width + column);
        }
      }
    });
  });
}

template <class Storage, class Args>
void reduce_type(const Args& args) {
  using T = Computed<Storage>;
  const Stored<Storage> terms = {static_cast<const Storage*>(args.input)};
  switch (args.reduction) {
    case kernels::ReduceKind::Sum:
      return reduce_segments<T, Sum<T>>(args, terms);
    case kernels::ReduceKind::Max:
      return reduce_segments<T, Extreme<T, true>>(args, terms);
    case kernels::ReduceKind::Min:
      return reduce_segments<T, Extreme<T, false>>(args, terms);
  }
}

template <class Storage>
void sum_products(const kernels::FusedSegmentReduce& args) {
  using T = Computed<Storage>;
  reduce_segments<T, Sum<T>>(args, Products<Storage>{{static_cast<const Storage*>(args.input)},
                                                     {static_cast<const Storage*>(args.factors)}});
}

template <class T>
int64_t first_match(const T* input, int64_t count, T target) {
  using P = Pack<T>;
  for (int64_t i = 0;; i += P::kLanes) {
    // The zeros that pad the last pack may match, but only after the element that must.
    const P pack = P::load(input + i, typename P::Part(std::min(P::kLanes, count - i)));
    const auto matches = hn::Or(pack == P(target), hn::Not(hn::Eq(pack.raw, pack.raw)));
    if (const auto lane = hn::FindFirstTrue(typename P::Tag(), matches); lane >= 0) return i + lane;
  }
}

template <class T>
void arg_reduce_range(kernels::ArgReduce args, int64_t first, int64_t last) {
  const int64_t width = args.width;
  for (int64_t segment = first; segment < last; ++segment) {
    const int64_t rows = args.segments.start(segment + 1) - args.segments.start(segment);
    const T* input = static_cast<const T*>(args.input) + args.segments.start(segment) * width;
    const T* targets = static_cast<const T*>(args.targets) + segment * width;
    int64_t* HWY_RESTRICT output = args.output + segment * width;
    if (width == 1) {
      *output = first_match(input, rows, *targets);
      continue;
    }
    // Walking backwards leaves the first match, with no branch to stop the loop from vectorising.
    for (int64_t i = rows - 1; i >= 0; --i) {
      for (int64_t j = 0; j < width; ++j) {
        const T element = input[i * width + j];
        if (element == targets[j] || std::isnan(element)) output[j] = i;
      }
    }
  }
}

}  // namespace

void run_reduce(const kernels::SegmentReduce& args) {
  if (args.dtype == kInt64) return reduce_type<int64_t>(args);
  kernels::visit_floating(args.dtype, [&]<class T>(T) { reduce_type<T>(args); });
}

void run_fused_reduce(const kernels::FusedSegmentReduce& args) {
  if (args.factors == nullptr) return reduce_type<BFloat16>(args);
  if (args.storage == kBFloat16) return sum_products<BFloat16>(args);
  kernels::visit_floating(args.dtype, [&]<class T>(T) { sum_products<T>(args); });
}

void run_product(const kernels::SegmentProduct& args) {
  kernels::visit_any_floating(args.storage, [&]<class T>(T) {
    using Terms = std::conditional_t<std::is_same_v<T, double>, Stored<T>, Doubled<T>>;
    const auto* input = static_cast<const T*>(args.input);
    reduce_segments<double, Product>(args, Terms{input});
    const int64_t grain = kTaskElements * args.segments.count / args.segments.rows;
    for_each_range(args.segments.count * args.width, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (std::isnormal(args.output[i])) continue;
        const int64_t start = args.segments.start(i / args.width);
        args.output[i] =
            mended_product(args.output[i], input + start * args.width + i % args.width,
                           args.segments.start(i / args.width + 1) - start, args.width);
      }
    });
  });
}

void run_arg_reduce(const kernels::ArgReduce& args) {
  const auto run = args.dtype == kFloat32   ? arg_reduce_range<float>
                   : args.dtype == kFloat64 ? arg_reduce_range<double>
                                            : arg_reduce_range<int64_t>;
  for_each_segment_run(args.segments, kTaskElements / args.width,
                       [&](int64_t first, int64_t last) { run(args, first, last); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_reduce);
HWY_EXPORT(run_fused_reduce);
HWY_EXPORT(run_product);
HWY_EXPORT(run_arg_reduce);

void segment_reduce(const kernels::SegmentReduce& args) { HWY_DYNAMIC_DISPATCH(run_reduce)(args); }
void arg_reduce(const kernels::ArgReduce& args) { HWY_DYNAMIC_DISPATCH(run_arg_reduce)(args); }

void segment_product(const kernels::SegmentProduct& args) {
  HWY_DYNAMIC_DISPATCH(run_product)(args);
}

bool fused_segment_reduce(const kernels::FusedSegmentReduce& args) {
  const bool widens = args.storage == kBFloat16 && args.dtype == kFloat32;
  const bool suits = args.factors == nullptr ? widens
                                             : args.reduction == kernels::ReduceKind::Sum &&
                                                   (widens || args.storage == args.dtype);
  if (suits) HWY_DYNAMIC_DISPATCH(run_fused_reduce)(args);
  return suits;
}

}  // namespace lacuna::cpu
#endif
