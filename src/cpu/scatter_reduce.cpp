// Sums and softmax over unsorted segments, without the sort and the random reads of the whole input
// that grouping would cost.

#include <atomic>
#include <bit>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"
#include "kernels/reductions.h"
#include "kernels/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/scatter_reduce.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp_nonpositive-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

using kernels::ReduceKind;
using kernels::SegmentIds;
using runtime::Scratch;

/// Reduces the terms of elements `begin` to `end` into a total for every segment.
template <ReduceKind kKind, class T, class Total, class Term>
HWY_FLATTEN void scatter_range(SegmentIds segments, int64_t begin, int64_t end, Term term,
                               Total* totals) {
  std::fill_n(totals, segments.count, kKind == ReduceKind::Sum ? 0 : -kInfinity<Total>);
  // Terms are made a little before their use, so that reading them waits for no store.
  constexpr int64_t kAtOnce = 64;
  for (; begin < end; begin += kAtOnce) {
    const int64_t count = std::min(kAtOnce, end - begin);
    std::array<T, kAtOnce> terms;
    for_each_pack<T>(
        count, [&](int64_t i, auto lanes) HWY_ATTR { term(begin + i, lanes).store(&terms[i]); });
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; ++i) {
      Total& total = totals[segments.ids[begin + i]];
      total = kKind == ReduceKind::Sum ? total + terms[i] : std::max<Total>(total, terms[i]);
    }
  }
}

/// A sum, or a maximum that passes over NaN. `term(i, lanes)` gives a pack of terms. Each task
/// reduces into its own copy of the output, and the copies are then joined in order.
template <ReduceKind kKind, class T, class Term>
void scatter_reduce(SegmentIds segments, const Term& term, T* output) {
  constexpr int64_t kMostCopies = 64;
  // Clearing and joining a copy costs a fraction of reducing as many elements.
  const int64_t affordable = segments.elements / std::max(segments.count, kTaskElements);
  const int64_t grain = kernels::ceil_div(
      segments.elements, std::bit_floor<uint64_t>(std::clamp<int64_t>(affordable, 1, kMostCopies)));
  const int64_t copies = kernels::ceil_div(segments.elements, grain);
  const Scratch<T> scratch(allocator(), copies > 1 ? copies * segments.count : 0);
  for_each_range(segments.elements, grain, [&](int64_t begin, int64_t end) {
    T* copy = copies > 1 ? scratch.data() + begin / grain * segments.count : output;
    if constexpr (kKind == ReduceKind::Sum && sizeof(T) == 4) {
      // A running float32 total would drift.
      const Scratch<double> wide(allocator(), segments.count);
      scatter_range<kKind, T>(segments, begin, end, term, wide.data());
      copy_tile({reinterpret_cast<char*>(copy), kFloat32, 0, 1},
                {reinterpret_cast<char*>(wide.data()), kFloat64, 0, 1}, 1, segments.count);
    } else {
      scatter_range<kKind, T>(segments, begin, end, term, copy);
    }
  });
  if (copies == 1) return;
  segment_reduce({.reduction = kKind,
                  .dtype = sizeof(T) == 4 ? kFloat32 : kFloat64,
                  .segments = {.count = 1, .rows = copies, .offsets = nullptr, .length = copies},
                  .width = segments.count,
                  .input = scratch.data(),
                  .output = output});
}

/// Writes `make(i, lanes)` to each pack of `output`.
template <class T, class Make>
void generate(T* output, int64_t count, const Make& make) {
  for_each_range(count, kTaskElements / 2, [&](int64_t begin, int64_t end) HWY_ATTR {
    for_each_pack<T>(end - begin, [=](int64_t i, auto lanes) HWY_ATTR {
      make(begin + i, lanes).store(output + begin + i, lanes);
    });
  });
}

template <class T>
struct PerElement {
  HWY_INLINE Pack<T> operator()(int64_t i, auto lanes) const {
    return Pack<T>::load(data + i, lanes);
  }
  const T* data;
};

/// Gives each element the number of its segment.
template <class T>
struct PerSegment {
  using P = Pack<T>;

  HWY_INLINE P operator()(int64_t i, typename P::Whole) const {
    const auto picks = hn::LoadU(hn::Rebind<int32_t, typename P::Tag>(), ids + i);
    if constexpr (sizeof(T) == 4) {
      return hn::GatherIndex(typename P::Tag(), data, picks);
    } else {
      return hn::GatherIndex(typename P::Tag(), data,
                             hn::PromoteTo(hn::RebindToSigned<typename P::Tag>(), picks));
    }
  }
  HWY_INLINE P operator()(int64_t i, const typename P::Part& part) const {
    std::array<int32_t, P::kLanes> padded{};
    std::copy_n(ids + i, part.count, padded.data());
    return PerSegment{data, padded.data()}(0, typename P::Whole());
  }
  const T* data;
  const int32_t* ids;
};

