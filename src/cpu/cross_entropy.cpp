// Cross entropy reads the logits once each way, and stores no probabilities in between.

#include "kernels/softmax.h"

#include "cpu/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/cross_entropy.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exp_nonpositive-inl.h"
#include "cpu/strip-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_FLATTEN void find_losses(kernels::CrossEntropy args, int64_t begin, int64_t end) {
  using P = Pack<T>;
  const auto* logits = static_cast<const T*>(args.logits);
  auto* maxima = static_cast<T*>(args.maxima);
  auto* totals = static_cast<T*>(args.totals);
  auto* losses = static_cast<T*>(args.output);
  const auto load = [logits](int64_t i, auto lanes) HWY_ATTR { return P::load(logits + i, lanes); };
  const auto strip = [&](int64_t row) HWY_ATTR {
    return Strip<T, true>(row * args.classes, args.classes, 1, 0);
  };
  const auto smoothing = static_cast<T>(args.smoothing);

  // A pack of rows shares the work of reducing lanes.
  const auto reduce_rows = [&]<class Reducer>(Reducer, T* results, const auto& terms_of) HWY_ATTR {
    PackArray<T> partial{};
    for (int64_t first = begin; first < end; first += P::kLanes) {
      const typename P::Part part(std::min(P::kLanes, end - first));
      for (int64_t i = 0; i < part.count; ++i)
        partial[i] = strip(first + i).template reduce_packs<Reducer>(terms_of(first + i));
      reduce_each<Reducer, T>(partial).store(results + first, part);
    }
  };
  reduce_rows(FastMax<T>(), maxima, [&](int64_t) { return load; });
  reduce_rows(Sum<T>(), totals, [&](int64_t row) {
    return [load, largest = maxima[row]](int64_t i, auto lanes)
               HWY_ATTR { return exp_nonpositive(load(i, lanes) - P(largest)); };
  });
  for_each_pack<T>(end - begin, [&](int64_t i, auto lanes) HWY_ATTR {
    math::log(P::load(totals + begin + i, lanes)).store(losses + begin + i, lanes);
  });
  for (int64_t row = begin; row < end; ++row) {
    const int64_t target = args.targets[row];
    if (target == args.ignored) {
      losses[row] = 0;
      continue;
    }
    losses[row] += (1 - smoothing) * (maxima[row] - logits[row * args.classes + target]);
    if (smoothing == 0) continue;
    const P largest(maxima[row]);
    const P gaps = strip(row).template reduce<Sum<T>>(
        [=](int64_t i, auto lanes) HWY_ATTR { return largest - load(i, lanes); });
    losses[row] += smoothing * gaps.first() / static_cast<T>(args.classes);
  }
}

template <class T>
HWY_FLATTEN void find_gradients(kernels::CrossEntropy args, int64_t begin, int64_t end) {
  using P = Pack<T>;
  const auto* grad = static_cast<const T*>(args.grad);
  auto* output = static_cast<T*>(args.output);
  const auto share = static_cast<T>(args.smoothing / static_cast<double>(args.classes));
  for (int64_t row = begin; row < end; ++row) {
    const T* from = static_cast<const T*>(args.logits) + row * args.classes;
    T* to = output + row * args.classes;
    const P largest(static_cast<const T*>(args.maxima)[row]);
    const P scale(grad[row] / static_cast<const T*>(args.totals)[row]);
    const P shift(-grad[row] * share);
    for_each_pack<T>(args.classes, [=](int64_t i, auto lanes) HWY_ATTR {
      exp_nonpositive(P::load(from + i, lanes) - largest)
          .times_plus(scale, shift)
          .store(to + i, lanes);
    });
  }
  // Reading one element of a pack that was only just stored would stall.
  for (int64_t row = begin; row < end; ++row) {
    T* to = output + row * args.classes;
    if (args.targets[row] == args.ignored) {
      std::fill_n(to, args.classes, 0);
    } else {
      to[args.targets[row]] -= grad[row] * static_cast<T>(1 - args.smoothing);
    }
  }
}

}  // namespace

void run_cross_entropy(const kernels::CrossEntropy& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    const auto run = args.grad == nullptr ? find_losses<T> : find_gradients<T>;
    // A task's rows stay in the first-level cache between its loops.
    for_each_range(args.rows, kTaskElements / 4 / args.classes,
                   [&](int64_t begin, int64_t end) { run(args, begin, end); });
  });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_cross_entropy);

void cross_entropy(const kernels::CrossEntropy& args) {
  HWY_DYNAMIC_DISPATCH(run_cross_entropy)(args);
}

}  // namespace lacuna::cpu
#endif
