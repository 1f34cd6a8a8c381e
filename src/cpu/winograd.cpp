// 3x3 convolutions of stride 1 by Winograd's F(2x2, 3x3), with 16 multiplications in place of 36.
//
// A tile is 2x2 windows over 4x4 cells. Linear maps take its cells, the taps, and its windows each
// to 16 points, where the trilinear form is a product point by point. So each point is one matrix
// product over channels or tiles, and the transpose of a map leads back to the wanted operand.

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "cpu/memory.h"
#include "cpu/parallel.h"
#include "cpu/segment_sum.h"
#include "cpu/winograd.h"
#include "kernels/elementwise.h"
#include "kernels/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/block_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lacuna::cpu::HWY_NAMESPACE {
namespace {

using kernels::ceil_div;
using kernels::Convolve;
using P = Pack<float>;
using Floats = runtime::Scratch<float>;

constexpr int64_t kPoints = 16;
/// How many channels are written at once.
constexpr int64_t kColumns = 2 * P::kLanes;
/// How many tiles are at their points at once. They stay in the second-level cache.
constexpr int64_t kTilesAtOnce = 32;

// The maps along one axis.

HWY_INLINE std::array<P, 4> from_cells(std::array<P, 4> c) {
  return {c[0] - c[2], c[1] + c[2], c[2] - c[1], c[1] - c[3]};
}

HWY_INLINE std::array<P, 4> from_taps(std::array<P, 3> t) {
  return {t[0], (t[0] + t[2] + t[1]) * P(0.5), (t[0] + t[2] - t[1]) * P(0.5), t[2]};
}

HWY_INLINE std::array<P, 3> to_taps(std::array<P, 4> p) {
  const P middle = (p[1] + p[2]) * P(0.5);
  return {p[0] + middle, (p[1] - p[2]) * P(0.5), middle + p[3]};
}

HWY_INLINE std::array<P, 4> from_windows(std::array<P, 2> w) {
  return {w[0], w[0] + w[1], w[0] - w[1], -w[1]};
}

HWY_INLINE std::array<P, 2> to_windows(std::array<P, 4> p) {
  return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]};
}

/// Notices whether any result is not finite, at one instruction a pack: 0 times such is NaN.
struct FiniteCheck {
  HWY_INLINE FiniteCheck() : zero(0) {}

  HWY_INLINE void see(P result) { zero = result.times_plus(P(0), zero); }
  HWY_INLINE bool passed() const { return hn::AllTrue(P::Tag(), zero == P(0)); }

  P zero;
};

/// Maps a square of packs along both axes. `from` and `to` give the address of each, row by row.
/// Returns the sum of the results.
template <size_t kIn, size_t kOut, class From, class To>
HWY_INLINE P map_square(std::array<P, kOut> (&map)(std::array<P, kIn>), const From& from,
                        const To& to, P addend = P(-0.0)) {
  std::array<std::array<P, kIn>, kOut> columns;
  for (size_t y = 0; y < kIn; ++y) {
    std::array<P, kIn> row;
    for (size_t x = 0; x < kIn; ++x) row[x] = P::load(from(y * kIn + x));
    const std::array<P, kOut> mapped = map(row);
    for (size_t x = 0; x < kOut; ++x) columns[x][y] = mapped[x];
  }
  P total(-0.0);
  for (size_t x = 0; x < kOut; ++x) {
    const std::array<P, kOut> mapped = map(columns[x]);
    for (size_t y = 0; y < kOut; ++y) {
      (mapped[y] + addend).store(to(y * kOut + x));
      total = total + mapped[y];
    }
  }
  return total;
}

/// A matrix for each point.
struct Points {
  Points(int64_t rows, int64_t row_length)
      : columns(row_length),
        // The extra cache line keeps the points out of each other's cache sets.
        spacing(rows * columns + 16),
        memory(allocator(), kPoints * spacing) {}

  HWY_INLINE float* matrix(int64_t point) const { return memory.data() + point * spacing; }
  /// The address of one element at each point.
  HWY_INLINE auto at(int64_t row, int64_t column) const {
    return [first = matrix(0) + row * columns + column, step = spacing](int64_t point) {
      return first + point * step;
    };
  }

  int64_t columns;
  int64_t spacing;
  Floats memory;
};

/// A channels-last batch under a grid of tiles, the first of which starts `padding` before it.
struct Images {
  float* data;
  int64_t channels;
  std::array<int64_t, 2> sizes;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> grid;

