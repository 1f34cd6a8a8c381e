// Softmax over segments, and its gradient. Dense and sparse tensors both come here.

#include <functional>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "kernels/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp_nonpositive-inl.h"
#include "cpu/short_segments-inl.h"
#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

/// Segments of a vector that each fit one pack. A pack of them shares the work of reducing lanes,
/// and of a division or logarithm.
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

/// Segments of a vector that fit the first-level cache together. Work on their elements ignores
/// where segments end, so that it uses every lane.
template <class T>
class RaggedRun {
 public:
  using P = Pack<T>;
  /// Of elements, and of segments.
  static constexpr int64_t kMost = 4096 / sizeof(T);

  /// How many of `count` segments fit in one run.
  static int64_t fitting(const int32_t* offsets, int64_t count) {
    const int32_t* ends = offsets + 1;
    return std::upper_bound(ends, ends + std::min(count, kMost), *offsets + kMost) - ends;
  }

  HWY_INLINE RaggedRun(const kernels::SegmentBounds& all, int64_t first, int64_t last)
      : segments_(all, first, last), begin_(segments_.begin()), count_(segments_.end() - begin_) {}

  /// A number for each element, and then zeros for the packs that reach past the last.
  class Numbers {
   public:
    HWY_INLINE explicit Numbers(const RaggedRun& run) : begin_(run.begin_) {
      std::fill_n(&numbers_[run.count_], ShortSegments<T>::kReach, 0);
    }
    HWY_INLINE T* at(int64_t i) { return &numbers_[i - begin_]; }
    HWY_INLINE P operator()(int64_t i) { return P::load(at(i)); }

   private:
    alignas(64) std::array<T, kMost + ShortSegments<T>::kReach> numbers_;
    int64_t begin_;
  };

  template <class Body>
  HWY_INLINE void each(const Body& body) const {
    for_each_pack<T>(
        count_, [&, begin = begin_](int64_t i, auto lanes) HWY_ATTR { body(begin + i, lanes); });
  }

  /// Gives each element `finish` of the reduction of its segment's `terms`, which may be `result`.
  template <class Reducer, class Finish = std::identity>
  HWY_NOINLINE void reduce(Numbers& terms, Numbers& result, Finish finish = {}) const {
    std::array<T, kMost> totals;
    const auto load = [begin = begin_, from = terms.at(begin_)](int64_t i, auto)
                          HWY_ATTR { return P::load(from + (i - begin)); };
    segments_.template reduce<Reducer>(load, INT64_MAX, totals.data());
    for_each_pack<T>(segments_.count(), [&](int64_t i, auto lanes) HWY_ATTR {
      P(finish(P::load(&totals[i], lanes))).store(&totals[i]);
    });
    segments_.spread(totals.data(), result.at(begin_));
  }

 private:
  ShortSegments<T> segments_;
  int64_t begin_;
  int64_t count_;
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

  HWY_INLINE void operator()(const RaggedRun<T>& run) const {
    const T* input = input_;
    T* output = output_;
    typename RaggedRun<T>::Numbers powers(run);
    typename RaggedRun<T>::Numbers maxima(run);
    typename RaggedRun<T>::Numbers totals(run);
    if (kLog || !plain_powers(run, powers)) {
      run.each([&](int64_t i, auto lanes)
                   HWY_ATTR { P::load(input + i, lanes).store(maxima.at(i)); });
      run.template reduce<FastMax<T>>(maxima, maxima, [](P x) HWY_ATTR { return safe_max(x); });
      run.each([&](int64_t i, auto lanes) HWY_ATTR {
        exp_nonpositive(P::load(input + i, lanes) - maxima(i)).store(powers.at(i));
      });
    }
    run.template reduce<Sum<T>>(powers, totals, [*this](P total) HWY_ATTR {
      return kLog ? math::log(usable_total(total)) : usable_total(total);
    });
    run.each([&](int64_t i, auto lanes) HWY_ATTR {
      (kLog ? P::load(input + i, lanes) - maxima(i) - totals(i) : powers(i) / totals(i))
          .store(output + i, lanes);
    });
  }