/// Of the inputs as they are. Returns whether that was safe.
template <class T>
bool sum_plain_powers(SegmentIds segments, PerElement<T> input, T* powers, T* sums) {
  using P = Pack<T>;
  std::atomic<bool> in_range = true;
  const auto power = [=, &in_range](int64_t i, auto lanes) HWY_ATTR {
    const P x = input(i, lanes);
    if (!hn::AllTrue(typename P::Tag(), math::abs(x) < P(kSafeExponent)) && in_range)
      in_range = false;
    const P result = exp_nonpositive(x);
    result.store(powers + i, lanes);
    return result;
  };
  scatter_reduce<ReduceKind::Sum>(segments, power, sums);
  return in_range;
}

/// For segments that are all -inf, whose maximum and sum would give NaN.
template <class T>
void replace(T* numbers, int64_t count, T from, T to) {
  using P = Pack<T>;
  generate(numbers, count, [=](int64_t i, auto lanes) HWY_ATTR {
    const P number = P::load(numbers + i, lanes);
    return math::select(number == P(from), P(to), number);
  });
}

/// Leaves the powers in `output`, or with `log` their exponents.
template <class T>
void sum_shifted_powers(SegmentIds segments, PerElement<T> input, bool log, T* output, T* sums) {
  const Scratch<T> maxima(allocator(), segments.count);
  scatter_reduce<ReduceKind::Max>(segments, input, maxima.data());
  replace<T>(maxima.data(), segments.count, -kInfinity<T>, 0);
  const PerSegment<T> largest = {maxima.data(), segments.ids};
  const auto power = [=](int64_t i, auto lanes) HWY_ATTR {
    const Pack<T> shifted = input(i, lanes) - largest(i, lanes);
    const Pack<T> result = exp_nonpositive(shifted);
    (log ? shifted : result).store(output + i, lanes);
    return result;
  };
  scatter_reduce<ReduceKind::Sum>(segments, power, sums);
  replace<T>(sums, segments.count, 0, 1);
}

template <class T>
void softmax(SegmentIds segments, PerElement<T> input, bool log, T* output) {
  const Scratch<T> sums(allocator(), segments.count);
  if (log || !sum_plain_powers(segments, input, output, sums.data()))
    sum_shifted_powers(segments, input, log, output, sums.data());
  if (log) {
    generate(sums.data(), segments.count,
             [sum = PerElement<T>{sums.data()}](int64_t i, auto lanes)
                 HWY_ATTR { return math::log(sum(i, lanes)); });
  }
  const PerSegment<T> total = {sums.data(), segments.ids};
  generate(output, segments.elements, [=](int64_t i, auto lanes) HWY_ATTR {
    const Pack<T> stored = Pack<T>::load(output + i, lanes);
    return log ? stored - total(i, lanes) : stored / total(i, lanes);
  });
}

template <class T>
void softmax_backward(SegmentIds segments, PerElement<T> y, PerElement<T> grad, T* output) {
  const Scratch<T> dots(allocator(), segments.count);
  scatter_reduce<ReduceKind::Sum>(
      segments, [=](int64_t i, auto lanes) HWY_ATTR { return y(i, lanes) * grad(i, lanes); },
      dots.data());
  const PerSegment<T> dot = {dots.data(), segments.ids};
  generate(output, segments.elements, [=](int64_t i, auto lanes) HWY_ATTR {
    return y(i, lanes) * (grad(i, lanes) - dot(i, lanes));
  });
}

}  // namespace

void run_scatter_sum(const kernels::ScatterSum& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    scatter_reduce<ReduceKind::Sum>(args.segments, PerElement<T>{static_cast<const T*>(args.input)},
                                    static_cast<T*>(args.output));
  });
}

void run_scatter_softmax(const kernels::ScatterSoftmax& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    softmax(args.segments, {static_cast<const T*>(args.input)}, args.log,
            static_cast<T*>(args.output));
  });
}

void run_scatter_softmax_backward(const kernels::ScatterSoftmaxBackward& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    softmax_backward(args.segments, {static_cast<const T*>(args.y)},
                     {static_cast<const T*>(args.grad)}, static_cast<T*>(args.output));
  });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_scatter_sum);
HWY_EXPORT(run_scatter_softmax);
HWY_EXPORT(run_scatter_softmax_backward);

void scatter_sum(const kernels::ScatterSum& args) { HWY_DYNAMIC_DISPATCH(run_scatter_sum)(args); }

void scatter_softmax(const kernels::ScatterSoftmax& args) {
  HWY_DYNAMIC_DISPATCH(run_scatter_softmax)(args);
}

void scatter_softmax_backward(const kernels::ScatterSoftmaxBackward& args) {
  HWY_DYNAMIC_DISPATCH(run_scatter_softmax_backward)(args);
}

}  // namespace lacuna::cpu
#endif
