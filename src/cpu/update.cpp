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

/// Few enough elements to stay in the first-level cache for three passes.
constexpr int64_t kMixedPrecisionTile = 512;

/// How many state arrays a rule has under any options, and so need no test in the loop.
template <class Coefficients>
constexpr size_t kAlwaysUsed = 0;
template <>
constexpr size_t kAlwaysUsed<kernels::RmsCoefficients> = 1;
template <>
constexpr size_t kAlwaysUsed<kernels::AdamCoefficients> = 2;

template <class T, class Coefficients>
[[gnu::cold]] HWY_NOINLINE void update_one_by_one(const kernels::Update& args, int64_t first,
                                                  int64_t count, const T* grads) {
  for (int64_t i = 0; i < count; ++i) {
    formulas::step_element(*std::get_if<Coefficients>(&args.coefficients),
                           static_cast<T*>(args.parameter)[first + i],
                           grads != nullptr ? grads[i] : T(0), args.state, first + i);
  }
}

/// Steps `count` elements from `first` on. Null `grads` stand for zeros.
template <class T, class Coefficients>
HWY_NOINLINE void update_range(const kernels::Update& args, int64_t first, int64_t count,
                               const void* grads) {
  using P = Pack<T>;
  // Copies that the stores below cannot alias, so that they stay in registers.
  const Coefficients coefficients = *std::get_if<Coefficients>(&args.coefficients);
  const auto states = args.state;
  T* const parameters = static_cast<T*>(args.parameter);
  for_each_pack<T>(count, [&](int64_t step, auto lanes) HWY_ATTR {
    const int64_t i = first + step;
    P parameter = P::load(parameters + i, lanes);
    const P grad = grads != nullptr ? P::load(static_cast<const T*>(grads) + step, lanes) : P(0);
    formulas::UpdateState<P> state{};
#pragma GCC unroll 3
    for (size_t k = 0; k < state.size(); ++k) {
      if (k < kAlwaysUsed<Coefficients> || states[k] != nullptr)
        state[k] = P::load(static_cast<T*>(states[k]) + i, lanes);
    }
    [[maybe_unused]] const formulas::UpdateState<P> before = state;
    formulas::step<T>(coefficients, parameter, grad, state);
    if constexpr (formulas::kMayOverflow<T, Coefficients>) {
      if (!hn::AllTrue(typename P::Tag(), formulas::is_in_range(coefficients, before, state))) {
        return update_one_by_one<T, Coefficients>(
            args, i, std::min(P::kLanes, count - step),
            grads != nullptr ? static_cast<const T*>(grads) + step : nullptr);
      }
    }
    parameter.store(parameters + i, lanes);
#pragma GCC unroll 3
    for (size_t k = 0; k < state.size(); ++k) {
      if (k < kAlwaysUsed<Coefficients> || states[k] != nullptr)
        state[k].store(static_cast<T*>(states[k]) + i, lanes);
    }
  });
}

/// The same for a 16-bit parameter and its master.
template <class Reduced, class Coefficients>
HWY_NOINLINE void update_mixed_precision_run(const kernels::Update& args, int64_t first,
                                             int64_t count, const void* grads) {
  for (int64_t done = 0; done < count; done += kMixedPrecisionTile) {
    const int64_t length = std::min(kMixedPrecisionTile, count - done);
    float* const master = static_cast<float*>(args.parameter) + first + done;
    Reduced* const reduced = static_cast<Reduced*>(args.reduced) + first + done;
    for (int64_t i = 0; i < length; ++i) master[i] = formulas::synced_master(master[i], reduced[i]);
    update_range<float, Coefficients>(
        args, first + done, length,
        grads != nullptr ? static_cast<const float*>(grads) + done : nullptr);
    for (int64_t i = 0; i < length; ++i) reduced[i] = master[i];
  }
}

/// Cuts a step into runs of elements, in each of which the gradient is all stored or all absent.
struct RangeUpdater {
  const kernels::Update& args;
  void (*update)(const kernels::Update&, int64_t, int64_t, const void*);
  int64_t element_bytes;

  const void* grad_at(int64_t element) const {
    return static_cast<const char*>(args.grad) + element * element_bytes;
  }

  void elements(int64_t begin, int64_t end) const {
    update(args, begin, end - begin, grad_at(begin));
  }

  void stored_rows(int64_t begin, int64_t end) const {
    const auto [count, width, rows, lazy] = *args.sparse;
    const int64_t row_bytes = width * element_bytes;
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
        if (args.reduced != nullptr) {
          return kernels::visit_reduced_floating(args.reduced_dtype, []<class T>(T) {
            return &update_mixed_precision_run<T, Coefficients>;
          });
        }
        return kernels::visit_floating(args.dtype,
                                       []<class T>(T) { return &update_range<T, Coefficients>; });
      },
      args.coefficients);
  const RangeUpdater runs = {args, update, static_cast<int64_t>(elementSize(args.dtype))};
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
