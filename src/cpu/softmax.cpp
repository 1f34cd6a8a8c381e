// Softmax over segments, and its gradient. Dense and sparse tensors both come here.

#include "kernels/softmax.h"
#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp_nonpositive-inl.h"
#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// Segments of a vector that each fit one pack, as most rows of a graph do. A pack of them shares
/// the work of reducing lanes, and of a division or logarithm.
template <class T>
struct ShortRows {
  using P = Pack<T>;

  HWY_INLINE typename P::Part part(int64_t i) const { return typename P::Part(lengths[i]); }
  HWY_INLINE P load(const T* array, int64_t i) const { return P::load(array + starts[i], part(i)); }
  HWY_INLINE void store(P row, T* array, int64_t i) const { row.store(array + starts[i], part(i)); }

  /// One for each lane. Those that only fill up have length 0.
  const int64_t* starts;
  const int64_t* lengths;
};

template <class T, bool kLog>
class Forward {
 public:
  using P = Pack<T>;

  explicit Forward(const kernels::SegmentSoftmax& args)
      : input_(static_cast<const T*>(args.input)),
        output_(static_cast<T*>(args.output)),
        empty_total_(args.masked ? 1 : std::numeric_limits<T>::quiet_NaN()) {}

  template <class AnyStrip>
  HWY_INLINE void operator()(const AnyStrip& strip) const {
    const T* input = input_;
    T* output = output_;
    const auto load = [input](int64_t i, auto lanes) HWY_ATTR { return P::load(input + i, lanes); };
    const P largest = safe_max(strip.template reduce<FastMax<T>>(load));
    const P total = usable_total(strip.template reduce<Sum<T>>([=](int64_t i, auto lanes) HWY_ATTR {
      const P power = exp_nonpositive(load(i, lanes) - largest);
      if constexpr (!kLog) power.store(output + i, lanes);
      return power;
    }));
    const P correction = kLog ? math::log(total) : P(1) / total;
    strip.each([=](int64_t i, auto lanes) HWY_ATTR {
      const P y =
          kLog ? load(i, lanes) - largest - correction : P::load(output + i, lanes) * correction;
      y.store(output + i, lanes);
    });
  }

  std::array<const T*, 2> arrays() const { return {input_, output_}; }
  /// Works in place on a copy of the input.
  void move_to(T* copies, int64_t /*apart*/) { input_ = output_ = copies; }

  HWY_INLINE void operator()(const ShortRows<T>& rows) const {
    PackArray<T> shifted;
    PackArray<T> powers;
    for (int64_t i = 0; i < P::kLanes; ++i)
      shifted[i] = rows.load(input_, i).only(rows.part(i), P(-kInfinity<T>));
    const auto maxima = lanes_of(safe_max(reduce_each<FastMax<T>, T>(shifted)));
    for (int64_t i = 0; i < P::kLanes; ++i) {
      shifted[i] = shifted[i] - P(maxima[i]);
      powers[i] = exp_nonpositive(shifted[i]);
    }
    const P totals = usable_total(reduce_each<Sum<T>, T>(powers));
    const auto corrections = lanes_of(kLog ? math::log(totals) : P(1) / totals);
    for (int64_t i = 0; i < P::kLanes; ++i)
      rows.store(kLog ? shifted[i] - P(corrections[i]) : powers[i] * P(corrections[i]), output_, i);
  }

 private:
  // These two decide what a row that is all -inf gives.
  static HWY_INLINE P safe_max(P largest) {
    return math::select(largest == P(-kInfinity<T>), P(0), largest);
  }
  HWY_INLINE P usable_total(P total) const {
    return math::select(total == P(0), P(empty_total_), total);
  }

  const T* input_;
  T* output_;
  T empty_total_;
};

template <class T, bool kLog>
class Backward {
 public:
  using P = Pack<T>;

  explicit Backward(const kernels::SegmentSoftmaxBackward& args)
      : y_(static_cast<const T*>(args.y)),
        grad_(static_cast<const T*>(args.grad)),
        output_(static_cast<T*>(args.output)) {}

