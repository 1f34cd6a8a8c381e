#include "ops/nn/patches.h"

#include <algorithm>

#include "lacuna/ops/products.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using kernels::Convolve;

/// A few images at a time keep the patches, which repeat each cell for every tap, small.
constexpr int64_t kPatchElements = 1 << 22;

/// Zeros for some images and their padding, with the two views that are needed of them.
struct Padded {
  Padded(const Convolve& shape, const Tensor& images) {
    const auto& [height, width] = std::tie(shape.height, shape.width);
    const int64_t count = images.size(0);
    const int64_t depth = shape.in_channels / shape.groups;
    const Tensor all = raw::full({count, height.input + 2 * height.padding,
                                  width.input + 2 * width.padding, shape.in_channels},
                                 0, images.dtype(), images.device());
    inside = all.narrow(1, height.padding, height.input)
                 .narrow(2, width.padding, width.input)
                 .permute({0, 3, 1, 2});
    const int64_t row = all.stride(1);
    const int64_t cell = shape.in_channels;
    patches = raw::alias(all, {{shape.groups, count, height.output, width.output, height.kernel,
                                width.kernel, depth},
                               {depth, all.stride(0), row * height.stride, cell * width.stride,
                                row * height.dilation, cell * width.dilation, 1}});
  }

  /// [images, channels, height, width].
  Tensor inside;
  /// [groups, images, rows of windows, columns of windows, rows of taps, columns of taps,
  /// channels].
  Tensor patches;
};

/// [groups, windows, taps and channels].
Tensor patch_matrices(const Convolve& shape, const Tensor& images) {
  const Padded padded(shape, images);
  raw::copy(padded.inside, images);
  return padded.patches.flatten(4).flatten(1, 3);
}

/// The transpose of `patch_matrices`. Windows overlap, but never at one tap.
Tensor summed_patches(const Convolve& shape, const Tensor& matrices, const Tensor& images) {
  const Padded padded(shape, images);
  const Tensor terms = matrices.reshape(padded.patches.sizes());
  for (int64_t y = 0; y < shape.height.kernel; ++y) {
    for (int64_t x = 0; x < shape.width.kernel; ++x)
      padded.patches.select(4, y).select(4, x).add_(terms.select(4, y).select(4, x));
  }
  return padded.inside;
}

}  // namespace

void convolve_by_patches(const Convolve& shape, const std::array<Tensor, 3>& operands) {
  const auto& [input, weight, output] = operands;
  const bool any_empty = input.numel() == 0 || output.numel() == 0;
  if (any_empty || shape.wanted == Convolve::kWeight)
    raw::copy(operands[shape.wanted], raw::number(0));
  if (any_empty) return;

  // [groups, out channels, rows of taps, columns of taps, channels].
  const Tensor filters = weight.unflatten(0, {shape.groups, -1}).permute({0, 1, 3, 4, 2});
  const Tensor matrices = shape.wanted == Convolve::kWeight ? Tensor() : filters.flatten(2);
  const int64_t per_image = shape.height.output * shape.width.output * shape.height.kernel *
                            shape.width.kernel * shape.in_channels;
  const int64_t step = kernels::ceil_div(kPatchElements, per_image);
  for (int64_t first = 0; first < shape.batch; first += step) {
    const Tensor images = input.slice(0, first, first + step);
    // [groups, images, rows of windows, columns of windows, out channels].
    const Tensor windows = output.slice(0, first, first + step)
                               .unflatten(1, {shape.groups, -1})
                               .permute({1, 0, 3, 4, 2});
    if (shape.wanted == Convolve::kOutput) {
      raw::copy(
          windows,
          bmm(patch_matrices(shape, images), matrices.transpose(1, 2)).reshape(windows.sizes()));
    } else if (shape.wanted == Convolve::kInput) {
      raw::copy(images, summed_patches(shape, bmm(windows.flatten(1, 3), matrices), images));
    } else {
      filters.add_(bmm(windows.flatten(1, 3).transpose(1, 2), patch_matrices(shape, images))
                       .reshape(filters.sizes()));
    }
  }
}

}  // namespace lacuna
