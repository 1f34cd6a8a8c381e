// Layer and batch normalisation. Variances are sums of squared deviations from a mean found first,
// so a large mean costs them no precision.

#include <cmath>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/segment_sum.h"
#include "kernels/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalize.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {

#include "kernels/normalize_formulas.inc"

namespace {

using kernels::ceil_div;
using kernels::Normalize;
using kernels::NormalizeBackward;

/// What a pack holds: channels of a row that is a group, channels that are each a group, or a
/// stretch of one channel.
enum class Walk : uint8_t { Row, Channels, Stretch };

// `S` is the type that elements are stored in, and `T` the one that they are computed in.

template <class S, Walk kWalk, class Lanes>
struct Place {
  using T = Computed<S>;
  using P = Pack<T>;

  int64_t row;
  int64_t first_channel;
  int64_t index;
  Lanes lanes;

  HWY_INLINE P element(const void* array) const {
    return P::load(static_cast<const S*>(array) + index, lanes);
  }
  HWY_INLINE P channel(const void* array) const {
    const T* first = static_cast<const T*>(array) + first_channel;
    return kWalk == Walk::Stretch ? P(*first) : P::load(first, lanes);
  }
  HWY_INLINE P group(const void* array) const {
    return kWalk == Walk::Row ? P(static_cast<const T*>(array)[row]) : channel(array);
  }
};

/// Consecutive elements: a row or, for `Walk::Stretch`, one channel of a row.
template <class S, Walk kWalk>
struct Line {
  using T = Computed<S>;
  using P = Pack<T>;

  HWY_INLINE Line(const Normalize& args, int64_t line_row, int64_t line_channel = 0)
      : row(line_row),
        channel(line_channel),
        first((row * args.channels + channel) * args.length),
        count(kWalk == Walk::Stretch ? args.length : args.channels) {}

  template <class Lanes>
  HWY_INLINE Place<S, kWalk, Lanes> at(int64_t i, Lanes lanes) const {
    return {row, kWalk == Walk::Stretch ? channel : i, first + i, lanes};
  }

  template <class Value>
  HWY_INLINE void write(void* output, const Value& value) const {
    for_each_pack<T>(count, [&](int64_t i, auto lanes) HWY_ATTR {
      value(at(i, lanes)).store(static_cast<S*>(output) + first + i, lanes);
    });
  }

  template <size_t kTerms, class Terms>
  HWY_INLINE std::array<double, kTerms> sum(const Terms& terms) const {
    constexpr int64_t kBlock = 64 * P::kLanes;
    std::array<double, kTerms> totals{};
    for (int64_t begin = 0; begin < count; begin += kBlock) {
      std::array<P, kTerms> sums;
      sums.fill(P(0));
      for_each_pack<T>(std::min(kBlock, count - begin), [&](int64_t i, auto lanes) HWY_ATTR {
        const std::array<P, kTerms> next = terms(at(begin + i, lanes));
        for (size_t k = 0; k < kTerms; ++k) sums[k] = sums[k] + next[k].only(lanes, P(0));
      });
      for (size_t k = 0; k < kTerms; ++k)
        totals[k] += hn::GetLane(hn::SumOfLanes(typename P::Tag(), sums[k].raw));
    }
    return totals;
  }

  int64_t row;
  int64_t channel;
  int64_t first;
  int64_t count;
};

/// A task's share of the input.
struct Tile {
  int64_t band;
  kernels::Span rows;
  kernels::Span channels;
};

/// Cuts the input into bands of rows, and those by channels if each is a stretch.
struct Tiles {
  explicit Tiles(const Normalize& normalize)
      : args(normalize),
        channels(args.length == 1 ? args.channels : ceil_div(kTaskElements, args.length)),
        rows(ceil_div(kTaskElements, args.channels * args.length)),
        bands(ceil_div(args.rows, rows)) {}

  void for_each(FunctionRef<void(const Tile&)> body) const {
    const int64_t across = ceil_div(args.channels, channels);
    for_each_range(bands * across, 1, [&](int64_t task, int64_t) {
      const int64_t band = task / across;
      const int64_t channel = task % across * channels;
      body({band,
            {band * rows, std::min(args.rows, (band + 1) * rows)},
            {channel, std::min(args.channels, channel + channels)}});
    });
  }