  template <class AnyStrip>
  HWY_INLINE void operator()(const AnyStrip& strip) const {
    const auto y = [from = y_](int64_t i, auto lanes) HWY_ATTR { return P::load(from + i, lanes); };
    const auto grad = [from = grad_](int64_t i, auto lanes)
                          HWY_ATTR { return P::load(from + i, lanes); };
    const P total = strip.template reduce<Sum<T>>(
        [=](int64_t i, auto lanes) HWY_ATTR { return term(y(i, lanes), grad(i, lanes)); });
    const P largest = kLog ? strip.template reduce<FastMax<T>>(y) : P(0);
    strip.each([=, output = output_](int64_t i, auto lanes) HWY_ATTR {
      gradient(y(i, lanes), grad(i, lanes), total, largest).store(output + i, lanes);
    });
  }

  std::array<const T*, 3> arrays() const { return {y_, grad_, output_}; }
  /// Works on copies of the inputs, and leaves the result in the first.
  void move_to(T* copies, int64_t apart) {
    y_ = output_ = copies;
    grad_ = copies + apart;
  }

  HWY_INLINE void operator()(const ShortRows<T>& rows) const {
    PackArray<T> ys;
    PackArray<T> grads;
    PackArray<T> terms;
    for (int64_t i = 0; i < P::kLanes; ++i) {
      ys[i] = rows.load(y_, i);
      grads[i] = rows.load(grad_, i);
      terms[i] = term(ys[i], grads[i]);
      if (kLog) ys[i] = ys[i].only(rows.part(i), P(-kInfinity<T>));
    }
    const auto totals = lanes_of(reduce_each<Sum<T>, T>(terms));
    const auto maxima = lanes_of(kLog ? reduce_each<FastMax<T>, T>(ys) : P(0));
    for (int64_t i = 0; i < P::kLanes; ++i)
      rows.store(gradient(ys[i], grads[i], P(totals[i]), P(maxima[i])), output_, i);
  }

 private:
  static HWY_INLINE P term(P y, P grad) { return kLog ? grad : grad * y; }
  static HWY_INLINE P gradient(P y, P grad, P total, P largest) {
    if constexpr (!kLog) return y * (grad - total);
    // The maximum alone cannot tell a masked row, since it may have passed over a row of NaN.
    const auto is_masked = hn::And(largest == P(-kInfinity<T>), y == largest);
    return math::select(is_masked, P(0), grad - exp_nonpositive(y) * total);
  }

  const T* y_;
  const T* grad_;
  T* output_;
};

struct Block {
  int64_t first_segment;
  int64_t last_segment;
  int64_t first_column;
  int64_t last_column;
};

/// Sorting segments into short and long ones takes no branch, where their lengths are not
/// predictable.
template <class T, class Pass>
HWY_FLATTEN void run_on_vector(Pass pass, kernels::SegmentBounds segments, int64_t /*width*/,
                               Block block) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  constexpr int64_t kAtOnce = 256;
  constexpr int64_t kLineElements = 64 / sizeof(T);
  std::array<int64_t, kAtOnce + kLanes> starts;
  std::array<int64_t, kAtOnce + kLanes> lengths;
  std::array<int64_t, kAtOnce> long_ones;
  for (int64_t first = block.first_segment; first < block.last_segment; first += kAtOnce) {
    const int64_t last = std::min(block.last_segment, first + kAtOnce);
    int64_t shorts = 0;
    int64_t longs = 0;
    for (int64_t segment = first; segment < last; ++segment) {
      starts[shorts] = segments.start(segment);
      const int64_t rows = lengths[shorts] = segments.start(segment + 1) - starts[shorts];
      long_ones[longs] = segment;
      shorts += rows <= kLanes ? 1 : 0;
      longs += rows > kLanes ? 1 : 0;
    }
    std::fill_n(&starts[shorts], kLanes, 0);
    std::fill_n(&lengths[shorts], kLanes, 0);
    // Skipping the long segments hides the order of the walk from the hardware's prefetcher.
    int64_t fetched = segments.start(last);
    const int64_t next_end = segments.start(std::min(segments.count, last + kAtOnce));
    for (int64_t i = 0; i < shorts; i += kLanes) {
      const int64_t stop = std::min(next_end, fetched + kLanes * kLanes);
      for (; fetched < stop; fetched += kLineElements) {
        for (const T* array : pass.arrays()) __builtin_prefetch(array + fetched, 0, 2);
      }
      pass(ShortRows<T>{&starts[i], &lengths[i]});
    }
    for (int64_t i = 0; i < longs; ++i) {
      const int64_t start = segments.start(long_ones[i]);
      pass(Strip<T, true>(start, segments.start(long_ones[i] + 1) - start, 1, 0));
    }
  }
}

