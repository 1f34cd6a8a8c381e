// Layer and batch normalisation: reductions over rows or channels, then a thread for each element.

#include <array>
#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cuda/memory.h"
#include "cuda/segments.h"
#include "kernels/layers.h"

namespace lacuna::gpu {

#include "kernels/normalize_formulas.inc"

namespace {

using kernels::Normalize;
using kernels::NormalizeBackward;
using Statistics = Normalize::Statistics;

template <class T>
struct Place {
  LACUNA_PORTABLE Place(const Normalize& args, int64_t position)
      : index(position),
        channel_index(index / args.length % args.channels),
        group_index(args.statistics == Statistics::OfRows ? index / args.channels : channel_index) {
  }

  LACUNA_PORTABLE T element(const void* array) const { return static_cast<const T*>(array)[index]; }
  LACUNA_PORTABLE T channel(const void* array) const {
    return static_cast<const T*>(array)[channel_index];
  }
  LACUNA_PORTABLE T group(const void* array) const {
    return static_cast<const T*>(array)[group_index];
  }

  int64_t index;
  int64_t channel_index;
  int64_t group_index;
};

enum class Terms : uint8_t { Value, Square, OfParameters, Weighted };

/// Sums two terms over each row or channel, and stores them over `divisor` where there is a place.
template <class T, Terms kTerms>
struct Sum {
  /// A variance may pass the range of `T` although its root does not.
  using Wide = std::conditional_t<kTerms == Terms::Value || kTerms == Terms::Square, double, T>;
  using State = std::array<Wide, 2>;

  NormalizeBackward args;
  bool by_row;
  T divisor;
  std::array<void*, 2> results;

  LACUNA_PORTABLE static State identity() { return {0, 0}; }
  LACUNA_PORTABLE static State merge(State a, State b) { return {a[0] + b[0], a[1] + b[1]}; }
  LACUNA_PORTABLE State term(int64_t segment, int64_t i, int64_t column) const {
    const Normalize& forward = args.forward;
    const Place<T> at(forward, by_row ? i : position(segment, i, column));
    if constexpr (kTerms == Terms::Value) {
      return {at.element(forward.input), 0};
    } else if constexpr (kTerms == Terms::Square) {
      const Wide deviation = formulas::deviation(forward, at);
      return {deviation * deviation, 0};
    } else if constexpr (kTerms == Terms::OfParameters) {
      return formulas::parameter_terms(args, at);
    } else {
      return formulas::weighted_terms(args, at);
    }
  }
  LACUNA_PORTABLE void finish(int64_t segment, int64_t column, State total) const {
    static_cast<T*>(results[0])[segment + column] = total[0] / divisor;
    if (results[1] != nullptr) static_cast<T*>(results[1])[segment + column] = total[1] / divisor;
    if constexpr (kTerms == Terms::Square) {
      static_cast<T*>(args.forward.scale)[segment + column] =
          1 / std::sqrt(total[0] / divisor + args.forward.eps);
    }
  }

  /// So that a warp reads consecutive memory, channels are the columns of one segment where they
  /// lie side by side, and segments where each is a stretch.
  LACUNA_PORTABLE int64_t position(int64_t segment, int64_t i, int64_t column) const {
    const Normalize& forward = args.forward;
    const int64_t row = i / forward.length - segment * forward.rows;
    return (row * forward.channels + segment + column) * forward.length + i % forward.length;
  }

  void run() const {
    const Normalize& forward = args.forward;
    const int64_t count = by_row ? forward.rows : forward.length > 1 ? forward.channels : 1;
    const int64_t length = by_row ? forward.channels : forward.rows * forward.length;
    reduce_segments({count, count * length, nullptr, length},
                    by_row || forward.length > 1 ? 1 : forward.channels, *this);
  }
};

template <class T>
struct SetScale {
  Normalize args;

  LACUNA_PORTABLE void operator()(int64_t group) const { formulas::set_scale<T>(args, group); }
};

template <class T>
struct WriteOutput {
  Normalize args;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    static_cast<T*>(args.output)[i] = formulas::normalized(args, Place<T>(args, i));
  }
};

template <class T>
struct WriteGradient {
  NormalizeBackward args;
  /// Of each row's weighted terms, if rows are the groups.
  std::array<void*, 2> means;
  T share;

  LACUNA_PORTABLE void operator()(int64_t i) const {
    const Place<T> at(args.forward, i);
    static_cast<T*>(args.forward.output)[i] =
        args.forward.statistics == Statistics::OfRows
            ? formulas::input_gradient(args, at, std::array{at.group(means[0]), at.group(means[1])})
            : formulas::input_gradient_by_channel(args, at, share);
  }
};

int64_t elements(const Normalize& args) { return args.rows * args.channels * args.length; }

}  // namespace

void normalize(const Normalize& args) {
  kernels::visit_floating(args.dtype, [&]<class T>(T) {
    const bool by_row = args.statistics == Statistics::OfRows;
    if (args.statistics != Statistics::Given) {
      const NormalizeBackward operands = {args, nullptr, nullptr, nullptr};
      const auto count = static_cast<T>(by_row ? args.channels : args.rows * args.length);
      Sum<T, Terms::Value>{operands, by_row, count, {args.mean, nullptr}}.run();
      Sum<T, Terms::Square>{operands, by_row, count, {args.variance, nullptr}}.run();
    } else {
      launch(args.channels, SetScale<T>{args});
    }
    launch(elements(args), WriteOutput<T>{args});
  });
}

void normalize_backward(const NormalizeBackward& args) {
  const Normalize& forward = args.forward;
  kernels::visit_floating(forward.dtype, [&]<class T>(T) {
    Sum<T, Terms::OfParameters>{args, false, 1, {args.bias_grad, args.weight_grad}}.run();
    const int64_t rows = forward.statistics == Statistics::OfRows ? forward.rows : 0;
    const auto both = scratch<T>(2 * rows);
    const std::array<void*, 2> means = {both.data(), both.data() + rows};
    if (rows > 0)
      Sum<T, Terms::Weighted>{args, true, static_cast<T>(forward.channels), means}.run();
    launch(elements(forward),
           WriteGradient<T>{args, means, 1 / static_cast<T>(forward.rows * forward.length)});
  });
}

}  // namespace lacuna::gpu