  const Normalize& args;
  int64_t channels;
  int64_t rows;
  int64_t bands;
};

// The functions on tiles take copies, which stay in registers across stores.

template <class S, Walk kWalk, class Value>
void write_tile(Normalize args, Tile tile, Value value) {
  const int64_t end = kWalk == Walk::Stretch ? tile.channels.end : 1;
  for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
    for (int64_t channel = tile.channels.begin; channel < end; ++channel)
      Line<S, kWalk>(args, row, channel).write(args.output, value);
  }
}

/// Writes the tile's channels of `sums` [terms, channels].
template <class S, Walk kWalk, size_t kTerms, class Terms>
void sum_tile(Normalize args, Tile tile, Terms terms, Computed<S>* sums) {
  using T = Computed<S>;
  using P = Pack<T>;
  if constexpr (kWalk == Walk::Stretch) {
    for (int64_t channel = tile.channels.begin; channel < tile.channels.end; ++channel) {
      std::array<double, kTerms> totals{};
      for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
        const auto next = Line<S, kWalk>(args, row, channel).template sum<kTerms>(terms);
        for (size_t k = 0; k < kTerms; ++k) totals[k] += next[k];
      }
      for (size_t k = 0; k < kTerms; ++k) sums[k * args.channels + channel] = totals[k];
    }
  } else {
    constexpr int64_t kRowsAtOnce = 16;
    std::fill_n(sums, kTerms * args.channels, 0);
    for (int64_t first = tile.rows.begin; first < tile.rows.end; first += kRowsAtOnce) {
      const int64_t last = std::min(tile.rows.end, first + kRowsAtOnce);
      for_each_pack<T>(args.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
        std::array<P, kTerms> totals;
        totals.fill(P(0));
        for (int64_t row = first; row < last; ++row) {
          const std::array<P, kTerms> next = terms(Line<S, kWalk>(args, row).at(channel, lanes));
          for (size_t k = 0; k < kTerms; ++k) totals[k] = totals[k] + next[k];
        }
        for (size_t k = 0; k < kTerms; ++k) {
          T* sum = sums + k * args.channels + channel;
          (P::load(sum, lanes) + totals[k]).store(sum, lanes);
        }
      });
    }
  }
}

/// Sets each of `results` to its term's sums over the channels, over `divisor`. `also` runs on each
/// tile while it is in the cache.
template <class S, Walk kWalk, size_t kTerms, class Terms>
void sum_channels(const Normalize& args, const Terms& terms, std::array<void*, kTerms> results,
                  int64_t divisor, FunctionRef<void(const Tile&)> also) {
  using T = Computed<S>;
  const Tiles tiles(args);
  const int64_t width = kTerms * args.channels;
  const runtime::Scratch<T> sums(allocator(), (tiles.bands + 1) * width);
  tiles.for_each([&](const Tile& tile) HWY_ATTR {
    also(tile);
    sum_tile<S, kWalk, kTerms>(args, tile, terms, sums.data() + tile.band * width);
  });
  T* totals = sums.data() + tiles.bands * width;
  segment_sum(args.dtype, {1, tiles.bands, nullptr, tiles.bands}, width, sums.data(), totals);
  for (size_t k = 0; k < kTerms; ++k) {
    for (int64_t channel = 0; channel < args.channels; ++channel)
      static_cast<T*>(results[k])[channel] = totals[k * args.channels + channel] / divisor;
  }
}

constexpr auto kNothingMore = [](const Tile&) {};