template <class T, class Pass>
HWY_FLATTEN void run_on_columns(Pass pass, kernels::SegmentBounds segments, int64_t width,
                                Block block) {
  for (int64_t segment = block.first_segment; segment < block.last_segment; ++segment) {
    const int64_t start = segments.start(segment);
    const int64_t rows = segments.start(segment + 1) - start;
    for (int64_t column = block.first_column; column < block.last_column && rows > 0;
         column += Pack<T>::kLanes)
      pass(Strip<T, false>(start, rows, width, column));
  }
}

/// Columns that are copied together.
constexpr int64_t kPanelColumns = 64;

/// A long walk down a wide array touches a new page at each step, and few sets of the cache.
/// Walking a narrow copy several times costs less.
template <class T, class Pass>
void run_on_copies(Pass pass, kernels::SegmentBounds segments, int64_t width, Block block) {
  const auto arrays = pass.arrays();
  const int64_t inputs = std::ssize(arrays) - 1;
  const int64_t rows = segments.length;
  const int64_t area = rows * kPanelColumns;
  const runtime::Scratch<T> copies(allocator(), inputs * area);
  pass.move_to(copies.data(), area);
  const auto tile = [](const T* data, int64_t stride) -> Tile {
    return {reinterpret_cast<char*>(const_cast<T*>(data)), sizeof(T) == 4 ? kFloat32 : kFloat64,
            stride, 1};
  };
  for (int64_t segment = block.first_segment; segment < block.last_segment; ++segment) {
    for (int64_t column = block.first_column; column < block.last_column; column += kPanelColumns) {
      const int64_t columns = std::min(kPanelColumns, block.last_column - column);
      const int64_t corner = segment * rows * width + column;
      for (int64_t i = 0; i < inputs; ++i)
        copy_tile(tile(copies.data() + i * area, columns), tile(arrays[i] + corner, width), rows,
                  columns);
      run_on_columns<T>(pass, {1, rows, nullptr, rows}, columns, {0, 1, 0, columns});
      copy_tile(tile(arrays.back() + corner, width), tile(copies.data(), columns), rows, columns);
    }
  }
}

template <class T, class Pass>
void run_pass(const Pass& pass, const kernels::SegmentBounds& segments, int64_t width) {
  // An exponential costs several times a plain pass over the element.
  constexpr int64_t kGrain = kTaskElements / 4;
  const bool copies =
      segments.offsets == nullptr && segments.length >= kPanelColumns && width >= 4 * kPanelColumns;
  const auto run = width == 1 ? run_on_vector<T, Pass>
                   : copies   ? run_on_copies<T, Pass>
                              : run_on_columns<T, Pass>;
  const int64_t unit = copies ? kPanelColumns : Pack<T>::kLanes;
  const int64_t units_per_task =
      kernels::ceil_div(kGrain, (segments.rows / segments.count + 1) * unit);
  for_each_range(width, units_per_task * unit, [&](int64_t begin, int64_t end) {
    for_each_segment_run(segments, kGrain / (end - begin), [&](int64_t first, int64_t last) {
      if (first < last) run(pass, segments, width, {first, last, begin, end});
    });
  });
}

template <template <class, bool> class Pass, class Args>
void dispatch(const Args& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    if (args.log) return run_pass<T>(Pass<T, true>(args), args.segments, args.width);
    run_pass<T>(Pass<T, false>(args), args.segments, args.width);
  });
}

}  // namespace

void run_softmax(const kernels::SegmentSoftmax& args) { dispatch<Forward>(args); }
void run_softmax_backward(const kernels::SegmentSoftmaxBackward& args) { dispatch<Backward>(args); }

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_softmax);
HWY_EXPORT(run_softmax_backward);

void segment_softmax(const kernels::SegmentSoftmax& args) {
  HWY_DYNAMIC_DISPATCH(run_softmax)(args);
}

void segment_softmax_backward(const kernels::SegmentSoftmaxBackward& args) {
  HWY_DYNAMIC_DISPATCH(run_softmax_backward)(args);
}

}  // namespace lacuna::cpu
#endif