 private:
  /// Of the inputs as they are. Returns whether that was safe.
  HWY_INLINE bool plain_powers(const RaggedRun<T>& run,
                               typename RaggedRun<T>::Numbers& powers) const {
    P largest(0);
    run.each([&, input = input_, output = output_](int64_t i, auto lanes) HWY_ATTR {
      __builtin_prefetch(input + i + RaggedRun<T>::kMost);
      __builtin_prefetch(output + i + RaggedRun<T>::kMost);
      const P x = P::load(input + i, lanes);
      largest = hn::Max(hn::Abs(x.raw), largest.raw);
      exp_nonpositive(x).store(powers.at(i));
    });
    return hn::AllTrue(typename P::Tag(), largest < P(kSafeExponent));
  }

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

  HWY_INLINE void operator()(const RaggedRun<T>& run) const {
    const T* y = y_;
    const T* grad = grad_;
    T* output = output_;
    typename RaggedRun<T>::Numbers totals(run);
    typename RaggedRun<T>::Numbers maxima(run);
    run.each([&](int64_t i, auto lanes) HWY_ATTR {
      for (const T* array : {y, grad, static_cast<const T*>(output)})
        __builtin_prefetch(array + i + RaggedRun<T>::kMost);
      term(P::load(y + i, lanes), P::load(grad + i, lanes)).store(totals.at(i));
      if constexpr (kLog) P::load(y + i, lanes).store(maxima.at(i));
    });
    run.template reduce<Sum<T>>(totals, totals);
    if constexpr (kLog) run.template reduce<FastMax<T>>(maxima, maxima);
    run.each([&](int64_t i, auto lanes) HWY_ATTR {
      gradient(P::load(y + i, lanes), P::load(grad + i, lanes), totals(i), kLog ? maxima(i) : P(0))
          .store(output + i, lanes);
    });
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

template <class T, class Pass>
HWY_FLATTEN void run_on_vector(Pass pass, kernels::SegmentBounds segments, int64_t /*width*/,
                               Block block) {
  constexpr int64_t kLanes = Pack<T>::kLanes;
  const auto run_alone = [&](int64_t segment) HWY_ATTR {
    const int64_t start = segments.start(segment);
    const int64_t rows = segments.start(segment + 1) - start;
    if (rows > 0) pass(Strip<T, true>(start, rows, 1, 0));
  };
  const auto [first, last] = std::pair(block.first_segment, block.last_segment);
  if (segments.offsets != nullptr) {
    // So long a segment fills its packs by itself.
    constexpr int64_t kLong = 8 * kLanes;
    for (int64_t segment = first; segment < last;) {
      const int64_t fitting = RaggedRun<T>::fitting(segments.offsets + segment, last - segment);
      const int64_t end = segment + std::max<int64_t>(fitting, 1);
      if (segments.start(end) - segments.start(segment) < fitting * kLong) {
        pass(RaggedRun<T>(segments, std::exchange(segment, end), end));
      } else {
        while (segment < end) run_alone(segment++);
      }
    }
    return;
  }
  if (segments.length > kLanes) {
    for (int64_t segment = first; segment < last; ++segment) run_alone(segment);
    return;
  }
  for (int64_t segment = first; segment < last; segment += kLanes) {
    std::array<int64_t, kLanes> starts{};
    std::array<int64_t, kLanes> lengths{};
    for (int64_t i = 0; i < std::min(kLanes, last - segment); ++i) {
      starts[i] = segments.start(segment + i);
      lengths[i] = segments.length;
    }
    pass(ShortRows<T>{starts.data(), lengths.data()});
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

/// The dtypes of a pass's first input and of its output. Any other array has the compute type.
struct ArrayTypes {
  ScalarType input;
  ScalarType output;
};

template <class To, class From>
void copy_rows(To* to, int64_t to_stride, const From* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  // The hardware does not foresee rows that lie pages apart.
  constexpr int64_t kRowsAhead = 8;
  for (int64_t row = 0; row < rows; ++row, to += to_stride, from += from_stride) {
    const int64_t ahead = row + kRowsAhead < rows ? kRowsAhead : 0;
    for_each_pack<Computed<To>>(columns, [=](int64_t i, auto lanes) HWY_ATTR {
      __builtin_prefetch(from + ahead * from_stride + i);
      __builtin_prefetch(to + ahead * to_stride + i, 1);
      Pack<Computed<To>>::load(from + i, lanes).store(to + i, lanes);
    });
  }
}

/// Calls `visit(pointer)` with `array` as the type that it has, which is `T` or narrow.
template <class T, class Visit>
void visit_array(const T* array, ScalarType dtype, const Visit& visit) {
  kernels::visit_any_floating(dtype, [&]<class S>(S) {
    if constexpr (std::is_same_v<Computed<S>, T>)
      visit(reinterpret_cast<S*>(const_cast<T*>(array)));
  });
}

/// Works on copies in the cache, which have the compute type. They also pay for a long walk down a
/// wide array, which touches a new page at each step, and few sets of the cache.
template <class T, class Pass>
void run_on_copies(Pass pass, ArrayTypes types, int64_t length, int64_t width, Block block) {
  const auto arrays = pass.arrays();
  constexpr size_t kInputs = std::tuple_size_v<decltype(arrays)> - 1;
  const int64_t segments = block.last_segment - block.first_segment;
  const int64_t rows = segments * length;
  const int64_t area = rows * std::min(width, kPanelColumns);
  const runtime::Scratch<T> copies(allocator(), kInputs * area);
  pass.move_to(copies.data(), area);
  for (int64_t column = block.first_column; column < block.last_column; column += kPanelColumns) {
    const int64_t columns = std::min(kPanelColumns, block.last_column - column);
    const int64_t corner = block.first_segment * length * width + column;
    // Whole rows follow each other, and so move as one.
    const int64_t runs = columns == width ? 1 : rows;
    const int64_t run = rows * columns / runs;
    for (size_t i = 0; i < kInputs; ++i) {
      visit_array(arrays[i], i == 0 ? types.input : kernels::compute_type(types.input),
                  [&](const auto* input) {
                    copy_rows(copies.data() + i * area, run, input + corner, width, runs, run);
                  });
    }
    (columns == 1 ? run_on_vector<T, Pass>
                  : run_on_columns<T, Pass>)(pass, {segments, rows, nullptr, length}, columns,
                                             {0, segments, 0, columns});
    visit_array(arrays.back(), types.output, [&](auto* output) {
      copy_rows(output + corner, width, copies.data(), run, runs, run);
    });
  }
}

template <class T, class Pass>
void run_pass(const Pass& pass, ArrayTypes types, const kernels::SegmentBounds& segments,
              int64_t width) {
  // An exponential costs several times a plain pass over the element.
  constexpr int64_t kGrain = kTaskElements / 4;
  const bool copies = isReducedFloatingType(types.input) || isReducedFloatingType(types.output) ||
                      (segments.offsets == nullptr && segments.length >= kPanelColumns &&
                       width >= 4 * kPanelColumns);
  const auto run = width == 1 ? run_on_vector<T, Pass> : run_on_columns<T, Pass>;
  const int64_t unit = copies ? kPanelColumns : Pack<T>::kLanes;
  const int64_t units_per_task =
      kernels::ceil_div(kGrain, (segments.rows / segments.count + 1) * unit);
  for_each_range(width, units_per_task * unit, [&](int64_t begin, int64_t end) {
    for_each_segment_run(segments, kGrain / (end - begin), [&](int64_t first, int64_t last) {
      if (first == last) return;
      const Block block = {first, last, begin, end};
      if (copies) return run_on_copies<T>(pass, types, segments.length, width, block);
      run(pass, segments, width, block);
    });
  });
}

template <template <class, bool> class Pass, class Args>
void dispatch(const Args& args, ArrayTypes types) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    if (args.log) return run_pass<T>(Pass<T, true>(args), types, args.segments, args.width);
    run_pass<T>(Pass<T, false>(args), types, args.segments, args.width);
  });
}

}  // namespace

void run_softmax(const kernels::SegmentSoftmax& args) {
  dispatch<Forward>(args, {args.input_dtype, args.output_dtype});
}
void run_softmax_backward(const kernels::SegmentSoftmaxBackward& args) {
  dispatch<Backward>(args, {args.dtype, args.output_dtype});
}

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
