// Optimiser steps.

#include "kernels/update.h"

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "cpu/parallel.h"
#include "cpu/prefetch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/update.cpp"
#include <hwy/foreach_target.h>

#include "cpu/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

namespace math {

// The formulas also serve single elements here.
using std::abs;
using std::sqrt;

template <std::floating_point T>
HWY_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

}  // namespace math

#include "kernels/update_formulas.inc"

namespace {

/// The hardware follows a longer row by itself.
constexpr int64_t kPrefetchedBytes = 256;

/// How many state arrays a rule has under any options, and so need no test in the loop.
template <class Coefficients>
constexpr size_t kAlwaysUsed = 0;
template <>
constexpr size_t kAlwaysUsed<kernels::RmsCoefficients> = 1;
template <>
constexpr size_t kAlwaysUsed<kernels::AdamCoefficients> = 2;

/// And how many it has at most.
template <class Coefficients>
constexpr size_t kEverUsed = kernels::Update::kMaxState;
template <>
constexpr size_t kEverUsed<kernels::SgdCoefficients> = 1;

/// Steps elements from `i` on, of which `parameter` and `grad` hold `count`.
template <class T, class Coefficients>
[[gnu::cold]] HWY_NOINLINE Pack<T> step_one_by_one(const kernels::Update& args, int64_t i,
                                                   int64_t count, Pack<T> parameter, Pack<T> grad) {
  auto parameters = lanes_of(parameter);
  const auto grads = lanes_of(grad);
  for (int64_t lane = 0; lane < count; ++lane) {
    formulas::step_element(*std::get_if<Coefficients>(&args.coefficients), parameters[lane],
                           grads[lane], args.state, i + lane);
  }
  return Pack<T>::load(parameters.data());
}

/// Steps `count` elements from `first` on. Null `grads` stand for zeros. A parameter that is stored
/// in a narrow `S` has a master.
template <class S, class Coefficients>
HWY_NOINLINE HWY_FLATTEN void update_range(const kernels::Update& args, int64_t first,
                                           int64_t count, const void* grads) {
  using T = Computed<S>;
  using P = Pack<T>;
  // Copies that the stores below cannot alias, so that they stay in registers.
  const Coefficients coefficients = *std::get_if<Coefficients>(&args.coefficients);
  const auto states = args.state;
  const bool has_narrow_grads = args.grad_dtype != args.dtype;
  T* const parameters = static_cast<T*>(args.parameter);
  S* const reduced = static_cast<S*>(args.reduced);
  for_each_pack<T>(count, [&](int64_t step, auto lanes) HWY_ATTR {
    const int64_t i = first + step;
    P parameter = P::load(parameters + i, lanes);
    if constexpr (NarrowFloat<S>) {
      // As `formulas::synced_master`.
      const P stored = P::load(reduced + i, lanes);
      parameter = math::select(parameter.template rounded_as<S>() == stored, parameter, stored);
    }
    const P grad = grads == nullptr   ? P(0)
                   : has_narrow_grads ? P::load(static_cast<const S*>(grads) + step, lanes)
                                      : P::load(static_cast<const T*>(grads) + step, lanes);
    const auto for_each_state = [&](const auto& visit) HWY_ATTR {
#pragma GCC unroll 3
      for (size_t k = 0; k < kEverUsed<Coefficients>; ++k) {
        if (k < kAlwaysUsed<Coefficients> || states[k] != nullptr)
          visit(k, static_cast<T*>(states[k]) + i);
      }
    };
    formulas::UpdateState<P> before{};
    for_each_state([&](size_t k, T* array) HWY_ATTR { before[k] = P::load(array, lanes); });
    formulas::UpdateState<P> state = before;
    P result = parameter;
    formulas::step<T>(coefficients, result, grad, state);
    bool holds = true;
    if constexpr (formulas::kMayOverflow<T, Coefficients>)
      holds = hn::AllTrue(typename P::Tag(), formulas::is_in_range(coefficients, before, state));
    if (holds) [[likely]] {
      for_each_state([&](size_t k, T* array) HWY_ATTR { state[k].store(array, lanes); });
    } else {
      result = step_one_by_one<T, Coefficients>(args, i, std::min(P::kLanes, count - step),
                                                parameter, grad);
    }
    result.store(parameters + i, lanes);
    if constexpr (NarrowFloat<S>) result.store(reduced + i, lanes);
  });
}

/// Cuts a step into runs of elements, in each of which the gradient is all stored or all absent.
struct RangeUpdater {
  const kernels::Update& args;
  void (*update)(const kernels::Update&, int64_t, int64_t, const void*);

  const void* grad_at(int64_t element) const {
    return static_cast<const char*>(args.grad) + element * elementSize(args.grad_dtype);
  }

  void elements(int64_t begin, int64_t end) const {
    update(args, begin, end - begin, grad_at(begin));
  }

  void stored_rows(int64_t begin, int64_t end) const {
    const auto [count, width, rows, lazy] = *args.sparse;
    const int64_t row_bytes = width * elementSize(args.dtype);
    const int64_t all = args.count / width;
    const auto prefetcher = [&](const void* array) {
      return RowPrefetcher(array, array != nullptr ? all : 0, row_bytes, args.sparse->rows,
                           args.sparse->count);
    };
    const std::array ahead = {prefetcher(args.parameter), prefetcher(args.state[0]),
                              prefetcher(args.state[1])};
    for (int64_t i = begin; i < end; ++i) {
      for (const auto& array : ahead) array.ahead_of(i, std::min(row_bytes, kPrefetchedBytes));
      if (rows[i] != -1) update(args, rows[i] * width, width, grad_at(i * width));
    }
  }

  void all_rows(int64_t begin, int64_t end) const {
    const auto [count, width, rows, lazy] = *args.sparse;
    for (int64_t i = args.sparse->lower_bound(begin); i < count && rows[i] < end; ++i) {
      if (begin < rows[i]) update(args, begin * width, (rows[i] - begin) * width, nullptr);
      update(args, rows[i] * width, width, grad_at(i * width));
      begin = rows[i] + 1;
    }
    update(args, begin * width, (end - begin) * width, nullptr);
  }
};

}  // namespace

void run_update(const kernels::Update& args) {
  const auto update = std::visit(
      [&]<class Coefficients>(const Coefficients&) {
        return kernels::visit_any_floating(
            args.reduced != nullptr ? args.reduced_dtype : args.dtype,
            []<class S>(S) { return &update_range<S, Coefficients>; });
      },
      args.coefficients);
  const RangeUpdater runs = {args, update};
  if (args.sparse == nullptr) {
    for_each_range(args.count, kTaskElements,
                   [&](int64_t begin, int64_t end) { runs.elements(begin, end); });
  } else if (const int64_t width = args.sparse->width; args.sparse->lazy) {
    for_each_range(args.sparse->count, kTaskElements / (width + 16),
                   [&](int64_t begin, int64_t end) { runs.stored_rows(begin, end); });
  } else {
    for_each_range(args.count / width, kTaskElements / width,
                   [&](int64_t begin, int64_t end) { runs.all_rows(begin, end); });
  }
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_update);

void update(const kernels::Update& args) { HWY_DYNAMIC_DISPATCH(run_update)(args); }

}  // namespace lacuna::cpu
#endif