  /// The pixels of a tile, with `outside` for those beyond the image.
  template <int64_t kSide>
  HWY_INLINE std::array<float*, kSide * kSide> pixels(int64_t tile, float* outside) const {
    const int64_t row = tile / grid[1];
    const int64_t image = row / grid[0];
    const int64_t top = row % grid[0] * 2 - padding[0];
    const int64_t left = tile % grid[1] * 2 - padding[1];
    std::array<float*, kSide * kSide> all;
    for (int64_t y = top; y < top + kSide; ++y) {
      for (int64_t x = left; x < left + kSide; ++x) {
        const bool inside = y >= 0 && y < sizes[0] && x >= 0 && x < sizes[1];
        all[(y - top) * kSide + x - left] =
            inside ? data + ((image * sizes[0] + y) * sizes[1] + x) * channels : outside;
      }
    }
    return all;
  }
};

/// Fills a row of `points` for each of `tiles`, with the channels from `first_channel`.
template <size_t kSide, std::array<P, 4> (&kMap)(std::array<P, kSide>)>
void to_points(Images images, kernels::Span tiles, int64_t first_channel, float* zeros,
               const Points& points) {
  for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const auto pixels = images.pixels<kSide>(tile, zeros);
    for (int64_t j = 0; j < points.columns; j += P::kLanes) {
      map_square(
          kMap, [&](size_t i) { return pixels[i] + first_channel + j; },
          points.at(tile - tiles.begin, j));
    }
  }
}

/// An array of three dims.
struct Block {
  float* data;
  std::array<int64_t, 3> strides;

  HWY_INLINE float* at(int64_t i, int64_t j, int64_t k = 0) const {
    return data + i * strides[0] + j * strides[1] + k * strides[2];
  }
  /// The part that starts at (i, j, 0).
  Block from(int64_t i, int64_t j) const { return {at(i, j), strides}; }
};

void copy(const std::array<int64_t, 3>& sizes, const Block& from, const Block& to) {
  std::array<size_t, 3> order = {0, 1, 2};
  std::ranges::sort(order, {}, [&](size_t dim) { return to.strides[dim]; });
  const auto ordered = [&](const std::array<int64_t, 3>& values) {
    return std::array<int64_t, kMaxDims>{values[order[0]], values[order[1]], values[order[2]]};
  };
  map({.function = kernels::Function::copy,
       .compute = kFloat32,
       .rank = 3,
       .input_count = 1,
       .sizes = ordered(sizes),
       .output = {to.data, kFloat32, false, ordered(to.strides)},
       .inputs = {{{from.data, kFloat32, false, ordered(from.strides)}}}});
}

/// A weight is a block [channels read, channels written, taps]. This holds a piece of one with the
/// written channels in the lanes.
struct Staged {
  static constexpr int64_t kRead = 16;
  static constexpr std::array<int64_t, 3> kSizes = {kRead, kColumns, 9};

  HWY_INLINE Block block() { return {values.data(), {9 * kColumns, 1, kColumns}}; }

  alignas(64) std::array<float, kRead * kColumns * 9> values;
};

/// Fills the `read` rows of `points` that belong to one panel of `kColumns` written channels.
void weight_to_points(const Block& weight, bool reversed, int64_t read, int64_t panel,
                      const Points& points) {
  Staged staged;
  for (int64_t first = 0; first < read; first += Staged::kRead) {
    copy(Staged::kSizes, weight.from(first, panel * kColumns), staged.block());
    for (int64_t i = 0; i < Staged::kRead; ++i) {
      for (int64_t j = 0; j < kColumns; j += P::kLanes) {
        map_square(
            from_taps,
            [&](size_t tap) { return staged.block().at(i, j, reversed ? 8 - tap : tap); },
            points.at(panel * read + first + i, j));
      }
    }
  }
}

// From here on, a function that returns a bool tells whether all that it wrote is finite.

bool weight_from_points(const Points& points, int64_t read, const Block& weight) {
  FiniteCheck check;
  Staged staged;
  for (int64_t column = 0; column < points.columns; column += kColumns) {
    for (int64_t first = 0; first < read; first += Staged::kRead) {
      for (int64_t i = 0; i < Staged::kRead; ++i) {
        for (int64_t j = 0; j < kColumns; j += P::kLanes) {
          check.see(map_square(to_taps, points.at(first + i, column + j),
                               [&](size_t tap) { return staged.block().at(i, j, tap); }));
        }
      }
      copy(Staged::kSizes, staged.block(), weight.from(first, column));
    }
  }
  return check.passed();
}

