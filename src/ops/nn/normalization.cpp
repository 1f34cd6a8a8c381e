// Layer and batch normalisation are one op, which differs in the dims that share statistics.

#include "lacuna/ops/normalization.h"

#include "autograd/op.h"
#include "ops/nn/images.h"
#include "support/float_range.h"
#include "support/recomputation.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

using Statistics = kernels::Normalize::Statistics;

/// The input less its mean and times `scale`, in tracked ops.
struct Standardized {
  Tensor values;
  Tensor scale;
};

struct Normalize {
  const char* name;
  Statistics statistics;
  /// The input in memory: [rows, channels, length].
  std::array<int64_t, 3> shape;
  MemoryFormat format;
  /// The dims that share statistics.
  DimVector dims;
  /// The sizes in which weight and bias broadcast over the input.
  DimVector parameter_sizes;
  double eps;
  /// The mean, variance and scale: [3, groups]. `forward` fills in those that are not given.
  Tensor moments;

  Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias) const {
    Tensor output = raw::allocate(layout(input), input.dtype(), input.device());
    if (output.numel() == 0) return output;
    Backend(input.device())->normalize(for_kernel(input, weight, raw::data(bias), output));
    return output;
  }

  static Saves saves(size_t) { return Saves::inputs(2); }

  /// The kernel finds all three gradients at once, and leaves them end to end.
  Tensor prepare(const Saved& saved, const Tensor& grad) const {
    if (is_tracked(saved, grad)) return grad;
    const Tensor& input = saved.input(0);
    const int64_t channels = shape[1];
    if (input.numel() == 0) return raw::full(2 * channels, 0, input.dtype(), input.device());
    Tensor all = raw::empty(input.numel() + 2 * channels, input.dtype(), input.device());
    Backend(input.device())
        ->normalize_backward({for_kernel(input, saved.input(1), nullptr, all),
                              raw::data(packed_as(grad, format)), address(all, input.numel()),
                              address(all, input.numel() + channels)});
    return all;
  }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t wanted) const {
    const Tensor& input = saved.input(0);
    const Tensor& weight = saved.input(1);
    if (is_tracked(saved, grad)) {
      if (wanted == 0) return along(standardize(input), grad * weight.reshape(parameter_sizes));
      const Tensor terms = wanted == 1 ? grad * standardize(input).values : grad;
      return terms.sum_to_size(parameter_sizes).reshape(weight.sizes());
    }
    if (wanted == 0) return raw::alias(grad, layout(input));
    // A copy, lest a parameter keep the input's gradient alive.
    const Tensor part = raw::subrange(grad, input.numel() + (wanted - 1) * shape[1], shape[1]);
    return raw::copy_of(raw::reshaped(part, weight.sizes()), grad.dtype(), grad.device());
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Standardized x = standardize(saved.input(0));
    return along(x, tangents[0]) * saved.input(1).reshape(parameter_sizes) +
           x.values * tangents[1]->reshape(parameter_sizes) + tangents[2]->reshape(parameter_sizes);
  }

  static bool is_tracked(const Saved& saved, const Tensor& grad) {
    return static_cast<bool>(autograd::tracking_of({grad, saved.input(0), saved.input(1)}));
  }

  Standardized standardize(const Tensor& input) const {
    const bool given = statistics == Statistics::Given;
    const Tensor centred =
        input - (given ? moments[0].reshape(parameter_sizes) : input.mean(dims, true));
    if (given) {
      const Tensor scale = moments[2].reshape(parameter_sizes);
      return {centred * scale, scale};
    }
    // Only the CPU has made sure that the squares fit.
    const Tensor wide = input.is_cpu() ? centred : centred.to(kFloat64);
    const Tensor scale = (wide.square().mean(dims, true) + eps).rsqrt().to(input.dtype());
    return {centred * scale, scale};
  }

  /// The derivative of `standardize` along `direction`. Its Jacobian is symmetric.
  Tensor along(const Standardized& x, const Tensor& direction) const {
    if (statistics == Statistics::Given) return direction * x.scale;
    return (direction - direction.mean(dims, true) -
            x.values * (direction * x.values).mean(dims, true)) *
           x.scale;
  }

  Geometry layout(const Tensor& input) const {
    return Geometry::packed(name, input.sizes(), format);
  }

  static void* address(const Tensor& array, int64_t offset) {
    return raw::data<std::byte>(array) + offset * elementSize(array.dtype());
  }

  kernels::Normalize for_kernel(const Tensor& input, const Tensor& weight, const void* bias,
                                const Tensor& output) const {
    const int64_t groups = moments.size(1);
    return {.dtype = input.dtype(),
            .statistics = statistics,
            .rows = shape[0],
            .channels = shape[1],
            .length = shape[2],
            .eps = eps,
            .input = raw::data(input),
            .weight = raw::data(weight),
            .bias = bias,
            .mean = address(moments, 0),
            .variance = address(moments, groups),
            .scale = address(moments, 2 * groups),
            .output = raw::data(output)};
  }
};

void check_input(const char* op, const Tensor& input, double eps) {
  check_dense(op, "input", input);
  check_floating(op, "input", input);
  LACUNA_REQUIRE(eps >= 0, "{}: eps is {}, but must not be negative.", op, eps);
}