template <class S, Walk kWalk>
void forward(const Normalize& args) {
  using T = Computed<S>;
  const auto value = [args](const auto& at) HWY_ATTR { return std::array{at.element(args.input)}; };
  const auto square = [args](const auto& at) HWY_ATTR {
    const Pack<T> deviation = formulas::deviation(args, at);
    return std::array{deviation * deviation};
  };
  const auto output = [args](const auto& at) HWY_ATTR { return formulas::normalized(args, at); };

  if constexpr (kWalk == Walk::Channels || kWalk == Walk::Stretch) {
    if (args.statistics == Normalize::Statistics::OfChannels) {
      const int64_t count = args.rows * args.length;
      sum_channels<S, kWalk, 1>(args, value, {args.mean}, count, kNothingMore);
      sum_channels<S, kWalk, 1>(args, square, {args.variance}, count, kNothingMore);
    }
    for (int64_t channel = 0; channel < args.channels; ++channel)
      formulas::set_scale<T>(args, channel);
  }
  Tiles(args).for_each([&](const Tile& tile) HWY_ATTR {
    if constexpr (kWalk == Walk::Row) {
      // A loop for each step lets the short sums of neighbouring rows overlap.
      const auto set_means = [&](void* means, const auto& terms) HWY_ATTR {
        for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row) {
          static_cast<T*>(means)[row] =
              Line<S, kWalk>(args, row).template sum<1>(terms)[0] / args.channels;
        }
      };
      set_means(args.mean, value);
      set_means(args.variance, square);
      for (int64_t row = tile.rows.begin; row < tile.rows.end; ++row)
        formulas::set_scale<T>(args, row);
    }
    write_tile<S, kWalk>(args, tile, output);
  });
}

template <class S>
void write_row_gradients(NormalizeBackward args, kernels::Span rows) {
  using T = Computed<S>;
  const double share = 1.0 / args.forward.channels;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Line<S, Walk::Row> line(args.forward, row);
    const auto sums = line.template sum<2>(
        [&](const auto& at) HWY_ATTR { return formulas::weighted_terms(args, at); });
    const std::array means = {Pack<T>(sums[0] * share), Pack<T>(sums[1] * share)};
    line.write(args.forward.output,
               [&](const auto& at) HWY_ATTR { return formulas::input_gradient(args, at, means); });
  }
}

template <class S, Walk kWalk>
void backward(const NormalizeBackward& args) {
  sum_channels<S, kWalk, 2>(
      args.forward, [args](const auto& at) HWY_ATTR { return formulas::parameter_terms(args, at); },
      {args.bias_grad, args.weight_grad}, 1,
      [&](const Tile& tile) HWY_ATTR {
        if constexpr (kWalk == Walk::Row) write_row_gradients<S>(args, tile.rows);
      });
  if constexpr (kWalk != Walk::Row) {
    using T = Computed<S>;
    const T share = T(1) / (args.forward.rows * args.forward.length);
    Tiles(args.forward).for_each([&](const Tile& tile) HWY_ATTR {
      write_tile<S, kWalk>(args.forward, tile, [args, share](const auto& at) HWY_ATTR {
        return formulas::input_gradient_by_channel(args, at, Pack<T>(share));
      });
    });
  }
}

/// Calls `run.operator()<S, kWalk>()`.
template <class Run>
void choose_walk(const Normalize& args, const Run& run) {
  kernels::visit_any_floating(args.storage, [&]<class S>(S) {
    if (args.statistics == Normalize::Statistics::OfRows) {
      run.template operator()<S, Walk::Row>();
    } else if (args.length == 1) {
      run.template operator()<S, Walk::Channels>();
    } else {
      run.template operator()<S, Walk::Stretch>();
    }
  });
}

}  // namespace

void run_normalize(const Normalize& args) {
  choose_walk(args, [&]<class S, Walk kWalk>() { forward<S, kWalk>(args); });
}

void run_normalize_backward(const NormalizeBackward& args) {
  choose_walk(args.forward, [&]<class S, Walk kWalk>() { backward<S, kWalk>(args); });
}

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_normalize);
HWY_EXPORT(run_normalize_backward);

void normalize(const kernels::Normalize& args) { HWY_DYNAMIC_DISPATCH(run_normalize)(args); }

void normalize_backward(const kernels::NormalizeBackward& args) {
  HWY_DYNAMIC_DISPATCH(run_normalize_backward)(args);
}

}  // namespace lacuna::cpu
#endif