bool correlate_tiles(Images from, const Points& weights, const float* bias, Images to,
                     kernels::Span tiles) {
  const int64_t count = tiles.end - tiles.begin;
  const int64_t depth = from.channels;
  const Points cells(kTilesAtOnce, depth);
  const Points products(kTilesAtOnce, kColumns);
  std::vector<float> zeros(depth);
  std::vector<float> discarded(to.channels);
  to_points<4, from_cells>(from, tiles, 0, zeros.data(), cells);
  std::array<std::array<float*, 4>, kTilesAtOnce> windows;
  for (int64_t i = 0; i < count; ++i) windows[i] = to.pixels<2>(tiles.begin + i, discarded.data());

  FiniteCheck check;
  for (int64_t first = 0; first < to.channels; first += kColumns) {
    const auto panel = weights.at(first / kColumns * depth, 0);
    for (int64_t point = 0; point < kPoints; ++point) {
      multiply_block<float>({.m = count,
                             .n = kColumns,
                             .k = depth,
                             .a = {cells.matrix(point), depth, 1},
                             .b = {panel(point), kColumns},
                             .output = {products.matrix(point), kColumns}});
    }
    for (int64_t tile = 0; tile < count; ++tile) {
      for (int64_t j = 0; j < kColumns; j += P::kLanes) {
        check.see(map_square(
            to_windows, products.at(tile, j),
            [&](size_t i) { return windows[tile][i] + first + j; },
            bias != nullptr ? P::load(bias + first + j) : P(0)));
      }
    }
  }
  return check.passed();
}

bool correlate(const Images& from, const Block& weight, bool reversed, const float* bias,
               const Images& to, int64_t tiles) {
  const int64_t panels = to.channels / kColumns;
  const Points weights(panels * from.channels, kColumns);
  for_each_range(panels, kTaskElements / (kPoints * kColumns * from.channels),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t panel = begin; panel < end; ++panel)
                     weight_to_points(weight, reversed, from.channels, panel, weights);
                 });
  std::atomic<bool> finite = true;
  for_each_range(tiles, kTilesAtOnce, [&](int64_t begin, int64_t end) {
    if (finite && !correlate_tiles(from, weights, bias, to, {begin, end})) finite = false;
  });
  return finite;
}

/// Writes the term that `tiles` give to the gradient of the taps between two ranges of channels.
bool sum_tiles(const Images& input, kernels::Span in, const Images& output, kernels::Span out,
               kernels::Span tiles, const Block& weight) {
  const int64_t read = in.end - in.begin;
  const int64_t written = out.end - out.begin;
  const Points cells(2 * kTilesAtOnce, read);
  const Points windows(2 * kTilesAtOnce, written);
  const Points sums(read, written);
  std::fill_n(sums.matrix(0), kPoints * sums.spacing, 0);
  std::vector<float> zeros(std::max(in.end, out.end));
  for (int64_t first = tiles.begin; first < tiles.end; first += 2 * kTilesAtOnce) {
    const kernels::Span some = {first, std::min(tiles.end, first + 2 * kTilesAtOnce)};
    to_points<4, from_cells>(input, some, in.begin, zeros.data(), cells);
    to_points<2, from_windows>(output, some, out.begin, zeros.data(), windows);
    for (int64_t point = 0; point < kPoints; ++point) {
      multiply_block<float>({.m = read,
                             .n = written,
                             .k = some.end - first,
                             .a = {cells.matrix(point), 1, read},
                             .b = {windows.matrix(point), written},
                             .output = {sums.matrix(point), written},
                             .addend = {sums.matrix(point), written}});
    }
  }
  return weight_from_points(sums, read, weight.from(in.begin, out.begin));
}

bool weight_gradient(const Images& input, const Images& output, int64_t tiles,
                     const Block& weight) {
  // Enough tiles to pay for the way back from the points.
  constexpr int64_t kTilesPerTerm = 512;
  const auto block_of = [](int64_t channels) -> int64_t { return channels % 64 == 0 ? 64 : 32; };
  const int64_t read = block_of(input.channels);
  const int64_t written = block_of(output.channels);
  const int64_t across = output.channels / written;
  const int64_t blocks = input.channels / read * across;
  const int64_t terms = ceil_div(tiles, kTilesPerTerm);
  const int64_t elements = 9 * input.channels * output.channels;
  const Floats partials(allocator(), terms > 1 ? terms * elements : 0);
  std::atomic<bool> finite = true;
  for_each_range(terms * blocks, 1, [&](int64_t task, int64_t) {
    const int64_t term = task / blocks;
    const int64_t in = task % blocks / across * read;
    const int64_t out = task % across * written;
    Block destination = weight;
    if (terms > 1) destination.data = partials.data() + term * elements;
    if (!sum_tiles(input, {in, in + read}, output, {out, out + written},
                   {term * tiles / terms, (term + 1) * tiles / terms}, destination))
      finite = false;
  });
  if (terms > 1) {
    segment_sum(kFloat32, {1, terms, nullptr, terms}, elements, partials.data(), weight.data);
  }
  return finite;
}