void check_optional(const char* op, const char* name, const Tensor& tensor, IntArrayRef sizes,
                    const Tensor& input) {
  if (!tensor.defined()) return;
  check_dense(op, name, tensor);
  check_same_device(op, "input", input, name, tensor);
  if (tensor.dtype() != kernels::compute_type(input.dtype()))
    check_same_dtype(op, "input", input, name, tensor);
  LACUNA_REQUIRE(tensor.sizes() == sizes, "{}: {} has sizes {}, but an input of sizes {} needs {}.",
                 op, name, tensor.sizes(), input.sizes(), sizes);
}

/// Whether the variances overflowed float32, or underflowed beside a tiny `eps`. A GPU sums them in
/// float64.
bool lost_variances(const Normalize& op) {
  if (op.statistics == Statistics::Given || op.moments.dtype() != kFloat32 || !op.moments.is_cpu())
    return false;
  const float smallest = op.eps * kLargestSafeSquare < 1 ? 1 / kLargestSafeSquare : 0;
  return !has_magnitudes_within(raw::subrange(op.moments, 1, 1), smallest, kLargestSafeSquare);
}

/// Leaves the statistics in `op.moments`.
Tensor normalize(Normalize& op, const Tensor& input, const Tensor& weight, const Tensor& bias,
                 IntArrayRef sizes) {
  const auto given_or = [&](const char* name, const Tensor& parameter, int neutral) {
    check_optional(op.name, name, parameter, sizes, input);
    const ScalarType dtype = op.moments.dtype();
    return parameter.defined() ? parameter.to(dtype).contiguous()
                               : raw::full(sizes, neutral, dtype, input.device());
  };
  const auto run = [&] {
    return autograd::apply(op, input.to(op.moments.dtype()).contiguous(op.format),
                           given_or("weight", weight, 1), given_or("bias", bias, 0))
        .to(input.dtype());
  };
  Tensor output = run();
  if (output.numel() == 0 || !lost_variances(op)) return output;
  op.moments = raw::empty(op.moments.sizes(), kFloat64, kCPU);
  return run();
}

Tensor empty_moments(const Tensor& input, int64_t groups) {
  return raw::empty({3, groups}, kernels::compute_type(input.dtype()), input.device());
}

void check_running(const char* name, const Tensor& running, const Tensor& input) {
  check_optional("batch_norm", name, running, input.size(1), input);
  LACUNA_REQUIRE(!running.defined() || !autograd::tracking_of({running}),
                 "batch_norm: {} is tracked, but has no derivative. Pass its detach().", name);
}

}  // namespace

Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  constexpr const char* kOp = "layer_norm";
  check_input(kOp, input, eps);
  const int64_t first = input.dim() - std::ssize(normalized_shape);
  LACUNA_REQUIRE(
      !normalized_shape.empty() && first >= 0 && input.sizes().slice(first) == normalized_shape,
      "layer_norm: normalized_shape is {}, but must be one or more of the last sizes of input, {}.",
      normalized_shape, input.sizes());
  DimVector dims;
  for (int64_t dim = first; dim < input.dim(); ++dim) dims.push_back(dim);
  const int64_t rows = product(input.sizes().slice(0, first));
  Normalize op = {.name = kOp,
                  .statistics = Statistics::OfRows,
                  .shape = {rows, product(normalized_shape), 1},
                  .format = MemoryFormat::Contiguous,
                  .dims = dims,
                  .parameter_sizes = normalized_shape,
                  .eps = eps,
                  .moments = empty_moments(input, rows)};
  return normalize(op, input, weight, bias, normalized_shape);
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps, bool /*cudnn_enabled*/) {
  constexpr const char* kOp = "batch_norm";
  check_input(kOp, input, eps);
  LACUNA_REQUIRE(input.dim() >= 2,
                 "batch_norm: input has sizes {}, but must be [batch, channels, ...].",
                 input.sizes());
  check_running("running_mean", running_mean, input);
  check_running("running_var", running_var, input);
  const bool has_running = running_mean.defined() && running_var.defined();
  LACUNA_REQUIRE(has_running || (training && !running_mean.defined() && !running_var.defined()),
                 "batch_norm: running_mean or running_var is undefined. Pass both or, in training "
                 "only, neither.");
  const int64_t channels = input.size(1);
  const int64_t length = product(input.sizes().slice(2));
  const int64_t count = input.size(0) * length;
  LACUNA_REQUIRE(!training || count != 1,
                 "batch_norm: input has sizes {}, but training needs more than one value in each "
                 "channel. Use a larger batch, or call eval().",
                 input.sizes());

  const MemoryFormat format = format_of(input);
  Normalize op = {.name = kOp,
                  .statistics = training ? Statistics::OfChannels : Statistics::Given,
                  .shape = format == MemoryFormat::ChannelsLast
                               ? std::array<int64_t, 3>{count, channels, 1}
                               : std::array{input.size(0), channels, length},
                  .format = format,
                  .dims = {0},
                  .parameter_sizes = {channels},
                  .eps = eps,
                  .moments = empty_moments(input, channels)};
  for (int64_t dim = 2; dim < input.dim(); ++dim) {
    op.dims.push_back(dim);
    op.parameter_sizes.push_back(1);
  }
  if (!training) {
    raw::copy(op.moments[0], running_mean);
    raw::copy(op.moments[1], running_var);
  }
  Tensor output = normalize(op, input, weight, bias, channels);
  if (training && has_running && count > 0 && !is_recomputing) {
    const autograd::ModeGuard untracked({});
    const Tensor unbiased = op.moments[1] * (static_cast<double>(count) / (count - 1));
    running_mean.lerp_(op.moments[0], momentum);
    running_var.lerp_(unbiased, momentum);
  }
  return output;
}

}  // namespace lacuna
