#pragma once

#include <array>
#include <cstdint>

#include "kernels/entry.h"
#include "kernels/portable.h"

namespace lacuna::kernels {

/// output = (input - mean) / sqrt(variance + eps) * weight + bias, for an input [rows, channels,
/// length] and a weight and bias [channels].
struct Normalize {
  enum class Statistics : uint8_t {
    /// Computed for each row. `length` is 1.
    OfRows,
    /// Computed for each channel.
    OfChannels,
    /// Given for each channel.
    Given
  };

  ScalarType dtype;  ///< float32 or float64
  Statistics statistics;
  int64_t rows;
  int64_t channels;
  int64_t length;
  double eps;
  const void* input;
  const void* weight;
  const void* bias;
  void* mean;
  /// The biased one.
  void* variance;
  /// Receives 1 / sqrt(variance + eps).
  void* scale;
  void* output;
  /// Of the input, the output and their gradients, which may be narrow.
  ScalarType storage = dtype;
};

/// The gradients of an earlier `Normalize`. That of the input goes to `forward.output`.
struct NormalizeBackward {
  Normalize forward;
  const void* grad;
  void* weight_grad;
  void* bias_grad;
};

/// The cells [begin, end) of an axis.
struct Span {
  int64_t begin;
  int64_t end;
};

/// How `output` windows lie along an axis of `input` cells.
struct Axis {
  int64_t input;
  int64_t output;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  /// The windows share the axis as evenly as they can, and the four fields above stay as they are.
  bool adaptive = false;

  LACUNA_PORTABLE int64_t extent() const { return (kernel - 1) * dilation + 1; }
  /// A window's first cell, which may be padding.
  LACUNA_PORTABLE int64_t start(int64_t window) const {
    return adaptive ? window * input / output : strided_start(window);
  }
  LACUNA_PORTABLE int64_t strided_start(int64_t window) const { return window * stride - padding; }
  LACUNA_PORTABLE int64_t stop(int64_t window) const {
    return adaptive ? ceil_div((window + 1) * input, output) : start(window) + extent();
  }
  /// How many cells a window without dilation has, with or without those of the padding.
  LACUNA_PORTABLE int64_t count(int64_t window, bool padded) const {
    const int64_t margin = padded ? padding : 0;
    return least(stop(window), input + margin) + least(-start(window), margin);
  }

  /// Every `dilation`th of these cells is in the window.
  LACUNA_PORTABLE Span cells_of(int64_t window) const {
    const int64_t first = start(window);
    return {first < 0 ? first + ceil_div(-first, dilation) * dilation : first,
            least(stop(window), input)};
  }
  /// The windows that start at or before a cell and stop after it.
  LACUNA_PORTABLE Span windows_over(int64_t cell) const {
    if (adaptive) return {cell * output / input, ceil_div((cell + 1) * output, input)};
    const int64_t padded = cell + padding;
    return {padded < extent() ? 0 : (padded - extent()) / stride + 1,
            least(padded / stride + 1, output)};
  }

  LACUNA_PORTABLE static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
};

/// Maps cells [batch, height.input, width.input, channels] to windows [batch, height.output,
/// width.output, channels], or back.
struct Pool {
  enum class Step : uint8_t {
    /// Each window's first largest cell, or its last NaN. It also writes `marks`.
    FindMax,
    /// Each window's marked cell.
    Pick,
    /// The transpose of `Pick`.
    Unpick,
    Average,
    /// The transpose of `Average`.
    Unaverage
  };

  ScalarType dtype;  ///< float32 or float64
  Step step;
  int64_t batch;
  int64_t channels;
  Axis height;
  Axis width;
  bool counts_padding;
  /// If not 0, it divides each sum in place of the number of cells.
  int64_t divisor;
  const void* input;
  void* output;
  /// For each window, how many cells of the image lie from its start to its chosen one. They are of
  /// `dtype`, so that they share the lanes of the values.
  void* marks;

  LACUNA_PORTABLE bool gives_cells() const {
    return step == Step::Unpick || step == Step::Unaverage;
  }
  LACUNA_PORTABLE int64_t output_height() const {
    return gives_cells() ? height.input : height.output;
  }
  LACUNA_PORTABLE int64_t output_width() const {
    return gives_cells() ? width.input : width.output;
  }
};

/// The sum of input[n, c, cell] * weight[k, c, tap] * output[n, k, window], over the taps of all
/// windows, is linear in each of the three. This writes its derivative by one of them, from the
/// other two: the convolution, or a gradient. No array is empty. It declines where the device's
/// library has no kernel.
struct Convolve {
  enum Operand : uint8_t { kInput, kWeight, kOutput };

  ScalarType dtype;  ///< float32 or float64
  Operand wanted;
  int64_t batch;
  int64_t groups;
  int64_t in_channels;
  int64_t out_channels;
  Axis height;
  Axis width;
  /// Of the input and the output.
  bool channels_last;
  /// The same as `channels_last`, unless the table `mixes_memory_formats`.
  bool weight_channels_last;
  void* input = nullptr;
  void* weight = nullptr;
  void* output = nullptr;
  /// Null, or [out_channels] to add to a wanted output.
  const void* bias = nullptr;

  /// All but the addresses, to file plans under.
  using Key = std::array<int64_t, 19>;
  Key key() const {
    return {dtype == kFloat32,
            wanted,
            batch,
            groups,
            in_channels,
            out_channels,
            height.input,
            height.kernel,
            height.stride,
            height.padding,
            height.dilation,
            width.input,
            width.kernel,
            width.stride,
            width.padding,
            width.dilation,
            channels_last,
            weight_channels_last,
            bias != nullptr};
  }
};

}  // namespace lacuna::kernels

#define LACUNA_LAYER_KERNELS(ALL, CPU)             \
  ALL(void, normalize, Normalize)                  \
  ALL(void, normalize_backward, NormalizeBackward) \
  ALL(void, pool, Pool)                            \
  ALL(bool, convolve, Convolve)
LACUNA_DECLARE_KERNELS(LACUNA_LAYER_KERNELS)