bool convolve_channels_last(const Convolve& args) {
  const auto& [height, width] = std::tie(args.height, args.width);
  const bool backwards = args.wanted == Convolve::kInput;
  const std::array<int64_t, 2> grid = {ceil_div(backwards ? height.input : height.output, 2),
                                       ceil_div(backwards ? width.input : width.output, 2)};
  const int64_t tiles = args.batch * grid[0] * grid[1];
  Images input = {
      static_cast<float*>(args.input), args.in_channels, {height.input, width.input}, {}, grid};
  Images output = {
      static_cast<float*>(args.output), args.out_channels, {height.output, width.output}, {}, grid};
  Block weight = {static_cast<float*>(args.weight), {9, 9 * args.in_channels, 1}};
  if (args.weight_channels_last) weight.strides = {1, 9 * args.in_channels, args.in_channels};
  if (backwards) {
    // The input's gradient is a convolution too, with the taps in reverse.
    output.padding = {2 - height.padding, 2 - width.padding};
    std::swap(weight.strides[0], weight.strides[1]);
    return correlate(output, weight, true, nullptr, input, tiles);
  }
  input.padding = {height.padding, width.padding};
  if (args.wanted == Convolve::kWeight) return weight_gradient(input, output, tiles, weight);
  return correlate(input, weight, false, static_cast<const float*>(args.bias), output, tiles);
}

/// Room for a contiguous batch with its channels last.
struct Moved {
  Moved(void* images, int64_t batch, int64_t channels, int64_t pixels)
      : memory(allocator(), batch * channels * pixels),
        sizes{batch, channels, pixels},
        original{static_cast<float*>(images), {channels * pixels, pixels, 1}},
        moved{memory.data(), {channels * pixels, 1, channels}} {}

  void read() const { copy(sizes, original, moved); }
  void write() const { copy(sizes, moved, original); }

  Floats memory;
  std::array<int64_t, 3> sizes;
  Block original;
  Block moved;
};

}  // namespace

bool run_winograd(Convolve args) {
  if (args.channels_last) return convolve_channels_last(args);
  const Moved input(args.input, args.batch, args.in_channels, args.height.input * args.width.input);
  const Moved output(args.output, args.batch, args.out_channels,
                     args.height.output * args.width.output);
  args.input = input.memory.data();
  args.output = output.memory.data();
  if (args.wanted != Convolve::kInput) input.read();
  if (args.wanted != Convolve::kOutput) output.read();
  if (!convolve_channels_last(args)) return false;
  if (args.wanted == Convolve::kInput) input.write();
  if (args.wanted == Convolve::kOutput) output.write();
  return true;
}

/// Without vectors of its own it would lose to oneDNN.
bool has_vectors() { return HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128; }

}  // namespace lacuna::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lacuna::cpu {

HWY_EXPORT(run_winograd);
HWY_EXPORT(has_vectors);

bool suits_winograd(const kernels::Convolve& args) {
  // Fewer tiles would not pay for taking the weight to its points, and reading it back.
  const int64_t min_tiles =
      std::max<int64_t>(96, std::min(args.in_channels, args.out_channels) / 2);
  // On a shorter axis, too many windows of the tiles would be wasted.
  constexpr int64_t kMinWindows = 4;
  const auto suits = [](const kernels::Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output >= kMinWindows;
  };
  return suits(args.height) && suits(args.width) && args.groups == 1 &&
         args.in_channels % 32 == 0 && args.out_channels % 32 == 0 &&
         args.batch * args.height.output * args.width.output >= 4 * min_tiles &&
         HWY_DYNAMIC_DISPATCH(has_vectors)();
}

bool winograd(const kernels::Convolve& args) { return HWY_DYNAMIC_DISPATCH(run_winograd)(args); }

}  // namespace lacuna::cpu
#endif
